"""ROS messages as arrays and parameters, tf, and pairing. None of it needs a server."""

import io
import struct
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from raymill.ros import messages
from raymill.ros.errors import BadMessage, NoLink, NoPose, NotYet
from raymill.ros.pairing import Pairing
from raymill.ros.poses import matrix_of, pose_from
from raymill.ros.transforms import TransformTree

import tests.integration.ros_support  # noqa: F401  (it skips without rosbags)

# isort: split
from harness.bags import Messages, png_of

SECOND, STAMP = 10**9, 1_700_000_000_250_000_000
ROS = Messages()
RANDOM = np.random.default_rng(0)
POINTS = RANDOM.uniform(-9, 9, (3, 20, 4)).astype(np.float32)
SWEEP = np.linspace(0, 0.1, 60).reshape(3, 20)


def records(dtype, **more):
    cloud = np.zeros((3, 20), dtype)
    for name, column in {
        **dict(zip("xyz", POINTS.transpose(2, 0, 1), strict=False)),
        **more,
    }.items():
        cloud[name] = column
    return cloud


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize("is_ros1", [False, True])
def test_a_cloud_has_any_layout(order, padding, is_ros1):
    f4, f8, u2 = (order + code for code in ("f4", "f8", "u2"))
    shades = np.arange(60).reshape(3, 20)
    for dtype in (
        [("x", f4), ("y", f4), ("z", f4), ("intensity", f4)],
        [("Reflectivity", u2), ("z", f8), ("ring", "u1"), ("y", f8), ("x", f8)],
        {
            "names": ["x", "y", "z", "intensity"],
            "formats": [f4, f4, f4, "u1"],
            "offsets": [1, 5, 13, 30],
            "itemsize": 48,
        },
    ):
        name = next(name for name in np.dtype(dtype).names if name.endswith("ity"))
        message = Messages(is_ros1).cloud(STAMP, "/top", records(dtype, **{name: shades}), padding)
        cloud = messages.cloud_of(message)
        assert (cloud.stamp, cloud.frame, cloud.is_timed) == (STAMP, "top", False)
        assert np.array_equal(cloud.points, np.dstack([POINTS[..., :3], shades]).reshape(-1, 4))


@pytest.mark.parametrize(
    "name, code, values, seconds",
    [
        ("t", "u4", SWEEP * 1e9, SWEEP),  # Ouster
        ("time", "f4", SWEEP - 0.1, SWEEP - 0.1),  # Velodyne, stamped at the sweep's end
        ("timestamp", "f8", STAMP / 1e9 + SWEEP, SWEEP),  # Hesai and RoboSense
        ("timestamp", "f8", STAMP + SWEEP * 1e9, SWEEP),  # Livox
        ("timestamp", "f8", (STAMP / 1e9 + SWEEP) * (SWEEP < 0.09), SWEEP * (SWEEP < 0.09)),
        ("timestamp", "f8", 5000 + SWEEP, SWEEP),  # on the lidar's own clock
        ("offset_time", "u4", SWEEP * 1e6, SWEEP),
        ("time", "f4", SWEEP * 1e3, SWEEP),
        ("time", "f4", 0 * SWEEP, None),
        ("time", "f4", STAMP / 1e9 + 2000 * SWEEP, None),  # a date, which float32 cannot hold
    ],
)
def test_point_times_become_seconds_after_the_stamp(name, code, values, seconds):
    dtype = [("x", "f4"), ("y", "f4"), ("z", "f4"), (name, code)]
    message = ROS.cloud(STAMP, "top", records(dtype, **{name: values}))
    cloud = messages.cloud_of(message)
    assert cloud.is_timed == (seconds is not None)
    assert cloud.has_unusable_times == (seconds is None and values.any())
    assert seconds is None or np.allclose(cloud.points[:, 4], seconds.ravel(), 0, 2e-6)
    assert not messages.cloud_of(message, time_field="none").is_timed


