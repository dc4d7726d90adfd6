import gzip
import json
import select
import socket
import struct
import time
from contextlib import ExitStack

import numpy as np
import pytest
from harness import Server

from tests.integration import tiny
from tests.integration.calls import ASYNC, Call, Client, call, connect, eventually, read_reply

MIB = 1 << 20


@pytest.fixture(scope="module")
def server():
    with Server("--max-body=40M", "--workers=1") as server:
        Client(server)(tiny.volume("big", side=64)).ok()
        yield server


@pytest.fixture
def client(server):
    """After the test, the server must hold no more than before."""
    client = Client(server)
    gauges = ("jobs_admitted", "job_memory_bytes", "device_memory_bytes", "connections")
    eventually(lambda: client.gauge("connections") == 1 and client.gauge("job_memory_bytes") < 4096)
    before = [client.gauge(name) for name in gauges]
    yield client
    eventually(lambda: [client.gauge(name) for name in gauges] == before)
    client.close()


def is_closed(opened, seconds=0):
    try:
        return bool(select.select([opened], [], [], seconds)[0]) and not opened.recv(1 << 16)
    except ConnectionError:
        return True


def test_a_long_body_is_refused_before_it_is_sent(server, client):
    for headers in (
        {"Content-Length": 1 << 50},
        {"Content-Length": 41 * MIB, "Expect": "100-continue"},
    ):
        with connect(server) as opened:
            opened.sendall(Call("PUT", "/v1/volumes/a", headers=headers).head())
            read_reply(opened).refused(413, "--max-body")


def test_an_upload_to_a_missing_resource_is_refused_before_it_is_sent():
    def first_status(path):
        headers = {"Content-Length": 1 << 30, "Expect": "100-continue"}
        with connect(server) as opened:
            opened.sendall(Call("POST", path, headers=headers).head())
            return int(opened.recv(12, socket.MSG_WAITALL)[9:])

    with Server("--workers=1", "--drain-timeout=0") as server:
        client = Client(server)
        assert first_status("/v1/scenes/a/frames") == first_status("/v1/rigs/a/project") == 404
        client(tiny.volume("big", side=64)).ok()
        client.submit(tiny.endless("big"))
        creation = client.submit(tiny.scene("a"))
        assert first_status("/v1/scenes/a/frames") == 100
        client.result(creation).ok()
        assert first_status("/v1/scenes/a/frames") == 100


def test_a_long_body_that_is_sent_anyway_gets_its_refusal(client):
    client(Call("PUT", "/v1/volumes/a", bytes(41 * MIB))).refused(413, "--max-body")
    chunks = (b"100000\r\n" + bytes(MIB) + b"\r\n") * 41 + b"0\r\n\r\n"
    chunked = {"Content-Length": None, "Transfer-Encoding": "chunked"}
    client(Call("PUT", "/v1/volumes/a", chunks, chunked)).refused(413, "--max-body")


def test_decompression_stops_at_the_limit(client):
    ten_gib = gzip.compress(bytes(10 * MIB)) * 1024
    client(Call("PUT", "/v1/volumes/a", ten_gib, {"Content-Encoding": "gzip"})).refused(413)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        pytest.param(b'{"views":' + b"[" * 100_000, "depth", id="depth"),
        pytest.param(rb'{"a":"\"\\","views":' + b"[" * 1000, "depth", id="after escapes"),
        pytest.param(b'{"views":"' + b"a" * (16 * MIB) + b'"}', "16 MiB", id="size"),
        pytest.param(b'{"views":[' + b"{}," * 1_000_000 + b"{}]}", "values", id="values"),
    ],
)
def test_json_limits(client, text, word):
    client(Call("POST", "/v1/volumes/big/drr", text)).refused(413, word)
    client(call("PUT", "/v1/volumes/a", parts=[("params", text)])).refused(413, word)


def test_brackets_in_a_string_are_no_nesting(client):
    text = rb'{"method":"\\\"' + b"[" * 1000 + b'"}'
    client(Call("POST", "/v1/volumes/big/drr", text)).refused(422, "method")


def test_the_json_of_all_parts_counts_together(client):
    parts = [("params", b'{"%c":"%s"}' % (key, b"a" * (9 * MIB))) for key in b"ab"]
    client(call("PUT", "/v1/volumes/a", parts=parts)).refused(413, "16 MiB")


def test_a_job_that_could_not_be_read_back_is_not_accepted(client):
    """Parameters are stored as a string inside JSON, where each quote takes twice the room."""
    grid = json.loads(tiny.heightmap("a").body)
    upload = call("PUT", "/v1/heightmaps/a", {**grid, "crs": '"' * (5 * MIB)})
    client(upload.with_headers(ASYNC)).refused(413, "storing", "16 MiB")
    assert client.get("/v1/jobs").json["jobs"] == []


def test_parts(client):
    client(call("PUT", "/v1/volumes/a", parts=[("volume", b"x")] * 8193)).refused(413, "8192")


