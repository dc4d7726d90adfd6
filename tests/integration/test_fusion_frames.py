"""Scenes: creating them, and tracking, losing, retrying and replaying frames."""

import io

import numpy as np
import pytest
from harness import Server, read_safetensors
from PIL import Image

from demo.fusion import ROOM, walk
from demo.fusion_shapes import add_noise, path_error, photograph, pinhole, pixel_rays
from tests.integration import tiny

CAMERA = pinhole(157, 119, 90)
SETTINGS = {"camera": CAMERA, "voxel_size": 0.025, "max_depth": 6}
BLANK = np.zeros((119, 157), np.uint16)


def shoot(poses, camera=CAMERA):
    return np.array([photograph(ROOM, pixel_rays(camera), pose)[0] for pose in poses])


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def create(curl, name, **settings):
    curl.put(f"/v1/scenes/{name}", {**SETTINGS, **settings}).ok()
    return f"/v1/scenes/{name}"


def send(curl, scene, depth, **params):
    return curl.post(f"{scene}/frames", params, body=depth).ok().json["frames"]


def poses_of(frames):
    return np.array([frame["world_from_camera"] for frame in frames])


def statuses(frames):
    return [frame["status"] for frame in frames]


@pytest.fixture(scope="module")
def true():
    return walk(24, 0.6)


@pytest.fixture(scope="module")
def depth(true):
    return (add_noise(shoot(true), np.random.default_rng(0)) * 1000).round().astype(np.uint16)


def test_tracks_from_the_identity_and_repeats_itself(curl, name, true, depth):
    scene = create(curl, name)
    frames = send(curl, scene, depth[:10])
    assert statuses(frames) == ["tracked"] * 10
    assert np.array_equal(frames[0]["world_from_camera"], np.eye(4))
    assert np.abs(poses_of(frames) - np.linalg.inv(true[0]) @ true[:10]).max() < 0.006
    assert frames[3]["valid_pixels"] == np.count_nonzero(depth[3]) > frames[3]["inliers"] > 3000
    assert 0 < frames[3]["rmse"] < 0.01
    assert abs(curl.get(scene).json["rolling_shutter"]) < 0.25

    again = create(curl, name + "-again", durable=False)
    parts = [("depth", png(frame)) for frame in depth[:10]]
    assert curl.post(f"{again}/frames", parts=parts).ok().json["frames"] == frames
    assert curl.get(f"{again}/mesh").body == curl.get(f"{scene}/mesh").body


def test_a_lost_camera_harms_nothing_and_is_found_again(curl, name, true, depth):
    scene = create(curl, name)
    send(curl, scene, depth, world_from_camera=true[0], track=True)
    before = curl.get(f"{scene}/mesh").arrays
    noise = np.random.default_rng(1).integers(500, 4000, BLANK.shape, np.uint16)
    lost = send(curl, scene, np.array([BLANK] * 15 + [noise, BLANK + 1500, depth[5, ::-1]]))
    assert statuses(lost) == ["lost"] * 18
    assert lost[0]["reason"] == "no_depth"
    assert np.abs(poses_of(lost) - true[-1]).max() < 0.01
    after = curl.get(f"{scene}/mesh").arrays
    assert all(np.array_equal(before[key], after[key]) for key in before)

    found = send(curl, scene, depth[[2, 3, 20, 21]])
    assert statuses(found) == ["tracked"] * 4
    assert np.abs(poses_of(found) - true[[2, 3, 20, 21]]).max() < 0.01
    assert curl.get(scene).json["frames"] == 46
    assert len(curl.get(f"{scene}/trajectory?format=tum").body.splitlines()) == 28


@pytest.mark.parametrize("noise", [0, 0.004])
def test_a_bare_wall_is_degenerate(curl, name, noise):
    walls = 1.5 + noise * np.random.default_rng(2).normal(size=(4, *BLANK.shape))
    frames = send(curl, create(curl, name), walls)
    assert [frame.get("reason") for frame in frames] == [None] + ["degenerate"] * 3
    assert np.array_equal(poses_of(frames), [np.eye(4)] * 4)


