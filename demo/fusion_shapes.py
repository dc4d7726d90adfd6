"""Solids with exact depth images and exact distances, in metres, with z up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Triple = Sequence[float]
GREY = (200, 200, 200)


@dataclass
class Box:
    low: Triple
    high: Triple
    color: Triple = GREY

    def hit(self, eye: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """How far along each of the rays [3, n] the solid is entered; infinite for a miss."""
        first = (np.asarray(self.low, rays.dtype) - eye)[:, None] / rays
        second = (np.asarray(self.high, rays.dtype) - eye)[:, None] / rays
        enter, leave = np.minimum(first, second).max(0), np.maximum(first, second).min(0)
        return np.where((enter < leave) & (enter > 0), enter, np.inf)

    def distance(self, points: np.ndarray) -> np.ndarray:
        beyond = np.maximum(self.low - points, points - self.high)
        return np.linalg.norm(np.maximum(beyond, 0), axis=-1) + np.minimum(beyond.max(-1), 0)


@dataclass
class Ball:
    centre: Triple
    radius: float
    color: Triple = GREY

    def hit(self, eye: np.ndarray, rays: np.ndarray) -> np.ndarray:
        offset = np.asarray(self.centre, rays.dtype) - eye
        squares = (rays * rays).sum(0)
        middle = offset @ rays / squares
        enter = middle - np.sqrt(middle**2 - (offset @ offset - self.radius**2) / squares)
        return np.where(enter > 0, enter, np.inf)

    def distance(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points - self.centre, axis=-1) - self.radius


Solids = Sequence[Box | Ball]


def distance(solids: Solids, points: np.ndarray) -> np.ndarray:
    """To the nearest surface; negative inside."""
    return np.min([solid.distance(points) for solid in solids], axis=0)


def pinhole(width: int, height: int, focal: float) -> dict[str, Any]:
    matrix = [[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]]
    return {"width": width, "height": height, "K": matrix}


def look_at(eye: Triple | np.ndarray, target: Triple | np.ndarray) -> np.ndarray:
    """An upright world_from_camera."""
    forward = np.subtract(target, eye, dtype=float)
    right = np.cross(forward, [0, 0, 1])
    axes = [axis / np.linalg.norm(axis) for axis in (right, np.cross(forward, right), forward)]
    return np.vstack([np.column_stack([*axes, eye]), [0, 0, 0, 1]])


def pixel_rays(camera: dict[str, Any]) -> np.ndarray:
    """[h, w, 3], each with a z of 1."""
    v, u = np.mgrid[: camera["height"], : camera["width"]]
    return np.stack([u, v, np.ones_like(u)], -1) @ np.linalg.inv(camera["K"]).T


def photograph(solids: Solids, rays: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The depth, 0 where nothing is hit, and the colours."""
    in_world = (pose[:3, :3] @ rays.reshape(-1, 3).T).astype(np.float32, order="C")
    depth = np.full(in_world.shape[1], np.inf, np.float32)
    nearest = np.zeros(depth.shape, int)
    with np.errstate(divide="ignore", invalid="ignore"):
        for number, solid in enumerate(solids):
            reach = solid.hit(pose[:3, 3].astype(np.float32), in_world)
            nearest[reach < depth] = number
            depth = np.minimum(depth, reach)
    colors = np.array([solid.color for solid in solids], np.uint8)[nearest]
    return np.nan_to_num(depth, posinf=0).reshape(rays.shape[:2]), colors.reshape(rays.shape)


def add_noise(depth: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As a structured-light sensor's, which grows with the square of the depth."""
    return (depth + random.normal(size=depth.shape) * 0.0008 * depth**2).astype(np.float32)


def path_error(found: np.ndarray, true: np.ndarray) -> float:
    """The RMS distance between two paths [n, 3], after the best rigid alignment."""
    found, true = found - found.mean(0), true - true.mean(0)
    left, _, right = np.linalg.svd(true.T @ found)
    turn = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    return float(np.sqrt(np.mean(np.sum((found @ turn.T - true) ** 2, axis=1))))