def test_dimensions_and_costs_are_refused_before_memory_is_taken(server, client):
    peak = server.memory()
    client(tiny.drr("big", side=16385)).refused(422, "16384")
    orbit = {"from": 0, "to": 360, "count": 100_000}
    huge = call("POST", "/v1/volumes/big/drr", {"width": 16384, "height": 16384, "orbit": orbit})
    client(huge).refused(413, "64 GiB")
    claims_more = tiny.volume("a").body.replace(b"(6, 6, 6), }         ", b"(8000, 8000, 8000), }")
    assert client(Call("PUT", tiny.volume("a").path, claims_more)).status in (413, 422)
    client(tiny.heightmap("a", side=10**6)).refused(422, "width")
    assert server.memory() - peak < 200 * MIB


def test_long_headers(server, client):
    with connect(server) as opened:
        opened.sendall(Call("GET", "/v1/info", headers={"Cookie": "a" * 260_000 * 2}).head())
        try:
            assert read_reply(opened).status == 431
        except ConnectionResetError:
            pass
    client.get("/healthz").ok()


def test_clients_that_vanish_leave_nothing(server, client):
    upload = Call("PUT", "/v1/volumes/a", bytes(MIB))
    spooled = upload.with_headers({"Content-Length": 39 * MIB})
    large = call("POST", "/v1/lidar/birdseye", body=tiny.cloud())
    unfinished = [b"PUT /v1/vol", upload.head() + upload.body[:-1], spooled.head() + spooled.body]
    for abruptly in (False, True):
        with ExitStack() as stack:
            sockets = [stack.enter_context(connect(server)) for _ in range(7)]
            for opened in sockets:
                opened.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", abruptly, 0)
                )
            sockets[0].sendall(large.head() + large.body)
            assert sockets[0].recv(12) == b"HTTP/1.1 200"
            endless = tiny.endless("big").head() + tiny.endless("big").body
            for opened, data in zip(sockets[1:], unfinished + [endless] * 3, strict=True):
                opened.sendall(data)
            eventually(lambda: client.gauge("jobs_waiting") == 2)
        eventually(lambda: client.gauge("jobs_admitted") == 0)
    client.get("/v1/volumes/a").refused(404)
    assert not list((server.data / "spool").iterdir())


def test_a_scene_without_a_log_outlasts_a_client_that_leaves_during_a_change(server, client):
    frames = np.stack([tiny.depth(0)] * 60)
    poses = {"world_from_camera": [tiny.shifted(0)] * 60}
    change = call("POST", "/v1/scenes/brief/frames", poses, parts=[("depth", frames)])
    client(tiny.scene("brief", durable=False)).ok()
    rival = client.submit(tiny.endless("big"))
    with connect(server) as opened:
        opened.sendall(change.head() + change.body)

        def has_begun():
            """A fast device may also have answered by now."""
            jobs = client.get("/v1/jobs").json["jobs"]
            under_way = any(job["progress"] and job["path"] == change.path for job in jobs)
            return under_way or select.select([opened], [], [], 0)[0]

        eventually(has_begun)
    time.sleep(0.2)
    client(Call("DELETE", rival)).ok()
    assert client.get("/v1/scenes/brief").ok().json["frames"] == 60
    for path in ("/v1/scenes/brief", rival):
        client(Call("DELETE", path)).ok()


def test_slow_senders_are_cut_off():
    upload = Call("PUT", "/v1/volumes/a", headers={"Content-Length": MIB})
    with Server("--client-timeout=1") as server, ExitStack() as stack:
        silent, in_headers, in_body = (stack.enter_context(connect(server)) for _ in range(3))
        in_headers.sendall(b"GET /v1/info HTTP/1.1\r\nCookie: ")
        in_body.sendall(upload.head())

        def drip(opened):
            return is_closed(opened) or not opened.send(b"a")

        eventually(lambda: all([drip(in_headers), drip(in_body), is_closed(silent)]))


def test_connections():
    upload = Call("PUT", "/v1/volumes/a", headers={"Content-Length": MIB})
    with Server("--max-connections=4") as server, ExitStack() as stack:
        idle = [stack.enter_context(connect(server)) for _ in range(4)]
        fifth = Client(server)
        fifth.get("/v1/info").ok()
        eventually(lambda: any(is_closed(opened) for opened in idle))
        for _ in range(4):
            busy = stack.enter_context(connect(server))
            busy.sendall(upload.with_headers({"Expect": "100-continue"}).head())
            assert busy.recv(12) == b"HTTP/1.1 100"
        assert Client(server).get("/v1/info").refused(429, "connections").headers["retry-after"]
        Client(server).get("/healthz").ok()


def test_queue_length_and_job_time():
    with Server("--workers=1", "--queue=1", "--job-timeout=1") as server:
        client = Client(server)
        client(tiny.volume("big", side=64)).ok()
        jobs = [client.submit(tiny.endless("big")) for _ in range(2)]
        client(tiny.rig("a")).refused(429, "queue")
        client.get("/healthz").ok()
        for job in jobs:
            client.result(job).refused(504, "--job-timeout")
        eventually(lambda: client.gauge("jobs_admitted") == 0)
        assert client(tiny.rig("a")).status == 201
