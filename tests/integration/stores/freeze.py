"""Freezes a data folder and a NATS store of one format, with the answers that their writer gave.

Run it once for a new format, and never again for that one:

    PYTHONPATH=.:tools python3 tests/integration/stores/freeze.py FORMAT

Drives, and scenes with keyframes, have stores of their own: `freeze.py FORMAT drives` or `scenes`.

`freeze.py FORMAT export` keeps the export of a tracked scene.

RAYMILL_BIN chooses the build. Format 1 was frozen with a build of f29a6c0."""

import json
import lzma
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import Server

from demo.fusion_shapes import pinhole
from tests.integration import rgbd, tiny
from tests.integration.calls import Call, Client, call
from tests.integration.stored import nats_server

FLAGS = ["--result-ttl=1d"]
KEYED = tiny.frame("a", 2).with_headers({"Idempotency-Key": "third frame"})
ORBIT = {"width": 900, "height": 900, "orbit": {"from": 0, "to": 180, "count": 12}}
UNFINISHED = call("POST", "/v1/volumes/large/drr", {**ORBIT, "format": "json"})
KINDS = [tiny.VOLUMES, tiny.SCENES, tiny.HEIGHTMAPS, tiny.RIGS]
NAMES = {
    "volumes": ["a", "large"],
    "scenes": ["a", "long"],
    "heightmaps": ["a", "long"],
    "rigs": ["a"],
}


