"""A job works on one version of a resource: the one that it was accepted for, that its conditions
allow, and that it began with."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration import tiny
from tests.integration.calls import Call, Client, call, eventually
from tests.integration.faulty import HELD_SAVINGS, HELD_WAITS, faulty_server

kinds = pytest.mark.parametrize("kind", tiny.KINDS, ids=str)
changing_kinds = pytest.mark.parametrize("kind", [tiny.SCENES, tiny.HEIGHTMAPS], ids=str)


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    with faulty_server(tmp_path_factory.mktemp("versions"), "--drain-timeout=0") as running:
        yield running


@pytest.fixture
def client(faulty):
    yield faulty.client
    faulty.switches[0] = 0


def hold_next(faulty, step):
    faulty.switches[1:3] = 1, 0
    faulty.switches[0] = step


def wait_until_held(faulty):
    eventually(lambda: faulty.switches[1] <= 0)


def etag(client, kind, name):
    return client.get(kind.path(name)).ok().headers["etag"]


@kinds
def test_a_false_condition_changes_nothing(client, kind, name):
    kind.build(client, name)
    before, tag = kind.content(client, name), etag(client, kind, name)
    replacement = kind.create(name, 1).with_query("replace=true")
    for write in [kind.delete(name), replacement] + ([kind.change(name, 7)] if kind.change else []):
        for condition in {"If-Match": '"other"'}, {"If-Match": f"W/{tag}"}:
            refusal = client(write.with_headers(condition)).refused(412)
            assert refusal.json["code"] == "precondition_failed"
    client(replacement.with_headers({"If-None-Match": "*"})).refused(412, "exists")
    client(kind.create(name).with_headers({"If-None-Match": "*"})).refused(412, "exists")
    client(kind.create("absent").with_headers({"If-Match": "*"})).refused(412, "there is no")
    assert (kind.content(client, name), etag(client, kind, name)) == (before, tag)

    later = client(replacement.with_headers({"If-Match": f'"other", {tag}'})).ok().headers["etag"]
    client(kind.delete(name).with_headers({"If-Match": tag})).refused(412)
    assert client(kind.delete(name).with_headers({"If-Match": later})).status == 204
    assert client(kind.create(name).with_headers({"If-None-Match": "*"})).status == 201


@changing_kinds
def test_a_get_is_304_until_the_resource_or_the_request_changes(client, kind, name):
    kind.build(client, name)
    tag = client(kind.read(name)).ok().headers["etag"]
    again = kind.read(name).with_headers({"If-None-Match": tag})
    reply = client(again)
    assert (reply.status, reply.body, reply.headers["etag"]) == (304, b"", tag)
    assert client(again.with_query("format=json")).status == 200
    changed = client(kind.change(name, 7).with_headers({"If-Match": tag})).ok()
    assert changed.headers["etag"] == etag(client, kind, name)
    assert client(again).status == 200


@changing_kinds
def test_of_racing_changes_with_one_etag_one_wins(faulty, client, kind, name):
    kind.build(client, name)
    condition = {"If-Match": etag(client, kind, name)}
    writes = [kind.change(name, seed).with_headers(condition) for seed in range(10, 16)]
    with ThreadPoolExecutor(6) as pool:
        statuses = list(pool.map(lambda write: Client(faulty.server)(write).status, writes))
    assert statuses.count(412) == 5 and min(statuses) < 300


def test_if_none_match_guards_an_observation(client, name):
    tiny.HEIGHTMAPS.build(client, name)
    only_new = {"If-None-Match": "*"}
    client(tiny.observation(name, 0).with_headers(only_new)).refused(412, "'o0' exists")
    assert client(tiny.observation(name, 9).with_headers(only_new)).status == 201


@pytest.mark.parametrize("restart", [False, True])
@kinds
def test_an_accepted_read_never_answers_from_a_replacement(faulty, client, kind, name, restart):
    kind.build(client, name)
    wanted = kind.content(client, name)
    hold_next(faulty, HELD_WAITS)
    job = client.submit(kind.read(name))
    wait_until_held(faulty)
    client(kind.create(name, 1).with_query("replace=true")).ok()
    if restart:
        faulty.server.kill()
    faulty.switches[0] = 0
    if restart:
        faulty.server.start()
    if restart or kind is tiny.DRIVES:  # whose sweeps are erased with it
        client.result(job).refused(409, "was replaced after this job was accepted")
    else:
        assert tiny.bits(client.result(job)) == wanted


@changing_kinds
def test_an_accepted_read_leaves_out_later_changes_over_a_restart(faulty, client, kind, name):
    kind.build(client, name)
    wanted = kind.content(client, name)
    hold_next(faulty, HELD_WAITS)
    job = client.submit(kind.read(name))
    wait_until_held(faulty)
    client(kind.change(name, 7)).ok()
    faulty.server.kill()
    faulty.switches[0] = 0
    faulty.server.start()
    assert tiny.bits(client.result(job)) == wanted != kind.content(client, name)


LONG_READS = {
    "esdf": (tiny.SCENES, "POST", "esdf", {"bounds": [-0.4, -0.4, 0.8, 0.4, 0.4, 1.2]}),
    "mesh": (tiny.SCENES, "GET", "mesh", {}),
    "export": (tiny.SCENES, "GET", "export", {}),
    "estimate": (tiny.HEIGHTMAPS, "GET", "estimate", {}),
    "map export": (tiny.HEIGHTMAPS, "GET", "export", {}),
}


@pytest.mark.parametrize("which", LONG_READS)
def test_changes_pass_a_read_that_is_under_way(faulty, client, name, which):
    kind, method, route, params = LONG_READS[which]
    read = call(method, f"{kind.path(name)}/{route}", params)
    for each in name, f"{name}-unread":
        kind.build(client, each)
    before = tiny.bits(client(read))
    with ThreadPoolExecutor(1) as pool:
        hold_next(faulty, HELD_WAITS)
        reading = pool.submit(Client(faulty.server), read)
        wait_until_held(faulty)
        for each in name, f"{name}-unread":
            for seed in 3, 4:
                client(kind.change(each, seed)).ok()
            if kind is tiny.HEIGHTMAPS:
                client(Call("DELETE", f"{kind.path(each)}/observations/o0")).ok()
        assert not reading.done()
        faulty.switches[0] = 0
        assert tiny.bits(reading.result()) == before != tiny.bits(client(read))
    assert kind.content(client, name) == kind.content(client, f"{name}-unread")


def test_frames_pass_a_snapshot_that_is_under_way(faulty, client, name):
    client(tiny.scene(name)).ok()
    hold_next(faulty, HELD_SAVINGS)
    for seed in range(64):
        client(tiny.frame(name, seed)).ok()
    wait_until_held(faulty)
    for seed in range(64, 70):
        client(tiny.frame(name, seed)).ok()
    wanted = tiny.SCENES.content(client, name)
    faulty.switches[0] = 0
    faulty.server.stop()
    faulty.server.start()
    assert tiny.SCENES.content(client, name) == wanted
    assert client.get(f"/v1/scenes/{name}").json["frames"] == 70
