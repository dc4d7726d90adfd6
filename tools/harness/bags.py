"""Writes ROS bags with rosbags, for the tests and the benchmark of raymill-ros."""

import io
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

FORMATS = ("bag", "db3", "mcap")
_DATATYPES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}


@cache
def _store(is_ros1: bool) -> Any:
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    if is_ros1:
        definition = "geometry_msgs/TransformStamped[] transforms"
        store.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))
    return store


class Messages:
    """Makes those of ROS 1 or of ROS 2. Stamps are nanoseconds, and poses x y z qx qy qz qw."""

    def __init__(self, is_ros1: bool = False):
        self.is_ros1, self.store = is_ros1, _store(is_ros1)

    def make(self, type: str, *fields: Any) -> Any:
        return self.store.types[type.replace("/", "/msg/")](*fields)

    def header(self, stamp: int, frame: str) -> Any:
        time = self.make("builtin_interfaces/Time", *divmod(int(stamp), 10**9))
        return self.make("std_msgs/Header", *[0] * self.is_ros1, time, frame)

    def cloud(self, stamp: int, frame: str, points: np.ndarray, row_padding: int = 0) -> Any:
        """Of a structured array, or of float32 rows of x, y, z and intensity."""
        if not points.dtype.names:
            names = "x", "y", "z", "intensity"
            points = np.ascontiguousarray(points, "f4").view([(name, "f4") for name in names])[:, 0]
        points = np.atleast_2d(points)
        fields = [
            self.make("sensor_msgs/PointField", name, offset, _DATATYPES[dtype.str[1:]], 1)
            for name, (dtype, offset, *_) in (points.dtype.fields or {}).items()
        ]
        rows = np.pad(points.view(np.uint8), ((0, 0), (0, row_padding)))
        layout = points.dtype[0].byteorder == ">", points.itemsize, rows.shape[1]
        header = self.header(stamp, frame)
        return self.make(
            "sensor_msgs/PointCloud2", header, *points.shape, fields, *layout, rows.ravel(), False
        )

    def image(
        self, stamp: int, frame: str, pixels: np.ndarray, encoding: str, row_padding: int = 0
    ) -> Any:
        rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
        rows = np.pad(rows, ((0, 0), (0, row_padding)))
        layout = int(pixels.dtype.byteorder == ">"), rows.shape[1], rows.ravel()
        header = self.header(stamp, frame)
        return self.make("sensor_msgs/Image", header, *pixels.shape[:2], encoding, *layout)

    def compressed(self, stamp: int, frame: str, format: str, file: bytes) -> Any:
        header, data = self.header(stamp, frame), np.frombuffer(file, np.uint8)
        return self.make("sensor_msgs/CompressedImage", header, format, data)

    def camera_info(self, stamp: int, frame: str, camera: dict[str, Any], **more: Any) -> Any:
        """`more` may have R, P, binning and roi, which is x, y, height and width."""
        matrix = np.reshape(camera["K"], (3, 3))
        arrays = (
            camera.get("distortion", [0] * 5),
            matrix,
            more.get("R", np.eye(3)),
            more.get("P", np.pad(matrix, ((0, 0), (0, 1)))),
        )
        return self.make(
            "sensor_msgs/CameraInfo",
            self.header(stamp, frame),
            camera["height"],
            camera["width"],
            camera.get("model", "plumb_bob"),
            *(np.array(each, float).ravel() for each in arrays),
            *more.get("binning", (0, 0)),
            self.make("sensor_msgs/RegionOfInterest", *more.get("roi", [0] * 4), False),
        )

    def _pose(self, type: str, place: str, pose: Any) -> Any:
        turn = self.make("geometry_msgs/Quaternion", *pose[3:])
        return self.make(
            f"geometry_msgs/{type}", self.make(f"geometry_msgs/{place}", *pose[:3]), turn
        )

    def tf(self, stamp: int, links: Iterable[tuple[str, str, Any]]) -> Any:
        """Each link is a parent, a child and a pose."""
        transforms = [
            self.make(
                "geometry_msgs/TransformStamped",
                self.header(stamp, parent),
                child,
                self._pose("Transform", "Vector3", pose),
            )
            for parent, child, pose in links
        ]
        return self.make("tf2_msgs/TFMessage", transforms)

    def pose(self, stamp: int, frame: str, pose: Any) -> Any:
        header = self.header(stamp, frame)
        return self.make("geometry_msgs/PoseStamped", header, self._pose("Pose", "Point", pose))

    def odometry(self, stamp: int, frame: str, child: str, pose: Any) -> Any:
        still = self.make("geometry_msgs/Vector3", 0, 0, 0)
        twist = self.make("geometry_msgs/Twist", still, still)
        return self.make(
            "nav_msgs/Odometry",
            self.header(stamp, frame),
            child,
            self.make(
                "geometry_msgs/PoseWithCovariance", self._pose("Pose", "Point", pose), np.zeros(36)
            ),
            self.make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
        )


def png_of(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


class BagWriter(Messages):
    """Use it in a `with`. A "bag" is a file, and the others are folders. `compression` is bz2 or
    lz4 for the first, and else what zstd applies to: file, message or storage."""

    def __init__(self, path: Path, format: str, compression: str = "", chunk_bytes: int = 1 << 20):
        super().__init__(format == "bag")
        self.path, self._connections = path, dict[str, Any]()
        self._writer: Any
        if self.is_ros1:
            self._writer = rosbag1.Writer(path)
            self._writer.chunk_threshold = chunk_bytes
            if compression:
                self._writer.set_compression(self._writer.CompressionFormat[compression.upper()])
        else:
            plugin = rosbag2.StoragePlugin["MCAP" if format == "mcap" else "SQLITE3"]
            self._writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
            if compression:
                mode = rosbag2.CompressionMode[compression.upper()]
                self._writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)

    def __enter__(self) -> "BagWriter":
        self._writer.open()
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def write(self, topic: str, recorded: int, message: Any, trailer: bytes = b"") -> None:
        type = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, type, typestore=self.store
            )
        serialize = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        content = bytes(serialize(message, type)) + trailer
        self._writer.write(self._connections[topic], int(recorded), content)
