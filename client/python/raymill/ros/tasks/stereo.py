"""Where a camera of a stereo rig is, in the frame that its CameraInfo names.

By ROS's convention, that frame is the first camera's for the whole rig. Each camera's R turns it
parallel to the others, and its P has its baseline. Many drivers and converters instead give each
camera its own frame in tf, and still fill in R and P."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from raymill.ros.messages import camera_of
from raymill.ros.rigs import partners_of
from raymill.ros.tasks.session import Session

_NOTICEABLE_TURN = 0.05  # degrees


def _is_own_by_tf(
    session: Session, info: str, frame: str, rectified_from_frame: np.ndarray
) -> bool:
    """For a camera whose partners were not recorded. tf may still have their frames."""
    baseline = float(np.linalg.norm(first := rectified_from_frame[:3, 3]))
    places = session.frames.places_around(frame) if baseline else []
    is_own, is_shared = (
        any(np.linalg.norm(place - side) < 0.1 * baseline for place in places)
        for side in (first, -first)
    )
    degrees = math.degrees(math.acos(np.clip(np.trace(rectified_from_frame) / 2 - 1, -1, 1)))
    if is_own == is_shared and (baseline or degrees > _NOTICEABLE_TURN):
        session.report.warn(
            f"{info} puts the rectified camera {baseline:.3f} m and {degrees:.2f} degrees from the "
            f"frame {frame}; if that frame is the rectified camera's, give --stereo-frame own"
        )
    return is_own and not is_shared


def camera_from_frame(
    session: Session, info: str, frame: str, infos: Iterable[Any], is_rectified: bool
) -> np.ndarray:
    """For the camera of the topic `info`. `infos` has a message of each such topic."""
    camera = camera_of(session.topics.first(info), rectified=True)
    partners = partners_of(camera, infos)
    sharing = [each.camera_from_frame for each in partners if each.frame == camera.frame]
    if given := session.options.stereo_frame:
        is_own = given == "own"
    elif partners or not is_rectified:
        is_own = not sharing
    else:
        is_own = _is_own_by_tf(session, info, frame, camera.camera_from_frame)
    if is_own:
        return np.eye(4)

    pose, own_turn = camera.camera_from_frame.copy(), camera.camera_from_frame[:3, :3]
    for first in (each for each in sharing if not each[:3, 3].any()):
        pose[:3, :3] = first[:3, :3]
    if not is_rectified:
        pose[:3] = own_turn.T @ pose[:3]
    return pose