def test_the_first_usable_frame_starts_the_scene(curl, name, depth):
    scene = create(curl, name)
    reply = curl.post(f"{scene}/frames", body=np.array([BLANK, BLANK + 65535, depth[0]])).ok().json
    assert statuses(reply["frames"]) == ["lost", "lost", "tracked"]
    assert np.array_equal(reply["frames"][2]["world_from_camera"], np.eye(4))
    assert "no readings" in reply["warnings"][0]


def test_a_negative_fy_neither_mirrors_nor_diverges(curl, name, true):
    camera = {**CAMERA, "K": np.array(CAMERA["K"]) * [1, -1, 1]}
    scene = create(curl, name, camera=camera)
    frames = send(curl, scene, shoot(true[:6], camera), world_from_camera=true[0], track=True)
    assert statuses(frames) == ["given"] + ["tracked"] * 5
    assert np.abs(poses_of(frames) - true[:6]).max() < 0.006


@pytest.mark.parametrize("wrong", [lambda mm: mm * 5, lambda mm: mm.astype(np.float32)])
def test_the_wrong_unit_names_depth_scale(curl, name, depth, wrong):
    reply = curl.post(f"{create(curl, name)}/frames", body=wrong(depth[0])).ok().json
    assert "depth_scale" in reply["warnings"][0]


def test_huge_depths_are_no_readings(curl, name):
    frame = np.full(BLANK.shape, 2, np.float32)
    frame[:5] = np.array([1e30, np.inf, -np.inf, np.nan, -3])[:, None]
    scene = create(curl, name)
    assert send(curl, scene, frame)[0]["valid_pixels"] == frame[5:].size
    assert curl.get(scene).json["blocks"] < 1000


def test_a_retry_by_index_is_harmless(curl, name, depth):
    scene = create(curl, name)
    first = send(curl, scene, depth[:3], index=0)
    saved = curl.get(f"{scene}/export").ok().body
    assert send(curl, scene, png(depth[1]), index=1) == first[1:2]
    curl.post(f"{scene}/frames", {"index": 4}, body=depth[4]).refused(409, "gap", "3")
    curl.post(f"{scene}/frames", {"index": 2}, body=depth[3:5]).refused(409, "other pixels")
    assert curl.get(f"{scene}/export").body == saved
    overlapping = send(curl, scene, depth[2:5], index=2)
    assert overlapping[0] == first[2]
    assert (
        np.abs(
            poses_of(curl.get(f"{scene}/trajectory").json["frames"])
            - poses_of(first[:2] + overlapping)
        ).max()
        < 1e-3
    )


def test_given_poses_and_timestamps_come_back(curl, name, true, depth):
    scene, times = create(curl, name), [1305031102.160407, 1305031102.19433]
    frames = send(curl, scene, depth[:2], world_from_camera=true[:2], timestamps=times)
    assert statuses(frames) == ["given"] * 2
    assert np.allclose(poses_of(frames), true[:2], rtol=0, atol=1e-12)
    lines = np.loadtxt(io.BytesIO(curl.get(f"{scene}/trajectory", {"format": "tum"}).ok().body))
    assert list(lines[:, 0]) == times
    assert np.allclose(
        poses_of(send(curl, scene, depth[:2], world_from_camera=lines[:, 1:])), true[:2]
    )
    assert curl.get(f"{scene}/trajectory?first=1&count=1").json["frames"] == frames[1:]


def test_refused_frames_leave_the_scene_as_it_was(curl, name, depth):
    scene = create(curl, name, durable=False)
    send(curl, scene, depth[0])
    saved, frames = curl.get(f"{scene}/export").ok().body, f"{scene}/frames"
    curl.post(frames, body=png(depth[0, :100])).refused(422, "157 x 100", "157 x 119")
    curl.post(frames, body=png(BLANK.astype(np.uint8))).refused(422, "8-bit")
    curl.post(frames, body=png(depth[0])[:3000]).refused(422)
    curl.post(frames, body=b"GIF89a").refused(415, "PNG")
    curl.post(frames, body=depth[0, 0]).refused(422, "shape")
    curl.post(frames, parts=[("depth", depth[1]), ("depth", depth[2].T)]).refused(422, "part 2")
    color = np.zeros((*BLANK.shape, 3), np.uint8)
    curl.post(frames, parts={"depth": depth[1:3], "color": color}).refused(422, "1 color")
    curl.post(frames, parts={"depth": depth[1], "color": color[:50]}).refused(422, "157 x 50")
    curl.post(frames, {"timestamps": [1]}, body=depth[1:3]).refused(422, "1 timestamps")
    far = [[0, 0, 0, 0, 0, 0, 1], [1e7, 0, 0, 0, 0, 0, 1]]
    curl.post(frames, {"world_from_camera": far}, body=depth[1:4]).refused(422, "2 poses")
    curl.post(frames, {"world_from_camera": far}, body=depth[1:3]).refused(422, "reach")
    assert curl.get(f"{scene}/export").body == saved


