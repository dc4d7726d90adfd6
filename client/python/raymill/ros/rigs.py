"""How a robot's cameras stand to one another."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np

from raymill.ros.errors import BadMessage
from raymill.ros.messages import Camera, camera_of


def _rectified(infos: Iterable[Any]) -> list[Camera]:
    cameras = []
    for info in infos:
        with suppress(BadMessage):
            cameras.append(camera_of(info, rectified=True))
    return cameras


def _are_partners(first: Camera, second: Camera) -> bool:
    """Cameras that were rectified together have one focal length, and stand in different places."""
    places = (each.camera_from_frame[:3, 3] for each in (first, second))
    return math.isclose(first.params["K"][0], second.params["K"][0], rel_tol=1e-4) and bool(
        np.subtract(*places).any()
    )


def partners_of(camera: Camera, infos: Iterable[Any]) -> list[Camera]:
    """The other cameras of a rectified camera's stereo rig, rectified too."""
    return [each for each in _rectified(infos) if _are_partners(camera, each)]


def has_own_frames(infos: Iterable[Any]) -> bool:
    """By ROS's convention a stereo pair shares one frame, and P holds the baseline. Some drivers
    also give each camera its own frame, so the baseline would count twice."""
    pairs = [pair for pair in combinations(_rectified(infos), 2) if _are_partners(*pair)]
    return bool(pairs) and all(first.frame != second.frame for first, second in pairs)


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
