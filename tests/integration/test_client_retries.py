"""Both clients, when answers get lost: a change is applied once, and the error says so if the
client cannot know."""

import json
import os
import pickle
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import raymill
from harness import ROOT, Server
from raymill.message import Message

from deploy.cluster import Member, find_program, free_ports
from tests.integration import tiny
from tests.integration.calls import Client, eventually
from tests.integration.client_support import (
    compile_against_library,
    problem,
    scripted_server,
    user_environment,
)
from tests.integration.cutting_proxy import cutting_proxy

# enum raymill_status, in the names of Python's errors.
STATUSES = "ok local Unreachable Unauthorized refused Busy ServerError cancelled OutcomeUnknown"
STATUSES = [*STATUSES.split(), "Damaged", "PreconditionFailed", "not modified"]
LOSSES = ["hang up", "cut", 502, 504]


class Ending(NamedTuple):
    status: str
    etag: str
    request_id: str
    error: str


@contextmanager
def python_client(url):
    def call(method, path, file=None, key=None, if_match=None, if_none_match=None):
        conditions = {"if_match": if_match, "if_none_match": if_none_match}
        try:
            result = client.request(method, path, conditions, body=file, idempotency_key=key)
        except raymill.Error as error:
            return Ending(type(error).__name__, "", error.request_id, str(error))
        status = "not modified" if result.not_modified else "ok"
        return Ending(status, result.etag, result.request_id, "")

    with raymill.Client(url, "", retry_seconds=2) as client:
        yield call


@pytest.fixture(scope="module")
def c_client(tmp_path_factory):
    program = tmp_path_factory.mktemp("calls") / "program"
    compile_against_library(Path(__file__).with_name("client_calls.c"), program)

    @contextmanager
    def opened(url):
        def call(method, path, file=None, key=None, if_match=None, if_none_match=None):
            words = (method, path, file, key, if_match, if_none_match)
            print(*(word or "-" for word in words), file=process.stdin, flush=True)
            status, *rest = process.stdout.readline().rstrip("\n").split("|", 3)
            return Ending(STATUSES[int(status)], *rest)

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([program], env=user_environment(RAYMILL_URL=url), **pipes) as process:
            yield call
        assert process.returncode == 0

    return opened


@pytest.fixture(params=["python", "c"])
def open_client(request):
    return python_client if request.param == "python" else request.getfixturevalue("c_client")


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        yield running


@pytest.fixture
def proxy(server):
    with cutting_proxy(server) as running:
        yield running


@pytest.fixture
def call(open_client, proxy):
    with open_client(proxy.url) as function:
        yield function


class Scene:
    def __init__(self, server, name, folder):
        self.curl, self.path, self.file = server.curl, f"/v1/scenes/{name}", folder / "depth.npy"
        Client(server)(tiny.scene(name)).ok()
        np.save(self.file, tiny.depth(0))
        self.frame = "POST", tiny.frame(name, 0).path, self.file

    @property
    def frames(self):
        return self.curl.get(self.path).json["frames"]


@pytest.fixture
def scene(server, name, tmp_path):
    return Scene(server, name, tmp_path)


