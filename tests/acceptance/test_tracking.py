"""Tracking on long recordings. With `pytest -s`, each test prints its figures for the manual.

rgbd_recordings.py says where the real ones are. The generated ones have stereo noise.
"""

import os
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import raymill
from harness import Server

from bench.peers.fusion import saved
from demo.fusion_shapes import Box, distance, look_at, path_error, pinhole
from tests.acceptance import rgbd_recordings as real
from tests.integration.rgbd import clutter, misses, record, room

pytestmark = pytest.mark.filterwarnings("ignore::raymill.RaymillWarning")

SCENE = "/v1/scenes/long"
CAMERA = pinhole(320, 240, 262.5)


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


def load(name):
    if "RAYMILL_RECORDINGS" not in os.environ:
        pytest.skip("needs RAYMILL_RECORDINGS")
    return getattr(real, name)(Path(os.environ["RAYMILL_RECORDINGS"]) / name)


@pytest.mark.parametrize("colored, limit", [(True, 0.020), (False, 0.035)])
def test_a_camera_that_turns_fast(server, colored, limit):
    recording = load("fr1_rpy")
    live, corrected = real.track(server.curl, SCENE, recording, colored)
    error = path_error(real.placed(corrected)[1][:, :3, 3], recording.reference[:, :3, 3])
    lost = np.sum(~real.placed(live)[0])
    print(f"\nfr1_rpy, colour {colored}: {1000 * error:.1f} mm, {lost} lost")
    assert error <= limit and not (colored and lost) and real.placed(corrected)[0].all()


def test_no_tracked_frame_of_a_long_loop_is_far_off(server):
    recording = load("realsense_loop")
    for when, frames in zip(
        ("live", "at the end"), real.track(server.curl, SCENE, recording), strict=True
    ):
        placed, poses = real.placed(frames)
        turn = real.turns_apart(poses, recording.reference)[placed].max()
        error = path_error(poses[placed, :3, 3], recording.reference[placed, :3, 3])
        print(f"\nloop, {when}: {placed.mean():.1%} placed,", end=" ")
        print(f"{1000 * error:.0f} mm, at most {turn:.0f} degrees")
        assert turn < 30
    assert placed.mean() >= 0.9 and error < 0.1


def test_the_ends_of_a_loop_round_a_desk_meet(server):
    recording = load("desk_loop")
    placed, poses = real.placed(real.track(server.curl, SCENE, recording)[1])
    gap = real.ends_apart(recording, poses)
    print(f"\ndesk: {1000 * gap:.1f} mm, {np.sum(~placed)} lost")
    assert placed.all() and gap < 0.012


def rounded_rectangle(distances, width, depth, radius):
    """Points that far along it, anticlockwise from the middle of its lower side."""
    corners = []
    for quarter, signs in enumerate([(1, -1), (1, 1), (-1, 1), (-1, -1)]):
        angles = (quarter - 1 + np.linspace(0, 1, 30)) * np.pi / 2
        centre = np.multiply(signs, (width / 2 - radius, depth / 2 - radius))
        corners += list(centre + radius * np.column_stack([np.cos(angles), np.sin(angles)]))
    points = np.array([(0, -depth / 2), *corners, (0, -depth / 2)])
    along = np.cumsum([0, *np.linalg.norm(np.diff(points, axis=0), axis=1)])
    return np.transpose([np.interp(distances % along[-1], along, axis) for axis in points.T])


def walk(distances, *shape):
    eyes, targets = (rounded_rectangle(distances + ahead, *shape) for ahead in (0, 1.5))
    sway = 0.3 * np.column_stack([np.sin(distances * 1.7), np.cos(distances * 1.3)])
    return np.array(
        [look_at((*a, 1.3), (*b, 1.0)) for a, b in zip(eyes, targets + sway, strict=True)]
    )


def shoot_near(walls, places, job):
    seed, poses = job
    things = zip(places, clutter(places), strict=True)
    near = [solid for place, solid in things if np.hypot(*(place - poses[0, :2, 3])) < 7]
    depth, color = record(walls + near, poses, CAMERA, seed=seed)
    return (depth * 1000).clip(0, 65535).astype(np.uint16), color


