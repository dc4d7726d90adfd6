"""Real recordings, from their native files, against values computed with OpenCV."""

import gzip
import io
import json
import struct

import numpy as np
import pytest
from PIL import Image

PROJECT = "/v1/lidar/project"
CHECKED = {"min_depth": 2.5, "outputs": ["depth", "intensity", "index"]}
POINT_CLOUD_2 = {"point_step": 32, "fields": {"intensity": {"offset": 16, "type": "float32"}}}


def expected_of(data, folder):
    return json.loads((data / "lidar" / folder / "expected.json").read_text())


def kitti(data):
    folder = data / "lidar/kitti"
    endings = {"points": "bin", "calibration": "txt", "photo": "jpg"}
    return {part: folder / f"000001.{ending}" for part, ending in endings.items()}


def daphne(data):
    recorded = gzip.decompress((data / "lidar/daphne/p2i_input_frame0.dat.gz").read_bytes())
    height, width, step = struct.unpack_from("<3i", recorded, 4)
    return {
        "points": recorded[16 : 16 + height * width * step],
        "calibration": data / "lidar/daphne/autoware_calibration.yaml",
    }


def nuscenes_cameras(data):
    images = json.loads((data / "lidar/nuscenes/calibration.json").read_text())["images"]
    return {
        name: {
            "width": 1600,
            "height": 900,
            "K": one["cam2img"],
            "camera_from_lidar": one["lidar2cam"],
        }
        for name, one in images.items()
    }


def assert_as_expected(reply, expected, camera=None):
    counts = reply.summary["cameras"][camera] if camera else reply.summary
    prefix = f"{camera}/" if camera else ""
    depth, intensity, index = (reply.arrays[prefix + name] for name in CHECKED["outputs"])
    assert reply.summary["points"] == expected["points"]
    assert reply.summary["warnings"] == []
    assert counts["filled_pixels"] == (depth > 0).sum() == (index >= 0).sum()
    assert counts["filled_pixels"] + sum(counts["dropped"].values()) == expected["points"]
    assert counts["dropped"]["folded"] == expected["points_folded_left_out"]
    assert counts["dropped"]["too_near"] == expected["points"] - expected["points_beyond_min_depth"]
    for key in "points_in_image", "filled_pixels", "min_row", "max_row":
        assert counts[key] == expected[key]
    assert depth.sum(dtype=float) == pytest.approx(expected["depth_sum_m"], rel=1e-6)
    assert intensity.sum(dtype=float) == pytest.approx(expected["intensity_sum"], rel=1e-6)
    for sample in expected["samples"]:
        pixel = sample["v"], sample["u"]
        assert index[pixel] == sample["point_index"]
        assert depth[pixel] == pytest.approx(sample["depth_m"], abs=2e-5)
        assert intensity[pixel] == pytest.approx(sample["intensity"])


def test_kitti(curl, data):
    assert_as_expected(curl.post(PROJECT, CHECKED, parts=kitti(data)), expected_of(data, "kitti"))


def test_daphne(curl, data):
    reply = curl.post(PROJECT, {**CHECKED, "layout": POINT_CLOUD_2}, parts=daphne(data))
    assert_as_expected(reply, expected_of(data, "daphne"))


def test_opencalib(curl, data):
    folder = data / "lidar/opencalib"
    parts = [("points", folder / "calib.pcd"), ("calibration", folder / "camera_info.yaml")]
    expected = expected_of(data, "opencalib")
    given = {**CHECKED, "camera_from_lidar": expected["lidar_to_camera"]}
    assert_as_expected(curl.post(PROJECT, given, parts=parts), expected)
    parts[1:] = [("calibration", folder / "calib.txt"), ("photo", folder / "calib.jpg")]
    assert_as_expected(curl.post(PROJECT, CHECKED, parts=parts), expected)


def test_fisheye_leaves_out_its_ghosts(curl, data):
    folder = data / "lidar/acfr-fisheye"
    parts = {"points": folder / "pose1_full.pcd", "calibration": folder / "camera_info.yaml"}
    expected = expected_of(data, "acfr-fisheye")
    given = {**CHECKED, "camera_from_lidar": expected["lidar_to_camera"]}
    assert_as_expected(curl.post(PROJECT, given, parts=parts), expected)
    reply = curl.post(PROJECT, {**given, "min_depth": 0.1}, parts=parts)
    assert_as_expected(reply, expected["with_min_depth_0_1"])
    assert reply.summary["dropped"]["folded"] == 1251