@pytest.mark.parametrize(
    "settings, word",
    [
        ({"camera": None}, "camera"),
        ({"truncation": 4}, "metres"),
        ({"min_depth": 7}, "max_depth"),
        ({"max_depth": 9000}, "voxel_size"),
        ({"camera": {**CAMERA, "K": [0.6, 0, 0.5, 0, 0.8, 0.5, 0, 0, 1]}}, "pixels"),
        ({"tracker": {"iterations": [4, 4, 0]}}, "iterations"),
    ],
)
def test_wrong_settings_are_refused(curl, name, settings, word):
    curl.put(f"/v1/scenes/{name}", {**SETTINGS, **settings}).refused(422, word)


def test_replay_and_export_go_on_to_the_same_bits(curl, name, depth):
    color = np.random.default_rng(3).integers(0, 256, (3, *BLANK.shape, 3), np.uint8)
    later = np.array([depth[10], BLANK, depth[0], depth[1]])

    def finish(client, scene):
        answers = send(client, scene, depth[8:10], index=8) + send(client, scene, later)
        return answers, client.get(f"{scene}/mesh").ok().body

    with Server() as server:
        scene = create(server.curl, name)
        server.curl.post(f"{scene}/frames", parts={"depth": depth[:3], "color": color}).ok()
        send(server.curl, scene, np.array([*depth[3:7], BLANK, depth[8]]), index=3)
        send(server.curl, scene, depth[8:10], index=8)
        curl.put(scene, body=server.curl.get(f"{scene}/export").ok().body).ok()
        server.kill()
        replayed = finish(server.start().curl, scene)
    unbroken = create(curl, name + "-unbroken")
    curl.post(f"{unbroken}/frames", parts={"depth": depth[:3], "color": color}).ok()
    send(curl, unbroken, np.array([*depth[3:7], BLANK, *depth[8:10]]))
    assert replayed == finish(curl, scene) == finish(curl, unbroken)
    assert statuses(replayed[0][2:]) == ["tracked", "lost", "tracked", "tracked"]


def test_a_batch_of_files_gives_the_bits_of_their_arrays(curl, name, depth):
    """More files than one round decodes, and the first damaged one is named."""
    frames = np.tile(depth[:10, ::4, ::4], (7, 1, 1))
    colors = np.random.default_rng(4).integers(0, 256, (*frames.shape, 3), np.uint8)
    camera, params = pinhole(40, 30, 22.5), {"world_from_camera": np.eye(4), "index": 0}
    parts = [("depth", png(one)) for one in frames] + [("color", png(one)) for one in colors]
    by_files, by_arrays = (create(curl, name + end, camera=camera) for end in "ab")
    damaged = [*parts]
    damaged[41] = "depth", parts[41][1][:100] + bytes(50) + parts[41][1][150:]
    curl.post(f"{by_files}/frames", params, parts=damaged).refused(422, "damaged")
    damaged[40] = "depth", parts[40][1][:-100]
    curl.post(f"{by_files}/frames", params, parts=damaged).refused(422, "cut short")
    curl.post(f"{by_files}/frames", params, parts=parts).ok()
    curl.post(f"{by_arrays}/frames", params, parts={"depth": frames, "color": colors}).ok()
    assert curl.get(f"{by_files}/export").ok().body == curl.get(f"{by_arrays}/export").ok().body


