"""Rigid motions as ROS has them: a translation and a quaternion."""

import math

import numpy as np

Pose = tuple[float, ...]  # x y z qx qy qz qw

# A body's x is forward and its z up; an optical frame's z is forward and its y down (REP 103).
OPTICAL_FROM_BODY = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]], float)


def is_valid(pose: Pose) -> bool:
    """A driver that has no fix yet publishes NaN, or a quaternion of zeros."""
    return all(map(math.isfinite, pose)) and 0.9 < math.hypot(*pose[3:]) < 1.1


def matrix_of(pose: Pose) -> np.ndarray:
    tx, ty, tz, x, y, z, w = pose
    s = 2 / (x * x + y * y + z * z + w * w)
    return np.array(
        [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w), tx],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w), ty],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y), tz],
            [0, 0, 0, 1],
        ]
    )


def pose_from(matrix: np.ndarray) -> Pose:
    """The quaternion is the nearest one, by Bar-Itzhack's eigenvector, with w not negative."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = matrix[:3, :3]
    lower_half = [
        [xx - yy - zz, 0, 0, 0],
        [xy + yx, yy - xx - zz, 0, 0],
        [xz + zx, yz + zy, zz - xx - yy, 0],
        [zy - yz, xz - zx, yx - xy, xx + yy + zz],
    ]
    turn = np.linalg.eigh(np.array(lower_half))[1][:, -1]
    return (*matrix[:3, 3].tolist(), *(turn if turn[3] >= 0 else -turn).tolist())


def inverse(matrix: np.ndarray) -> np.ndarray:
    inverted = np.eye(4)
    inverted[:3, :3] = matrix[:3, :3].T
    inverted[:3, 3] = -matrix[:3, :3].T @ matrix[:3, 3]
    return inverted


def between(first: Pose, second: Pose, share: float) -> Pose:
    """Along the line and the shorter arc, as tf2 does. A share outside 0 to 1 goes on with both."""
    a, b = np.array(first, float), np.array(second, float)
    a[3:] /= math.hypot(*first[3:])
    b[3:] /= math.copysign(math.hypot(*second[3:]), a[3:] @ b[3:])
    mixed = a + share * (b - a)
    if (angle := math.acos(min(a[3:] @ b[3:], 1))) > 1e-6:
        weights = math.sin((1 - share) * angle), math.sin(share * angle)
        mixed[3:] = (weights[0] * a[3:] + weights[1] * b[3:]) / math.sin(angle)
    return tuple(mixed.tolist())


def is_body_frame(frame: str, frame_from_upright: np.ndarray) -> bool:
    """Whether a camera's frame has a body's axes, as simulators' often do against the convention.

    The other frame has z up, as a lidar's or the robot's has. Were the camera's frame an optical
    one whose z is up too, it would look at the sky."""
    return "optical" not in frame.lower() and frame_from_upright[2, 2] > math.cos(math.radians(50))
