"""A generated street of boxes and balls, with a lidar and a camera that cast rays into it.

Everything is in the lidar's frame: x forward, y left, z up, in metres.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

ROAD_Z = -1.73
SUN = np.array([-0.45, 0.4, 0.8]) / np.linalg.norm([-0.45, 0.4, 0.8])
LASERS_64 = np.linspace(2.0, -24.8, 64)  # elevations, degrees
LASERS_128 = np.linspace(15.0, -25.0, 128)
WALLS = [(0.80, 0.62, 0.50), (0.86, 0.80, 0.68), (0.62, 0.40, 0.34), (0.66, 0.70, 0.74)]
PAINTS = [(0.70, 0.12, 0.10), (0.90, 0.90, 0.92), (0.12, 0.25, 0.55), (0.85, 0.65, 0.15)]
DARK = (0.09, 0.10, 0.12)


@dataclass
class Solid:
    centre: np.ndarray
    half: np.ndarray
    color: tuple[float, ...]
    kind: str  # "box", "house" (a box with windows) or "ball" (an ellipsoid)

    def hit(self, origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """The distance along each ray, or infinity."""
        start, step = (origins - self.centre) / self.half, rays / self.half
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.kind == "ball":
                a, b = (step**2).sum(1), (start * step).sum(1)
                near = (-b - np.sqrt(b**2 - a * ((start**2).sum(1) - 1))) / a
                return np.where(near > 0, near, np.inf)
            middle, spread = -start / step, np.abs(1 / step)
            near, far = (middle - spread).max(1), (middle + spread).min(1)
        return np.where((near > 0) & (near <= far), near, np.inf)

    def normals(self, points: np.ndarray) -> np.ndarray:
        local = (points - self.centre) / self.half
        if self.kind == "ball":
            return unit(local / self.half)
        return np.sign(local) * np.eye(3)[np.abs(local).argmax(1)]

    def colors(self, points: np.ndarray) -> np.ndarray:
        colors = np.tile(self.color, (len(points), 1))
        if self.kind == "house":
            along, up = points[:, 0] + points[:, 1], points[:, 2] - ROAD_Z
            colors[(along % 2.6 < 1.3) & (abs(up % 3.1 - 1.8) < 0.75)] = (0.20, 0.28, 0.36)
        return colors


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@dataclass
class Street:
    solids: list[Solid] = field(default_factory=list)

    def add(self, foot: Any, size: Any, color: tuple[float, ...], kind: str = "box") -> None:
        """`foot` is the middle of its underside, with z above the road."""
        half = np.array(size) / 2
        self.solids.append(Solid(np.add(foot, (0, 0, ROAD_Z + half[2])), half, color, kind))

    def cast(self, origins: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For unit rays, the distance (infinite for sky) and the solid hit (-1 for the road)."""
        with np.errstate(divide="ignore"):
            distance = np.where(rays[:, 2] < 0, (ROAD_Z - origins[..., 2]) / rays[:, 2], np.inf)
        which = np.full(len(rays), -1)
        # Only rays whose lines pass through a solid's bounding ball are tried on it.
        steps, starts = (np.ascontiguousarray(one.T, np.float32) for one in (rays, origins))
        along, squared = ((starts.T * other.T).sum(-1) for other in (steps, starts))
        for index, solid in enumerate(self.solids):
            centre = solid.centre.astype(np.float32)
            away = squared - (2 * centre) @ starts - (centre @ steps - along) ** 2
            close = np.flatnonzero(away <= float(solid.half @ solid.half - centre @ centre) + 0.02)
            found = solid.hit(np.broadcast_to(origins, rays.shape)[close], rays[close])
            nearer = found < distance[close]
            distance[close[nearer]], which[close[nearer]] = found[nearer], index
        return distance, which

    def surfaces(self, points: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Colours and normals."""
        x, y = points[:, 0], points[:, 1]
        colors = np.tile((0.30, 0.31, 0.34), (len(points), 1))
        colors[(abs(abs(y) - 1.7) < 0.07) & (x % 6 < 3)] = 0.9
        colors[(abs(x - 11) < 1.5) & (y % 1 < 0.5)] = 0.9
        normals = np.tile((0.0, 0.0, 1.0), (len(points), 1))
        for index in np.unique(which[which >= 0]):
            on, solid = np.flatnonzero(which == index), self.solids[index]
            colors[on], normals[on] = solid.colors(points[on]), solid.normals(points[on])
        return colors, normals

    def scan(self, lasers: np.ndarray = LASERS_64, columns: int = 1900) -> np.ndarray:
        """One turn, as float32 rows of x, y, z and intensity."""
        azimuth, elevation = np.meshgrid(
            (np.arange(columns) + 0.5) * 2 * np.pi / columns, np.radians(lasers)
        )
        rays = unit(np.stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)], -1))
        rays = rays.reshape(-1, 3)
        distance, which = self.cast(np.zeros(3), rays)
        back = distance < 120
        points = rays[back] * distance[back, None]
        intensity = self.surfaces(points, which[back])[0].mean(1)
        return np.column_stack([points, intensity]).astype(np.float32)

    def hidden(self, points: np.ndarray, eye: Any) -> np.ndarray:
        """Which of the points have something between them and the eye."""
        offsets = points[:, :3].astype(float) - eye
        distance = self.cast(np.array(eye, float), unit(offsets))[0]
        return distance < np.linalg.norm(offsets, axis=1) - 0.01

    def photo(self, camera: dict[str, Any]) -> np.ndarray:
        """Through a camera with no distortion, as uint8 [height, width, 3]."""
        pose = np.linalg.inv(camera["camera_from_lidar"])
        u, v = np.meshgrid(np.arange(camera["width"]), np.arange(camera["height"]))
        pixels = np.column_stack([u.ravel(), v.ravel(), np.ones(u.size)])
        rays = unit(pixels @ (pose[:3, :3] @ np.linalg.inv(camera["K"])).T)
        distance, which = self.cast(pose[:3, 3], rays)
        haze = np.array([0.86, 0.90, 0.95])
        picture = haze + np.clip(2.5 * rays[:, 2:], 0, 1) * ((0.33, 0.55, 0.88) - haze)
        solid = distance < 1000
        points = pose[:3, 3] + rays[solid] * distance[solid, None]
        colors, normals = self.surfaces(points, which[solid])
        sunny = np.isinf(self.cast(points + 0.01 * normals, np.tile(SUN, (len(points), 1)))[0])
        light = 0.55 + 0.1 * normals[:, 2] + 0.55 * sunny * np.clip(normals @ SUN, 0, 1)
        clear = np.exp(-distance[solid, None] / 260)
        picture[solid] = clear * colors * light[:, None] + (1 - clear) * haze
        return (255 * picture.clip(0, 1)).astype(np.uint8).reshape(*u.shape, 3)


def add_car(street: Street, x: float, y: float, paint: tuple[float, ...]) -> None:
    street.add((x, y, 0.25), (4.2, 1.8, 0.65), paint)
    street.add((x - 0.2, y, 0.9), (2.3, 1.6, 0.48), (0.15, 0.21, 0.28))
    street.add((x - 0.2, y, 1.38), (2.3, 1.62, 0.07), paint)
    for side in (-1, 1):
        street.add((x - 2.1, y + 0.65 * side, 0.65), (0.04, 0.36, 0.14), (1.0, 0.3, 0.2))
        for axle in (-1.3, 1.3):
            street.add((x + axle, y + 0.82 * side, 0), (0.68, 0.3, 0.68), DARK, "ball")


def add_walker(street: Street, x: float, y: float, coat: tuple[float, ...]) -> None:
    for side in (-0.1, 0.1):
        street.add((x, y + side, 0), (0.18, 0.16, 0.9), (0.16, 0.19, 0.3))
    street.add((x, y, 0.7), (0.34, 0.54, 0.86), coat, "ball")
    street.add((x, y, 1.53), (0.22, 0.21, 0.26), (0.8, 0.6, 0.48), "ball")


def add_side(street: Street, side: int, random: np.random.Generator) -> None:
    street.add((30, 9 * side, 0), (150, 6, 0.12), (0.60, 0.59, 0.57))
    for x in range(-36, 100, 14):
        size = (14, 10, 3.1 * random.integers(3, 6))
        wall = WALLS[random.integers(len(WALLS))]
        street.add((x, side * random.uniform(15, 16.8), 0), size, wall, "house")
    for x in np.arange(-20, 70, 13) + random.uniform(-2, 2, 7):
        street.add((x, 7.2 * side, 0), (0.3, 0.3, 3), (0.32, 0.23, 0.16))
        for _ in range(3):
            foot = (x, 7.2 * side, 2.7) + random.uniform(-0.7, 0.7, 3)
            street.add(foot, (2.5, 2.5, 2.3), (0.25, random.uniform(0.42, 0.55), 0.2), "ball")
    for x in np.arange(-17, 60, 9) + random.uniform(-1.5, 1.5, 9):
        if abs(x - 11) > 3.2:
            add_car(street, x, 4.7 * side, PAINTS[random.integers(len(PAINTS))])


def make_street(seed: int = 0) -> Street:
    random, street = np.random.default_rng(seed), Street()
    add_side(street, 1, random)
    add_side(street, -1, random)
    street.add((105, 0, 0), (10, 60, 15.5), WALLS[1], "house")
    add_car(street, random.uniform(17, 20), -0.2, PAINTS[0])
    add_walker(street, 10.5, random.uniform(1.5, 3), PAINTS[3])
    add_walker(street, 11.5, random.uniform(-4, -2), PAINTS[2])
    street.add((9, -6.3, 0), (0.1, 0.1, 2.6), (0.5, 0.5, 0.5))
    street.add((8.9, -6.3, 2), (0.04, 0.7, 0.7), PAINTS[2])
    return street


def make_camera(eye: Any, width: int = 1242, height: int = 375) -> dict[str, Any]:
    """At `eye`, looking forward, 81 degrees wide."""
    pose = np.eye(4)
    pose[:3, :3] = [[0, -1, 0], [0, 0, -1], [1, 0, 0]]
    pose[:3, 3] = -pose[:3, :3] @ eye
    focal = 0.581 * width
    matrix = np.array([[focal, 0, (width - 1) / 2], [0, focal, 0.46 * height], [0, 0, 1]])
    return {"width": width, "height": height, "K": matrix, "camera_from_lidar": pose}