@pytest.mark.parametrize("reused", [False, True], ids=["fresh", "reused"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_change_whose_answer_is_lost_is_not_sent_again(server, proxy, call, scene, loss, reused):
    assert not reused or call("GET", "/v1/info").status == "ok"
    proxy.faults = [loss]
    ending = call(*scene.frame)
    assert ending.status == "OutcomeUnknown" and "may have been applied" in ending.error
    assert scene.frames == 1 and ending.request_id in ending.error
    eventually(lambda: f"request_id={ending.request_id}" in server.log)
    assert call(*scene.frame).status == "ok" and scene.frames == 2


def test_a_change_without_a_body_is_not_sent_again_either(proxy, call, scene):
    call("GET", "/v1/info")
    proxy.faults = ["hang up"]
    assert call("DELETE", scene.path).status == "OutcomeUnknown"
    assert proxy.forwarded.count(scene.path) == 1


def test_a_change_with_a_key_is_sent_until_it_is_answered(proxy, call, scene, name):
    proxy.faults = ["hang up", "cut", 502]
    assert call(*scene.frame, key=name).status == "ok"
    assert len(proxy.forwarded) == 4 and scene.frames == 1


def test_a_later_refusal_does_not_hide_an_earlier_doubt(proxy, call, scene, name):
    proxy.faults = ["hang up", *["busy"] * 20]
    assert call(*scene.frame, key=name).status == "OutcomeUnknown" and scene.frames == 1


def test_a_connection_that_was_closed_while_idle_is_replaced(proxy, call, scene):
    proxy.faults = ["close"]
    assert call(*scene.frame).status == "ok" and proxy.hung_up.wait(30)
    assert call(*scene.frame).status == "ok" and scene.frames == 2


def test_a_read_is_sent_again_on_a_new_connection(proxy, call, scene):
    for request in ("GET", scene.path), ("POST", f"{scene.path}/render"):
        assert call(*scene.frame).status == "ok"
        proxy.faults = ["hang up"]
        assert call(*request).status == "ok"
    proxy.faults = [502]
    assert call("GET", scene.path).status == "ServerError"


def test_a_change_that_was_not_sent_whole_is_not_in_doubt(proxy, call, scene):
    os.truncate(scene.file, 256 << 20)
    proxy.faults = ["hang up early"]
    assert call(*scene.frame).status == "Unreachable"


def test_the_servers_codes_have_errors_of_their_own(open_client):
    endings = {
        (502, "outcome_unknown"): "OutcomeUnknown",
        (500, "damaged"): "Damaged",
        (412, "precondition_failed"): "PreconditionFailed",
        (504, "timed_out"): "ServerError",
    }
    for (status, code), wanted in endings.items():
        _, headers, _ = problem(status, "", X_Request_Id="r-7")
        body = json.dumps({"detail": "the cause", "code": code}).encode()
        with scripted_server((status, headers, body)) as server, open_client(server.url) as call:
            ending = call("DELETE", "/v1/rigs/a")
        text = "the cause (request r-7)" if status >= 500 else "the cause"
        assert (ending.status, ending.request_id, ending.error) == (wanted, "r-7", text)
        assert len(server.seen) == 1 and "Idempotency-Key" not in server.seen[0]["headers"]


def test_conditions_and_etags(call, scene):
    first = call("GET", scene.path).etag
    assert call("GET", scene.path, if_none_match=first).status == "not modified"
    second = call(*scene.frame, if_match=first)
    assert second.status == "ok" and second.etag not in ("", None, first)
    assert call(*scene.frame, if_match=first).status == "PreconditionFailed"
    assert call("DELETE", scene.path, if_match=first).status == "PreconditionFailed"
    assert call(*scene.frame).status == "ok" and scene.frames == 2


def test_python_methods_take_conditions(server, scene, name):
    with raymill.Client(server.url) as client:
        handle = client.scene(name)
        before = handle.describe().etag
        after = handle.add_frames(scene.file, if_match=before).etag
        assert handle.mesh(if_none_match=handle.mesh().etag).not_modified
        with pytest.raises(raymill.PreconditionFailed):
            handle.delete(if_match=before)
        assert handle.delete(if_match=after).status == 204


def test_python_errors_are_caught_by_their_older_names(proxy, scene, name):
    assert issubclass(raymill.OutcomeUnknown, raymill.Unreachable)
    assert issubclass(raymill.OutcomeUnknown, raymill.ServerError)
    assert issubclass(raymill.Damaged, raymill.ServerError)
    proxy.faults = ["stall"]
    with raymill.Client(proxy.url, timeout=0.3) as client, pytest.raises(raymill.Timeout) as caught:
        client.scene(name).add_frames(scene.file, idempotency_key=name)
    assert isinstance(caught.value, raymill.OutcomeUnknown)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_the_routes_that_count_as_reads_are_those_open_to_a_read_only_token(tmp_path):
    (tmp_path / "tokens").write_text("lab reader-0123456789abcdef read-only")
    with Server("--token-file", str(tmp_path / "tokens")) as server:
        reader = Client(server, "reader-0123456789abcdef")
        paths = reader.get("/openapi.json").json["paths"]
        posts = [path.format(name="a", id="b") for path in paths if "post" in paths[path]]
        reads = [path for path in posts if not Message("POST", path, {}, []).changes_something()]
        assert "/v1/volumes/a/drr" in reads
        assert reads == [path for path in posts if reader(tiny.call("POST", path)).status != 403]


@pytest.mark.skipif(not find_program("haproxy"), reason="needs haproxy")
def test_haproxy_does_not_send_a_change_again(proxy, scene, open_client, tmp_path):
    (port,) = free_ports(1)
    env = {f"RAYMILL_NODE_{i}": f"127.0.0.1:{proxy.server_port}" for i in (1, 2, 3)}
    env["RAYMILL_FRONT"] = f"127.0.0.1:{port}"
    command = ["haproxy", "-db", "-f", str(ROOT / "deploy/haproxy.cfg")]
    haproxy = Member(tmp_path / "haproxy.log", port, command, env)
    with ExitStack() as stack:
        haproxy.start()
        stack.callback(haproxy.kill)
        haproxy.wait_until_ready()
        call = stack.enter_context(open_client(haproxy.url))
        proxy.faults = ["hang up", None, "hang up", None, "cut"]
        endings = [call(*scene.frame).status for _ in range(5)]
    assert endings == ["OutcomeUnknown", "ok"] * 2 + ["OutcomeUnknown"] and scene.frames == 5
