"""Fails a request's first step, then its second, and so on until it meets no fault.

Slow sweeps take strides; FAULT_EVERY_STEP=1 makes them leave nothing out."""

import itertools
import uuid
from contextlib import suppress

import pytest

from tests.integration import tiny
from tests.integration.calls import ASYNC, Call
from tests.integration.faulty import MODES, faulty_server

modes = pytest.mark.parametrize("mode", MODES)
kinds = pytest.mark.parametrize("kind", tiny.KINDS, ids=str)


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with faulty_server(tmp_path_factory.mktemp("faults")) as faulty:
        yield faulty
    print(f"\nsteps failed: {dict(faulty.steps_failed)}")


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
        plain = faulty.client(read.with_headers({"Accept-Encoding": None})).body
        for reply in faulty.sweep(mode, lambda read=read: read):
            # Without memory to compress it, an answer is sent plain.
            assert not reply or reply.body in (wanted, plain), read.path
        assert faulty.client(read).body == wanted


@modes
@pytest.mark.parametrize(
    "kind, way",
    [
        *itertools.product([tiny.SCENES, tiny.HEIGHTMAPS], ["direct", "keyed", "asynchronous"]),
        (tiny.DRIVES, "direct"),
        pytest.param(tiny.ROBOT_MAPS, "direct", id="robot maps-direct"),
    ],
    ids=str,
)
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
    # An asynchronous job rests before it tries again.
    for reply in faulty.sweep(mode, change, sparser=13 if way == "asynchronous" else 1):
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


@pytest.mark.parametrize("losses", [1, 3])
def test_a_lost_device_ends_the_server_and_its_job_gets_three_tries(tmp_path, losses):
    with faulty_server(tmp_path) as faulty:
        server, client = faulty.server, faulty.client
        tiny.RIGS.build(client, "a")
        wanted = tiny.RIGS.content(client, "a")
        faulty.switches[3] = 1
        job = client.submit(tiny.project("a"))
        for loss in range(1, losses + 1):
            assert server.process.wait(60) == 1 and "device 0 is lost" in server.log
            faulty.switches[3] = loss < losses
            with suppress(RuntimeError):  # it may have ended before it is seen to listen
                server.start()
        if losses < 3:
            assert tiny.bits(client.result(job)) == wanted
        else:
            client.result(job).refused(503, "device failed")
        assert tiny.RIGS.content(client, "a") == wanted
