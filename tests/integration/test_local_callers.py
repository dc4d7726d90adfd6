"""Callers that break the rules of lent memory, or die, harm only themselves."""

import ctypes
import fcntl
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from harness import ROOT, npy_bytes, read_safetensors

from tests.integration import tiny
from tests.integration.calls import ASYNC, Call, Client, call, eventually, read_reply
from tests.integration.client_support import user_environment
from tests.integration.lending import (
    CAMERA,
    MIB,
    POINTS,
    Lender,
    blocks,
    descriptors,
    lent_bytes,
    local_server,
    sealed_memory,
    view,
    whole_body,
)
from tests.integration.stored import verify

RAW = {"Content-Type": "application/octet-stream"}
PROJECT = Call("POST", "/v1/rigs/rig/project", b"", RAW)
DRR = call("POST", "/v1/volumes/ct/drr", view(0))
SCAN = npy_bytes(POINTS)


@pytest.fixture(scope="module")
def server():
    with local_server() as server:
        Client(server)(tiny.volume("ct", side=64)).ok()
        Client(server)(call("PUT", "/v1/rigs/rig", {"camera": CAMERA})).ok()
        yield server


@pytest.fixture
def lender(server):
    with Lender(server) as lender:
        yield lender
    eventually(lambda: not lent_bytes(server) and not blocks(server.process.pid))


def test_the_protocol_by_hand(server, lender):
    memory = lender.lend(31)
    memory[7 : 7 + len(SCAN)] = SCAN
    expected = Client(server)(Call("POST", PROJECT.path, SCAN)).ok().body
    middle = Call("POST", PROJECT.path, SCAN[5:-5], RAW)
    assert lender(PROJECT, f"0:31:7:{len(SCAN)}").body == expected
    assert lender(middle, f"0:31:7:5, {len(SCAN) - 10}:31:{len(SCAN) + 2}:5").body == expected
    reply = lender(Call("POST", PROJECT.path, SCAN), answer=31)
    assert len(reply.body) < 1000 and whole_body(reply, memory) == expected
    assert lender(Call("DELETE", "/v1/memory/31")).status == 204 and not lent_bytes(server)
    assert lender(DRR, answer=31).status == 422


def test_what_does_not_fit_comes_through_the_socket(server, lender):
    memory = lender.lend(0, 400_000)
    request = Call("POST", PROJECT.path, SCAN)
    reply = lender(request, answer=0)
    assert len(reply.body) > 300_000 and whole_body(reply, memory) == Client(server)(request).body


def test_only_memory_that_cannot_shrink_is_taken(server, lender, tmp_path):
    (tmp_path / "file").write_bytes(bytes(MIB))
    sealed = sealed_memory(MIB)
    lender.descriptors += [
        sealed_memory(MIB, fcntl.F_SEAL_GROW),
        sealed_memory(MIB - 1),
        sealed_memory(MIB, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE),
        os.open(f"/proc/self/fd/{sealed}", os.O_RDONLY),
        os.open(tmp_path / "file", os.O_RDWR),
        *os.pipe(),
        sealed,
    ]
    assert lender.offer(0, MIB).status == 400
    before = descriptors(server.process.pid)
    assert {lender.offer(0, MIB, each).status for each in lender.descriptors[:-1]} == {422}
    assert lender.offer(0, MIB, *[sealed] * 9).status == 204
    assert descriptors(server.process.pid) <= before
    with pytest.raises(PermissionError):
        os.ftruncate(sealed, 0)


def test_a_caller_that_frees_its_pages_gets_zeros_or_its_own_points(lender):
    """A GPU goes on reading the pages that it has pinned."""
    lender.lend(0)[: POINTS.nbytes] = POINTS.tobytes()
    own = lender(PROJECT, f"0:0:0:{POINTS.nbytes}")
    punch_hole = 3
    where = ctypes.c_long(0), ctypes.c_long(MIB)
    assert ctypes.CDLL(None).fallocate(lender.descriptors[0], punch_hole, *where) == 0
    reply = lender(PROJECT, f"0:0:0:{POINTS.nbytes}")
    assert reply.ok().body == own.body or not reply.arrays["depth"].any()


