"""Parts, loops and replaced poses: the trajectory is corrected, and the map follows it."""

import numpy as np
import pytest
from harness import Server

from demo.fusion_shapes import distance, pinhole
from tests.integration.rgbd import CAMERA, clutter, facing, misses, record, ring, room

SOLIDS = room(5, 4.4) + clutter(ring(1.8, 13))
SETTINGS = {"camera": CAMERA, "voxel_size": 0.04, "truncation": 0.1}


@pytest.fixture(scope="module")
def lap():
    """A little more than a whole turn."""
    true = facing(np.cumsum([0, 2, 4] + [6] * 63), 0.3)
    return true, *record(SOLIDS, true)


def create(curl, name, **settings):
    curl.put(f"/v1/scenes/{name}", SETTINGS | settings).ok()
    return f"/v1/scenes/{name}"


def send(curl, scene, depth, color=None, **params):
    parts = {"depth": depth} | ({} if color is None else {"color": color})
    return curl.post(f"{scene}/frames", params, parts=parts).ok().json["frames"]


def trajectory(curl, scene):
    return curl.get(f"{scene}/trajectory").ok().json["frames"]


def vertices(curl, scene):
    return curl.get(f"{scene}/mesh").ok().arrays["vertices"]


def share_astray(points):
    return np.mean(np.abs(distance(SOLIDS, points)) > 0.05)


@pytest.mark.parametrize("colored", [False, True])
def test_a_loop_is_closed_and_the_map_is_corrected(curl, name, lap, colored):
    """Focal lengths that are 2% off make the turn drift."""
    true, depth, color = lap
    ends = {}
    for closes in False, True:
        settings = {"camera": pinhole(160, 120, 134), "tracker": {"loop_closure": closes}}
        scene = create(curl, f"{name}-{closes}", **settings, durable=False)
        live = send(
            curl, scene, depth, color if colored else None, world_from_camera=true[0], track=True
        )
        assert all(frame["status"] != "lost" for frame in live)
        ends[closes] = misses(trajectory(curl, scene), true)[1]
        assert (curl.get(scene).json["loops"] > 0) == closes
        loops = curl.get(f"{scene}/trajectory?loops=true").ok().json["loops"]
        assert bool(loops) == closes
        assert all(300 < 6 * (later - earlier) < 420 for earlier, later in loops)  # degrees turned
    assert ends[False][-1] > 2.5 and ends[True][-1] < 1
    assert ends[True][45] < misses(live, true)[1][45] / 2
    mesh = vertices(curl, scene)
    gaps = []
    for frames in trajectory(curl, scene), live:
        given = create(curl, f"{name}-given", **settings, durable=False, replace=True)
        send(curl, given, depth, world_from_camera=[each["world_from_camera"] for each in frames])
        found = curl.post(f"{given}/query", parts={"points": mesh}).arrays["distance"]
        gaps.append(np.mean(~(np.abs(found) < 0.02)))
    assert gaps[0] < 0.1 and gaps[1] > 3 * gaps[0]


def test_a_new_part_is_joined_on_and_repeats_through_restarts(curl, name, lap):
    """The camera is carried off, and turns back to where it began. Each stop is just before the
    join, or just after it, while the map still lacks the part."""
    true, depth, color = (array[[0, 1, 2, 3, *range(22, 1, -1)]] for array in lap)
    scene = create(curl, name)
    live = send(curl, scene, depth, color, world_from_camera=true[0], track=True)
    join = [frame["status"] for frame in live].index("tracked", 4)
    assert 8 < join < len(live) - 2
    assert all(frame["world_from_camera"] == live[3]["world_from_camera"] for frame in live[4:join])
    assert live[join - 1]["part"] == 0 and "part_from_camera" in live[join - 1]
    corrected = trajectory(curl, scene)
    assert [frame["status"] for frame in corrected[1:]] == ["tracked"] * (len(live) - 1)
    assert misses(corrected, true)[0].max() < 0.03 and curl.get(scene).json["lost_frames"] == 0
    [[known, found]] = curl.get(f"{scene}/trajectory?loops=true").json["loops"]
    assert known < 4 < found <= join
    assert len(curl.get(f"{scene}/trajectory?format=tum").body.splitlines()) == len(live)
    whole = vertices(curl, scene)
    assert share_astray(whole) < 0.02 and np.sum(whole[:, 0] < -1) > 1000

    with Server() as server:
        create(server.curl, name)
        again = send(
            server.curl,
            scene,
            depth[: join - 1],
            color[: join - 1],
            world_from_camera=true[0],
            track=True,
        )
        assert not np.any(vertices(server.curl, scene)[:, 0] < -1)
        server.kill()
        other = server.start().curl
        again += send(other, scene, depth[join - 1 : join + 1], color[join - 1 : join + 1])
        assert other.get(scene).json["unfused_keyframes"] > 0
        assert np.sum(vertices(other, scene)[:, 0] < -1) > 1000
        other.put(scene, {"replace": True}, body=other.get(f"{scene}/export").ok().body).ok()
        again += send(other, scene, depth[join + 1 :], color[join + 1 :])
        assert [frame["world_from_camera"] for frame in again] == [
            frame["world_from_camera"] for frame in live
        ]
        assert other.get(f"{scene}/export").body == curl.get(f"{scene}/export").body


