"""Published calibrations, and the measures of how far another is from one."""

from pathlib import Path

import numpy as np


def labelled_numbers(*paths):
    """The lines `NAME: numbers` of KITTI's and OpenCalib's text files."""
    lines = [line.partition(":") for path in paths for line in Path(path).read_text().splitlines()]
    return {
        name: np.array(numbers.split(), float)
        for name, _, numbers in lines
        if numbers and name != "calib_time"
    }


def as_pose(numbers):
    pose, rows = np.eye(4), np.reshape(numbers, (3, 3) if np.size(numbers) == 9 else (-1, 4))
    pose[: len(rows), : rows.shape[1]] = rows
    return pose


def kitti_camera(path):
    """K and camera_from_lidar of camera 2, from an object or odometry file."""
    file = labelled_numbers(path)
    projection, offset = file["P2"].reshape(3, 4), np.eye(4)
    offset[:3, 3] = np.linalg.solve(projection[:, :3], projection[:, 3])
    if "Tr" in file:
        return projection[:, :3], offset @ as_pose(file["Tr"])
    return projection[:, :3], offset @ as_pose(file["R0_rect"]) @ as_pose(file["Tr_velo_to_cam"])


def disturbed(pose, degrees, metres, seed):
    """Turned and shifted by exactly that much, in random directions."""
    axis, way = np.random.default_rng(seed).normal(size=(2, 3))
    cross, angle = np.cross(np.eye(3), axis / np.linalg.norm(axis)), np.radians(degrees)
    change = as_pose(np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross)
    change[:3, 3] = metres * way / np.linalg.norm(way)
    return change @ pose


def axis_errors(pose, truth):
    """Degrees about the camera's axes, then metres along them. For errors of a few degrees."""
    error = np.asarray(pose) @ np.linalg.inv(truth)
    turn = (error - error.T)[[2, 0, 1], [1, 2, 0]] / 2
    return np.r_[np.degrees(turn), error[:3, 3]]


def pose_error(pose, truth):
    """Degrees and metres."""
    return np.linalg.norm(axis_errors(pose, truth).reshape(2, 3), axis=1)