@pytest.mark.parametrize(
    "splices",
    [
        f"0:0:0:{MIB + 1}",
        f"0:0:{MIB}:1",
        f"0:0:1:{2**64 - 1}",
        "0:0:-1:2",
        "0:1:0:1",
        "0:32:0:1",
        "3:0:0:1",
        "2:0:0:1,1:0:0:1",
        "0:0:0",
        "0:0:0:1:1",
        ",".join(["0:0:0:1"] * 257),
    ],
    ids=lambda text: text[:24],
)
def test_a_wrong_splice_is_refused(lender, splices):
    lender.lend(0)
    reply = lender(Call("POST", PROJECT.path, b"ab", RAW), splices)
    assert (reply.status, reply.json["param"]) == (422, "Raymill-Splices")


def test_a_splice_cannot_add_to_a_forms_framing(lender):
    lender.lend(0)
    form = call("POST", PROJECT.path, parts=[("points", POINTS)])
    for position in 0, 40, len(form.body):
        assert "not within a part" in lender(form, f"{position}:0:0:9").json["detail"]


def test_memory_is_its_connections_alone(server, lender):
    lender.lend(0)
    with Lender(server) as other:
        assert other(PROJECT, "0:0:0:64").status == other(DRR, answer=0).status == 422
        assert other(Call("DELETE", "/v1/memory/0")).status == 204
        assert other.offer(32, MIB).status == 404
    assert Client(server)(DRR.with_headers({"Raymill-Answer-Memory": 0})).status == 422
    assert Client(server)(Call("PUT", f"/v1/memory/0?size={MIB}")).status == 403
    assert "raymill-splices" in lender(DRR, answer=0).headers


def test_an_answer_leaves_nothing_else_in_the_memory(lender):
    memory = lender.lend(0)
    memory[:] = b"\xa5" * MIB
    reply = lender(Call("POST", PROJECT.path + "?outputs=depth,visible,uv", SCAN), answer=0)
    for splice in reply.headers["raymill-splices"].split(","):
        offset, length = map(int, splice.split(":")[2:])
        memory[offset : offset + length] = b"\xa5" * length
    assert memory[:] == b"\xa5" * MIB


def test_each_tenant_has_its_share(tmp_path):
    tokens = {name: name * 20 for name in "ab"}
    (tmp_path / "tokens").write_text("".join(f"{name} {tokens[name]}\n" for name in tokens))
    with (
        local_server("--token-file", str(tmp_path / "tokens"), "--shared-memory", "8M") as server,
        Lender(server, tokens["a"]) as greedy,
        Lender(server, tokens["b"]) as modest,
    ):
        for number in 0, 1, 2, 3, 3:
            greedy.lend(number, 4096)
        assert "--shared-memory" in greedy.offer(4, 4096).json["detail"]
        modest.lend(0, 4 * MIB)
        assert modest.offer(1, 4096).status == 507


@contextmanager
def rewriting(memory, *contents):
    """Writes them in turn, as fast as it can."""
    stop, target = threading.Event(), np.frombuffer(memory, np.uint8)
    sources = [np.frombuffer(content, np.uint8) for content in contents]

    def rewrite():
        while not stop.is_set():
            for source in sources:
                target[: len(source)] = source

    thread = threading.Thread(target=rewrite)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_scan_that_is_rewritten_during_its_job(server, lender):
    """It is used in place, and turns from records into headers that claim far more."""
    size = POINTS.nbytes
    headers = [
        SCAN.replace(b"(20000, 4)", b"(99999, 9)"),
        b"ply\nformat binary_little_endian 1.0\nelement vertex 9999999\n" + SCAN,
        b"\xff" * size,
    ]
    with rewriting(lender.lend(0), POINTS.tobytes(), *(each[:size] for each in headers)):
        statuses = {lender(PROJECT, f"0:0:0:{size}", answer=0).status for _ in range(60)}
    assert statuses <= {200, 415, 422}


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "k"}, ASYNC], ids=str)
def test_a_stored_answer_or_request_is_not_the_callers_to_rewrite(server, lender, name, headers):
    request = DRR.with_headers({**headers, **({"Idempotency-Key": name} if headers else {})})
    expected, memory = Client(server)(DRR).body, lender.lend(0)
    with rewriting(memory, bytes(MIB), b"\xff" * MIB):
        reply = lender(request, answer=0)
    again = Client(server).result(reply.headers["location"]) if reply.status == 202 else None
    assert (again or Client(server)(request)).body == expected


