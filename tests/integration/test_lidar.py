"""Projection, rigs, motion and the other views, on a generated street."""

import io

import numpy as np
import pytest
from PIL import Image

from demo import lidar_files as files
from demo.lidar_street import make_camera, make_street

PROJECT = "/v1/lidar/project"
EYE = (0, 0.5, 0)
CAMERA = make_camera(EYE, 310, 94)
UNIT = {"width": 1, "height": 1, "K": np.eye(3), "camera_from_lidar": np.eye(4)}


@pytest.fixture(scope="module")
def street():
    return make_street()


@pytest.fixture(scope="module")
def scan(street):
    return street.scan()


def png(color, width=310, height=94):
    file = io.BytesIO()
    Image.new("RGB", (width, height), color).save(file, "PNG")
    return file.getvalue()


def test_outputs_tell_of_one_winner(curl, scan):
    outputs = "depth,intensity,index,pixels,pixel_depth,pixel_intensity,pixel_index,uv,visible"
    reply = curl.post(PROJECT, {"camera": CAMERA, "outputs": outputs}, body=scan.tobytes())
    arrays = reply.arrays
    pixels, winners = arrays["pixels"], arrays["pixel_index"]
    assert reply.summary["dropped"]["lost_pixel"] > 1000
    assert np.array_equal(pixels, np.flatnonzero(arrays["depth"]))
    for name in "depth", "intensity", "index":
        assert np.array_equal(arrays[name].ravel()[pixels], arrays[f"pixel_{name}"])
    assert np.array_equal(arrays["pixel_intensity"], scan[winners, 3])
    assert np.array_equal(arrays["pixel_depth"], scan[winners, 0])
    assert np.array_equal(np.floor(arrays["uv"][winners] + np.float32(0.5)) @ (1, 310), pixels)
    assert arrays["visible"][winners].all()
    again = curl.post(PROJECT, {"camera": CAMERA, "outputs": outputs}, body=scan.tobytes())
    assert again.body == reply.body


def test_a_wide_fisheye_does_not_mirror_what_is_behind(curl):
    camera = {
        **UNIT,
        "width": 9,
        "height": 9,
        "K": [2, 0, 4, 0, 2, 4, 0, 0, 1],
        "model": "equidistant",
    }
    points = np.float32([[5, 0, -0.5], [0, 5, 0.5]])
    reply = curl.post(PROJECT, {"camera": camera, "min_depth": 0}, body=points)
    assert np.argwhere(reply.arrays["depth"]).tolist() == [[7, 4]]


def test_an_inverted_extrinsic_is_named(curl, scan):
    intrinsics = {key: CAMERA[key] for key in ("width", "height", "K")}
    params = {"camera": intrinsics, "lidar_from_camera": CAMERA["camera_from_lidar"]}
    senseless = curl.post(PROJECT, params, body=scan).summary
    assert senseless["filled_pixels"] > 0 and "inverted" in senseless["warnings"][0]
    params = {"camera": {**UNIT, "camera_from_lidar": [0, 0, -9, 0, 0, 0, 1]}}
    empty = curl.post(PROJECT, params, body=np.float32([[0, 0, 1]])).summary
    assert "is empty" in empty["warnings"][0] and "inverted" in empty["warnings"][0]
    assert curl.post(PROJECT, {"camera": CAMERA}, body=scan).summary["warnings"] == []


def test_png_drops_what_it_cannot_hold(curl):
    params = {"camera": {**UNIT, "width": 2}, "format": "png"}
    image = curl.post(PROJECT, params, body=np.float32([[0, 0, 1.5], [300, 0, 300]])).ok().body
    assert np.array(Image.open(io.BytesIO(image))).tolist() == [[384, 0]]


