"""How a robot's cameras stand to one another."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from raymill.ros.errors import BadMessage
from raymill.ros.messages import camera_of


def has_own_frames(infos: Iterable[Any]) -> bool:
    """By ROS's convention a stereo pair shares one frame, and P holds the baseline. Some drivers
    also give each camera its own frame, so the baseline would count twice."""
    cameras = []
    for info in infos:
        try:
            cameras.append(camera_of(info, rectified=True))
        except BadMessage:
            pass
    plain = {each.frame for each in cameras if not each.camera_from_frame[:3, 3].any()}
    shifted = [each.frame for each in cameras if each.camera_from_frame[:3, 3].any()]
    apart = len(set(shifted)) == len(shifted) and not plain & set(shifted)
    return bool(shifted) and len(cameras) > 1 and apart


def is_body_name(frame: str) -> bool:
    """For a depth camera. A tracker's world may have optical axes too, so only a name can tell."""
    return re.fullmatch("(?!.*optical).*_link", frame) is not None


def color_params(
    depth: dict[str, Any], color: dict[str, Any], color_from_depth: np.ndarray
) -> dict[str, Any]:
    """What a request needs for that colour camera's photos: nothing, if they are registered. The
    pose is rounded, so that frames whose poses differ by rounding alone can share a request."""
    if color == depth and np.allclose(color_from_depth, np.eye(4)):
        return {}
    return {"color_camera": {**color, "color_from_depth": color_from_depth.round(9).tolist()}}