def test_what_is_logged_is_what_ran_though_the_caller_rewrites_it():
    grid, surfaces = 128, [npy_bytes(np.full((128, 128), z, np.float32)) for z in (2, 3, 5)]
    with local_server() as server, Lender(server) as lender:
        client = Client(server)
        client(tiny.heightmap("map", side=grid)).ok()
        with rewriting(lender.lend(0), *surfaces):
            eventually(lambda: os.pread(lender.descriptors[0], 1, 0) != b"\0")
            for number in range(12):
                put = Call("PUT", f"/v1/heightmaps/map/observations/o{number}?sigma=1", b"", RAW)
                lender(put, f"0:0:0:{len(surfaces[0])}").ok()
        before = client(tiny.estimate("map")).ok().body
        server.kill()
        assert verify(server.data).returncode == 0
        server.start()
        after = client(tiny.estimate("map")).ok().body
    for name, values in read_safetensors(before)[0].items():
        np.testing.assert_array_equal(read_safetensors(after)[0][name], values)


def test_a_job_that_waits_has_its_own_copy(server, lender, name):
    memory = lender.lend(0)
    memory[: POINTS.nbytes] = POINTS.tobytes()
    expected = lender(PROJECT, f"0:0:0:{POINTS.nbytes}").body
    job = lender(PROJECT.with_headers(ASYNC), f"0:0:0:{POINTS.nbytes}").headers["location"]
    lender(Call("DELETE", "/v1/memory/0"))
    assert Client(server).result(job).body == expected


DYING = """
import sys, raymill
drr = raymill.Client(sys.argv[1]).volume("ct").drr
drr(width=1024, height=1024)
drr(width=1024, height=1024, orbit={"count": 4000}, outputs="image", format="json")
"""


def test_a_caller_that_dies_in_a_job_leaves_nothing(server):
    environment = user_environment(PYTHONPATH=str(ROOT / "client/python"))
    watcher = Client(server)
    with subprocess.Popen([sys.executable, "-c", DYING, server.url], env=environment) as caller:
        eventually(lambda: lent_bytes(server) and watcher.gauge("jobs_running"))
        caller.send_signal(signal.SIGKILL)
    eventually(lambda: not watcher.gauge("jobs_admitted") and not blocks(server.process.pid))
    assert watcher(DRR).status == 200


def test_a_caller_that_leaves_as_its_memory_is_written(server):
    orbit = call("POST", DRR.path, {"width": 256, "height": 256, "orbit": {"count": 128}})
    with Lender(server) as lender:
        memory = lender.lend(0, 32 * MIB)
        lender.send(orbit, answer=0)
        eventually(lambda: any(memory[:64]))
        memory.close()
    eventually(lambda: not blocks(server.process.pid))
    assert Client(server)(DRR).status == 200


def test_an_idle_or_stalled_caller_loses_its_memory():
    with local_server("--client-timeout", "1s") as server:
        with Lender(server) as idle, Lender(server) as stalled:
            idle.lend(0)
            stalled.send(Call("PUT", f"/v1/memory/0?size={MIB}"))
            assert read_reply(stalled.socket).status == 400
            eventually(lambda: not lent_bytes(server))
