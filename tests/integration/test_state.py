"""Resources outlast the process and the device's memory, and give their disk back."""

import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from harness import BIN, Server

from tests.integration import tiny
from tests.integration.calls import Call, Client


def contents(client, name):
    found = [kind.content(client, name) for kind in tiny.KINDS]
    assert all(found)
    return found


def disk_bytes(server):
    return sum(path.stat().st_size for path in server.data.rglob("*") if path.is_file())


def stored_entries(server):
    with closing(sqlite3.connect(f"file:{server.data}/store.db?mode=ro", uri=True)) as database:
        return database.execute("SELECT count(*) FROM contents WHERE in_log").fetchone()[0]


def test_every_kind_survives_a_kill_and_moves_by_export():
    with Server() as server, Server() as other:
        for kind in tiny.KINDS:
            kind.build(Client(server), "kept")
        before = contents(Client(server), "kept")
        server.kill()
        client, elsewhere = Client(server.start()), Client(other)
        assert contents(client, "kept") == before
        for kind in tiny.KINDS:
            export = client(Call("GET", kind.path("kept") + "/export")).ok().body
            assert elsewhere(Call("PUT", kind.path("copy"), export)).ok().status == 201
        assert contents(elsewhere, "copy") == before


@pytest.mark.parametrize("kind", tiny.KINDS, ids=str)
def test_a_damaged_export_is_refused(curl, name, kind):
    def send(request):
        return curl.request(request.method, request.path, body=request.body or None)

    kind.build(send, name)
    export, copy = curl.get(kind.path(name) + "/export").ok().body, kind.path(name + "-copy")
    for place in (40, len(export) - 20):
        curl.put(copy, body=export[:place]).refused(422, "cut short")
        flipped = export[:place] + bytes([export[place] ^ 1]) + export[place + 1 :]
        curl.put(copy, body=flipped).refused(422)
    curl.put(copy, body=export + b" ").refused(422, "checksum")
    curl.get(copy).refused(404)
    curl.put(copy, body=export.replace(b'"checksum"', b'"a remark"')).ok()


@pytest.mark.parametrize("kind", [tiny.SCENES, tiny.HEIGHTMAPS], ids=str)
def test_a_snapshot_shortens_the_log_and_changes_nothing(kind):
    with Server() as server:
        client = Client(server)
        client(kind.create("long")).ok()
        written = 0
        while stored_entries(server) > written:
            assert written < 6000
            client(kind.change("long", written)).ok()
            written += 1
            time.sleep(0.002)
        client(kind.change("long", written)).ok()
        before = kind.content(client, "long")
        server.kill()
        assert kind.content(Client(server.start()), "long") == before


def test_resources_leave_a_full_device_and_come_back_unchanged():
    with Server("--device-memory", "48M") as server:
        client = Client(server)
        for kind in tiny.KINDS:
            kind.build(client, "old")
        before = contents(client, "old")
        for number in range(14):  # 4 MiB each
            client(tiny.volume(f"new{number}", number, side=128)).ok()
        assert contents(client, "old") == before


def test_deleting_frees_the_disk():
    with Server() as server:
        client, empty = Client(server), disk_bytes(server)
        client(tiny.volume("large", side=128)).ok()
        client(tiny.heightmap("map", side=256)).ok()
        for number in range(12):
            client(tiny.observation("map", number, side=256)).ok()
        assert disk_bytes(server) > empty + (6 << 20)
        client(tiny.VOLUMES.delete("large")).ok()
        client(tiny.HEIGHTMAPS.delete("map")).ok()
        assert disk_bytes(server) < empty + (1 << 20)


def test_a_second_server_on_the_folder_is_refused():
    with Server() as server:
        command = [BIN / "raymilld", "--listen", "127.0.0.1:0", "--data", server.data]
        second = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert second.returncode == 1 and "in use by another server" in second.stderr
        Client(server)(tiny.rig("rig")).ok()


def test_a_volume_whose_blob_is_lost_is_mended_by_sending_it_again():
    with Server() as server:
        client, upload = Client(server), tiny.volume("a", side=112)
        client(upload).ok()
        image = tiny.VOLUMES.content(client, "a")
        server.stop()
        for blob in (server.data / "blobs").iterdir():
            blob.unlink()
        server.start()
        client(tiny.drr("a")).refused(500, "damaged")
        assert client(upload.with_query("replace=true")).status == 201
        assert tiny.VOLUMES.content(client, "a") == image