def test_point_times_may_be_in_two_fields():
    whole, part = np.divmod(STAMP - np.rint(SWEEP * 1e9).astype(int), 10**9)
    dtype = [("x", "f4"), ("y", "f4"), ("z", "f4"), ("time_sec", "u4"), ("time_nsec", "u4")]
    message = ROS.cloud(STAMP, "top", records(dtype, time_sec=whole, time_nsec=part))
    assert np.allclose(messages.cloud_of(message).points[:, 4], -SWEEP.ravel(), 0, 2e-6)


def test_a_cloud_that_contradicts_itself_is_refused():
    for change, words in {
        "width": "has only 960 bytes",
        "point_step": "past its point_step",
        "fields": "lacks x, y or z",
    }.items():
        message = ROS.cloud(0, "top", POINTS.reshape(-1, 4))
        setattr(message, change, {"width": 61, "point_step": 12, "fields": []}[change])
        with pytest.raises(BadMessage, match=words):
            messages.cloud_of(message)
    with pytest.raises(BadMessage, match="no field 'when', only x, y, z, intensity"):
        messages.cloud_of(ROS.cloud(0, "top", POINTS[0]), time_field="when")
    assert messages.cloud_of(ROS.cloud(0, "top", POINTS[0, :0])).points.shape == (0, 4)


def test_photos_become_rgb():
    rgb = RANDOM.integers(0, 256, (4, 6, 3), np.uint8)
    alpha = np.full((4, 6, 1), 7, np.uint8)
    for encoding, pixels in {
        "rgb8": rgb,
        "bgr8": rgb[..., ::-1],
        "8UC3": rgb[..., ::-1],
        "rgba8": np.dstack([rgb, alpha]),
        "bgra8": np.dstack([rgb[..., ::-1], alpha]),
        "rgb16": rgb.astype(">u2"),
    }.items():
        assert np.array_equal(messages.photo_of(ROS.image(0, "", pixels, encoding, 3)), rgb)
    assert np.array_equal(messages.photo_of(ROS.image(0, "", rgb[..., 0], "mono8")), rgb[..., 0])
    file = png_of(rgb)
    assert messages.photo_of(ROS.compressed(0, "", "rgb8; png compressed bgr8", file)) == file
    swapped = ROS.compressed(0, "", "rgb8; png compressed rgb8", png_of(rgb[..., ::-1].copy()))
    assert np.array_equal(messages.photo_of(swapped), rgb)

    # BT.601's red is Y 81, U 90 and V 240.
    for encoding, pair in {"yuv422": [90, 81, 240, 81], "yuv422_yuy2": [81, 90, 81, 240]}.items():
        pixels = np.tile(np.uint8(pair).reshape(2, 2), (2, 2, 1))
        red = messages.photo_of(ROS.image(0, "", pixels, encoding))
        assert red.shape == (2, 4, 3) and abs(red - np.array([255, 0, 0])).max() <= 1
    for message in (ROS.image(0, "", rgb, "nv24"), ROS.compressed(0, "", "h264", bytes(9))):
        with pytest.raises(BadMessage, match="nv24|h264"):
            messages.photo_of(message)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns_give_back_a_ramp(pattern):
    rows, columns = np.indices((6, 8))
    rgb = np.uint8(np.dstack([8 * rows + 4 * columns, 100 + 4 * rows, 200 - 8 * columns]))
    channel = np.array(["rgb".index(colour) for colour in pattern])[2 * (rows % 2) + columns % 2]
    mosaic = rgb[rows, columns, channel]
    packed = ROS.compressed(0, "", f"bayer_{pattern}8; png compressed ", png_of(mosaic))
    for message in (ROS.image(0, "", mosaic, f"bayer_{pattern}8"), packed):
        assert np.array_equal(messages.photo_of(message)[1:-1, 1:-1], rgb[1:-1, 1:-1])


