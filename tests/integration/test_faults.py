"""Fails a request's first step, then its second, and so on until it meets no fault."""

import itertools
import mmap
import os
import uuid
from contextlib import contextmanager

import harness.server
import numpy as np
import pytest
from harness import BIN, Server

from tests.integration import tiny
from tests.integration.calls import ASYNC, NO_ANSWER, Call, Client, eventually

SEAM, HEAP = 1, 2
# A failure in jansson is waited out, which is slow and always the same, so most are passed over.
HEAP_STRIDE = int(os.environ.get("FAULT_HEAP_STRIDE", 101))
MODES = {"once": (SEAM, False, 1), "lasting": (SEAM, True, 5), "heap": (HEAP, False, HEAP_STRIDE)}
if os.environ.get("FAULT_EVERY_STEP"):
    MODES = {name: (counted, lasting, 1) for name, (counted, lasting, _) in MODES.items()}
modes = pytest.mark.parametrize("mode", MODES)
kinds = pytest.mark.parametrize("kind", tiny.KINDS, ids=str)


class Faulty:
    def __init__(self, server, switches):
        self.server, self.switches, self.client = server, switches, Client(server)
        self.held_at_start = eventually(lambda: (now := self.held()) == self.held() and now)

    def sweep(self, mode, request):
        """Yields each reply to `request()`, or None where it was refused, as is checked here."""
        counted, lasting, stride = MODES[mode]
        refusals = 0
        for step in itertools.count(1, stride):
            call = request()
            self.switches[1:3] = step, lasting
            self.switches[0] = counted
            try:
                reply = self.client(call)
            except NO_ANSWER:
                assert step <= 3, "only a request that cannot be set up goes unanswered"
                reply = None
            if reply and reply.status == 202 and not lasting:
                eventually(lambda: self.switches[1] <= 0 or self.is_settled())
            self.switches[0] = 0
            reached = self.switches[1] <= 0
            if reply and reply.status == 202:
                reply = self.client.result(reply.headers["location"])
            if reply and reply.status >= 300:
                assert reached and reply.status in (503, 507), f"step {step}: {reply.body}"
                assert reply.json["detail"]
                reply = None
            refusals += reply is None
            yield reply
            if not reached:
                break
        assert refusals, "no fault was felt"
        STEPS[mode] += (step - 1) // stride

    def is_settled(self):
        return self.server.log.rstrip().endswith(": succeeded")

    def assert_nothing_held(self):
        for kind in tiny.KINDS:
            for item in self.client.get(f"/v1/{kind}").json[kind.collection]:
                self.client(kind.delete(item["name"])).ok()
        eventually(lambda: self.held() == self.held_at_start)

    def held(self):
        gauges = ("jobs_admitted", "jobs_running", "device_memory_bytes", "job_memory_bytes")
        return [self.client.gauge(name) for name in gauges]


STEPS = dict.fromkeys(MODES, 0)


@contextmanager
def faulty_server(folder):
    (folder / "switches").write_bytes(bytes(16))
    with (folder / "switches").open("r+b") as file, pytest.MonkeyPatch.context() as patch:
        switches = np.frombuffer(mmap.mmap(file.fileno(), 0), np.int32)
        patch.setattr(harness.server, "BIN", BIN.parent / "tests/faulty")
        with Server(env={"FAULT_SWITCHES": file.name}) as server:
            yield Faulty(server, switches)


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with faulty_server(tmp_path_factory.mktemp("faults")) as faulty:
        yield faulty
    print(f"\nsteps failed: {STEPS}")


@pytest.fixture
def faulty(shared_server):
    yield shared_server
    shared_server.switches[0] = 0
    shared_server.assert_nothing_held()


