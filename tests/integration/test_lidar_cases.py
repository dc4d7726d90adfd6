"""Input that is easy to get wrong, or to read wrongly: each is obeyed or named in a warning."""

import io
import sqlite3

import numpy as np
import pytest
from harness import npy_bytes
from PIL import Image

from demo import lidar_files as files

PROJECT = "/v1/lidar/project"
K = np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]])
FORWARD = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
CAMERA = {"width": 640, "height": 480, "K": K}
MOUNTED = {"camera": CAMERA, "camera_from_lidar": FORWARD}
# 240 points, 10 m ahead.
WALL = np.float32([(10, y, z, 0.5) for y in np.linspace(-6, 6, 24) for z in np.linspace(-2, 2, 10)])


def project(curl, params=MOUNTED, points=WALL, **parts):
    return curl.post(PROJECT, params, parts={"points": points, **parts})


def warnings(reply):
    return " ".join(reply.summary["warnings"])


def picture(pixels, format="PNG", mode=None):
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(file := io.BytesIO(), format)
    return file.getvalue()


def test_the_plain_case_has_no_warning(curl):
    summary = project(curl, points=WALL.tobytes()).summary
    assert (summary["points_in_image"], summary["warnings"]) == (240, [])


def test_a_pole_that_a_root_cancels_drops_only_a_ring(curl):
    """The lens is an OAK-D's."""
    above, below = (
        [1, -4.86082888, 17.2819767, -25.1722507],
        [1, -4.94364738, 17.5144253, -25.29076],
    )
    lens = [*above[1:3], 0, 0, above[3], *below[1:]]
    camera = {"width": 250, "height": 250, "K": [196.5, 0, 124.5, 0, 196.5, 124.5, 0, 0, 1]}
    radius = np.linspace(0, 0.85, 1000)
    points = np.float32(np.column_stack([radius / 2**0.5, radius / 2**0.5, np.ones(1000)]))
    params = {"camera": {**camera, "distortion": lens}, "camera_from_lidar": np.eye(4)}
    reply = project(curl, {**params, "outputs": "uv"}, points)
    factor = np.polyval(above[::-1], radius**2) / np.polyval(below[::-1], radius**2)
    kept = np.isfinite(reply.arrays["uv"][:, 0])
    assert 0 < (~kept).sum() < 15 and np.ptp(radius[~kept]) < 0.015 and kept[-1]
    expected = 124.5 + 196.5 * points[:, 0] * factor
    np.testing.assert_allclose(reply.arrays["uv"][kept, 0], expected[kept], atol=0.02)
    assert np.ptp(factor[kept]) < 0.2


FLOATS = {3: WALL[:, :3], 5: np.insert(WALL, 4, 0.01, 1), 6: np.insert(WALL, [4, 4], [0.1, 0], 1)}


@pytest.mark.parametrize("floats, layout", [(3, "xyz"), (5, "nuscenes"), (6, "waymo")])
def test_records_of_another_length_are_named(curl, floats, layout):
    records = FLOATS[floats].tobytes()
    assert f"layout={layout}" in warnings(project(curl, points=records))
    project(curl, points=records[: -4 * floats]).refused(422, f"layout={layout}")
    summary = project(curl, {**MOUNTED, "layout": layout}, records).summary
    assert (summary["points_in_image"], summary["warnings"]) == (240, [])


def test_records_of_doubles_are_named(curl):
    assert "float64" in warnings(project(curl, points=WALL.astype("f8").tobytes()))


def test_a_ros_2_bag_is_not_taken_for_records(curl, tmp_path):
    with sqlite3.connect(tmp_path / "wall.db3") as bag:
        bag.execute("create table messages (data blob)")
        bag.execute("insert into messages values (?)", [WALL.tobytes()])
    project(curl, points=tmp_path / "wall.db3").refused(415, "ROS 2 bag")


@pytest.mark.parametrize(
    "motion",
    [
        {"time_field": "time", "twist": [15, 0, 0, 0, 0, 0], "photo_time": 0},
        {"poses": [[1, 0, 0, 0, 0, 0, 1]]},
    ],
)
def test_a_beam_with_no_return_is_not_moved_into_view(curl, motion):
    points = np.zeros((300, 5), "f4")
    points[:240, :4] = WALL
    points[:, 4] = np.linspace(0, 0.1, 300)
    reply = project(curl, {**MOUNTED, **motion}, points)
    assert (reply.summary["points_in_image"], reply.summary["dropped"]["not_finite"]) == (240, 60)
    assert reply.arrays["depth"][reply.arrays["depth"] > 0].min() >= 10


def test_a_maps_origin_is_a_point(curl):
    params = {**MOUNTED, "photo_pose": [-5, 0, 0, 0, 0, 0, 1]}
    assert project(curl, params, np.zeros((1, 3), "f4")).arrays["depth"][240, 320] == 5


