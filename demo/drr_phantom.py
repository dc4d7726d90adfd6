"""A generated chest CT, with labels. Lengths are LPS millimetres from the middle of the chest."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

EXTENT = np.array([420.0, 250.0, 400.0])
AIR, LUNG, FAT, MUSCLE, BLOOD, MARROW, CORTEX = -1024, -860, -90, 40, 50, 260, 1150

# The signed distance to a surface, roughly, from coordinates that broadcast.
Shape = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Label(IntEnum):
    LUNGS = 1
    HEART = 2
    VESSELS = 3
    SPINE = 4
    RIBS = 5
    SHOULDERS = 6


class Phantom:
    def __init__(self, spacing: float):
        size = np.round(EXTENT / spacing).astype(int)
        self.spacing = spacing
        self.axes = [((np.arange(n) - (n - 1) / 2) * spacing).astype(np.float32) for n in size]
        self.affine = np.diag([spacing, spacing, spacing, 1.0])
        self.affine[:3, 3] = [axis[0] for axis in self.axes]
        self.hu = np.full(size[::-1], AIR, np.float32)
        self.labels = np.zeros(size[::-1], np.uint8)

    def paint(
        self, shape: Shape, low: np.ndarray, high: np.ndarray, hu: float, label: int = 0
    ) -> None:
        """Fills the part of a shape that is within a box, with a soft edge one voxel wide."""
        spans = [
            slice(*np.searchsorted(axis, [start - self.spacing, stop + self.spacing]))
            for axis, start, stop in zip(self.axes, low, high, strict=True)
        ]
        x, y, z = (axis[span] for axis, span in zip(self.axes, spans, strict=True))
        box = spans[2], spans[1], spans[0]
        cover = np.clip(0.5 - shape(x, y[:, None], z[:, None, None]) / self.spacing, 0, 1)
        self.hu[box] += cover * (hu - self.hu[box])
        self.labels[box][cover > 0.5] = label

    def blob(
        self, center: tuple, radii: tuple, hu: float, label: int = 0, power: float = 2
    ) -> None:
        """An ellipsoid, which squares off above and below as `power` grows."""
        (cx, cy, cz), (rx, ry, rz) = center, radii

        def shape(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
            level = ((x - cx) / rx) ** 2 + ((y - cy) / ry) ** 2 + np.abs((z - cz) / rz) ** power
            return (np.sqrt(level) - 1) * min(radii)

        self.paint(shape, np.subtract(center, radii), np.add(center, radii), hu, label)

    def tube(self, path: np.ndarray, radius: float, hu: float, label: int = 0) -> None:
        for start, end in zip(path[:-1], path[1:], strict=True):
            low, high = np.minimum(start, end) - radius, np.maximum(start, end) + radius
            self.paint(_capsule(start, end, radius), low, high, hu, label)

    def bone(self, path: np.ndarray, radius: float, label: int) -> None:
        self.tube(path, radius, CORTEX, label)
        self.tube(path, radius - 1.4, MARROW, label)


def _capsule(start: np.ndarray, end: np.ndarray, radius: float) -> Shape:
    (sx, sy, sz), (dx, dy, dz) = start.tolist(), (end - start).tolist()

    def shape(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        x, y, z = x - sx, y - sy, z - sz
        t = np.clip((x * dx + y * dy + z * dz) / (dx * dx + dy * dy + dz * dz), 0, 1)
        return np.sqrt((x - t * dx) ** 2 + (y - t * dy) ** 2 + (z - t * dz) ** 2) - radius

    return shape


def _curve(*points: tuple, pieces: int = 10) -> np.ndarray:
    """A Bézier curve."""
    t = np.linspace(0, 1, pieces + 1)[:, None, None]
    hull = np.array([points] * (pieces + 1), float)
    while hull.shape[1] > 1:
        hull = hull[:, :-1] * (1 - t) + hull[:, 1:] * t
    return hull[:, 0]


def _body(phantom: Phantom) -> None:
    for inset, hu in (0, FAT), (9, MUSCLE):
        phantom.blob((0, 0, -70), (168 - inset, 116 - inset, 240 - inset), hu, power=7)
        phantom.blob((0, 22, 112), (204 - inset, 66 - inset, 58 - inset), hu, power=2.6)
        phantom.blob((0, 20, 180), (58 - inset, 58 - inset, 90), hu, power=6)
    for side in -1, 1:
        phantom.tube(np.array([(172 * side, 22, 112), (215 * side, 22, -40)]), 36, MUSCLE)


def _grow_vessel(
    phantom: Phantom, random: np.random.Generator, start: np.ndarray, way: np.ndarray, radius: float
) -> None:
    end = start + way / np.linalg.norm(way) * (10 + 5 * radius)
    x, y, z = np.round((end - phantom.affine[:3, 3]) / phantom.spacing).astype(int)
    if radius < 0.75 or phantom.labels[z, y, x] not in (Label.LUNGS, Label.VESSELS):
        return
    phantom.tube(np.array([start, end]), radius, BLOOD, Label.VESSELS)
    for share, spread in (0.8, 0.2), (0.62, 0.55):
        turned = way / np.linalg.norm(way) + random.normal(0, spread, 3)
        _grow_vessel(phantom, random, end, turned, radius * share)


def _organs(phantom: Phantom) -> None:
    for side in -1, 1:
        phantom.blob((78 * side, 4, -110), (66, 88, 225), LUNG, Label.LUNGS, power=3.2)
        phantom.blob((54 * side, 14, 10), (42, 58, 138), LUNG, Label.LUNGS, power=3.2)
    phantom.blob((0, 0, -215), (158, 104, 85), MUSCLE, power=4)
    phantom.blob((-68, -2, -170), (88, 98, 100), 60)
    phantom.blob((76, 0, -182), (78, 94, 92), MUSCLE)
    phantom.blob((72, -20, -122), (27, 24, 15), -950)  # the stomach's bubble
    random = np.random.default_rng(7)
    for side in -1, 1:
        for rise in -1.6, -1.0, -0.4, 0.2, 0.9, 1.9, 3.0:
            for depth in -0.7, 0.7:
                start, way = np.array([30 * side, 5, 14]), np.array([side, depth, rise])
                _grow_vessel(phantom, random, start, way, random.uniform(2.6, 4.2))
    phantom.blob((0, 0, 20), (27, 70, 170), MUSCLE, power=4)
    phantom.blob((8, -30, -42), (56, 50, 62), BLOOD, Label.HEART)
    phantom.blob((40, -38, -68), (54, 44, 44), BLOOD, Label.HEART)
    arch = _curve((-6, -30, 0), (-18, -35, 95), (36, 30, 115), (22, 42, 10), (12, 34, -190))
    phantom.tube(arch, 14, BLOOD, Label.HEART)
    phantom.tube(_curve((0, -8, 205), (0, -2, 120), (-2, 8, 48), pieces=3), 8.5, AIR)
    for side in -1, 1:
        phantom.tube(np.array([(-2, 8, 48), (34 * side, 10, 14)]), 5.5, AIR)


def _spine_y(z: float) -> float:
    return 62 - 32 * ((z - 10) / 190) ** 2


def _skeleton(phantom: Phantom) -> None:
    for level in range(-3, 14):
        z = 150 - 21.5 * level - 0.3 * level * level
        y, radius, half = _spine_y(z), 14 + 0.55 * level, 8.6 + 0.3 * level
        for inset, hu in (0, 800), (1.5, MARROW):
            size = radius - inset, 0.85 * radius - inset, half - inset
            phantom.blob((0, y, z), size, hu, Label.SPINE, power=14)
        phantom.bone(np.array([(0, y + 27, z - 2), (0, y + 43, z - 15)]), 3.4, Label.SPINE)
        for side in -1, 1:
            arch = [(10 * side, y + 10, z + 2), (11 * side, y + 21, z + 2), (0, y + 27, z - 2)]
            phantom.bone(np.array(arch), 3.6, Label.SPINE)
            phantom.bone(np.array([arch[1], (29 * side, y + 25, z + 5)]), 3.4, Label.SPINE)
            if 0 <= level < 12:
                phantom.bone(_rib(level, side, y, z), 4.6 + 0.08 * level, Label.RIBS)
    for z, width in (98, 21), (62, 14), (28, 15), (-6, 15):
        phantom.blob((0, -92 + 0.004 * z * z, z), (width, 6, 21), 420, Label.RIBS, power=4)
    for side in -1, 1:
        _shoulder(phantom, side)


def _rib(level: int, side: int, spine_y: float, z: float) -> np.ndarray:
    growth = 1 - np.exp(-level / 2.5)
    width, front = 62 + 90 * growth, -42 - 58 * growth
    back = spine_y + 20 + 12 * growth
    angle = np.linspace(0.3, 2.65 - max(level - 6, 0) * 0.24, 16)
    y = (back + front) / 2 + (back - front) / 2 * np.cos(angle)
    drop = (34 + 42 * growth) * (1 - np.cos(np.clip(angle - 0.45, 0, 3) * 1.25)) / 2
    arc = np.stack([side * width * np.sin(angle), y, z + 7 - drop], axis=1)
    return np.concatenate([[(17 * side, spine_y + 8, z + 3)], arc])


def _shoulder(phantom: Phantom, side: int) -> None:
    def bone(radius: float, *points: tuple) -> None:
        phantom.bone(_curve(*points, pieces=7) * [side, 1, 1], radius, Label.SHOULDERS)

    bone(6.5, (20, -50, 114), (70, -62, 118), (100, 0, 148), (156, 12, 148))
    bone(4.5, (84, 76, 112), (130, 66, 126), (166, 28, 146))
    bone(4.5, (146, 36, 104), (128, 62, 60), (104, 82, 8))
    bone(2.6, (84, 74, 126), (80, 86, 60), (104, 82, 8))
    bone(11, (176, 22, 104), (212, 22, -40))
    for radius, hu in (23, 800), (21.6, MARROW):
        phantom.blob((172 * side, 22, 116), (radius, radius, radius), hu, Label.SHOULDERS)


def chest(spacing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Hounsfield units and labels, both [z, y, x], and their affine."""
    phantom = Phantom(spacing)
    _body(phantom)
    _organs(phantom)
    _skeleton(phantom)
    return np.round(phantom.hu).astype(np.int16), phantom.labels, phantom.affine