def shoot(walls, places, poses):
    jobs = enumerate(np.array_split(poses, len(poses) // 10))
    with ProcessPoolExecutor() as pool:
        shots = list(pool.map(partial(shoot_near, walls, places), jobs))
    return [np.concatenate(arrays) for arrays in zip(*shots, strict=True)]


@pytest.fixture(scope="module")
def corridors():
    """A corridor of 60 m round a block, with things along its walls."""
    walls = [*room(21, 15), Box((-8, -5, 0), (8, 5, 2.6))]
    outer = rounded_rectangle(np.arange(0, 69, 1.9), 20.6, 14.6, 0.3)
    places = np.concatenate([outer, rounded_rectangle(np.arange(0, 52, 2.3), 16.2, 10.2, 0.1)])
    true = walk(np.arange(0, 62, 0.04), 18.5, 12.5, 1.2)
    return walls + clutter(places), true, *shoot(walls, places, true)


@pytest.mark.parametrize("colored", [True, False])
def test_a_loop_of_60_m_closes_with_single_walls(server, corridors, colored):
    solids, true, depth, color = corridors
    client = raymill.Client(server.url)
    scene = client.put_scene("long", camera=CAMERA, voxel_size=0.02, durable=False, replace=True)
    live, waits = [], []
    for number in range(len(true)):
        first = {} if number else {"world_from_camera": true[0]}
        start = time.perf_counter()
        answer = scene.add_frames(depth[number], color[number] if colored else None, **first)
        waits.append(1000 * (time.perf_counter() - start))
        live += answer.summary["frames"]
    described, frames = server.curl.get(SCENE).json, scene.trajectory().summary["frames"]
    drift, miss = (misses(each, true)[0][real.placed(each)[0]] for each in (live, frames))
    vertices = scene.mesh()["vertices"]
    twice_seen = vertices[np.hypot(vertices[:, 0] - 2, vertices[:, 1] + 6.25) < 2.5]
    astray = np.mean(np.abs(distance(solids, twice_seen)) > 0.04)
    print(f"\n60 m, colour {colored}: drifts {1000 * drift.max():.0f} mm,", end=" ")
    print(f"then at most {1000 * miss.max():.0f} mm off and ends {1000 * miss[-1]:.1f} mm off;")
    print(f"{astray:.2%} of the surface that was passed twice is 4 cm astray;", end=" ")
    print(*(f"{key} {described[key]}" for key in ("lost_frames", "keyframes", "loops")))
    slowest = {int(number): round(waits[number], 1) for number in np.argsort(waits)[-12:]}
    print(f"ms a frame: median {np.median(waits):.2f}; slowest {slowest}")
    assert frames[-1]["status"] == "tracked" and miss[-1] < 0.03 and astray < 0.02
    # Without colour, bare stretches are lost, and the things along the walls look much alike.
    assert drift.max() < 0.3 and miss.max() < 0.3 and not (colored and described["lost_frames"])


def sizes_of(server):
    """Bytes on the device, on the host and on disk."""
    disk = subprocess.run(["du", "-sb", server.data], capture_output=True).stdout.split()[0]
    host = Path(f"/proc/{server.process.pid}/status").read_text().split("VmRSS:")[1].split()[0]
    return server.curl.get(SCENE).json["device_bytes"], int(host) << 10, int(disk)


def test_an_hour_in_one_flat_keeps_memory_and_disk_bounded():
    """A tour of 40 s, walked forwards and backwards in turn. RAYMILL_MINUTES makes it shorter."""
    places = rounded_rectangle(np.arange(0, 25, 1.3), 7.4, 5.4, 0.2)
    depth, color = shoot(room(8, 6), places, walk(np.arange(1200) / 80, 5, 3, 1))
    with ThreadPoolExecutor() as pool:
        depth = list(pool.map(partial(saved, format="PNG"), depth))
        color = list(pool.map(partial(saved, format="JPEG", quality=90), color))
    count = 1800 * int(os.environ.get("RAYMILL_MINUTES", 60))
    order, peaks = np.resize([*range(1200), *range(1199, -1, -1)], count), []
    with Server() as server:
        scene = raymill.Client(server.url).put_scene("long", camera=CAMERA, voxel_size=0.02)
        for sixth in np.split(order, 6):
            sizes = []
            for frames in np.split(sixth, len(sixth) // 150):
                scene.add_frames([depth[each] for each in frames], [color[each] for each in frames])
                sizes.append(sizes_of(server))
            peaks.append(np.max(sizes, 0) >> 20)
            described = server.curl.get(SCENE).json
            print(
                *(f"{key} {described[key]}" for key in ("frames", "lost_frames", "keyframes")),
                end="",
            )
            print(", most MiB on the device, the host and the disk:", peaks[-1], flush=True)
    assert not described["lost_frames"] and np.all(peaks[-1] < 1.5 * peaks[1] + 200)