def test_scans_without_poses_are_not_merged_silently(curl):
    parts = [("points", WALL)] * 2
    assert "no poses" in warnings(curl.post(PROJECT, MOUNTED, parts=parts))
    assert not warnings(curl.post(PROJECT, {**MOUNTED, "poses": [np.eye(4)] * 2}, parts=parts))


@pytest.mark.parametrize("rows, columns", [(480, 640), (240, 320), (720, 960)])
def test_a_photo_of_another_size_than_the_calibrations_is_named(curl, rows, columns):
    entries = {"P2": K @ np.eye(3, 4), "R0_rect": np.eye(3), "Tr_velo_to_cam": FORWARD[:3]}
    photo = picture(np.zeros((rows, columns), "u1"))
    found = warnings(project(curl, {}, calibration=files.kitti_text(entries), photo=photo))
    assert "about 640 by 480" in found if rows != 480 else not found


def test_a_photo_that_is_only_taller_than_its_file_says_gives_the_height(curl):
    file = files.kitti_text({"K": K, "T": FORWARD, "image_size": [640, 400]})
    reply = project(curl, {}, calibration=file, photo=np.zeros((480, 640), "u1"))
    assert reply.arrays["depth"].shape == (480, 640) and "says 400" in warnings(reply)
    project(curl, {}, calibration=file, photo=np.zeros((300, 640), "u1")).refused(422, "640 by 300")


def test_swapped_sides_are_named(curl):
    swapped = {**MOUNTED, "camera": {**CAMERA, "width": 480, "height": 640}}
    assert "swapped" in warnings(project(curl, swapped))


HALF = 0.5**0.5
# As qx qy qz qw: a camera that faces forward, and two that face to the left.
QUATERNIONS = [
    ("camera_from_lidar", [0.5, -0.5, 0.5, 0.5]),
    ("camera_from_lidar", [HALF, 0, 0, HALF + 1e-9]),
    ("lidar_from_camera", [-HALF, 0, 0, HALF]),
]


@pytest.mark.parametrize("direction, quaternion", QUATERNIONS)
def test_a_quaternion_with_w_first_is_named(curl, direction, quaternion):
    around = np.float32([[9, 0, 0], [-9, 0, 0], [0, 9, 0], [0, -9, 0], [0, 0, 9], [0, 0, -9]])
    for order, is_wrong in (quaternion, False), (np.roll(quaternion, 1), True):
        reply = project(curl, {"camera": CAMERA, direction: [0, 0, 0, *order]}, around)
        assert ("w first" in warnings(reply)) == is_wrong


def test_a_rear_cameras_matrix_is_not_doubted(curl):
    rear = {**MOUNTED, "camera_from_lidar": FORWARD @ np.diag([-1, -1, 1, 1])}
    assert not warnings(project(curl, rear, WALL * np.float32([-1, 1, 1, 1])))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_utm_in_float32_is_named(curl, dtype):
    place = [654321, 5432109, 100]
    params = {**MOUNTED, "photo_pose": [*place, 0, 0, 0, 1]}
    reply = project(curl, params, (WALL[:, :3].astype("f8") + place).astype(dtype))
    assert ("float32" in warnings(reply)) == (dtype == "f4")


def test_16_bit_labels_as_the_photo_keep_their_values(curl):
    for value, colour in (26, 26), (26 << 8, 26):
        photo = picture(np.full((480, 640), value, "u2"))
        reply = project(curl, {**MOUNTED, "outputs": "colors,painted"}, photo=photo)
        assert (reply.arrays["colors"] == colour).all() and (reply.arrays["painted"] == value).all()


def test_a_cmyk_photo_has_its_colours(curl):
    photo = picture(np.full((480, 640, 3), (200, 90, 30), "u1"), "JPEG", "CMYK")
    colors = project(curl, {**MOUNTED, "outputs": "colors"}, photo=photo).arrays["colors"]
    assert np.abs(colors - np.array([200, 90, 30])).max() <= 2


FISHEYE = {"width": 1400, "height": 1400, "K": [380, 0, 700, 0, 380, 700, 0, 0, 1]}
FISHEYE |= {"model": "equidistant", "camera_from_lidar": np.eye(4)}
ANGLES = np.radians([80, 92, 95])
BEHIND = np.float32(5 * np.column_stack([np.sin(ANGLES), 0 * ANGLES, np.cos(ANGLES)]))


