"""Clouds and calibrations as other tools write them, whole and damaged."""

import gzip
import struct

import numpy as np
import pytest

from demo import lidar_files as files
from demo.lidar_street import make_camera

PROJECT = "/v1/lidar/project"
POINTS = np.array([[0, 0, 2, 10], [3, 0, 3, 20], [0, 4, 4, 30], [5, 5, 5, 40]], "f4")
CLOUD = files.as_records(POINTS)
PLAIN = {"camera": {"width": 2, "height": 2, "K": np.eye(3)}, "camera_from_lidar": np.eye(4)}


def with_layout(layout):
    cloud = np.full(len(CLOUD), 7, layout)
    for name in CLOUD.dtype.names:
        cloud[name] = CLOUD[name]
    return cloud


PADDED = with_layout(
    [("normal", "f4", 3), ("x", "f4"), ("_0", "u1", 3), ("y", "f8"), ("z", "i2")]
    + [("_1", "u1", 2), ("intensity", "u2"), ("i", "u1")]
)
MIXED = with_layout([("red", "u1"), ("z", "f8"), ("y", "f4"), ("x", "i4"), ("intensity", "u2")])
TEXT = files.pcd(CLOUD, "ascii")
LAS = files.las(CLOUD)
CLOUDS = {
    "bare": POINTS.tobytes(),
    "npy": POINTS,
    "npy, wide float64": np.asfortranarray(np.hstack([POINTS, POINTS]).astype(">f8")),
    "npy, organised": POINTS.reshape(2, 2, 4),
    "pcd, padded text": files.pcd(PADDED, "ascii"),
    "pcd, padded binary": files.pcd(PADDED),
    "pcd, padded compressed": files.pcd(PADDED, "binary_compressed"),
    "pcd, padding only in the header": TEXT.replace(b"FIELDS", b"FIELDS _")
    .replace(b"SIZE", b"SIZE 1")
    .replace(b"TYPE", b"TYPE U")
    .replace(b"COUNT", b"COUNT 4"),
    "pcd, organised": files.pcd(CLOUD, rows=2),
    "pcd, bytes after": files.pcd(CLOUD) + bytes(100),
    "pcd, CRLF": TEXT.replace(b"\n", b"\r\n"),
    "pcd, CRLF binary": files.pcd(CLOUD)[:-64].replace(b"\n", b"\r\n") + POINTS.tobytes(),
    "pcd, typed": b"\xef\xbb\xbf" + TEXT.swapcase().replace(b" ", b"\t").replace(b"\n", b" \n\n"),
    "pcd, gzip": gzip.compress(TEXT),
    "ply, text": files.ply(MIXED, "ascii").replace(b"\n", b"\r\n"),
    "ply, binary": files.ply(MIXED),
    "ply, big-endian": files.ply(MIXED, "binary_big_endian"),
    "las": LAS,
}


def assert_is_the_cloud(reply):
    assert reply.arrays["depth"].ravel().tolist() == [2, 3, 4, 5]
    assert reply.arrays["intensity"].ravel().tolist() == [10, 20, 30, 40]
    assert reply.summary["warnings"] == []


@pytest.mark.parametrize("form", CLOUDS)
def test_every_form_gives_the_same_image(curl, form):
    assert_is_the_cloud(curl.post(PROJECT, PLAIN, body=CLOUDS[form]))


def test_point_cloud_2_layout(curl):
    fields = {
        name: {"offset": offset, "type": dtype.name}
        for name, (dtype, offset) in MIXED.dtype.fields.items()
    }
    layout = {"point_step": MIXED.itemsize, "fields": fields, "width": 2, "height": 2}
    assert_is_the_cloud(curl.post(PROJECT, {**PLAIN, "layout": layout}, body=MIXED.tobytes()))
    red = {**PLAIN, "layout": layout, "intensity_field": "red"}
    assert (curl.post(PROJECT, red, body=MIXED.tobytes()).arrays["intensity"] == 7).all()
    halved = MIXED[:2].tobytes()
    curl.post(PROJECT, {**PLAIN, "layout": layout}, body=halved).refused(422, "has 2 points")
    short = {**PLAIN, "layout": {**layout, "point_step": 18}}
    curl.post(PROJECT, short, body=MIXED.tobytes()).refused(422, "intensity", "does not fit")


def test_an_npy_column_is_chosen_by_number(curl):
    wide = np.insert(POINTS, 3, 99, axis=1)
    assert_is_the_cloud(curl.post(PROJECT, {**PLAIN, "intensity_field": 4}, body=wide))


def test_a_bare_scan_may_start_with_a_brace(curl):
    reply = curl.post(PROJECT, PLAIN, body=b"{" + POINTS.tobytes()[1:])
    assert_is_the_cloud(reply)


