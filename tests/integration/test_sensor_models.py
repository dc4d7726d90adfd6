"""The models beyond a camera's: fisheyes past 180 degrees, panoramas and parallel views."""

import numpy as np
import pytest

from demo.fusion_shapes import Ball, look_at, photograph, pinhole, pixel_rays

PROJECT = "/v1/lidar/project"
MOUNT = {"camera_from_lidar": np.eye(4)}


def sensor(width, height, focal, model, **more):
    matrix = [focal, 0, (width - 1) / 2, 0, focal, (height - 1) / 2, 0, 0, 1]
    return {"width": width, "height": height, "K": matrix, "model": model, **more}


FISHEYE = sensor(91, 91, 20, "equidistant", depth_measure="range")
PANORAMA = sensor(120, 60, 120 / (2 * np.pi), "spherical")
PARALLEL = sensor(41, 31, 50, "orthographic")


def test_a_fisheye_that_measures_range_sees_and_colours_what_is_behind(curl, name):
    curl.put(f"/v1/rigs/{name}", {"camera": FISHEYE | MOUNT}).ok()
    angles = np.array([0, 1, 2])  # 115 degrees from the axis at the last
    points = np.float32(5 * np.column_stack([np.sin(angles), 0 * angles, np.cos(angles)]))
    photo = np.zeros((91, 91, 3), np.uint8) + np.arange(91, dtype=np.uint8)[:, None]
    reply = curl.post(
        f"/v1/rigs/{name}/project",
        {"outputs": "depth,uv,colors"},
        parts={"points": points, "photo": photo},
    )
    np.testing.assert_allclose(reply.arrays["uv"], [[45, 45], [65, 45], [85, 45]], atol=1e-4)
    np.testing.assert_allclose(reply.arrays["depth"][45, [45, 65, 85]], 5, rtol=1e-6)
    assert reply.arrays["colors"][:, 0].tolist() == [45, 65, 85]


def test_a_spherical_camera_gives_the_range_image(curl, name):
    points = np.float32(np.random.default_rng(1).normal(0, 9, (5000, 3)))
    points[0] = -0.2, 0, 0.003  # straight behind
    upright = {"camera_from_lidar": [[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0]]}
    curl.put(f"/v1/rigs/{name}", {"camera": PANORAMA | upright}).ok()
    seen = curl.post(f"/v1/rigs/{name}/project", {"outputs": "depth,index"}, body=points)
    whole = {"width": 120, "height": 60, "fov_up": 90, "fov_down": -90}
    ranges = curl.post("/v1/lidar/range", whole, body=points).arrays["range"]
    assert seen.summary["points_in_image"] == len(points) and seen.arrays["index"][29, 0] == 0
    assert np.array_equal(seen.arrays["depth"], ranges)


def test_an_equirectangular_camera_is_a_whole_panorama(curl):
    camera = {"width": 120, "height": 60, "model": "equirectangular"}
    points = np.float32([[0, 0, 1], [1, 0, 0], [-1, -(2**0.5), -1]])
    reply = curl.post(PROJECT, {"camera": camera | MOUNT, "outputs": "uv"}, body=points)
    np.testing.assert_allclose(reply.arrays["uv"] + 0.5, [[60, 30], [90, 30], [15, 15]], atol=1e-4)


def test_an_orthographic_camera_keeps_sizes_at_any_depth(curl):
    points = np.float32([[0.2, -0.1, 1], [0.2, -0.1, 70], [0.2, -0.1, -1]])
    reply = curl.post(PROJECT, {"camera": PARALLEL | MOUNT, "outputs": "uv"}, body=points)
    np.testing.assert_allclose(reply.arrays["uv"], [[30, 10], [30, 10], [np.nan] * 2], atol=1e-5)


@pytest.mark.parametrize(
    "camera, params, words",
    [
        (PARALLEL, {"occlusion": True}, "parallel"),
        (PARALLEL, {"outputs": "dense_depth"}, "parallel"),
        (FISHEYE, {"preset": "autoware"}, "measures range"),
        (PARALLEL | {"depth_measure": "range"}, {}, "cannot measure range"),
        (PANORAMA | {"depth_measure": "z"}, {}, "cannot measure z"),
        (PANORAMA | {"distortion": [0.1, 0, 0, 0]}, {}, "takes none"),
        (FISHEYE | {"xi": 1}, {}, "needs the model omnidirectional"),
        (FISHEYE | {"model": "fov", "distortion": [90]}, {}, "in radians"),
    ],
)
def test_what_a_model_cannot_do_is_named(curl, camera, params, words):
    reply = curl.post(PROJECT, {"camera": camera | MOUNT, **params}, body=np.float32([[0, 0, 1]]))
    assert reply.status == 422 and words in reply.json["detail"]


@pytest.mark.parametrize("camera", [FISHEYE, PANORAMA, PARALLEL])
def test_a_scene_takes_frames_only_through_a_lens(curl, name, camera):
    reply = curl.put(f"/v1/scenes/{name}", {"camera": camera})
    assert reply.status == 422 and "only for rendering" in reply.json["detail"]


BALL = Ball((0, 0, 0), 0.25)
EYE = look_at((0, -1, 0), (0, 0, 0))


@pytest.fixture(scope="module")
def render(curl):
    camera, scene = pinhole(160, 160, 240), "/v1/scenes/test-sensor-ball"
    curl.put(scene, {"camera": camera, "replace": True, "durable": False}).ok()
    depth = photograph([BALL], pixel_rays(camera), EYE)[0]
    curl.post(f"{scene}/frames", {"world_from_camera": EYE}, parts={"depth": depth}).ok()
    return lambda **params: curl.post(f"{scene}/render", params | {"format": "safetensors"})


@pytest.mark.parametrize("camera", [FISHEYE, PANORAMA])
def test_a_wide_render_shows_what_is_beside_and_behind(render, camera):
    cosine, sine = np.cos(1.9), np.sin(1.9)
    turn = [[cosine, 0, -sine, 0], [0, 1, 0, 0], [sine, 0, cosine, 0], [0, 0, 0, 1]]
    view = render(camera=camera, world_from_camera=EYE @ turn).arrays
    rows, columns = np.nonzero(view["depth"])
    focal, centre = camera["K"][0], camera["K"][2]
    assert len(rows) > 40 and abs((columns.mean() - centre) / focal - 1.9) < 0.02
    vertices = view["vertex"][rows, columns]
    assert np.abs(BALL.distance(vertices)).mean() < 0.002
    ranges = np.linalg.norm(vertices - EYE[:3, 3], axis=1)
    np.testing.assert_allclose(view["depth"][rows, columns], ranges, rtol=1e-5)


def test_an_orthographic_render_shows_true_sizes(render):
    view = render(camera=PARALLEL).arrays
    row, column = np.indices((31, 41))
    radius = np.hypot(row - 15, column - 20) / 50
    middle = radius < 0.18
    expected = 1 - np.sqrt(0.25**2 - radius[middle] ** 2)
    np.testing.assert_allclose(view["depth"][middle], expected, atol=0.003)
    assert np.abs(BALL.distance(view["vertex"][middle])).max() < 0.003
    assert not view["depth"][radius > 0.27].any()
    huge = render(camera=sensor(41, 31, 1e-5, "orthographic"))
    assert huge.status == 422 and "pixels a metre" in huge.json["detail"]
