"""Where a camera of a stereo rig is, in the frame that its CameraInfo names.

By ROS's convention, that frame is the first camera's for the whole rig. Each camera's R turns it
parallel to the others, and its P has its baseline. Many drivers and converters instead give each
camera its own frame in tf, and still fill in R and P."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from raymill.ros.errors import BadMessage
from raymill.ros.messages import Camera, camera_of

_NOTICEABLE_TURN = 0.05  # degrees


def _are_partners(first: Camera, second: Camera) -> bool:
    """Cameras that were rectified together have one focal length, and stand in different places."""
    places = (each.camera_from_frame[:3, 3] for each in (first, second))
    return math.isclose(first.params["K"][0], second.params["K"][0], rel_tol=1e-4) and bool(
        np.subtract(*places).any()
    )


def _partners_of(camera: Camera, infos: Iterable[Any]) -> list[Camera]:
    """The other cameras of a rectified camera's stereo rig, rectified too."""
    cameras = []
    for info in infos:
        with suppress(BadMessage):
            cameras.append(camera_of(info, rectified=True))
    return [each for each in cameras if _are_partners(camera, each)]


def _is_own_by_tf(
    rectified_from_frame: np.ndarray,
    places_around: Callable[[], list[np.ndarray]],
    doubt: Callable[[str], object],
) -> bool:
    """For a camera whose partners send nothing. tf may still have their frames."""
    baseline = float(np.linalg.norm(first := rectified_from_frame[:3, 3]))
    places = places_around() if baseline else []
    is_own, is_shared = (
        any(np.linalg.norm(place - side) < 0.1 * baseline for place in places)
        for side in (first, -first)
    )
    degrees = math.degrees(math.acos(np.clip(np.trace(rectified_from_frame) / 2 - 1, -1, 1)))
    if is_own == is_shared and (baseline or degrees > _NOTICEABLE_TURN):
        doubt(f"{baseline:.3f} m and {degrees:.2f} degrees")
    return is_own and not is_shared


def camera_from_frame(
    info: Any,
    infos: Iterable[Any],
    is_rectified: bool,
    stereo_frame: str | None,
    places_around: Callable[[], list[np.ndarray]],
    doubt: Callable[[str], object],
) -> np.ndarray:
    """For the camera of `info`, among all the robot's `infos`. `stereo_frame` is "own" or "shared"
    if the user has said. `places_around` gives the origins of tf's other frames, in the camera's.
    `doubt` is told how far the camera is moved, if nothing bears that out."""
    camera = camera_of(info, rectified=True)
    partners = _partners_of(camera, infos)
    sharing = [each.camera_from_frame for each in partners if each.frame == camera.frame]
    if stereo_frame in ("own", "shared"):
        is_own = stereo_frame == "own"
    elif partners or not is_rectified:
        is_own = not sharing
    else:
        is_own = _is_own_by_tf(camera.camera_from_frame, places_around, doubt)
    if is_own:
        return np.eye(4)

    pose, own_turn = camera.camera_from_frame.copy(), camera.camera_from_frame[:3, :3]
    for first in (each for each in sharing if not each[:3, 3].any()):
        pose[:3, :3] = first[:3, :3]
    if not is_rectified:
        pose[:3] = own_turn.T @ pose[:3]
    return pose