def test_a_fisheye_wider_than_180_degrees_sees_behind_itself(curl):
    reply = project(curl, {"camera": FISHEYE, "outputs": "uv"}, BEHIND)
    np.testing.assert_allclose(reply.arrays["uv"][:, 0], [1230.6, 1310.2, 1330.1], atol=0.05)
    assert (reply.summary["points_in_image"], reply.summary["warnings"]) == (3, [])
    with_depth = project(curl, {"camera": FISHEYE, "outputs": "uv,pixel_depth"}, BEHIND)
    assert np.array_equal(with_depth.arrays["uv"], reply.arrays["uv"])
    assert with_depth.arrays["pixel_depth"].tolist() == [BEHIND[0, 2]]
    assert "depth_measure" in warnings(with_depth)


def test_a_stored_fisheye_that_was_given_z_keeps_to_it(curl, name):
    curl.put(f"/v1/rigs/{name}", {"camera": {**FISHEYE, "depth_measure": "z"}}).ok()
    summary = curl.post(f"/v1/rigs/{name}/project", {"outputs": "uv"}, body=BEHIND).summary
    assert (summary["points_in_image"], summary["warnings"]) == (1, [])


def structured(layout):
    cloud = np.ones(len(WALL), layout)
    for column, field in enumerate([*"xyz", "intensity"]):
        cloud[field] = WALL[:, column]
    return cloud


PLAIN = [(field, "f4") for field in [*"xyz", "intensity"]]
ODD = [("shape", "u1"), ("rgb", "u1", 3), ("label", "U2"), *((field, "f8") for field, _ in PLAIN)]
CLOUDS = {
    "text": "".join(f"{x!s} {y!s} {z!s} {value!s}\n" for x, y, z, value in WALL).encode(),
    "structured": npy_bytes(structured(PLAIN)),
    "structured, organised": npy_bytes(structured(PLAIN).reshape(24, 10)),
    "structured, padded": npy_bytes(structured(np.dtype(ODD, align=True))),
    "structured, big-endian": npy_bytes(structured(np.dtype(ODD).newbyteorder(">"))),
}


@pytest.mark.parametrize("form", CLOUDS)
def test_text_and_structured_clouds_are_read(curl, form):
    expected, reply = project(curl), project(curl, points=CLOUDS[form])
    assert all(np.array_equal(reply.arrays[key], expected.arrays[key]) for key in expected.arrays)


def test_a_structured_cloud_that_is_damaged_is_refused(curl):
    project(curl, points=CLOUDS["structured"][:-1]).refused(422, "cut short")
    project(curl, points=np.zeros(3, [("p", PLAIN)])).refused(422, "nested")


def test_point_cloud_2_gives_its_own_fields(curl):
    cloud = structured([("y", "f4"), ("x", "i2"), ("_", "u1", 2), ("z", "f8"), ("intensity", "f4")])
    codes = {"int16": 3, "float32": 7, "float64": 8}
    fields = [
        {"name": field, "offset": offset, "datatype": codes.get(dtype.name, 2), "count": 1}
        for field, (dtype, offset) in cloud.dtype.fields.items()
    ]
    layout = {"height": 24, "width": 10, "fields": fields, "is_bigendian": False}
    layout |= {"point_step": 20, "row_step": 208, "is_dense": True}
    rows = b"".join(row.tobytes() + bytes(8) for row in cloud.reshape(24, 10))
    expected, reply = project(curl), project(curl, {**MOUNTED, "layout": layout}, rows)
    assert all(np.array_equal(reply.arrays[key], expected.arrays[key]) for key in expected.arrays)
    twice = {**layout, "fields": fields + fields[:1]}
    project(curl, {**MOUNTED, "layout": twice}, rows).refused(422, "fields[5]", "name of its own")


SHEARED = FORWARD + [[0.03, 0, 0.02, 0.1], [0, 0.01, 0, 0.2], [0.02, 0, -0.01, 0.3], [0, 0, 0, 0]]


@pytest.mark.parametrize("in_file", [False, True])
def test_an_extrinsic_that_is_not_quite_rigid_is_mended_on_request(curl, name, in_file):
    def store(pose, **params):
        file = files.kitti_text({"K": K, "T": pose} if in_file else {"K": K})
        camera = {"width": 640, "height": 480} | ({} if in_file else {"camera_from_lidar": pose})
        return curl.put(
            f"/v1/rigs/{name}", {"camera": camera, **params}, parts={"calibration": file}
        )

    store(SHEARED).refused(422, "nearest_rigid")
    store(np.diag([2, 2, 2, 1]), nearest_rigid=True).refused(422, "scaled")
    mended = np.array(store(SHEARED, nearest_rigid=True).ok().json["camera"]["camera_from_lidar"])
    left, _, right = np.linalg.svd(SHEARED[:3, :3])
    np.testing.assert_allclose(
        mended[:3], np.column_stack([left @ right, SHEARED[:3, 3]]), atol=1e-12
    )
