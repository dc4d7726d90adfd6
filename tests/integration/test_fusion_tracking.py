"""Tracking by colour and depth: where it must be right, and where it must say that it is not."""

import numpy as np
import pytest

from demo.fusion_shapes import Box, look_at
from tests.integration.rgbd import CAMERA, clutter, facing, misses, record, ring, room

WALL = [Box((-9, 1.5, -9), (9, 2, 9))]
CLUTTERED = room(5, 4.4) + clutter(ring(1.8, 13))


def fuse(curl, name, depth, color=None, settings=None, **params):
    scene = f"/v1/scenes/{name}"
    fixed = {"camera": CAMERA, "voxel_size": 0.05, "durable": False, "replace": True}
    curl.put(scene, fixed | (settings or {})).ok()
    parts = {"depth": depth} | ({} if color is None else {"color": color})
    return curl.post(f"{scene}/frames", params, parts=parts).ok().json


def track(curl, name, true, *frames, **settings):
    """From the true first pose."""
    return fuse(curl, name, *frames, **settings, world_from_camera=true[0], track=True)["frames"]


def statuses(frames):
    return [frame["status"] for frame in frames[1:]]


def slide(count, step, heading=(0, 1, 0)):
    eyes = [np.add((0, 0, 1.3), np.multiply(step, number)) for number in range(count)]
    return np.array([look_at(eye, eye + heading) for eye in eyes])


@pytest.fixture(scope="module")
def turn():
    true = facing(np.arange(16) * 2.0, 0.3)
    return true, *record(CLUTTERED, true)


@pytest.mark.parametrize(
    "solids, true",
    [(WALL, slide(10, (0.01, 0, 0))), (room(2, 40), slide(10, (0, 0.02, 0)))],
    ids=["wall", "corridor"],
)
def test_what_depth_leaves_free_is_held_by_colour_or_is_degenerate(curl, name, solids, true):
    depth, color = record(solids, true)
    frames = track(curl, name, true, depth, color)
    assert statuses(frames) == ["tracked"] * 9
    assert misses(frames, true)[0].max() < 0.01
    assert frames[-1]["verdict"] == "good"
    assert 0 < max(frames[-1]["uncertainty"]["translation"]) < 0.02
    for without in {"color": None}, {"color": color, "settings": {"tracker": {"color": False}}}:
        frames = fuse(curl, name, depth, **without)["frames"]
        assert [frame.get("reason") for frame in frames[1:]] == ["degenerate"] * 9
        assert frames[-1]["verdict"] == "failed" and "colour" in frames[-1]["reasons"][0]


@pytest.mark.parametrize("noisy", [False, True])
def test_a_guess_stands_along_free_directions_and_is_corrected_in_others(curl, name, noisy):
    true = slide(20, (0.02, 0, 0.005))
    guesses = true.copy()
    guesses[1:, 1, 3] += 0.03
    depth = record(WALL, true, noisy=noisy)[0]
    frames = fuse(curl, name, depth, world_from_camera=guesses, track=True)["frames"]
    assert statuses(frames) == ["tracked"] * 19
    assert misses(frames, true)[0].max() < 0.005


@pytest.mark.parametrize("colored", [False, True])
@pytest.mark.parametrize("step", [(0.006, -0.004), (0.04, 0), (0, -0.03)])
def test_someone_who_walks_by_does_not_move_the_camera(curl, name, colored, step):
    def solids(number):
        x, y = np.multiply(step, number)
        return [*CLUTTERED, Box((x - 0.3, y + 1, 0), (x + 0.25, y + 1.25, 1.8))]

    true = facing([90] * 16)
    depth, color = record(solids, true, noisy=False)
    frames = track(curl, name, true, depth, color if colored else None)
    assert statuses(frames) == ["tracked"] * 15
    assert misses(frames, true)[0].max() < 0.006