def rvl(depth):
    """After Wilson, "Fast Lossless Depth Image Compression", 2017."""
    nibbles, values, last = [], depth.ravel().tolist(), 0

    def put(number):
        while number > 7:
            nibbles.append(8 | number & 7)
            number >>= 3
        nibbles.append(number)

    while values:
        zeros = next((at for at, value in enumerate(values) if value), len(values))
        count = [*values[zeros:], 0].index(0)
        put(zeros), put(count)
        for value in values[zeros : zeros + count]:
            put(2 * (value - last) if value >= last else 2 * (last - value) - 1)
            last = value
        del values[: zeros + count]
    text = "".join(f"{nibble:x}" for nibble in nibbles) + "0" * (-len(nibbles) % 8)
    words = np.frombuffer(bytes.fromhex(text), ">u4").astype("<u4")
    return struct.pack("<II", *depth.shape[::-1]) + words.tobytes()


def test_depth_in_every_form():
    depth = RANDOM.integers(500, 9000, (5, 7), np.uint16) * (RANDOM.random((5, 7)) > 0.3)
    metres, header = np.float32(depth / 1000), bytes(12)
    for message, expected in [
        (ROS.image(0, "", depth.astype(">u2"), "16UC1", 2), depth),
        (ROS.image(0, "", metres, "32FC1"), metres),
        (ROS.compressed(0, "", "16UC1; compressedDepth rvl", header + rvl(depth)), depth),
        (ROS.compressed(0, "", "16UC1; compressedDepth", header + png_of(depth)), depth),
    ]:
        found = messages.depth_of(message)
        found = np.asarray(Image.open(io.BytesIO(found))) if isinstance(found, bytes) else found
        assert messages.is_depth(message) and np.array_equal(found, expected)

    # image_transport's defaults: a quantisation of 100, and at most 10 m.
    scale, shift = 100 * 101, 1 - 100 * 101 / 10
    inverse = np.where(depth, scale / metres.clip(0.1) + shift, 0).astype(np.uint16)
    file = struct.pack("<iff", 0, scale, shift) + png_of(inverse)
    found = messages.depth_of(ROS.compressed(0, "", "32FC1; compressedDepth png", file))
    assert found.dtype == np.float32 and np.allclose(found, metres, 1e-3)

    with pytest.raises(BadMessage, match="damaged"):
        messages.depth_of(ROS.compressed(0, "", "16UC1; compressedDepth", header + rvl(depth)[:-8]))
    infrared = ROS.image(0, "", depth, "mono16")
    assert not messages.is_depth(infrared, "/ir/image") and messages.is_depth(infrared, "/depth")


@pytest.mark.parametrize("is_ros1", [False, True])
def test_camera_info(is_ros1):
    lens = {"width": 640, "height": 480, "K": [500, 0, 320, 0, 510, 240, 0, 0, 1]}
    lens["distortion"] = [0.1, 0.2, 0, 0, 0.3]
    turn = matrix_of((0, 0, 0, 0, 0.01, 0, 1))[:3, :3]
    stereo = {"P": [400, 0, 300, -40, 0, 400, 200, 0, 0, 0, 1, 0], "R": turn}

    def camera(rectified=False, more=stereo, **changes):
        info = Messages(is_ros1).camera_info(0, "/eye", lens | changes, **more)
        return messages.camera_of(info, rectified)

    assert camera().params == lens | {"model": "plumb_bob"} and camera().frame == "eye"
    assert np.array_equal(camera().camera_from_frame, np.eye(4))
    assert camera(True).params == {
        "width": 640,
        "height": 480,
        "K": [400, 0, 300, 0, 400, 200, 0, 0, 1],
    }
    assert np.allclose(camera(True).camera_from_frame[:3], np.column_stack([turn, [-0.1, 0, 0]]))
    window = camera(more={"binning": (2, 2), "roi": (100, 40, 200, 300)}).params
    assert (window["width"], window["height"]) == (150, 100)
    assert window["K"] == [250, 0, 110, 0, 255, 100, 0, 0, 1]
    assert camera(model="fisheye", distortion=[0] * 5).params["distortion"] == [0] * 4
    assert camera(distortion=[0.1] * 8).params["model"] == "rational_polynomial"
    assert "model" not in camera(model="", distortion=[]).params
    with pytest.raises(BadMessage, match="'ocam' is not one of plumb_bob"):
        camera(model="ocam")
    with pytest.raises(BadMessage, match="not calibrated"):
        camera(more={}, K=[0] * 9)


