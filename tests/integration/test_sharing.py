"""Tenants share a device and a disk, and the server's work does not grow with what it holds."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import Server

from tests.integration import tiny
from tests.integration.calls import Client, call, eventually
from tests.integration.test_access import guarded

MIB = 1 << 20


def test_each_tenant_keeps_a_share_of_the_device(tmp_path):
    (tmp_path / "tokens").write_text("greedy g-0123456789abcdef\nmodest m-0123456789abcdef\n")
    with guarded(tmp_path / "tokens", "--device-memory=64M", "--quota-bytes=16M") as server:
        greedy, modest = Client(server, "g-0123456789abcdef"), Client(server, "m-0123456789abcdef")
        modest(tiny.volume("ct", side=180)).ok()
        wanted = tiny.VOLUMES.content(modest, "ct")
        grid = {"width": 512, "height": 512, "origin": [0, 0], "cell_size": 1, "z_min": 0}
        greedy(call("PUT", "/v1/heightmaps/a", {**grid, "z_max": 8, "durable": False})).ok()
        replies = (greedy(tiny.observation("a", seed, side=512)) for seed in range(64))
        next(reply for reply in replies if reply.status != 201).refused(507, "share")
        assert 24 <= greedy.get("/v1/heightmaps/a").json["observations"] <= 32
        modest.get("/v1/volumes/ct").ok()
        assert tiny.VOLUMES.content(modest, "ct") == wanted


def test_snapshots_keep_to_the_quota():
    """Each frame looks at new space, so the scene is far larger than its frames."""
    with Server("--quota-bytes=2M") as server:
        client = Client(server)
        client(tiny.scene("a", voxel_size=0.02)).ok()
        for number in range(65):
            pose = {"world_from_camera": tiny.shifted(3 * number)}
            client(call("POST", "/v1/scenes/a/frames", pose, tiny.depth(number))).ok()
        export = client.get("/v1/scenes/a/export").ok().body
        assert len(export) > 8 * MIB
        eventually(lambda: "no snapshot" in server.log)
        server.stop()
        stored = [server.data / "store.db", *(server.data / "blobs").iterdir()]
        assert sum(file.stat().st_size for file in stored) < 2 * MIB
        server.start()
        assert client.get("/v1/scenes/a/export").body == export


def store_calls(client, work):
    """Less those that the server makes by itself in that time, a few each second."""
    before, start = client.gauge("store_calls_total"), time.monotonic()
    work()
    return client.gauge("store_calls_total") - before - 10 * (time.monotonic() - start)


def test_scenes_that_take_turns_on_the_device_are_not_replayed():
    def feed(client, frames):
        for seed, name in itertools.product(frames, "ab"):
            client(tiny.frame(name, seed)).ok()

    with Server("--device-memory=3M") as cramped, Server() as roomy:
        clients = Client(cramped), Client(roomy)
        for client in clients:
            for name in "ab":
                client(tiny.scene(name)).ok()
            feed(client, range(30))
        assert 0 < clients[0].gauge("store_calls_total")
        evictions = clients[0].gauge("device_evictions_total")
        assert store_calls(clients[0], lambda: feed(clients[0], range(30, 40))) <= 2 * 20
        assert clients[0].gauge("device_evictions_total") >= evictions + 19
        feed(clients[1], range(30, 40))
        assert tiny.SCENES.content(clients[0], "a") == tiny.SCENES.content(clients[1], "a")


def test_a_full_quota_refuses_without_counting_again():
    def refuse_many():
        for _ in range(50):
            client(tiny.rig("over")).refused(403, "quota")

    with Server("--quota-resources=200") as server:
        client = Client(server)
        for number in range(200):
            client(tiny.rig(f"r{number}")).ok()
        client(tiny.rig("over")).refused(403, "quota")
        assert store_calls(client, refuse_many) <= 2 * 50
        client(tiny.RIGS.delete("r0")).ok()
        assert client(tiny.rig("over")).status == 201


def test_writers_side_by_side_get_all_of_their_quota():
    """Deleted bytes make the last writer count while the others store. Kept keys slow the count."""

    def create(number):
        return Client(server)(tiny.volume(f"v{number}", side=16)).status

    def delete(number):
        key = {"Idempotency-Key": str(next(keys))}
        Client(server)(tiny.VOLUMES.delete(f"v{number}").with_headers(key)).ok()

    keys = itertools.count()
    with Server() as server:
        assert create(0) == 201
        size = Client(server).get("/v1/volumes").json["volumes"][0]["bytes"]
    with Server(f"--quota-bytes={4 * size}") as server, ThreadPoolExecutor(4) as pool:
        for _ in range(30):
            assert create(0) == 201
            delete(0)
            assert set(pool.map(create, range(4))) == {201}
            assert create(4) == 403
            list(pool.map(delete, range(4)))


def test_observations_are_found_by_id_in_any_history():
    with Server() as server:
        client, held, chance = Client(server), [], np.random.default_rng(0)
        client(tiny.heightmap("a")).ok()
        for number in chance.integers(0, 40, 300):
            addition, was_held = tiny.observation("a", number), f"o{number}" in held
            held = [each for each in held if each != f"o{number}"]
            if chance.random() < 0.4:
                assert client(call("DELETE", addition.path)).status == (204 if was_held else 404)
            else:
                client(addition.with_query("replace=true")).ok()
                held.append(f"o{number}")
        listed = client.get("/v1/heightmaps/a/observations").json["observations"]
        assert [each["id"] for each in listed] == held
