"""Bags of RealSense's Viewer and SDK. They name no frames and have no tf. Instead, a stream such as
/device_0/sensor_0/Depth_0 has its images, its CameraInfo and its extrinsic in topics under it."""

import re
from collections.abc import Iterator

from raymill.ros.bag.reader import Bag
from raymill.ros.messages import DEPTH_SCALE, StampedPose, transform_of
from raymill.ros.poses import inverse, is_valid, matrix_of, pose_from


def stream_of(topic: str) -> str:
    """The name of a topic's stream, which serves as its frame. Empty for any other topic."""
    found = re.fullmatch(
        r"/(device_\d+/sensor_\d+/\w+)/(image/data|info/camera_info|tf/\d+)", topic
    )
    return found[1] if found else ""


def links(bag: Bag) -> Iterator[StampedPose]:
    """STREAM/tf/N is stream_from_reference, for the reference that the streams of group N share."""
    for topic in filter(stream_of, bag.of_type("geometry_msgs/Transform")):
        stream, group = stream_of(topic), topic.rpartition("/")[2]
        reference = f"{stream.partition('/')[0]}/reference_{group}"
        for _, message in bag.messages(topic):
            if is_valid(pose := transform_of(message)):
                yield StampedPose(0, reference, stream, pose_from(inverse(matrix_of(pose))))


def depth_scale(bag: Bag, topic: str) -> float:
    """The units a metre of a 16-bit depth topic. Not every model counts millimetres."""
    option = rf"/{stream_of(topic).rpartition('/')[0]}/option/Depth[ _]Units/value"
    for name in bag.of_type("std_msgs/Float32"):
        for _, metres in bag.messages(name) if re.fullmatch(option, name) else ():
            if 0 < metres.data < 1:
                return round(1 / metres.data, 2)
    return DEPTH_SCALE
