"""A message's stamp and frame."""

from typing import Any

SECOND = 1_000_000_000  # in a stamp's nanoseconds


def stamp_of(message: Any) -> int:
    stamp = message.header.stamp
    if hasattr(stamp, "nanosec"):
        return int(stamp.sec) * SECOND + int(stamp.nanosec)
    return int(stamp.secs) * SECOND + int(stamp.nsecs)


def plain_frame(name: str) -> str:
    """Without the leading slash of ROS 1's older drivers, as tf2 takes it."""
    return name.strip().lstrip("/")


def frame_of(message: Any) -> str:
    return plain_frame(message.header.frame_id)


def time_text(stamp: int) -> str:
    return f"{stamp / SECOND:.3f} s"
