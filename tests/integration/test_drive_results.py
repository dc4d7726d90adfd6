"""Depth and maps of a generated drive, against the street itself, and of a real one."""

import io

import numpy as np
import pytest
import raymill
from PIL import Image

from demo import lidar_files as files
from tests.integration import drives
from tests.integration.client_support import token_of
from tests.integration.drives import CAMERA, TIMES, WALL_X, pose

POSES = [pose(time) for time in TIMES]
ONE = {"camera": CAMERA}


def store(curl, name, clouds, creation=None, **params):
    curl.put(f"/v1/drives/{name}", creation).ok()
    params = {"world_from_lidar": POSES, "timestamps": TIMES, **params}
    curl.post(f"/v1/drives/{name}/sweeps", params, parts=[("points", c) for c in clouds]).ok()
    return f"/v1/drives/{name}"


@pytest.fixture(scope="module")
def drive(curl):
    path = store(curl, "results", [files.pcd(drives.sweep(i)) for i in range(5)])
    photos = [("photo", drives.photo(i)) for i in range(5)]
    curl.post(f"{path}/photos", {"timestamps": TIMES}, parts=photos).ok()
    yield path
    curl.delete(path)


def wrong_share(depth, truth):
    """Of the filled pixels, those whose depth is not that of any pixel around them."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(truth, 1, "edge"), (3, 3))
    right = (depth > 0.99 * around.min((2, 3))) & (depth < 1.01 * around.max((2, 3)))
    return 1 - right[depth > 0].mean()


def test_a_frame_has_the_neighbours_points_and_no_trail(curl, drive):
    def frame(**params):
        return curl.post(f"{drive}/depth", {**ONE, "sweeps": 2, **params})

    reply, own = frame(), frame(before=0, after=0).arrays["depth"][0]
    (depth,), (report,) = reply.arrays["depth"], reply.summary["frames"]
    assert np.array_equal(depth[own > 0], own[own > 0])
    assert report["filled_pixels"] == (depth > 0).sum() > 2 * (own > 0).sum()
    assert (report["sweep"], report["first_sweep"], report["last_sweep"]) == (2, 0, 4)
    van = depth[35:65, 145:175]
    np.testing.assert_allclose(van[van > 0], drives.true_depth(TIMES[2])[50, 160], atol=1e-3)
    truth = drives.true_depth(TIMES[2])
    assert wrong_share(frame(occlusion=True).arrays["depth"][0], truth) < 0.005
    assert wrong_share(frame(motion_margin=1e6).arrays["depth"][0], truth) > 0.05


def test_poses_in_a_cameras_axes_are_doubted(curl, drive, name):
    clouds = [files.pcd(drives.sweep(i)) for i in range(5)]
    path = store(curl, name, clouds, world_from_lidar=np.array(POSES)[:, [1, 2, 0, 3, 4, 5, 6]])
    wrong, right = (curl.post(f"{each}/depth", {**ONE, "sweeps": 2}) for each in (path, drive))
    curl.delete(path).ok()
    assert "poses are off" in wrong.summary["warnings"][0] and not right.summary["warnings"]


def test_a_map_doubts_inverted_poses(curl, drive, name):
    clouds = [files.pcd(drives.sweep(i)) for i in range(5)]
    path = store(curl, name, clouds, world_from_lidar=np.array(POSES) * [-1, 1, 1, 1, 1, 1, 1])
    wrong, right = (curl.post(f"{each}/map", {"format": "json"}) for each in (path, drive))
    curl.delete(path).ok()
    assert "poses are off" in wrong.summary["warnings"][0] and not right.summary["warnings"]


@pytest.mark.parametrize("route", ["depth", "map"])
def test_an_inverted_extrinsic_is_named(curl, drive, route):
    inverted = {**CAMERA, "camera_from_lidar": np.linalg.inv(CAMERA["camera_from_lidar"])}
    warnings = curl.post(f"{drive}/{route}", {"camera": inverted}).summary["warnings"]
    assert "likely inverted" in warnings[0]


def test_plain_projection_of_the_same_sweeps_gives_the_same(curl, drive):
    stored = curl.post(f"{drive}/depth", {**ONE, "sweeps": 1, "occlusion": True}).arrays["depth"]
    parts = [("points", files.pcd(drives.sweep(i))) for i in range(5)]
    params = {**ONE, "poses": POSES, "photo_pose": POSES[1], "occlusion": True}
    plain = curl.post("/v1/lidar/project", params, parts=parts).arrays["depth"]
    assert (abs(plain - stored[0]) > 1e-4).mean() < 1e-3


def test_the_photos_own_sweep_sees_through_an_old_surface(curl):
    y, z = (a.ravel() for a in np.mgrid[-1:1:41j, -0.5:0.5:11j])
    parts = [("points", np.column_stack([np.full(451, x), y, z])) for x in (9, 10)]
    camera = {**CAMERA, "width": 640, "height": 480, "K": [500, 0, 320, 0, 500, 240, 0, 0, 1]}
    camera["camera_from_lidar"] = [0, 0, 0, 0.5, -0.5, 0.5, 0.5]
    params = {"camera": camera, "poses": [np.eye(4)] * 2, "occlusion": True}

    def project(**more):
        return curl.post("/v1/lidar/project", {**params, **more}, parts=parts)

    reply = project(outputs="depth,visible")
    assert np.unique(reply.arrays["depth"].round(4)).tolist() == [0, 10]
    assert reply.arrays["visible"].tolist() == [False] * 451 + [True] * 451
    assert reply.summary["filled_pixels"] == reply.summary["dropped"]["occluded"] == 451
    assert np.unique(project(photo_sweep=0).arrays["depth"].round(4)).tolist() == [0, 9]
    project(photo_sweep=2).refused(422, "2 points parts")


def test_each_camera_has_its_own_times_and_poses(curl, drive, name):
    curl.put(f"/v1/rigs/{name}", {"cameras": dict.fromkeys(("a", "b", "c"), CAMERA)}).ok()
    elsewhere = np.linalg.inv(drives.camera_at(TIMES[0] - 0.2)["camera_from_lidar"])
    per_camera = {"b": {"timestamps": [100.14, 100.43]}, "c": {"world_from_camera": elsewhere}}
    params = {"rig": name, "sweeps": [3, 0], "per_camera": per_camera, "occlusion": True}
    reply = curl.post(f"{drive}/depth", params)
    curl.delete(f"/v1/rigs/{name}").ok()
    assert [frame["sweep"] for frame in reply.summary["cameras"]["b"]["frames"]] == [1, 4]
    views = {
        "a": [(100.3, 3), (100, 0)],
        "b": [(100.14, 1), (100.43, 4)],
        "c": [(99.8, 3), (99.8, 0)],
    }
    for camera, frames in views.items():
        for depth, (time, sweep) in zip(reply.arrays[f"{camera}/depth"], frames, strict=True):
            assert wrong_share(depth, drives.true_depth(time, TIMES[sweep])) < 0.01, (camera, time)


def test_png_and_uint16_are_kittis(curl, drive):
    batch = curl.post(f"{drive}/depth", {**ONE, "sweeps": [0, 1], "outputs": "depth,dense_depth"})
    narrow = curl.post(f"{drive}/depth", {**ONE, "sweeps": [0, 1], "dtype": "uint16"})
    png = curl.post(f"{drive}/depth", {**ONE, "sweeps": 1, "format": "png"}).ok().body
    depth, dense = batch.arrays["depth"], batch.arrays["dense_depth"]
    assert narrow.summary["scale"] == 1 / 256
    assert abs(narrow.arrays["depth"] - 256 * depth).max() <= 0.5
    assert np.array_equal(Image.open(io.BytesIO(png)), narrow.arrays["depth"][1])
    assert np.array_equal(dense[depth > 0], depth[depth > 0]) and (dense[:, 40:] > 0).mean() > 0.95


@pytest.mark.parametrize(
    "params, words",
    [
        ({"sweeps": 5}, "0 to 4"),
        ({"timestamps": [0.2]}, "100.400000"),
        ({"timestamps": [100], "sweeps": 0}, "either"),
        ({"sweeps": [0, 1], "format": "png"}, "one frame"),
        ({"sweeps": [0, 1, 2], "world_from_lidar": POSES}, "3 frames"),
        ({"per_camera": {"rear": {}}}, "'rear'"),
        ({"rig": "car"}, "either rig"),
        ({"camera": None}, "needs a camera"),
        ({"camera": {**CAMERA, "width": 99}, "outputs": "overlay"}, "310 by 94"),
    ],
)
def test_a_wrong_request_for_depth_is_named(curl, drive, params, words):
    curl.post(f"{drive}/depth", {**ONE, **params}).refused(422, words)


def test_motion_during_a_sweep_is_undone(curl, name):
    def wall_error(suffix, creation=None, **params):
        clouds = [files.pcd(drives.sweep(i, 0.1)) for i in range(5)]
        path = store(curl, name + suffix, clouds, creation, **params)
        cloud = curl.post(f"{path}/map", {"before": 0, "after": 0}).arrays
        curl.delete(path).ok()
        return abs(cloud["vertices"][cloud["fields/intensity"] == 0.25, 0] - WALL_X).max()

    starts = {"timestamps": TIMES - 0.05, "world_from_lidar": [pose(t - 0.05) for t in TIMES]}
    assert wall_error("a") > 0.08
    assert wall_error("b", {"spin": "clockwise"}) < 1e-3
    assert wall_error("c", time_field="t", time_scale=1e-9, **starts) < 1e-3


def test_a_map_keeps_fields_takes_colours_and_loses_the_van(curl, drive):
    whole = curl.post(f"{drive}/map", {**ONE, "before": 0, "after": 0}).arrays
    sent = np.concatenate([drives.sweep(i) for i in range(5)])
    sent = sent[sent["x"] != 0]
    for field in "intensity", "t", "ring":
        assert whole[f"fields/{field}"].dtype == sent[field].dtype
        assert np.array_equal(whole[f"fields/{field}"], sent[field])
    assert np.array_equal(whole["fields/gps_time"], TIMES[whole["fields/sweep"]])
    assert np.allclose(whole["vertices"][:, 0], sent["x"] + 0.6 * whole["fields/sweep"], atol=1e-4)
    for intensity, channel in (0.25, 0), (0.5, 1), (0.75, 2):
        colors = whole["colors"][(sent["intensity"] == intensity) & whole["colors"].any(1)]
        assert len(colors) > 100 and (colors.argmax(1) == channel).mean() > 0.9

    reply = curl.post(f"{drive}/map", {**ONE, "last_sweep": 2})
    van, early = drives.on_van(reply.arrays["vertices"]), whole["fields/sweep"] <= 2
    assert van.sum() < 0.02 * drives.on_van(whole["vertices"][early]).sum()
    assert (~van).sum() > 0.99 * (~drives.on_van(whole["vertices"][early])).sum()
    assert reply.summary["points"] + reply.summary["moved"] == early.sum()

    thin = curl.post(f"{drive}/map", {**ONE, "voxel_size": 0.37, "colored_only": True}).arrays
    voxels = np.unique(np.floor(thin["vertices"] / 0.37), axis=0)
    assert thin["colors"].any(1).all() and len(voxels) > 0.995 * len(thin["vertices"]) > 1000
    assert "no colours" in curl.post(f"{drive}/map", {"every": 9}).summary["warnings"][0]


def test_a_drive_in_utm_gives_the_same_through_python(curl, drive, name):
    far = np.array([4e5, 5e6, 300, 0, 0, 0, 0])
    with raymill.Client(curl.url, token_of(curl)) as client:
        copy = client.put_drive(name)
        clouds = [drives.records(drives.sweep(i)) for i in range(5)]
        copy.add_sweeps(clouds, world_from_lidar=POSES + far, timestamps=TIMES + 1.7e9)
        copy.add_photos([drives.photo(2)], "front", timestamps=[TIMES[2] + 1.7e9])
        assert copy.photos().summary["photos"][0]["camera"] == "front"
        depth = copy.depth(camera=CAMERA, sweeps=2)["depth"]
        cloud = copy.map(cameras={"front": CAMERA}, first_sweep=2, last_sweep=2)
        copy.delete()
    near = curl.post(f"{drive}/depth", {**ONE, "sweeps": 2}).arrays["depth"]
    assert (abs(depth - near) > 1e-4).mean() < 1e-3
    near = curl.post(f"{drive}/map", {**ONE, "first_sweep": 2, "last_sweep": 2}).arrays
    np.testing.assert_allclose(cloud["vertices"] - far[:3], near["vertices"], atol=1e-4)
    assert (cloud["colors"] == near["colors"]).mean() > 0.999


def test_a_real_sweep_in_a_drive_is_its_plain_projection(curl, data, name):
    scan, photo, calibration = (data / f"lidar/kitti/000001.{end}" for end in ("bin", "jpg", "txt"))
    path = store(curl, name, [scan], world_from_lidar=np.eye(4), timestamps=[0])
    parts = {"calibration": calibration, "photo": photo}
    stored = curl.post(f"{path}/depth", parts=parts)
    plain = curl.post("/v1/lidar/project", parts={"points": scan, **parts})
    curl.delete(path).ok()
    assert np.array_equal(stored.arrays["depth"][0], plain.arrays["depth"])
    assert stored.summary["camera"] == plain.summary["camera"]