def drifted(true):
    poses = true.copy()
    poses[:, 0, 3] += np.arange(len(true)) * 0.008
    return poses


def test_replaced_poses_give_the_right_map_and_outlive_a_crash(name, lap):
    true, depth, color = (array[:30] for array in lap)
    with Server() as server:
        curl = server.curl
        scene, right = create(curl, name), create(curl, name + "-right", durable=False)
        send(curl, right, depth, world_from_camera=true)
        send(curl, scene, depth, color, world_from_camera=drifted(true))
        assert share_astray(vertices(curl, scene)) > 0.1
        reply = curl.put(f"{scene}/trajectory", {"world_from_camera": true}).ok().json
        assert reply["replaced"] == 30
        assert misses(trajectory(curl, scene), true)[0].max() < 1e-9
        mended = vertices(curl, scene)
        assert share_astray(mended) < 0.02
        assert len(mended) == pytest.approx(len(vertices(curl, right)), rel=0.15)
        saved = curl.get(f"{scene}/export").ok().body
        server.kill()
        assert server.start().curl.get(f"{scene}/export").ok().body == saved


def test_a_few_replaced_poses_carry_the_tracked_frames_along(curl, name, lap):
    """The caller's world is far from the scene's, which began at the identity."""
    true, depth, color = (array[:16] for array in lap)
    true = true.copy()
    true[:, :2, 3] += 5e5, 4e6
    scene = create(curl, name, durable=False)
    send(curl, scene, depth[:14], color[:14], timestamps=100 + np.arange(14) / 30)
    curl.put(f"{scene}/trajectory", {"world_from_camera": true[[3, 12]], "indices": [3, 12]}).ok()
    send(curl, scene, depth[14:], color[14:])
    frames = trajectory(curl, scene)
    assert [frame["index"] for frame in frames if frame["status"] == "given"] == [3, 12]
    assert misses(frames, true)[0].max() < 0.02
    assert share_astray(vertices(curl, scene) - (5e5, 4e6, 0)) < 0.02

    timed = {"world_from_camera": true[[4, 8]], "pose_times": [100 + 4 / 30, 100 + 8 / 30]}
    assert curl.put(f"{scene}/trajectory", timed).ok().json["replaced"] == 5
    assert misses(trajectory(curl, scene), true)[0][4:9].max() < 1e-6


def test_replaced_poses_that_move_otherwise_get_a_warning(curl, name, lap):
    true, depth, color = (array[:10] for array in lap)
    for poses, warned in (drifted(true), False), (np.linalg.inv(true), True):
        scene = create(curl, name, durable=False, replace=True)
        send(curl, scene, depth, color)
        reply = curl.put(f"{scene}/trajectory", {"world_from_camera": poses}).ok().json
        assert ["move otherwise" in warning for warning in reply["warnings"]] == [True] * warned


def test_poses_that_fit_no_frames_are_refused(curl, name, lap):
    true, depth, _ = lap
    scene = create(curl, name, durable=False)
    send(curl, scene, depth[:3], world_from_camera=true[:3])
    saved, path = curl.get(f"{scene}/export").ok().body, f"{scene}/trajectory"
    two = {"world_from_camera": true[:2]}
    curl.put(path, {}).refused(422, "world_from_camera")
    curl.put(path, two | {"first": 2}).refused(422, "frame 3", "3 frames")
    curl.put(path, two | {"indices": [2, 1]}).refused(422, "sort")
    curl.put(path, two | {"indices": [1]}).refused(422, "1 indices and 2 poses")
    curl.put(path, two | {"indices": [0, 1], "first": 0}).refused(422, "only one")
    curl.put(path, two | {"pose_times": [50, 51]}).refused(422, "one clock")
    curl.put(path, {"world_from_camera": [[x, 0, 0, 0, 0, 0, 1] for x in (0, 1e9)]}).refused(
        422, "reach"
    )
    assert curl.get(f"{scene}/export").body == saved


def test_keyframes_are_bounded_and_their_frames_keep_their_poses(curl, name, lap):
    true, depth, color = (array[[*range(12), *range(10, 0, -1)] * 2] for array in lap)
    scene = create(curl, name, tracker={"max_keyframes": 8, "keyframe_angle": 1})
    send(curl, scene, depth, color, world_from_camera=true[0], track=True)
    described, frames = curl.get(scene).json, trajectory(curl, scene)
    assert described["keyframes"] == 8 and described["lost_frames"] == 0
    assert misses(frames, true)[0].max() < 0.02


@pytest.mark.parametrize("seed", [0, 9])
def test_cuts_with_few_keyframes_leave_every_frame_on_its_own(curl, name, lap, seed):
    """Parts begin, join and are dropped, while keyframes inherit frames from before their time."""
    random = np.random.default_rng(seed)
    order = np.concatenate(
        [start + np.arange(random.integers(1, 10)) for start in random.integers(0, 57, 9)]
    )
    true, depth, color = (array[order] for array in lap)
    scene = create(curl, name, durable=False, tracker={"max_keyframes": 8})
    send(curl, scene, depth, color, world_from_camera=true[0], track=True)
    frames = trajectory(curl, scene)
    lost = np.array([frame["status"] == "lost" for frame in frames])
    assert misses(frames, true)[0][~lost].max() < 0.05
    assert curl.get(scene).json["lost_frames"] == lost.sum()