def build(client):
    """Rows and blob files, or heads and chunks; snapshots with entries after them; jobs; a key."""
    for kind in KINDS:
        kind.build(client, "a")
    client(KEYED).ok()
    z, y, x = np.mgrid[:104, :104, :104]
    stripes = (40 * (x // 8 + y // 13 - z // 26)).astype(np.int16)
    client(call("PUT", "/v1/volumes/large", {"spacing": [2, 2, 2]}, stripes)).ok()
    client(tiny.scene("long")).ok()
    client(tiny.heightmap("long", side=40)).ok()
    colour = (255 * tiny.noise(0, 12, 16, 3)).astype(np.uint8)
    for seed in range(70):
        parts = [("depth", tiny.depth(seed % 5)), ("color", colour)]
        pose = {"world_from_camera": tiny.shifted(seed % 7 / 20)} if seed % 10 < 9 else {}
        client(call("POST", "/v1/scenes/long/frames", pose, parts=parts)).ok()
        heights = (2 + (x[0, :40, :40] + seed % 4) // 8).astype(np.float32)
        client(call("PUT", f"/v1/heightmaps/long/observations/o{seed}", body=heights)).ok()
        if seed == 65:
            time.sleep(2)  # for the snapshots
    client(Call("DELETE", "/v1/heightmaps/long/observations/o3")).ok()


def reads():
    for kind in KINDS:
        for name in NAMES[str(kind)]:
            path = kind.path(name)
            yield Call("GET", path)
            if kind is tiny.SCENES:
                yield call("POST", f"{path}/render")
                yield Call("GET", f"{path}/trajectory")
            else:
                yield kind.read(name)
                yield Call("GET", f"{path}/export")
    yield Call("GET", "/v1/heightmaps/long/observations")


def write_store(folder, *flags):
    server = Server(*FLAGS, *flags)
    server.data = folder / "data"
    with server:
        client = Client(server)
        build(client)
        (folder / "answers").mkdir()
        for number, read in enumerate(reads()):
            (folder / f"answers/{number}").write_bytes(client(read).ok().body)
        ended = client.submit(tiny.drr("a"))
        (folder / "answers/ended").write_bytes(client.result(ended).ok().body)
        (folder / "answers/keyed").write_bytes(client(KEYED).ok().body)
        (folder / "answers/unfinished").write_bytes(client(UNFINISHED).ok().body)
        unfinished = client.submit(UNFINISHED)
        server.kill()
    facts = {"time": time.time(), "ended": ended, "unfinished": unfinished}
    (folder / "facts.json").write_text(json.dumps(facts))


def drive_reads():
    """Depth and the map hold the points and photos, and the lists their times and poses."""
    camera = {"camera": {**tiny.CAMERA, "camera_from_lidar": tiny.shifted(0)}}
    alone = {**camera, "before": 0, "after": 0}
    for route in "", "/sweeps", "/photos":
        yield Call("GET", f"/v1/drives/a{route}")
    yield call("POST", "/v1/drives/a/map", {**alone, "every": 23, "max_photo_gap": 10})
    yield call("POST", "/v1/drives/a/depth", {**alone, "outputs": "depth,intensity"})


def build_drive(client):
    """A snapshot with entries after it; points with times and fields; photos, one with a pose."""
    client(call("PUT", "/v1/drives/a", {"spin": "clockwise"})).ok()
    photo = [("photo", (255 * tiny.noise(0, 12, 16, 3)).astype(np.uint8))]
    posed = {"timestamps": [0], "world_from_lidar": tiny.shifted(0.1)}
    client(call("POST", "/v1/drives/a/photos", posed, parts=photo)).ok()
    for seed in range(70):
        pose = {"world_from_lidar": tiny.shifted(seed / 50)}
        points = tiny.noise(seed, 8, 6) + np.float32([-0.5, -0.5, 4, 0, 0, 0])
        client(call("POST", "/v1/drives/a/sweeps", pose, points)).ok()
        if seed == 65:
            time.sleep(2)  # for the snapshot
    client(call("POST", "/v1/drives/a/photos", {"timestamps": [6]}, parts=photo)).ok()


def lap():
    """The camera is carried off, finds its way back, and is carried off again."""
    poses = rgbd.facing([*range(0, 30, 3), *range(135, 0, -3), *range(0, 45, 3), 200, 203], 0.3)
    solids = rgbd.room(5, 4.4) + rgbd.clutter(rgbd.ring(1.8, 13))
    depth, color = rgbd.record(solids, poses, pinhole(64, 48, 52))
    return poses, (1000 * depth).astype(np.uint16), color


def scene_reads():
    yield Call("GET", "/v1/scenes/a/trajectory")
    poses, depth, _ = lap()
    seen = poses[::3, :3, 3] + poses[::3, :3, 2] * depth[::3, 24, 32, None] / 1000
    yield call("POST", "/v1/scenes/a/query", {"outputs": "distance"}, seen)


def build_scene(client):
    """A snapshot with a joined part; after it, frames, replaced poses and an unjoined part."""
    poses, depth, color = lap()
    client(call("PUT", "/v1/scenes/a", {"camera": pinhole(64, 48, 52), "voxel_size": 0.1})).ok()
    for number, pose in enumerate(poses):
        parts = [("depth", depth[number]), ("color", color[number])]
        first = {} if number else {"world_from_camera": pose}
        client(call("POST", "/v1/scenes/a/frames", first, parts=parts)).ok()
        if number == 65:
            time.sleep(2)  # for the snapshot
    replaced = {"world_from_camera": poses[[20, 60]], "indices": [20, 60]}
    client(call("PUT", "/v1/scenes/a/trajectory", replaced)).ok()


OWN_STORES = {"drives": (build_drive, drive_reads), "scenes": (build_scene, scene_reads)}


def write_own_store(folder, build_kind, kind_reads):
    server = Server()
    server.data = folder / "data"
    with server:
        client = Client(server)
        build_kind(client)
        (folder / "answers").mkdir()
        for number, read in enumerate(kind_reads()):
            (folder / f"answers/{number}").write_bytes(client(read).ok().body)
        server.kill()
    (folder / "facts.json").write_text(json.dumps({"time": time.time()}))


def export_tracked_scene():
    depth = lap()[1]
    with Server() as server:
        client = Client(server)
        client(
            call("PUT", "/v1/scenes/a", {"camera": pinhole(64, 48, 52), "voxel_size": 0.06})
        ).ok()
        client(call("POST", "/v1/scenes/a/frames", body=depth[:10])).ok()
        return client(Call("GET", "/v1/scenes/a/export")).ok().body


def pack(folder, store, name):
    with tarfile.open(Path(__file__).parent / f"{name}.tar.xz", "w:xz") as tar:
        for part in "answers", "facts.json", store:
            tar.add(folder / part, part)


def main(version, part="all"):
    if part == "export":
        path = Path(__file__).parent / f"scenes/{version}-export.xz"
        path.write_bytes(lzma.compress(export_tracked_scene()))
        return
    if part in OWN_STORES:
        with tempfile.TemporaryDirectory() as folder:
            write_own_store(Path(folder), *OWN_STORES[part])
            pack(Path(folder), "data", f"{part}/{version}-embedded")
        return
    with tempfile.TemporaryDirectory() as folder:
        write_store(Path(folder))
        pack(Path(folder), "data", f"{version}-embedded")
    with tempfile.TemporaryDirectory() as folder, nats_server(Path(folder)) as nats:
        write_store(Path(folder), "--store", nats.store)
        nats.process.terminate()
        nats.process.wait()
        pack(Path(folder), "jetstream", f"{version}-nats")


if __name__ == "__main__":
    main(*sys.argv[1:])