def test_occlusion_removes_hidden_points(curl, street, scan):
    params = {"camera": make_camera(EYE), "occlusion": True, "outputs": "uv,visible,pixel_index"}
    arrays = curl.post(PROJECT, params, body=scan).arrays
    inside = ((arrays["uv"] >= -0.5) & (arrays["uv"] < (1241.5, 374.5))).all(1)
    hidden, removed = street.hidden(scan[inside], EYE), ~arrays["visible"][inside]
    assert hidden.sum() > 300
    assert removed[hidden].mean() >= 0.9
    assert removed[~hidden].mean() <= 0.02
    assert arrays["visible"][arrays["pixel_index"]].all()


def test_photos_colour_the_points_and_lie_under_the_overlay(curl, scan):
    back = {**CAMERA, "camera_from_lidar": np.diag([-1, 1, -1, 1]) @ CAMERA["camera_from_lidar"]}
    params = {"cameras": {"front": CAMERA, "back": back}, "outputs": "colors,visible,overlay,depth"}
    parts = {"points": scan, "photo.front": png((9, 0, 0)), "photo.back": png((0, 9, 0))}
    arrays = curl.post(PROJECT, params, parts=parts).arrays
    seen = np.column_stack([arrays["front/visible"], arrays["back/visible"], np.zeros(len(scan))])
    assert np.array_equal(arrays["colors"], 9 * seen)
    assert (arrays["back/overlay"][0] == (0, 9, 0)).all()
    assert (arrays["back/overlay"][arrays["back/depth"] > 0].max(1) == 255).all()
    ply = curl.post(PROJECT, {"cameras": params["cameras"], "format": "ply"}, parts=parts).ok().body
    assert ply.endswith(scan[-1, :3].tobytes() + arrays["colors"][-1].tobytes())

    curl.post(PROJECT, params, parts={**parts, "photo.side": png(0)}).refused(422, "photo.side")
    curl.post(PROJECT, params, parts={**parts, "photo.back": png(0, 5, 5)}).refused(422, "5 by 5")
    curl.post(PROJECT, params, body=scan).refused(422, "needs a photo")


def test_a_stored_rig_projects_as_its_files_do(curl, scan, name):
    rig, copy = f"/v1/rigs/{name}", f"/v1/rigs/{name}-copy"
    parts = {
        "calibration.left": files.autoware_yaml(CAMERA),
        "calibration.right": files.autoware_yaml(make_camera((0, -0.5, 0), 64, 48)),
    }
    assert curl.put(rig, parts=parts).status == 201
    assert curl.put(rig, parts=parts).status == 200
    curl.put(rig, {"camera": CAMERA}).refused(409)
    assert curl.get(rig).json["cameras"]["right"]["width"] == 64
    curl.put(copy, body=curl.get(rig + "/export").ok().body).ok()
    direct = curl.post(PROJECT, parts={**parts, "points": scan})
    for path in rig, copy:
        stored = curl.post(path + "/project", body=scan)
        assert stored.arrays.keys() == direct.arrays.keys()
        assert all(np.array_equal(stored.arrays[key], direct.arrays[key]) for key in direct.arrays)
    assert direct.summary["cameras"]["right"]["filled_pixels"] > 0
    assert curl.delete(rig).status == 204
    curl.post(rig + "/project", body=scan).refused(404)


def yawed(angle, x, y):
    return [x, y, 0, 0, 0, np.sin(angle / 2), np.cos(angle / 2)]


def on_the_bend(seconds):
    """The heading and place of a lidar at 10 m/s on a left bend of 20 m radius."""
    angle = 0.5 * seconds
    return angle, 20 * np.sin(angle), 20 - 20 * np.cos(angle)


def seen_from_the_bend(seconds):
    """A post that stands at (30, 5, 1)."""
    angle, x, y = on_the_bend(seconds)
    turned = (30 - x + 1j * (5 - y)) * np.exp(-1j * angle)
    return np.array([turned.real, turned.imag, np.ones_like(angle)]).T