def test_a_damaged_import_is_refused(curl, name, depth):
    scene = create(curl, name)
    send(curl, scene, depth[:2])
    saved = curl.get(f"{scene}/export").ok().body
    for array, value in [
        ("keys", 7),
        ("origin", 0.5),
        ("records", np.nan),
        ("views", 7),
        ("cameras", 0),
        ("nodes", 2),
    ]:
        damaged = bytearray(saved.replace(b'"checksum"', b'"a remark"'))
        read_safetensors(damaged)[0][array][...] = value
        curl.put(f"{scene}-copy", body=bytes(damaged)).refused(422, "scene is damaged")


def test_a_full_device_refuses_the_frame_and_keeps_the_scene(name):
    with Server("--device-memory", "24M") as server:
        curl, wall = server.curl, BLANK + 2000
        scene = create(curl, name, durable=False)
        poses = [[10 * i, 0, 0, 0, 0, 0, 1] for i in range(60)]
        batch = curl.post(
            f"{scene}/frames", {"world_from_camera": poses}, body=np.array([wall] * 60)
        )
        kept = curl.get(scene).ok().json
        batch.refused(507, "--device-memory", f"before index {kept['frames']}")
        assert kept["blocks"] > 2000
        curl.post(f"{scene}/frames", {"world_from_camera": poses[-1]}, body=wall).refused(507)
        assert curl.get(scene).json == kept
        assert statuses(send(curl, scene, wall, world_from_camera=poses[0])) == ["given"]
        seen = curl.post(f"{scene}/query", {"points": [[0, 0, 1.98], [590, 0, 1.98]]}).arrays
        assert list(seen["weight"].round()) == [2, 0]


def test_every_third_real_frame_tracks(curl, name, data):
    folder = data / "depth/tum_fr1_xyz"
    rows = np.genfromtxt(folder / "depth.txt", str)[::3]
    camera = {"width": 640, "height": 480, "K": [517.3, 0, 318.6, 0, 516.5, 255.3, 0, 0, 1]}
    curl.put(f"/v1/scenes/{name}", {"camera": camera, "depth_scale": 5000}).ok()
    parts = [("depth", folder / path) for path in rows[:, 1]]
    frames = curl.post(f"/v1/scenes/{name}/frames", parts=parts).ok().json["frames"]
    truth = np.loadtxt(folder / "groundtruth.txt")
    true = [np.interp(rows[:, 0].astype(float), truth[:, 0], truth[:, i]) for i in (1, 2, 3)]
    assert statuses(frames) == ["tracked"] * 40
    assert path_error(poses_of(frames)[:, :3, 3], np.transpose(true)) < 0.012


def test_stamped_poses_are_interpolated_to_the_frames(curl, name):
    path, half = f"/v1/scenes/{name}", 0.5**0.5
    curl.put(path, {"camera": tiny.CAMERA, "voxel_size": 0.05}).ok()
    frames = np.stack([tiny.depth(0)] * 3)
    # A quarter turn about z in a second, with the quaternion's other sign at the end.
    poses = [[0, 0, 0, 0, 0, 0, 1], [0, 0, 2, 0, 0, -half, -half]]
    params = {"world_from_camera": poses, "pose_times": [10, 11], "timestamps": [9.9, 10.25, 11]}

    def send(**changes):
        return curl.post(f"{path}/frames", params | changes, parts={"depth": frames})

    send(pose_times=[11, 10]).refused(422, "goes back")
    send(pose_times=[10]).refused(422, "1 pose_times and 2 poses")
    send(timestamps=[10, 11, 11.6]).refused(422, "11.6", "max_pose_gap")
    send(max_pose_gap=0.2).refused(422, "10.25")
    assert curl.get(path).json["frames"] == 0
    for frame, share in zip(send().ok().json["frames"], (0, 0.25, 1), strict=True):
        cos, sin = np.cos(share * np.pi / 2), np.sin(share * np.pi / 2)
        wanted = [[cos, -sin, 0, 0], [sin, cos, 0, 0], [0, 0, 1, 2 * share], [0, 0, 0, 1]]
        np.testing.assert_allclose(
            np.reshape(frame["world_from_camera"], (4, 4)), wanted, atol=1e-9
        )
