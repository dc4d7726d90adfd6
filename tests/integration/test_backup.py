"""raymill backup and raymill restore."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from harness import Server

from tests.integration import tiny
from tests.integration.calls import Call, Client, eventually
from tests.integration.cutting_proxy import cutting_proxy
from tests.integration.faulty import EVERY_STEP
from tests.integration.stored import flip_bit_in, nats_server, needs_nats, raymill, verify

ROOT_TOKEN = "root-0123456789abcdef"
TOKENS = f"lab lab-0123456789abcdef\nrobots robots-0123456789abcdef\nops {ROOT_TOKEN} admin\n"
stores = ["embedded", pytest.param("nats", marks=needs_nats)]


@contextmanager
def server_on(store, folder, *flags):
    folder.mkdir()
    if store == "embedded":
        with Server(*flags) as server:
            yield server
    else:
        with nats_server(folder) as nats, Server("--store", nats.store, *flags) as server:
            yield server


def succeeds(done):
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("source", stores)
@pytest.mark.parametrize("target", stores)
def test_every_tenant_comes_back_with_its_results_and_keys(tmp_path, source, target):
    def everything(server):
        clients = [Client(server, f"{who}-0123456789abcdef") for who in ("lab", "robots")]
        return [
            [kind.content(client, "a") for kind in tiny.KINDS]
            + [client.get(f"/v1/{kind}").json[str(kind)][0]["created"] for kind in tiny.KINDS]
            + [
                client.result(job).body,
                client(keyed).body,
                client.get("/v1/scenes/a").json["frames"],
            ]
            for client, job in zip(clients, jobs, strict=True)
        ]

    (tmp_path / "tokens").write_text(TOKENS)
    flags, file, jobs = ["--token-file", tmp_path / "tokens"], tmp_path / "all", []
    keyed = tiny.frame("a", 9).with_headers({"Idempotency-Key": "last"})
    with server_on(source, tmp_path / "source", *flags) as server:
        for seed, who in enumerate(("lab", "robots")):
            client = Client(server, f"{who}-0123456789abcdef")
            for kind in tiny.KINDS:
                kind.build(client, "a", seed)
            client(tiny.volume("large", seed, side=104)).ok()
            client(tiny.scene("passing", durable=False)).ok()
            jobs.append(client.submit(tiny.drr("a")))
            client(keyed).ok()
        wanted = everything(server)
        refused = raymill(server, "backup", file, token="lab-0123456789abcdef")
        assert refused.returncode == 1 and "admin" in refused.stderr and not file.exists()
        done = succeeds(raymill(server, "backup", file, token=ROOT_TOKEN))
        assert "lab/scenes/passing is not in the backup" in done.stderr
        assert file.stat().st_mode & 0o077 == 0
    with server_on(target, tmp_path / "target", *flags, "--max-body=1M") as server:
        succeeds(raymill(server, "restore", file, token=ROOT_TOKEN))
        assert everything(server) == wanted
        Client(server, "lab-0123456789abcdef")(tiny.drr("large")).ok()


def test_more_than_a_page_of_names_is_saved(tmp_path):
    with Server() as source, Server() as target:
        client = Client(source)
        for number in range(1100):
            client(tiny.rig(f"r{number}", number)).ok()
        succeeds(raymill(source, "backup", "-o", tmp_path / "all"))
        succeeds(raymill(target, "restore", tmp_path / "all"))
        assert len(succeeds(raymill(target, "rigs")).stdout.split()) == 1100


@pytest.mark.parametrize("store", stores)
def test_a_backup_is_of_one_instant(tmp_path, store):
    """Each turn changes the first map, then the last, then replaces a rig. Snapshots come too."""
    stop = threading.Event()

    def write(client):
        for turn in itertools.count():
            for name in "a", "z":
                client(tiny.observation(name, turn)).ok()
            client(tiny.rig("turn", turn).with_query("replace=true")).ok()
            if stop.is_set():
                return

    def count(client, name):
        return client.get(f"/v1/heightmaps/{name}").ok().json["observations"]

    with server_on(store, tmp_path / "source") as source, Server() as target:
        client, restored = Client(source), Client(target)
        for name in "az":
            client(tiny.heightmap(name)).ok()
        for number in range(30 if EVERY_STEP else 10):
            client(tiny.heightmap(f"m{number}")).ok()
        with ThreadPoolExecutor(1) as pool:
            writing, seen = pool.submit(write, Client(source)), []
            try:
                eventually(lambda: client.get("/v1/rigs/turn").status == 200)
                while len(seen) < 4 or seen[-1] < (150 if EVERY_STEP else 70):  # past a snapshot
                    assert not writing.done()
                    succeeds(raymill(source, "backup", tmp_path / "all"))
                    succeeds(raymill(target, "restore", tmp_path / "all", "--replace"))
                    first, last = count(restored, "a"), count(restored, "z")
                    camera = restored.get("/v1/rigs/turn").ok().json["camera"]
                    turn = round(50 * camera["camera_from_lidar"][0][3])
                    assert (first - last, (last - 1 - turn) % 100) in [(0, 0), (1, 0), (0, 1)]
                    seen.append(last)
            finally:
                stop.set()
        writing.result()


@needs_nats
def test_a_backup_is_taken_while_another_node_keeps_creating(tmp_path):
    stop = threading.Event()

    def create(client):
        for number in itertools.count():
            client(tiny.rig(f"r{number}")).ok()
            if stop.is_set():
                return

    with (
        nats_server(tmp_path) as nats,
        Server("--store", nats.store) as one,
        Server("--store", nats.store) as other,
        ThreadPoolExecutor(1) as pool,
    ):
        client, creating = Client(one), pool.submit(create, Client(other))
        try:
            eventually(lambda: client.get("/v1/rigs/r100").status == 200)
            items = client(Call("POST", "/v1/backups")).ok().json["items"]
            eventually(lambda: client.get(f"/v1/rigs/r{len(items) + 5}").status == 200)
        finally:
            stop.set()
        creating.result()
    names = {item["name"] for item in items}
    assert len(names) > 100 and names == {f"default/rigs/r{n}" for n in range(len(names))}


def test_what_is_deleted_during_a_backup_is_saved_and_then_erased():
    with Server() as server:
        client = Client(server)
        client(tiny.volume("a", side=104)).ok()
        wanted = tiny.VOLUMES.content(client, "a")
        backup = client(Call("POST", "/v1/backups")).ok().json
        client(tiny.VOLUMES.delete("a")).ok()
        item = client.get(backup["items"][0]["path"]).ok().body
        client.get(f"/v1/backups/{backup['id']}/item?log=../x").refused(422, "not a path")
        client(Call("DELETE", f"/v1/backups/{backup['id']}")).ok()
        assert not list((server.data / "blobs").iterdir())
        client.get(backup["items"][0]["path"]).refused(404, "no backup")
        client(Call("POST", "/v1/restore", item)).ok()
        assert tiny.VOLUMES.content(client, "a") == wanted
        export = client.get("/v1/volumes/a/export").body
        for body in b"", b"text", export:
            client(Call("POST", "/v1/restore", body)).refused(422)


def test_a_backup_that_a_crash_ended_holds_nothing_back():
    with Server() as server:
        Client(server)(tiny.volume("a", side=104)).ok()
        backup = Client(server)(Call("POST", "/v1/backups")).ok().json
        server.kill()
        client = Client(server.start())
        client(tiny.VOLUMES.delete("a")).ok()
        assert not list((server.data / "blobs").iterdir())
        client.get(backup["items"][0]["path"]).refused(404, "no backup")


def test_a_job_that_goes_is_left_out_but_a_restart_fails_the_backup(tmp_path):
    def restart():
        server.kill()
        server.start()

    with Server() as server, cutting_proxy(server) as proxy:
        client = Client(server)
        client(tiny.volume("a")).ok()
        dropped, kept = (client.submit(tiny.drr("a")) for _ in range(2))
        name = kept.replace("/v1", "default")
        for job in dropped, kept:
            client.result(job).ok()
        proxy.faults[:] = None, lambda: client(Call("DELETE", dropped)).ok()
        done = succeeds(raymill(proxy, "backup", tmp_path / "whole", "--json"))
        saved = [item["name"] for item in json.loads(done.stdout)["items"]]
        assert saved == ["default/volumes/a", name]

        proxy.faults[:] = None, None, restart
        done = raymill(proxy, "backup", tmp_path / "cut")
        assert done.returncode and f"ended before {name} was saved" in done.stderr
        assert not (tmp_path / "cut").exists()


def test_damage_costs_only_the_resource_that_has_it(tmp_path):
    uploads = [tiny.volume(name, seed) for seed, name in enumerate("abc")]
    file = tmp_path / "all"
    with Server() as source, Server() as target:
        for upload in uploads:
            Client(source)(upload).ok()
        source.stop()
        flip_bit_in(source.data / "store.db", uploads[0].body[-32:])
        done = raymill(source.start(), "backup", file, "--json")
        assert done.returncode == 1 and "default/volumes/a is not in the backup" in done.stderr
        assert json.loads(done.stdout)["damaged"] == ["default/volumes/a"]

        whole = file.read_bytes()
        for content in whole[:-40], whole[:100] + whole[101:], b"x" * 100, b"":
            (tmp_path / "cut").write_bytes(content)
            assert raymill(target, "restore", tmp_path / "cut").returncode == 1
        assert not raymill(target, "volumes").stdout
        flip_bit_in(file, uploads[1].body[-32:])
        done = raymill(target, "restore", file)
        assert done.returncode == 1 and "volumes/b was not restored: it is damaged" in done.stderr
        assert raymill(target, "volumes").stdout == "c\n"

        file.write_bytes(whole)
        done = raymill(target, "restore", file)
        assert done.returncode == 1 and "volumes/c was not restored: it exists" in done.stderr
        assert raymill(target, "volumes").stdout == "b\nc\n"
        target.stop()
        assert verify(target.data).returncode == 0