def test_motion_moves_points_to_the_photos_time(curl):
    seconds, epoch = np.linspace(0, 0.1, 11), 1.7e9
    cloud = np.zeros(11, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("t", "f8")])
    cloud["x"], cloud["y"], cloud["z"] = seen_from_the_bend(seconds).T
    cloud["t"] = (epoch + seconds) * 1e9
    params = {"camera": CAMERA, "outputs": "vertices", "time_field": "t", "time_scale": 1e-9}
    params["photo_time"] = epoch + 0.135
    twist = {"twist": [10, 0, 0, 0, 0, np.degrees(0.5)]}
    poses = {"motion_poses": [yawed(*on_the_bend(0)), yawed(*on_the_bend(0.1))]}
    timed = {
        "poses": [yawed(*on_the_bend(s)) for s in (-1, 1)],
        "pose_times": [epoch - 1, epoch + 1],
    }
    for motion in twist, poses, {"poses": poses["motion_poses"]}, timed:
        reply = curl.post(PROJECT, {**params, **motion}, body=files.pcd(cloud))
        assert np.abs(reply.arrays["vertices"] - seen_from_the_bend(0.135)).max() < 1e-4
        assert reply.summary["warnings"] == []
    wrong = curl.post(PROJECT, {**params, **twist, "photo_time": 0.135}, body=files.pcd(cloud))
    assert "same clock" in wrong.summary["warnings"][0]
    curl.post(PROJECT, params, body=files.pcd(cloud)).refused(422, "twist or motion_poses")
    curl.post(PROJECT, {**params, **twist}, body=np.ones((1, 3))).refused(
        422, "no field called 't'"
    )


def test_sweeps_accumulate(curl):
    far = np.array([5e5, 4e6, 0, 0, 0, 0, 0])
    poses = [far + yawed(*on_the_bend(seconds)) for seconds in (0, 1, 2)]
    parts = [("points", seen_from_the_bend(np.array([seconds]))) for seconds in (0.0, 1.0)]
    params = {"camera": CAMERA, "outputs": "vertices", "poses": poses[:2], "photo_pose": poses[2]}
    vertices = curl.post(PROJECT, params, parts=parts).arrays["vertices"]
    assert vertices.shape == (2, 3) and np.abs(vertices - seen_from_the_bend(2.0)).max() < 1e-4
    curl.post(PROJECT, {**params, "poses": poses}, parts=parts).refused(422, "one for each")


def test_range_image_has_a_pixel_for_each_ray(curl, scan):
    half = 26.8 / 63 / 2
    params = {"width": 1900, "fov_up": 2 + half, "fov_down": -24.8 - half, "outputs": "range,index"}
    reply = curl.post("/v1/lidar/range", params, body=scan)
    index = reply.arrays["index"]
    assert reply.summary["filled_pixels"] == len(scan)
    winners = scan[index[index >= 0], :3].astype(float)
    assert np.allclose(reply.arrays["range"][index >= 0], np.linalg.norm(winners, axis=1), 1e-6)
    azimuth = np.pi - (np.nonzero(index >= 0)[1] + 0.5) * 2 * np.pi / 1900
    assert np.allclose(np.arctan2(winners[:, 1], winners[:, 0]), azimuth, atol=1e-5)


def test_birdseye_equals_binning(curl, scan):
    points = scan.copy()
    points[:, :2] = (np.floor(points[:, :2] * 64) + 0.5) / 64  # off the cells' edges
    params = {"bounds": [0, -10, 40, 20], "cell_size": 0.5}
    arrays = curl.post("/v1/lidar/birdseye", params, body=points).arrays
    cells = np.floor(((40, 20) - points[:, :2]) * 2).astype(int)
    inside = ((cells >= 0) & (cells < (80, 60))).all(1)
    height, density = np.full((80, 60), np.nan, "f4"), np.zeros((80, 60))
    np.fmax.at(height, tuple(cells[inside].T), points[inside, 2])
    np.add.at(density, tuple(cells[inside].T), 1)
    assert np.array_equal(arrays["height"], height, equal_nan=True)
    assert np.array_equal(arrays["density"], density)
    curl.post("/v1/lidar/birdseye", {"cell_size": 0.001}, body=scan).refused(422, "raise cell_size")
