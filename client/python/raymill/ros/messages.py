"""ROS 1 and ROS 2 messages, as the arrays and parameters that the client sends."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from raymill.ros.clouds import Cloud, cloud_of
from raymill.ros.errors import BadMessage
from raymill.ros.headers import frame_of, plain_frame, stamp_of
from raymill.ros.images import DEPTH_SCALE, depth_of, is_depth, photo_of
from raymill.ros.poses import Pose, matrix_of

__all__ = [
    "DEPTH_SCALE",
    "Camera",
    "Cloud",
    "StampedPose",
    "camera_of",
    "cloud_of",
    "depth_of",
    "frame_of",
    "is_depth",
    "is_rectified",
    "photo_of",
    "pose_of",
    "stamp_of",
    "transform_of",
    "transforms_of",
]

# The server's model for each name that drivers give, and the numbers of coefficients it takes.
_LENSES = {
    "": ("plumb_bob", (4, 5)),
    "plumb_bob": ("plumb_bob", (4, 5)),
    "radtan": ("plumb_bob", (4, 5)),
    # RealSense's SDK projects with nearly one formula for these three.
    "brown conrady": ("plumb_bob", (4, 5)),
    "modified brown conrady": ("plumb_bob", (4, 5)),
    "inverse brown conrady": ("plumb_bob", (4, 5)),
    "rational_polynomial": ("rational_polynomial", (8, 12, 14)),
    "equidistant": ("equidistant", (4,)),
    "fisheye": ("equidistant", (4,)),
    "kannala_brandt": ("equidistant", (4,)),
    "fov": ("fov", (1,)),
}


@dataclass
class Camera:
    frame: str
    params: dict[str, Any]  # a request's `camera`, without an extrinsic
    camera_from_frame: np.ndarray  # the identity, but for the rectified image of a stereo pair


@dataclass
class StampedPose:
    stamp: int
    parent: str
    child: str  # empty if the message names none
    pose: Pose  # parent_from_child

    @property
    def matrix(self) -> np.ndarray:
        return matrix_of(self.pose)


def is_rectified(image_topic: str) -> bool:
    """By ROS's convention for names: image_rect, image_rect_color, rect/image and so on."""
    words = image_topic.lower().replace("/", "_").split("_")
    return bool({"rect", "rectified", "undistorted"} & set(words))


def _numbers(info: Any, name: str) -> np.ndarray:
    """ROS 1 spells these fields in capitals."""
    return np.array(getattr(info, name if hasattr(info, name) else name.upper()), np.float64)


def _lens(info: Any) -> dict[str, Any]:
    name, given = info.distortion_model.lower(), _numbers(info, "d")
    used = np.trim_zeros(given, "b").tolist()
    if name not in _LENSES and used:
        known = ", ".join(filter(None, _LENSES))
        raise BadMessage(f"the distortion model {info.distortion_model!r} is not one of {known}")
    model, counts = _LENSES.get(name, _LENSES[""])
    if model == "plumb_bob" and len(used) > 5:
        model, counts = _LENSES["rational_polynomial"]
    if not used and model != "equidistant":  # which is no pinhole even without coefficients
        return {}
    if len(used) > counts[-1]:
        raise BadMessage(f"the distortion model {name} cannot have {len(used)} coefficients")
    count = next(count for count in counts if count >= len(used))
    return {"model": model, "distortion": used + [0.0] * (count - len(used))}


def camera_of(info: Any, rectified: bool = False) -> Camera:
    """The camera of a CameraInfo: K and D for a raw image, or P and R for a rectified one."""
    raw, projection = _numbers(info, "k").reshape(3, 3), _numbers(info, "p").reshape(3, 4)
    if not all(np.isfinite(_numbers(info, name)).all() for name in "krpd"):
        raise BadMessage("the camera is not calibrated: its CameraInfo has NaN or infinity")
    if not (raw[0, 0] and raw[1, 1]) and not (projection[0, 0] and projection[1, 1]):
        raise BadMessage("the camera is not calibrated: its CameraInfo has no focal length")
    camera_from_frame = np.eye(4)
    if projection[0, 0] and projection[1, 1] and (rectified or not raw[0, 0]):
        matrix, lens = projection[:, :3], {}
        matrix[2] = 0, 0, 1
        if (rotation := _numbers(info, "r").reshape(3, 3)).any():
            camera_from_frame[:3, :3] = rotation
        camera_from_frame[:3, 3] = np.linalg.solve(matrix, projection[:, 3])
    else:
        matrix, lens = raw, {} if rectified else _lens(info)
        matrix[2] = 0, 0, 1

    # The region of interest and the binning apply as in ROS's image_geometry.
    binning = np.array([max(info.binning_x, 1), max(info.binning_y, 1)])
    matrix[:2, 2] -= info.roi.x_offset, info.roi.y_offset
    matrix[:2] /= binning[:, None]
    width, height = np.array([info.roi.width or info.width, info.roi.height or info.height])
    size = {"width": int(width // binning[0]), "height": int(height // binning[1])}
    return Camera(frame_of(info), {**size, "K": matrix.ravel().tolist(), **lens}, camera_from_frame)


def _pose(place: Any, turn: Any) -> Pose:
    return place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w


def transform_of(transform: Any) -> Pose:
    """Of a Transform, which has no header."""
    return _pose(transform.translation, transform.rotation)


def pose_of(message: Any) -> StampedPose:
    """Of an Odometry, PoseStamped, PoseWithCovarianceStamped or TransformStamped."""
    if hasattr(message, "transform"):
        pose = transform_of(message.transform)
    else:
        inner = getattr(message.pose, "pose", message.pose)
        pose = _pose(inner.position, inner.orientation)
    child = plain_frame(getattr(message, "child_frame_id", ""))
    return StampedPose(stamp_of(message), frame_of(message), child, pose)


def transforms_of(message: Any) -> list[StampedPose]:
    """Of a TFMessage."""
    return [pose_of(transform) for transform in message.transforms]
