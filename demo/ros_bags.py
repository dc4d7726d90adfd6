"""The sample bags, as MCAP files of ROS 2 messages. The build does not have rosbags, so the few
types that they hold are written here, field by field."""

import io
import struct
from pathlib import Path

import numpy as np
from PIL import Image

from demo import fusion, lidar
from demo.lidar_street import LASERS_64, ROAD_Z, make_camera, make_street, unit

MAGIC = b"\x89MCAP0\r\n"
START = 1_700_000_000  # seconds
LEVEL, OPTICAL = (0, 0, 0, 1), (-0.5, 0.5, -0.5, 0.5)  # quaternions
UINT8, FLOAT32 = 2, 7  # a PointField's types


def _text(text: str) -> bytes:
    return struct.pack("<I", len(text)) + text.encode()


class _Message:
    """In CDR, where each number starts at a multiple of its size."""

    def __init__(self, type: str):
        self.type, self.data = type, b""

    def add(self, code: str, *values: float) -> "_Message":
        self.data += bytes(-len(self.data) % struct.calcsize(code))
        self.data += struct.pack(f"<{len(values)}{code}", *values)
        return self

    def blob(self, content: bytes) -> "_Message":
        self.add("I", len(content)).data += content
        return self

    def text(self, text: str) -> "_Message":
        return self.blob(text.encode() + b"\0")

    def header(self, seconds: float, frame: str) -> "_Message":
        return self.add("I", START + int(seconds), round(seconds % 1 * 1e9)).text(frame)


def _tf(seconds: float, *links: tuple[str, str, tuple[float, ...]]) -> _Message:
    message = _Message("tf2_msgs/msg/TFMessage").add("I", len(links))
    for parent, child, pose in links:
        message.header(seconds, parent).text(child).add("d", *pose)
    return message


def _camera_info(frame: str, camera: dict) -> _Message:
    message = _Message("sensor_msgs/msg/CameraInfo").header(0, frame)
    message.add("I", camera["height"], camera["width"]).text("plumb_bob").add("I", 5)
    projection = np.pad(np.reshape(camera["K"], (3, 3)), ((0, 0), (0, 1)))
    message.add("d", *[0] * 5, *np.ravel(camera["K"]), *np.eye(3).ravel(), *projection.ravel())
    return message.add("I", *[0] * 6).add("B", 0)


def _image(seconds: float, frame: str, format: str, file: bytes) -> _Message:
    message = _Message("sensor_msgs/msg/CompressedImage").header(seconds, frame)
    return message.text(format).blob(file)


def _photo(seconds: float, frame: str, picture: Image.Image) -> _Message:
    picture.save(file := io.BytesIO(), "JPEG", quality=90)
    return _image(seconds, frame, "rgb8; jpeg compressed bgr8", file.getvalue())


def _cloud(seconds: float, frame: str, points: np.ndarray, shades: np.ndarray) -> _Message:
    records = np.empty(len(points), [("place", "<f4", 3), ("intensity", "u1")])
    records["place"], records["intensity"] = points, 255 * shades
    message = _Message("sensor_msgs/msg/PointCloud2").header(seconds, frame)
    message.add("I", 1, len(records), 4)
    for index, name in enumerate(("x", "y", "z", "intensity")):
        message.text(name).add("I", 4 * index).add("B", FLOAT32 if index < 3 else UINT8).add("I", 1)
    message.add("B", 0).add("I", records.itemsize, records.nbytes)
    return message.blob(records.tobytes()).add("B", 1)


def _mcap(messages: list[tuple[float, str, _Message]]) -> bytes:
    """Without chunks, an index or the types' definitions, all of which are optional."""
    records, channels = [(1, _text("ros2") + _text("raymill"))], list[str]()
    for seconds, topic, message in sorted(messages, key=lambda each: each[0]):
        if topic not in channels:
            channels.append(topic)
            number = struct.pack("<H", len(channels))
            records.append((3, number + _text(message.type) + _text("") + _text("")))
            records.append((4, 2 * number + _text(topic) + _text("cdr") + _text("")))
        time = START * 10**9 + round(seconds * 1e9)
        head = struct.pack("<HIQQ", channels.index(topic) + 1, 0, time, time)
        records.append((5, head + b"\0\1\0\0" + message.data))
    records += [(15, bytes(4)), (2, bytes(20))]
    return MAGIC + b"".join(struct.pack("<BQ", k, len(r)) + r for k, r in records) + MAGIC


def street_bag() -> bytes:
    """A car drives at 10 m/s. Its lidar and camera look forward, and odometry is in tf."""
    street, camera = make_street(), make_camera(lidar.EYE, 480, 160)
    azimuth, elevation = np.meshgrid(np.radians(np.arange(-45, 45, 0.4)), np.radians(LASERS_64))
    rays = unit(np.stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)], -1)).reshape(-1, 3)
    lidar_link = "base_link", "lidar", (0, 0, -ROAD_Z, *LEVEL)
    camera_link = "lidar", "front_optical", (*lidar.EYE, *OPTICAL)
    messages = [
        (0.0, "/tf_static", _tf(0, lidar_link, camera_link)),
        (0.0, "/front/camera_info", _camera_info("front_optical", camera)),
    ]
    for seconds in np.arange(5) / 10:
        place = np.array([10 * seconds, 0, 0])
        distance, which = street.cast(place, rays)
        points = rays[distance < 120] * distance[distance < 120, None]
        shades = street.surfaces(place + points, which[distance < 120])[0].mean(1)
        photo = Image.fromarray(street.photo(make_camera(place + lidar.EYE, 480, 160)))
        messages += [
            (seconds, "/tf", _tf(seconds, ("odom", "base_link", (*place, *LEVEL)))),
            (seconds, "/lidar/points", _cloud(seconds, "lidar", points, shades)),
            (seconds, "/front/image_raw/compressed", _photo(seconds, "front_optical", photo)),
        ]
    return _mcap(messages)


def room_bag(folder: Path, units_per_metre: int) -> bytes:
    """The frames of a sample room's folder, with depth in millimetres."""
    frame = "camera_optical"
    messages = [(0.0, "/camera/depth/camera_info", _camera_info(frame, fusion.CAMERA))]
    messages += [(0.0, "/camera/rgb/camera_info", messages[0][2])]
    for number, path in enumerate(sorted(folder.glob("depth/*.png"))):
        millimetres = np.asarray(Image.open(path)) * (1000 / units_per_metre)
        Image.fromarray(millimetres.round().astype(np.uint16)).save(file := io.BytesIO(), "PNG")
        seconds, color = number / 30, Image.open(folder / "rgb" / path.name)
        depth = _image(seconds, frame, "16UC1; compressedDepth png", bytes(12) + file.getvalue())
        messages += [
            (seconds, "/camera/depth/image_raw/compressedDepth", depth),
            (seconds, "/camera/rgb/image_raw/compressed", _photo(seconds, frame, color)),
        ]
    return _mcap(messages)