@modes
@kinds
def test_a_replacement_happens_whole_or_not_at_all(faulty, kind, mode):
    client = faulty.client
    kind.build(client, "new", 1)
    export, new = client.get(f"{kind.path('new')}/export").body, kind.content(client, "new")
    for replacement in (Call("PUT", kind.path("a"), export), kind.create("a", 1)):
        replacement = replacement.with_query("replace=true")
        client(replacement).ok()
        wanted = new if replacement.body is export else kind.content(client, "a")
        client(kind.delete("a")).ok()
        kind.build(client, "a")
        old = kind.content(client, "a")
        for reply in faulty.sweep(mode, lambda replacement=replacement: replacement):
            assert kind.content(client, "a") == (wanted if reply else old)
            if reply:
                client(kind.delete("a")).ok()
                kind.build(client, "a")


@modes
@kinds
def test_a_read_is_right_or_refused(faulty, kind, mode):
    kind.build(faulty.client, "a")
    for read in (kind.read("a"), Call("GET", f"{kind.path('a')}/export")):
        wanted = tiny.bits(faulty.client(read))
        for reply in faulty.sweep(mode, lambda read=read: read):
            assert tiny.bits(reply or faulty.client(read)) == wanted


@modes
def test_every_other_route_answers_or_refuses(faulty, mode):
    for kind in tiny.KINDS:
        kind.build(faulty.client, "a")
    lists = [Call("GET", path) for path in ("/v1/rigs", "/v1/scenes/a")]
    for read in tiny.other_reads("a") + lists:
        wanted = faulty.client(read).ok().body
        for reply in faulty.sweep(mode, lambda read=read: read):
            assert not reply or "content-encoding" not in reply.headers or reply.body == wanted
            assert not reply or read.headers.get("Accept-Encoding") or reply.body == wanted, (
                read.path
            )
        assert faulty.client(read).body == wanted


@modes
@pytest.mark.parametrize("way", ["direct", "keyed", "asynchronous"])
@pytest.mark.parametrize("kind", [tiny.SCENES, tiny.HEIGHTMAPS], ids=str)
def test_a_change_happens_once_or_not_at_all(faulty, kind, way, mode):
    client = faulty.client

    def start_again():
        client(kind.create("a").with_query("replace=true")).ok()
        client(kind.change("a", 0)).ok()

    def change():
        headers = {"direct": {}, "keyed": {"Idempotency-Key": uuid.uuid4()}, "asynchronous": ASYNC}
        return kind.change("a", 1).with_headers(headers[way])

    start_again()
    before = kind.content(client, "a")
    client(change().with_headers({"Prefer": None})).ok()
    after = kind.content(client, "a")
    assert before != after
    start_again()
    for reply in faulty.sweep(mode, change):
        assert kind.content(client, "a") == (after if reply else before)
        if reply:
            start_again()


@modes
def test_a_deletion_happens_or_is_refused(faulty, mode):
    tiny.RIGS.build(faulty.client, "a")
    for reply in faulty.sweep(mode, lambda: tiny.RIGS.delete("a")):
        assert faulty.client(tiny.rig("a")).status == (201 if reply else 200)


def test_a_key_is_free_again_after_the_store_refused_to_end_its_job(faulty):
    tiny.HEIGHTMAPS.build(faulty.client, "a")
    keys = (f"key-{number}" for number in itertools.count())
    sent = []

    def keyed():
        sent.append(tiny.estimate("a").with_headers({"Idempotency-Key": next(keys)}))
        return sent[-1]

    assert any(list(faulty.sweep("lasting", keyed)))
    assert {faulty.client(request).status for request in sent} <= {200, 507}


def test_a_lost_device_ends_the_server_and_loses_no_job(tmp_path):
    with faulty_server(tmp_path) as faulty:
        server, client = faulty.server, faulty.client
        tiny.RIGS.build(client, "a")
        wanted = tiny.RIGS.content(client, "a")
        unfinished = tiny.project("a")
        faulty.switches[3] = 1
        job = client.submit(unfinished)
        assert server.process.wait(60) == 1
        assert "device 0 is lost" in server.log

        server.start()
        assert server.process.wait(60) == 1, "the stored job meets the same device"
        faulty.switches[3] = 0
        server.start()
        assert tiny.bits(client.result(job)) == wanted
