"""The ways in which bags describe their cameras."""

import struct
from pathlib import Path

import numpy as np
import pytest
from harness import read_safetensors
from raymill.ros.poses import matrix_of, pose_from

from tests.integration.ros_support import ros as ros

# isort: split
from harness.bags import BagWriter, png_of

from tests.integration.ros_robot import CAMERA, START

K = np.reshape(CAMERA["K"], (3, 3))
POINT = np.array([0.02, 0.02, 4, 1])  # in the left camera's frame
TURNS = {"left": matrix_of((0, 0, 0, 0, 0.03, 0, 1)), "right": matrix_of((0, 0, 0, 0.04, 0, 0, 1))}
LIDAR_FROM_LEFT = matrix_of((0, 1, 0, 0, 0, 0, 1))
BASELINES = {"left": 0, "right": -0.5}


def from_left(side, rectified):
    pose = matrix_of((BASELINES[side], 0, 0, 0, 0, 0, 1)) @ TURNS["left"]
    return pose if rectified else TURNS[side].T @ pose


def write_stereo(sides, is_shared, rectified=True, in_tf=("left", "right")):
    """A frame of its own is that of the camera whose images are used."""
    with BagWriter(Path("bag"), "mcap") as bag:
        for side in in_tf:
            pose = np.linalg.inv(from_left(side, rectified))
            pose = np.eye(4) if is_shared and side == "left" else pose
            link = "lidar_optical", f"{side}_optical", pose_from(LIDAR_FROM_LEFT @ pose)
            bag.write("/tf_static", START, bag.tf(0, [link]))
        for side in sides:
            frame = "left_optical" if is_shared else f"{side}_optical"
            more = {"R": TURNS[side][:3, :3], "P": np.column_stack([K, K[:, 0] * BASELINES[side]])}
            bag.write(f"/{side}/camera_info", START, bag.camera_info(START, frame, CAMERA, **more))
        bag.write(
            "/points", START, bag.cloud(START, "lidar_optical", POINT[None] @ LIDAR_FROM_LEFT.T)
        )


def assert_sees_the_point(side, pose):
    x, y, z = K @ (pose @ POINT)[:3]
    depth = np.load(f"out/{side}/depth/0000000000.npy")
    assert depth[round(y / z), round(x / z)] == depth.sum() == pytest.approx(z)


@pytest.mark.parametrize("is_shared", [True, False])
@pytest.mark.parametrize("rectified", [True, False])
def test_a_stereo_baseline_and_rectification_count_once(ros, is_shared, rectified):
    write_stereo(["left", "right"], is_shared, rectified)
    flag = "--rectified" if rectified else "--no-rectified"
    assert "warning" not in ros("project", "bag", flag, "--format", "npy", "-o", "out").stderr
    for side in BASELINES:
        assert_sees_the_point(side, from_left(side, rectified))


@pytest.mark.parametrize(
    "side, in_tf", [("right", ["left", "right"]), ("right", ["right"]), ("left", ["left"])]
)
def test_a_stereo_camera_whose_partner_was_not_recorded(ros, side, in_tf):
    write_stereo([side], False, in_tf=in_tf)
    words = "project", "bag", "--rectified", "--format", "npy", "-o", "out"
    assert ("give --stereo-frame own" in ros(*words).stderr) == (len(in_tf) == 1)
    if len(in_tf) == 1:
        assert "warning" not in ros(*words, "--stereo-frame", "own").stderr
    assert_sees_the_point(side, from_left(side, True))


def test_a_camera_info_with_nan_is_refused(ros):
    with BagWriter(Path("bag"), "mcap") as bag:
        bag.write("/camera_info", START, bag.camera_info(START, "eye", CAMERA | {"K": K * np.nan}))
        bag.write("/points", START, bag.cloud(START, "eye", POINT[None]))
    assert "has NaN or infinity; give --calib" in ros("project", "bag", "-o", "out", code=1).stderr


def wall_of(ros):
    ros("fuse", "bag", "--voxel-size", 0.04, "-o", "mesh.safetensors")
    mesh = read_safetensors(Path("mesh.safetensors").read_bytes())[0]
    assert len(mesh["vertices"]) > 1000 and abs(mesh["vertices"][:, 2] - 2).max() < 0.005
    return mesh["vertices"], mesh["colors"]


def test_each_camera_may_have_been_recorded_in_every_transport(ros):
    depth, photo = np.full((64, 96), 2000, np.uint16), np.full((64, 96, 3), 90, np.uint8)
    with BagWriter(Path("bag"), "mcap") as bag:
        for topic, format, file in [
            ("/depth/image/compressed", "16UC1; jpeg compressed ", b""),
            ("/depth/image/compressedDepth", "16UC1; compressedDepth", bytes(12) + png_of(depth)),
            ("/rgb/image/compressed", "png", png_of(photo)),
            ("/rgb/image/compressedDepth", "", b""),
        ]:
            bag.write(topic, START, bag.compressed(START, "eye", format, file))
        bag.write("/rgb/camera_info", START, bag.camera_info(START, "eye", CAMERA))
    assert np.median(wall_of(ros)[1]) == 90


def test_a_bag_of_the_realsense_viewer(ros):
    """Depth counts quarters of a millimetre. The colour camera is 20 cm to the left, and sees the
    wall red on its own left."""
    photo = np.zeros((64, 96, 3), np.uint8)
    photo[:, :48, 0] = 255
    streams = {
        "/device_0/sensor_0/Depth_0": (np.full((64, 96), 8000, np.uint16), "mono16", 0),
        "/device_0/sensor_1/Color_0": (photo, "rgb8", 0.2),
    }
    camera = CAMERA | {"model": "Inverse Brown Conrady", "distortion": [1e-4, 0, 0, 0, 0]}
    with BagWriter(Path("bag"), "bag") as bag:
        bag.write(
            "/device_0/sensor_0/option/Depth_Units/value", 1, bag.make("std_msgs/Float32", 25e-5)
        )
        for stream, (pixels, encoding, shift) in streams.items():
            bag.write(f"{stream}/info/camera_info", 1, bag.camera_info(0, "", camera))
            link = bag.tf(0, [("", "", (shift, 0, 0, 0, 0, 0, 1))]).transforms[0]
            bag.write(f"{stream}/tf/0", 1, link.transform)
            image = bag.image(START, "1", pixels, encoding)
            bag.write(f"{stream}/image/data", 2, image, trailer=struct.pack("<f", 25e-5))
    vertices, colors = wall_of(ros)
    x = np.where(abs(vertices[:, 1]) < 0.6, vertices[:, 0], np.nan)
    assert colors[(x > -0.8) & (x < -0.26), 0].min() > 200
    assert colors[(x > -0.14) & (x < 0.8), 0].max() < 50
