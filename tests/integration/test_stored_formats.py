"""A store of each format opens whole, and gives the answers that were frozen with it by
stores/freeze.py. Each was left by a crash. The server's date is set back to that day."""

import json
import lzma
import os
import sqlite3
import tarfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
from harness import Server
from harness.curl import read_safetensors

from tests.integration import rgbd, tiny
from tests.integration.calls import Client, call
from tests.integration.stored import faking_time, nats_server, needs_nats, verify
from tests.integration.stores import freeze

ARCHIVES = sorted((Path(__file__).parent / "stores").glob("*.tar.xz"))
CASES = [
    pytest.param(
        path, id=path.name.split(".")[0], marks=[needs_nats] if "nats" in path.name else []
    )
    for path in ARCHIVES
]
# They follow the memory that today's device happens to give, or are advice in words.
UNSTABLE_KEYS = {"device_bytes", "reasons"}


def assert_holds(now, frozen, where):
    """Later releases may add keys. Another device may round differently."""
    if isinstance(frozen, dict):
        for key in frozen.keys() - UNSTABLE_KEYS:
            assert_holds(now[key], frozen[key], f"{where} {key}")
    elif isinstance(frozen, list):
        for each, wanted in zip(now, frozen, strict=True):
            assert_holds(each, wanted, where)
    elif isinstance(frozen, float | np.ndarray):
        np.testing.assert_allclose(now, frozen, rtol=1e-4, atol=1e-4, err_msg=where)
    else:
        assert now == frozen, where


def parsed(body):
    if body.startswith(b"{"):
        return json.loads(body)
    arrays, metadata = read_safetensors(body)
    return {"arrays": arrays, "summary": json.loads(metadata["summary"])}


def assert_has_free_space(client):
    """The frozen scenes saw a wall at 1 m. One has only a log, and the other a snapshot too."""
    for name in freeze.NAMES["scenes"]:
        line = {"bounds": [0, 0, 0.3, 0.1, 0.1, 1.7], "voxel_size": 0.1}
        found = client(call("POST", f"/v1/scenes/{name}/esdf", line)).arrays["distance"].ravel()
        assert np.allclose(found[:6], 0.68 - np.arange(6) / 10, atol=0.04) and np.isnan(found[-1])


@pytest.mark.skipif(os.environ.get("SANITIZE") == "thread", reason="libfaketime misleads TSan")
@pytest.mark.parametrize("archive", CASES)
def test_a_frozen_store_gives_its_frozen_answers(archive, tmp_path):
    def check(reply, name, where):
        assert_holds(parsed(reply.ok().body), parsed((answers / name).read_bytes()), where)

    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path)
    facts, answers = json.loads((tmp_path / "facts.json").read_text()), tmp_path / "answers"
    with ExitStack() as stack:
        flags = []
        if "nats" in archive.name:
            flags = ["--store", stack.enter_context(nats_server(tmp_path)).store]
        offset = f"{facts['time'] + 60 - time.time():+.0f}"
        server = Server(*freeze.FLAGS, *flags, env=faking_time(FAKETIME=offset))
        server.data = tmp_path / "data"
        assert verify(server.data, *flags).returncode == 0
        client = Client(stack.enter_context(server))
        for _ in "as it is migrated", "as it was left by that":
            check(client.result(facts["unfinished"]), "unfinished", "the unfinished job")
            assert client.result(facts["ended"]).body == (answers / "ended").read_bytes()
            assert client(freeze.KEYED).body == (answers / "keyed").read_bytes()
            for number, read in enumerate(freeze.reads()):
                check(client(read), str(number), read.path)
            assert_has_free_space(client)
            server.stop()
            assert verify(server.data, *flags).returncode == 0
            server.start()
        for (
            kind
        ) in freeze.KINDS:  # as a program does that makes sure of its resources at each start
            assert client(kind.create("a", 0)).status == 200, kind
        assert client(tiny.observation("a", 0)).status == 200
        assert client(tiny.frame("long", 0)).json["frames"][0]["index"] == 70
        assert client(tiny.observation("long", 70, side=40)).json["observations"] == 70


@pytest.mark.parametrize(
    "archive",
    sorted(ARCHIVES[0].parent.glob("*/*.tar.xz")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_a_frozen_drive_or_scene_gives_its_frozen_answers(archive, tmp_path):
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path)
    server, kind = Server(), archive.parent.name
    server.data = tmp_path / "data"
    assert verify(server.data).returncode == 0
    with server:
        client = Client(server)
        for number, read in enumerate(freeze.OWN_STORES[kind][1]()):
            frozen = parsed((tmp_path / f"answers/{number}").read_bytes())
            assert_holds(parsed(client(read).ok().body), frozen, read.path)
        if kind == "drives":
            assert client(tiny.sweep("a", 0)).json["index"] == 70
        else:
            poses, depth, color = freeze.lap()
            parts = [("depth", depth[20]), ("color", color[20])]
            frames = client(call("POST", "/v1/scenes/a/frames", parts=parts)).ok().json["frames"]
            assert frames[0]["status"] == "tracked" and rgbd.misses(frames, poses[20])[0] < 0.03


def test_a_tracked_scene_of_version_1_tracks_on_and_follows_a_replaced_pose(curl, name):
    scene, depth = f"/v1/scenes/{name}", freeze.lap()[1]
    export = lzma.decompress((ARCHIVES[0].parent / "scenes/1-export.xz").read_bytes())
    assert curl.put(scene, body=export).ok().json["keyframes"] > 1
    curl.post(f"{scene}/frames", body=depth[8]).ok()
    frames = curl.get(f"{scene}/trajectory").json["frames"]
    assert [frame["status"] for frame in frames] == ["tracked"] * 11
    assert rgbd.misses(frames[-1:], frames[8]["world_from_camera"])[0] < 0.02
    before = curl.get(f"{scene}/mesh").arrays["vertices"]
    lifted = np.array([frame["world_from_camera"] for frame in frames])
    lifted[:, 2, 3] += 10
    curl.put(f"{scene}/trajectory", {"world_from_camera": lifted[5], "first": 5}).ok()
    assert rgbd.misses(curl.get(f"{scene}/trajectory").json["frames"], lifted)[0].max() < 0.002
    after = curl.get(f"{scene}/mesh").arrays["vertices"]
    assert np.abs(after.mean(0) - before.mean(0) - (0, 0, 10)).max() < 0.3


def test_the_current_format_is_frozen():
    with Server() as server, closing(sqlite3.connect(server.data / "store.db")) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
    names = {path.name for path in ARCHIVES}
    assert {f"{version}-embedded.tar.xz", f"{version}-nats.tar.xz"} <= names