@pytest.mark.parametrize("colored", [False, True])
def test_another_corner_is_not_taken_for_the_first(curl, name, colored):
    true = facing([45, 46, 47, 48, 90, 90, 136, 137, 138])
    depth, color = record(room(4, 4) + clutter([(1.5, 1.5), (-1.5, 1.4)]), true, noisy=False)
    depth[4:6] = 0
    frames = track(curl, name, true, depth, color if colored else None)
    assert statuses(frames) == ["tracked"] * 3 + ["lost"] * 5
    assert [frame["reason"] for frame in frames[-2:]] == ["new_part"] * 2
    moved = np.linalg.inv(frames[-3]["part_from_camera"]) @ frames[-1]["part_from_camera"]
    assert np.abs(moved - np.linalg.inv(true[-3]) @ true[-1]).max() < 0.003


@pytest.mark.parametrize("colored", [False, True])
def test_a_lap_too_fast_to_follow_is_lost_or_right(curl, name, colored):
    true = facing(np.cumsum([0, 2, 2, 2] + [5, 40, 3, 25] * 6), 2.2)
    depth, color = record(room(9, 9) + clutter(ring(3.9, 30)), true)
    frames = track(curl, name, true, depth, color if colored else None)
    placed = np.array([frame["status"] != "lost" for frame in frames])
    assert placed[:4].all() and misses(frames, true)[0][placed].max() < 0.1


def test_a_cut_to_a_bare_wall_is_not_bridged_by_the_last_motion(curl, name):
    true = np.concatenate([facing(np.arange(80, 88), 0.5), facing([262, 263], 0.5)])
    depth = record([*room(9, 4), Box((0.5, 1.7, 0.8), (0.8, 2, 1.1))], true, noisy=False)[0]
    assert statuses(track(curl, name, true, depth)) == ["tracked"] * 7 + ["lost"] * 2


def wrong_pictures(color):
    count, height, width, _ = color.shape
    rows = np.minimum(np.arange(height) * 0.9 + 10, height - 1).astype(int)
    columns = np.minimum(np.arange(width) * 0.9 + 14, width - 1).astype(int)
    gains = np.resize([1, 1.5, 0.6, 0.6, 1.2], count)[:, None, None, None]
    blurred = color.copy()
    blurred[1::2] = np.mean([np.roll(color[1::2], shift, 2) for shift in range(-5, 6)], 0)
    return {
        "exposure": (color * gains).clip(0, 255).astype(np.uint8),
        "blur": blurred,
        "another lens": color[:, rows][:, :, columns],
        "late": color[[0, *range(count - 1)]],
        "frozen": color[[0] * count],
        "noise": np.random.default_rng(0).integers(0, 256, color.shape, np.uint8),
    }


def test_colour_that_is_wrong_does_no_harm(curl, name, turn):
    true, depth, color = turn
    alone = misses(track(curl, name, true, depth), true)
    for kind, pictures in wrong_pictures(color).items():
        frames = track(curl, name, true, depth, pictures)
        shift, angle = misses(frames, true)
        assert statuses(frames) == ["tracked"] * 15, kind
        assert shift.max() < alone[0].max() + 0.01, kind
        assert angle.max() < alone[1].max() + 0.3, kind


def test_noise_is_measured(curl, name, turn):
    true, depth, _ = turn
    quiet = record(CLUTTERED, true, noisy=False)[0]
    found = []
    for frames in depth, quiet + (depth - quiet) / 3:
        track(curl, name, true, frames)
        noise = curl.get(f"/v1/scenes/{name}").json["measured_noise"]
        found.append(np.hypot(noise["floor"], noise["growth"] * 4))
    assert 0.006 < found[0] < 0.014 and 2 < found[0] / found[1] < 4


def test_given_poses_have_their_fit_reported_and_are_doubted(curl, name, turn):
    true, depth, _ = turn
    reply = fuse(curl, name, depth, world_from_camera=true)
    assert not reply["warnings"]
    assert all(frame["fit"] > 0.8 and 0 < frame["rmse"] < 0.02 for frame in reply["frames"][1:])
    reply = fuse(curl, name, depth, world_from_camera=np.linalg.inv(true))
    assert "inverted" in reply["warnings"][0] and "camera_from_world" in reply["warnings"][0]
    assert [frame["status"] for frame in reply["frames"]] == ["given"] * 16
    upside_down = true[::3] @ np.diag([1, -1, -1, 1])
    assert "fit badly" in fuse(curl, name, depth[::3], world_from_camera=upside_down)["warnings"][0]