def test_bare_records_may_be_gzipped(curl):
    packed = gzip.compress(POINTS.tobytes())
    assert_is_the_cloud(curl.post(PROJECT, {**PLAIN, "layout": "kitti"}, body=packed))


def test_nan_points_are_counted(curl):
    reply = curl.post(PROJECT, PLAIN, body=TEXT.replace(b"3.0 0.0 3.0", b"nan nan NaN"))
    assert reply.summary["dropped"]["not_finite"] == 1
    assert reply.arrays["depth"].ravel().tolist() == [2, 0, 4, 5]


PACKED = files.pcd(CLOUD, "binary_compressed")
DAMAGED = {
    "not a whole number of 16-byte points": (422, POINTS.tobytes()[:-3]),
    "layout=nuscenes": (422, np.tile(np.float32([1.5, 2.5, 3.5, 9, 3]), 65).tobytes()),
    "promises 4 points of 16 bytes, but only 63": (422, files.pcd(CLOUD)[:-1]),
    "fewer lines": (422, TEXT[: TEXT.rindex(b"5.0 5.0 5.0")]),
    "line 12 of the PCD file has 3 values": (422, TEXT.replace(b" 20.0", b"")),
    "'3,0' where a number is due": (422, TEXT.replace(b"3.0", b"3,0")),
    "POINTS 4, but WIDTH 5": (422, TEXT.replace(b"WIDTH 4", b"WIDTH 5")),
    "differ in length": (422, TEXT.replace(b"SIZE 4", b"SIZE")),
    "no field called 'z'": (422, TEXT.replace(b" z ", b" w ")),
    "bytes of compressed data": (422, PACKED[:-1]),
    "compressed data is damaged": (422, PACKED[:-66] + b"\xff" + PACKED[-65:]),
    "PLY file is cut short": (422, files.ply(CLOUD)[:-1]),
    "LAS file is cut short": (422, LAS[:-1]),
    "degrees": (422, files.las(CLOUD, (2112, b'GEOGCS["WGS 84",UNIT["degree",0.017]]'))),
    "a TIFF image": (415, b"II*\0" + bytes(12)),
    "a NIfTI volume": (415, gzip.compress(struct.pack("<i348x", 348))),
    "transpose": (422, np.zeros((3, 1000), "f4")),
    "text with no PCD or PLY header": (415, b"1.0,2.0\n" * 8),
    "no lines of x, y and z": (415, b'"1,5","2,5","3,5"\n' * 8),
    "line 3 of the XYZ file has 2 values": (422, b"x,y,z\n1,2,3\n4,,6\n"),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_cloud_is_refused_with_its_cause(curl, cause):
    status, body = DAMAGED[cause]
    curl.post(PROJECT, PLAIN, body=body).refused(status, cause)


FEET_THEN_METRES = struct.pack("<12H", 1, 1, 0, 2, 3076, 0, 1, 9002, 4099, 0, 1, 9001)


@pytest.mark.parametrize("feet", [False, True])
def test_las_keeps_millimetres_far_from_the_origin(curl, feet):
    cloud = with_layout([(name, "f8") for name in CLOUD.dtype.names])
    cloud["x"] += 654321.123
    cloud["y"] += 5432109.876
    unit = 0.3048 if feet else 1
    eye = [654321.123 * unit, 5432109.876 * unit, 0, 0, 0, 0, 1]
    camera = {"width": 1, "height": 1, "K": np.diag([1000, 1000, 1])}
    params = {"camera": camera, "lidar_from_camera": eye, "outputs": "uv"}
    reply = curl.post(PROJECT, params, body=files.las(cloud, feet and (34735, FEET_THEN_METRES)))
    assert reply.arrays["uv"] == pytest.approx(
        1000 * unit * POINTS[:, :2] / POINTS[:, 2:3], abs=0.02
    )
    assert ("in feet" in str(reply.summary["warnings"])) == feet


CAMERA = {**make_camera((0.1, 0.2, 0.3), 40, 30), "distortion": [-0.2, 0.1, 0.01, 0.02, 0.0]}
POSE = CAMERA["camera_from_lidar"]
TURN = np.array([[0.8, 0, 0.6], [0, 1, 0], [-0.6, 0, 0.8]])
P = CAMERA["K"] @ np.column_stack([np.eye(3), (-0.5, 0, 0)])
RECTIFIED_POSE = np.column_stack([TURN, (-0.5, 0, 0)]) @ POSE
KITTI = files.kitti_text({"P2": 2 * P, "P3": P, "R0_rect": TURN, "Tr_velo_to_cam": POSE[:3]})
AUTOWARE = files.autoware_yaml(CAMERA)
ROS = files.ros_yaml(CAMERA, TURN, P)
SIZE = {"camera": {"width": 40, "height": 30}, "select": "P3"}


def calibrate(curl, params, *calibrations):
    parts = [("points", POINTS), *(("calibration", file) for file in calibrations)]
    return curl.post(PROJECT, {**params, "format": "json"}, parts=parts)


def assert_camera(reply, pose, distortion):
    camera = reply.summary["camera"]
    assert (camera["width"], camera["height"]) == (40, 30)
    assert np.allclose(camera["K"], CAMERA["K"])
    assert np.allclose(camera["camera_from_lidar"][:3], pose[:3])
    assert np.allclose(camera["distortion"], distortion)


def test_autoware_matrix_is_lidar_from_camera(curl):
    assert_camera(calibrate(curl, {}, AUTOWARE), POSE, CAMERA["distortion"])
    assert_camera(calibrate(curl, {}, AUTOWARE.replace(b"\n", b"\r\n")), POSE, CAMERA["distortion"])


def test_parameters_override_files(curl):
    params = {"camera": {"distortion": [0.5, 0, 0, 0]}, "camera_from_lidar": np.eye(4)}
    assert_camera(calibrate(curl, params, AUTOWARE), np.eye(4), [0.5, 0, 0, 0, 0])


def test_a_cameras_fields_may_stand_at_the_top_level(curl):
    params = {"width": 40, "height": 99, "camera": {"height": 30}, "select": "P3"}
    assert_camera(calibrate(curl, params, KITTI), RECTIFIED_POSE, 0)


def test_a_fisheye_with_no_model_is_suspected(curl):
    fisheye = files.autoware_yaml({**CAMERA, "distortion": [-0.05, -0.08, 0.1, -0.05]})
    assert "equidistant" in calibrate(curl, {}, fisheye).summary["warnings"][0]


def test_ros_is_raw_unless_rectified(curl):
    params = {"camera_from_lidar": POSE}
    assert_camera(calibrate(curl, params, ROS), POSE, CAMERA["distortion"])
    assert_camera(calibrate(curl, {**params, "rectified": True}, ROS), RECTIFIED_POSE, 0)


def test_kitti_object_and_raw(curl):
    assert_camera(calibrate(curl, SIZE, KITTI), RECTIFIED_POSE, 0)
    typed = b"My car\r\n\r\n" + KITTI.upper().replace(b" ", b"\t").replace(b"\n", b" # ok\r\n")
    assert_camera(calibrate(curl, SIZE, typed), RECTIFIED_POSE, 0)
    cameras = files.kitti_text({"R_rect_00": TURN, "S_rect_02": [40, 30], "P_rect_02": P})
    lidar = b"calib_time: 15-Mar-2012 11:37:16\n" + files.kitti_text(
        {"R": POSE[:3, :3], "T": POSE[:3, 3]}
    )
    assert_camera(calibrate(curl, {}, cameras, lidar), RECTIFIED_POSE, 0)


MISCALIBRATED = {
    "no extrinsic": (422, {}, ROS),
    "no image size": (422, {"select": "P3"}, KITTI),
    "a line P1": (422, {**SIZE, "select": "P1"}, KITTI),
    "no R0_rect": (422, SIZE, KITTI.replace(b"R0_rect", b"RO_rect")),
    "decimal point": (422, SIZE, KITTI.replace(b"R0_rect: 0.8", b"R0_rect: 0,8")),
    "contradicts": (422, SIZE, KITTI + KITTI.replace(b"0.8", b"0.7")),
    "'-0.2x' where a number": (422, {}, AUTOWARE.replace(b"[-0.2,", b"[-0.2x,")),
    "lens model is 'Ocam'": (422, {}, AUTOWARE + b"DistModel: Ocam\n"),
    "needs xi": (422, {}, AUTOWARE + b"DistModel: omni\n"),
    "valid YAML": (422, {}, AUTOWARE[:-5]),
    "nested": (422, {}, b"K: " + b"[" * 100),
    "holds no camera": (415, {}, b"name: value\n"),
    "the limit": (413, {}, b"#" * (2**20 + 1)),
}


def test_the_file_without_a_camera_is_named(curl, tmp_path):
    (tmp_path / "notes.yaml").write_text("name: value\n")
    calibrate(curl, {}, ROS, tmp_path / "notes.yaml").refused(415, "notes.yaml holds no camera")


@pytest.mark.parametrize("cause", MISCALIBRATED)
def test_a_faulty_calibration_is_refused_with_its_cause(curl, cause):
    status, params, calibration = MISCALIBRATED[cause]
    calibrate(curl, params, calibration).refused(status, cause)
