"""A generated drive down a short street, behind a van that pulls away."""

import functools

import numpy as np

from demo.lidar_street import ROAD_Z, Street, make_camera, unit

EYE = np.array([0.3, 0.2, -0.1])
CAMERA = make_camera(EYE, 310, 94)
SPEED, VAN_SPEED, VAN_START = 6.0, 9.0, 7.0  # m/s, m/s, m
TIMES = 100 + 0.1 * np.arange(5)
WALL_X, WALL, VAN = 30, (0.9, 0.2, 0.1), (0.1, 0.2, 0.9)
FIELDS = [("x", "f4"), ("y", "f4"), ("z", "f4"), ("intensity", "f4"), ("t", "u4"), ("ring", "u2")]


def place(time):
    """The lidar's, in a world whose z = 0 is at its height."""
    return np.multiply.outer(time - TIMES[0], [SPEED, 0, 0])


def pose(time):
    return [*place(time), 0, 0, 0, 1]


def street(time):
    scene = Street()
    scene.add((WALL_X + 1, 0, 0), (2, 80, 12), WALL)
    scene.add((14, -4, 0), (0.5, 0.5, 5), (0.2, 0.8, 0.2))
    scene.add((VAN_START + 2 + VAN_SPEED * (time - TIMES[0]), 0, 0.2), (4, 1.8, 2), VAN)
    return scene


@functools.cache
def sweep(index, turn_seconds=0.0):
    """The front third of a clockwise turn, which faces +x at the sweep's time. `t` is nanoseconds
    from 50 ms before that."""
    ring, bearing = (a.ravel() for a in np.mgrid[:32, np.pi / 3 : -np.pi / 3 : 240j])
    rays = unit(np.stack([np.cos(bearing), np.sin(bearing), np.tan(0.06 - ring / 80)], -1))
    offsets = -bearing / (2 * np.pi) * turn_seconds
    distance, which = street(TIMES[index]).cast(place(TIMES[index] + offsets), rays)
    cloud = np.zeros(len(rays), FIELDS)
    cloud["x"], cloud["y"], cloud["z"] = (rays * np.where(distance < 80, distance, 0)[:, None]).T
    cloud["intensity"], cloud["t"], cloud["ring"] = (which + 1) / 4, 1e9 * (offsets + 0.05), ring
    return cloud


def records(cloud):
    """As KITTI stores a scan."""
    return np.stack([cloud[name] for name in ("x", "y", "z", "intensity")], -1).tobytes()


def camera_at(time):
    return make_camera(EYE + place(time), CAMERA["width"], CAMERA["height"])


@functools.cache
def photo(index):
    return street(TIMES[index]).photo(camera_at(TIMES[index]))


def true_depth(time, scene_time=None):
    v, u = np.mgrid[: CAMERA["height"], : CAMERA["width"]]
    along = np.stack([u.ravel(), v.ravel(), np.ones(u.size)], -1) @ np.linalg.inv(CAMERA["K"]).T
    rays = unit(along @ CAMERA["camera_from_lidar"][:3, :3])
    distance = street(scene_time or time).cast(EYE + place(time), rays)[0]
    return (distance * rays[:, 0]).reshape(u.shape)


def on_van(points):
    return (abs(points[:, 1]) < 0.91) & (points[:, 2] > ROAD_Z + 0.15) & (points[:, 0] < 20)
