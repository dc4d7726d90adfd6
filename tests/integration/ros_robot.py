"""A bag of a robot that drives a curve among fixed points, with what each task must make of it."""

from dataclasses import dataclass, field

import numpy as np
from harness.bags import BagWriter
from raymill.ros.poses import OPTICAL_FROM_BODY, matrix_of, pose_from

SECOND, START = 10**9, 1_700_000_000 * 10**9
CAMERA = {"width": 96, "height": 64, "K": [80, 0, 47.5, 0, 80, 31.5, 0, 0, 1]}
BASE_FROM_LIDAR = matrix_of((0.5, 0, 1.5, 0, 0, 0.05, 1))
BASE_FROM_BODY = matrix_of((1, 0.3, 1.2, 0, 0.02, 0, 1))  # the camera's
BASE_FROM_CAMERA = BASE_FROM_BODY @ OPTICAL_FROM_BODY.T
CAMERA_FROM_LIDAR = np.linalg.inv(BASE_FROM_CAMERA) @ BASE_FROM_LIDAR
SPEED, TURN = 5, 0.3  # metres and radians a second
PHOTO_DELAY = 0.03
COLOR = 200, 120, 40

# Posts of several heights, far enough apart that they share no cell, and few pixels.
_PLACES = np.stack(np.meshgrid(np.arange(12, 20), np.arange(-6, 7), [0]), -1).reshape(-1, 3)
POSTS = _PLACES + np.random.default_rng(0).uniform([0.1, 0.1, 0], [0.4, 0.4, 1.4], _PLACES.shape)
POINT_TIMES = np.linspace(0, 0.09, len(POSTS))


def world_from_base(seconds):
    angle = TURN * seconds
    place = SPEED / TURN * np.array([np.sin(angle), 1 - np.cos(angle), 0])
    return matrix_of((*place, 0, 0, np.sin(angle / 2), np.cos(angle / 2)))


def seen(base_from_sensor, seconds, points=POSTS):
    pose = np.linalg.inv(world_from_base(seconds) @ base_from_sensor)
    return points @ pose[:3, :3].T + pose[:3, 3]


def true_depth(seconds):
    """In a KITTI PNG's units."""
    x, y, z = seen(BASE_FROM_CAMERA, seconds).T
    depth = np.zeros((64, 96))
    for far in np.argsort(-z):
        u, v = (int(np.floor(each)) for each in 80 / z[far] * np.array([x, y])[:, far] + (48, 32))
        if 0 <= u < 96 and 0 <= v < 64:
            depth[v, u] = 256 * z[far]
    return depth


def sweep(seconds):
    """As an Ouster gives it, with a beam that has no return."""
    cloud = np.zeros(len(POSTS) + 1, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("t", "u4")])
    for index, time in enumerate(POINT_TIMES):
        cloud[index] = *seen(BASE_FROM_LIDAR, seconds + time, POSTS[index]), round(time * SECOND)
    return cloud


@dataclass
class Robot:
    """Each field is one way in which real bags differ."""

    scans: int = 4
    poses: str = "tf"  # or odometry, pose, or none
    mounting: str = "static"  # or late, repeated, on tf, body, or none
    without: tuple[str, ...] = ()
    copies: dict[str, str] = field(default_factory=dict)  # further names of topics
    clocks: dict[str, float] = field(default_factory=dict)  # seconds added to a topic's stamps
    late: dict[str, float] = field(default_factory=dict)  # and to its times of recording

    def messages(self, bag, stamp):
        eye, pose = "eye_optical", BASE_FROM_CAMERA
        if self.mounting == "body":
            eye, pose = "eye_link", BASE_FROM_BODY
        links = [("/base_link", "/lidar", pose_from(BASE_FROM_LIDAR))]
        links += [("base_link", eye, pose_from(pose))] * (self.mounting != "none")
        topic = "/tf" if self.mounting == "on tf" else "/tf_static"
        for time in {"late": [9], "repeated": [0, 0.2, 0.3], "on tf": [0.25]}.get(
            self.mounting, [0]
        ):
            yield topic, time, bag.tf(stamp(topic, time), links)

        for time in np.arange(0, self.scans / 10 + 0.01, 0.02):
            pose = pose_from(world_from_base(time))
            if self.poses == "tf":
                yield "/tf", time, bag.tf(stamp("/tf", time), [("odom", "base_link", pose)])
            elif self.poses == "odometry":
                yield "/odom", time, bag.odometry(stamp("/odom", time), "odom", "base_link", pose)
            elif self.poses == "pose":
                yield "/pose", time, bag.pose(stamp("/pose", time), "odom", pose)
        yield "/eye/camera_info", 0, bag.camera_info(0, eye, CAMERA)
        for time in np.arange(self.scans) / 10:
            yield "/points", time, bag.cloud(stamp("/points", time), "lidar", sweep(time))
            taken, pixels = time + PHOTO_DELAY, np.full((64, 96, 3), COLOR[::-1], np.uint8)
            yield "/eye/image", taken, bag.image(stamp("/eye/image", taken), eye, pixels, "bgr8")

    def write(self, path, format="mcap"):
        def stamp(topic, seconds):
            return START + round((seconds + self.clocks.get(topic, 0)) * SECOND)

        with BagWriter(path, format) as bag:
            timed = [
                (START + round((seconds + self.late.get(topic, 0)) * SECOND), name, message)
                for topic, seconds, message in self.messages(bag, stamp)
                for name in [topic, *(new for new, old in self.copies.items() if old == topic)]
                if name not in self.without
            ]
            for recorded, topic, message in sorted(timed, key=lambda each: each[0]):
                bag.write(topic, recorded, message)
        return path