def test_nuscenes_rig(curl, data, name):
    curl.put(f"/v1/rigs/{name}", {"cameras": nuscenes_cameras(data)}).ok()
    scan = data / "lidar/nuscenes/LIDAR_TOP.pcd.bin"
    reply = curl.post(f"/v1/rigs/{name}/project", {**CHECKED, "layout": "nuscenes"}, body=scan)
    for camera, expected in expected_of(data, "nuscenes")["cameras"].items():
        assert_as_expected(reply, expected, camera)
    misread = curl.post(f"/v1/rigs/{name}/project", {"format": "json"}, body=scan)
    assert "layout=nuscenes" in misread.summary["warnings"][0]


def test_autoware_preset_equals_daphnes_reference(curl, data):
    recorded = gzip.decompress((data / "lidar/daphne/p2i_output_frame0.dat.gz").read_bytes())
    reference = np.frombuffer(recorded, "<f4", offset=16).reshape(600, 800, 4)
    reply = curl.post(PROJECT, {"preset": "autoware", "layout": POINT_CLOUD_2}, parts=daphne(data))
    order = ["intensity", "distance", "min_height", "max_height"]
    assert sorted(reply.arrays) == sorted(order)
    ours = np.stack([reply.arrays[name] for name in order], -1)
    differing = np.argwhere((ours != reference).any(-1))
    assert len(differing) == 9
    assert all(0 in pixel and not ours[tuple(pixel)].any() for pixel in differing)


@pytest.mark.parametrize(
    "file", ["qt_binary.pcd", "scan_every25th.ply", "simple.las", "test1_4.las"]
)
def test_formats(curl, data, file):
    expected = expected_of(data, "formats")[file]
    metres = 1200 / 3937 if file == "test1_4.las" else 1
    first = np.array(expected["first_xyzi"][:3]) * metres
    params = {
        "camera": {"width": 1, "height": 1, "K": [1e6, 0, 0, 0, 1e6, 0, 0, 0, 1]},
        "lidar_from_camera": [*(first - (0, 0, 1000)), 0, 0, 0, 1],
        "outputs": ["vertices", "intensity", "index"],
    }
    reply = curl.post(PROJECT, params, body=data / "lidar/formats" / file)
    vertices = reply.arrays["vertices"]
    assert len(vertices) == expected["points"]
    assert vertices.min(0) == pytest.approx(np.array(expected["min_xyz"]) * metres, abs=5e-4)
    assert vertices.max(0) == pytest.approx(np.array(expected["max_xyz"]) * metres, abs=5e-4)
    assert reply.arrays["index"].item() == 0
    assert reply.arrays["intensity"].item() == expected["first_xyzi"][3]
    assert ("US survey feet" in str(reply.summary["warnings"])) == (metres != 1)


def test_kitti_png(curl, data):
    depth = curl.post(PROJECT, parts=kitti(data)).arrays["depth"]
    png = curl.post(PROJECT, {"format": "png"}, parts=kitti(data)).ok().body
    assert np.abs(np.array(Image.open(io.BytesIO(png))) - depth * 256).max() <= 0.501


def fill_with_nearest(depth, rows, columns):
    filled = np.argwhere(depth > 0)
    nearest = [((filled - pixel) ** 2).sum(1).argmin() for pixel in zip(rows, columns, strict=True)]
    return depth[tuple(filled[nearest].T)]


def test_dense_depth_beats_nearest_neighbours(curl, data):
    parts = kitti(data)
    scan = np.fromfile(parts["points"], "f4").reshape(-1, 4)
    held_out = np.random.default_rng(10).random(len(scan)) < 0.1
    truth = curl.post(PROJECT, parts={**parts, "points": scan[held_out]}).arrays["depth"]
    wanted = {"outputs": ["depth", "dense_depth"]}
    rest = curl.post(PROJECT, wanted, parts={**parts, "points": scan[~held_out]}).arrays
    pixels = np.nonzero(truth)
    ours = np.abs(rest["dense_depth"][pixels] - truth[pixels])
    theirs = np.abs(fill_with_nearest(rest["depth"], *pixels) - truth[pixels])
    print(f"mean {ours.mean():.3f} m against {theirs.mean():.3f} m")
    print(f"RMS {np.mean(ours**2) ** 0.5:.3f} m against {np.mean(theirs**2) ** 0.5:.3f} m")
    assert ours.mean() < 0.85 * theirs.mean()
    assert np.mean(ours**2) < np.mean(theirs**2)
