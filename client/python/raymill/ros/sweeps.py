"""A lidar's motion while it takes a scan."""

import math

import numpy as np

from raymill.ros.clouds import Cloud
from raymill.ros.poses import pose_from

OWN_BODY = 0.5  # metres: by default, nearer returns are of the robot itself


def twist_of(motion: np.ndarray, seconds: float) -> np.ndarray:
    """The steady velocity that makes this motion, as requests take it: in the sensor's frame, in
    metres and then degrees a second."""
    moved = pose_from(motion)
    shift, sine = np.array(moved[:3]), np.array(moved[3:6])
    turn = 2 * sine / np.sinc(math.asin(min(math.hypot(*sine), 1)) / math.pi)
    along_arc = shift - np.cross(turn, shift) / 2
    return np.concatenate([along_arc, np.degrees(turn)]) / seconds


def still_points(cloud: Cloud, twist: np.ndarray | None) -> np.ndarray:
    """Where the lidar would have seen them from at the scan's stamp, to second order in its turn.
    Returns at the lidar itself mean that there was none."""
    points = cloud.points[:, :3]
    has_return = (points[:, 0] != 0) | (points[:, 1] != 0) | (points[:, 2] != 0)
    if twist is not None:
        seconds = cloud.points[:, 4:]
        speed = twist[:3].astype(points.dtype)
        turned = np.cross(np.radians(twist[3:]), np.eye(3)).astype(points.dtype)
        velocity = speed + points @ turned
        points = points + seconds * (velocity + seconds / 2 * (velocity @ turned))
    return points if has_return.all() else points[has_return]