def test_rospy_stamps_and_every_kind_of_pose():
    old = SimpleNamespace(header=SimpleNamespace(stamp=SimpleNamespace(secs=3, nsecs=4)))
    assert messages.stamp_of(old) == 3 * SECOND + 4
    pose = (1, 2, 3, 0, 0.6, 0, 0.8)
    for message, child in [
        (ROS.odometry(5, "/odom", "/base", pose), "base"),
        (ROS.pose(5, "odom", pose), ""),
        (ROS.tf(5, [("odom", "base", pose)]).transforms[0], "base"),
    ]:
        assert messages.pose_of(message) == messages.StampedPose(5, "odom", child, pose)
    for turn in [*RANDOM.normal(size=(20, 4)), *np.eye(4)]:
        matrix = matrix_of((1, 2, 3, *turn))
        assert np.allclose(matrix_of(pose_from(matrix)), matrix)


def turned(x, degrees):
    return x, 0, 0, 0, 0, np.sin(np.radians(degrees) / 2), np.cos(np.radians(degrees) / 2)


def test_tf_is_interpolated_through_the_tree():
    tree = TransformTree(memory=5)
    tree.add(ROS.tf(0, [("/base", "lidar", turned(1, 90)), ("odom", "dock", turned(7, 0))]), True)
    flipped = (4, 0, 0, *-np.array(turned(0, 80)[3:]))
    for stamp, pose in [
        (SECOND, flipped),
        (0, turned(0, 0)),
        (5, (0,) * 7),
        (4 * SECOND, turned(9, 0)),
    ]:
        tree.add(ROS.tf(stamp, [("odom", "base", pose)]))
    expected = matrix_of(turned(1 - 7, 20)) @ matrix_of(turned(1, 90))
    assert np.allclose(tree.lookup("dock", "/lidar", SECOND // 4), expected)
    assert np.allclose(tree.lookup("lidar", "dock", SECOND // 4), np.linalg.inv(expected))
    assert tree.moved("dock", "lidar") == ["base"] and tree.is_fixed("base", "lidar")
    for stamp, kind, words in [(-1, NoPose, "starts"), (2.5, NoPose, "gap"), (4.1, NotYet, "ends")]:
        with pytest.raises(kind, match=f"from odom to base .*{words}"):
            tree.lookup("odom", "lidar", int(stamp * SECOND))
    assert np.allclose(tree.lookup("odom", "base", 4 * SECOND + 9, 0.01), matrix_of(turned(9, 0)))
    with pytest.raises(NoLink, match="lidar to eye .eye is not in tf, lidar is under odom"):
        tree.lookup("eye", "lidar", 0)

    for second in range(5, 100):
        tree.add(ROS.tf(second * SECOND, [("odom", "base", turned(second, 0))]))
    with pytest.raises(NoPose, match="starts at 93.000 s"):
        tree.lookup("odom", "base", 90 * SECOND)
    tree.add(ROS.tf(0, [("lidar", "odom", turned(0, 0))]), True)
    assert tree.ancestors("lidar") == ["lidar", "base", "odom"]  # a loop ends


def test_pairing_takes_the_nearest_and_does_not_wait_for_ever():
    pairing = Pairing(["eye"], tolerance=30e-9, patience=2)

    def settled():
        return [(m.stamp, *(each.stamp for each in m.partners.values())) for m in pairing.matches()]

    pairing.add_other("eye", 80, None)
    pairing.add(100, None)
    assert settled() == []
    pairing.add_other("eye", 110, None)
    assert settled() == [(100, 110)]
    for stamp in (130, 200, 300, 400):
        pairing.add(stamp, None)
    assert settled() == [(130, 110), (200,)]
