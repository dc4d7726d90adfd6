"""The routes that keep no state."""

import numpy as np
import pytest

from demo.fusion import ROOM, walk
from demo.fusion_shapes import photograph, pinhole, pixel_rays

CAMERA = pinhole(157, 119, 90)
NO_INPUT, OUTSIDE = 1, 2


@pytest.fixture(scope="module")
def pair():
    poses = walk(2, 0.02)
    target, source = (photograph(ROOM, pixel_rays(CAMERA), pose)[0] for pose in poses)
    return {"source": source, "target": target}, np.linalg.inv(poses[0]) @ poses[1]


@pytest.mark.parametrize("width, height", [(1, 1), (7, 2), (37, 23), (300, 9)])
def test_the_filter_takes_any_size(curl, width, height):
    camera = pinhole(width, height, 200)
    wall = np.full((height, width), 1500, np.uint16)
    reply = curl.post("/v1/depth/filter", {"camera": {"K": camera["K"]}}, body=wall)
    assert np.allclose(reply.arrays["level0/vertex"], 1.5 * pixel_rays(camera), atol=1e-6)
    for level in range(3):
        depth, normal = (reply.arrays[f"level{level}/{key}"] for key in ("depth", "normal"))
        assert depth.shape == (height >> level, width >> level) == normal.shape[:2]
        assert np.allclose(depth, 1.5) and np.allclose(normal[1:-1, 1:-1], [0, 0, -1], atol=1e-4)


def test_the_filter_does_not_wrap_and_holes_get_no_normal(curl):
    depth = np.full((20, 24), 1.0, np.float32)
    depth[:, 12:], depth[10, 5] = 1.05, 0
    got = curl.post("/v1/depth/filter", {"camera": pinhole(24, 20, 30)}, body=depth).arrays
    assert np.allclose(got["level0/depth"][:, [0, -1]], [1, 1.05], rtol=0, atol=1e-6)
    assert got["level0/depth"][10, 5] == 0 and np.isnan(got["level0/vertex"][10, 5]).all()
    missing = np.argwhere(np.isnan(got["level0/normal"][1:-1, 1:-1, 0])) + 1
    assert missing.tolist() == [[9, 5], [10, 4], [10, 5], [10, 6], [11, 5]]


def test_frames_align_and_rows_add_up_to_the_system(curl, pair):
    frames, true = pair
    outputs = "target_from_source,JtJ,Jtr,jacobian,residual,status"
    params = {"camera": CAMERA, "max_depth": 6, "outputs": outputs, "filter": {"radius": 0}}
    reply = curl.post("/v1/depth/align", params, parts=frames)
    got = reply.arrays
    assert np.abs(got["target_from_source"] - true).max() < 0.002
    rows = got["jacobian"][got["status"] == 0].astype(float)
    assert reply.summary["status"] == "tracked" and reply.summary["inliers"] == len(rows) > 3000
    assert np.allclose(got["JtJ"], rows.T @ rows, rtol=1e-4, atol=0.01)
    assert np.allclose(got["Jtr"], rows.T @ got["residual"][got["status"] == 0], atol=1e-4)


def test_points_behind_the_camera_find_no_partner(curl, pair):
    params = {
        "camera": CAMERA,
        "target_from_source": [0, 0, 0, 0, 1, 0, 0],
        "tracker": {"max_distance": 100, "min_normal_dot": -1},
        "outputs": "status",
    }
    reply = curl.post("/v1/depth/align", params, parts=pair[0])
    assert set(np.unique(reply.arrays["status"])) == {NO_INPUT, OUTSIDE}
    assert reply.summary["reason"] == "few_matches"


@pytest.mark.parametrize("at, offset", [("source", 0), ("target", 0), ("source", 5e6)])
def test_ready_made_pairs(curl, pair, at, offset):
    random, true = np.random.default_rng(4), pair[1]
    points, normals = random.normal(size=(2, 1001, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    partners = points @ true[:3, :3].T + true[:3, 3] + offset
    points += offset
    parts = {"source_points": points.copy(), "target_points": partners, "target_normals": normals}
    parts["source_points"][0] = np.nan
    got = curl.post("/v1/depth/align", {"jacobian_at": at}, parts=parts).arrays
    found = got["target_from_source"]
    assert np.abs(points @ found[:3, :3].T + found[:3, 3] - partners).max() < 1e-5
    rows = np.hstack([normals, np.cross(points if at == "source" else partners, normals)])[1:]
    residuals = np.sum(normals * (partners - points), 1)[1:]
    for key, wanted in (("JtJ", rows.T @ rows), ("Jtr", rows.T @ residuals)):
        assert np.abs(got[key] - wanted).max() < 1e-5 * np.abs(wanted).max()


def test_pairs_on_a_plane_move_only_along_its_normal(curl):
    points = np.random.default_rng(5).normal(size=(50, 3)) * [1, 1, 0]
    pairs = {
        "source_points": points,
        "target_points": points + 0.1,
        "target_normals": [[0, 0, 1]] * 50,
    }
    summary = curl.post("/v1/depth/align", pairs).summary
    assert summary["reason"] == "degenerate"
    assert np.allclose(np.array(summary["target_from_source"])[:3, 3], [0, 0, 0.1], atol=1e-6)


def test_wrong_inputs_are_named(curl, pair):
    frame, points, params = pair[0]["source"], np.zeros((4, 3)), {"camera": CAMERA}
    curl.post("/v1/depth/filter", body=frame).refused(422, "camera")
    curl.post("/v1/depth/filter", params, body=np.array([frame] * 2)).refused(422, "2 frames")
    curl.post("/v1/depth/align", params, parts={"source": frame}).refused(422, "target")
    sizes = {"source": frame, "target": frame[:9]}
    curl.post("/v1/depth/align", params, parts=sizes).refused(422, "target", "size")
    uneven = {"source_points": points, "target_points": points[:3], "target_normals": points}
    curl.post("/v1/depth/align", parts=uneven).refused(422, "3 rows")
