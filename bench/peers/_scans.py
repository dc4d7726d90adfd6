"""The CT scans and views of the DRR rows."""

import importlib.util
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

SIDE, SID, SOD, DETECTOR_MM = 512, 1500.0, 1000.0, 790.0
PIXEL_MM, CHANNELS = DETECTOR_MM / SIDE, 4
# A C-arm's image is seen from the detector's side, so it mirrors a camera's at the source.
MIRROR = np.diag([-1.0, 1, 1, 1])


@dataclass
class Scan:
    """Centred on the origin, with the world's axes."""

    name: str
    hu: np.ndarray
    labels: np.ndarray
    spacing: np.ndarray
    lists: list[list[int]]  # the labels of each channel

    @cached_property
    def affine(self) -> np.ndarray:
        affine = np.diag([*self.spacing, 1.0])
        affine[:3, 3] = -self.spacing * (np.array(self.hu.shape[::-1]) - 1) / 2
        return affine

    @cached_property
    def mu(self) -> np.ndarray:
        """By raymill's defaults."""
        return (self.hu * np.float32(0.03654e-3) + np.float32(0.037)) * (self.hu >= -1000)

    @cached_property
    def channel(self) -> np.ndarray:
        """Each voxel's, counted from 1, or 0."""
        table = np.zeros(256, np.uint8)
        for index, labels in enumerate(self.lists):
            table[labels] = index + 1
        return table[self.labels]


def phantom() -> Scan:
    """A water ellipsoid in three slabs and a bone rod, with noise, so that no voxel is empty."""
    shape, spacing = (133, 512, 512), np.array([0.7, 0.7, 2.5])
    z, y, x = (
        ((i - (n - 1) / 2) * step).astype(np.float32)
        for i, n, step in zip(np.indices(shape, sparse=True), shape, spacing[::-1], strict=True)
    )
    water = (x * x + z * z) / 160**2 < 1 - y * y / 110**2
    bone = ((x - 40 - z / 4) ** 2 < 18**2 - (y - 30) ** 2) & (abs(z) < 100)
    hu = np.random.default_rng(1).integers(-1000, -940, shape, np.int16)
    hu += water * np.int16(970) + bone * np.int16(1000)
    slabs = np.digitize(x, [-np.inf, -50, 50]).astype(np.uint8)
    return Scan("phantom", hu, np.where(bone, 4, water * slabs), spacing, [[1], [2], [3], [4]])


def chest_folder(given: Path | None) -> Path | None:
    """By default, where an installed DiffDRR keeps its example."""
    package = importlib.util.find_spec("diffdrr")
    return given or (Path(package.origin).parent / "data" if package and package.origin else None)


def chest(folder: Path) -> Scan:
    """DiffDRR's example CT. The channels are organs, vertebrae, heart and vessels, and ribs."""
    import nibabel

    def load(name: str) -> Any:
        if not (paths := sorted(folder.glob(f"{name}.nii*"))):
            raise SystemExit(f"{folder} has no {name}.nii or {name}.nii.gz")
        return nibabel.as_closest_canonical(nibabel.load(paths[0]))

    def in_lps(image: Any, dtype: type) -> np.ndarray:
        return np.asarray(image.dataobj, np.float32).T[:, ::-1, ::-1].astype(dtype, order="C")

    ct, mask = load("cxr"), load("mask")
    lists = [list(range(*ends)) for ends in ((1, 25), (25, 51), (51, 69), (92, 119))]
    spacing = np.array(ct.header.get_zooms(), float)
    return Scan("chest", in_lps(ct, np.int16), in_lps(mask, np.uint8), spacing, lists)


def world_from_cameras(count: int) -> np.ndarray:
    angles = np.radians(20 + 360 * np.arange(count) / count)
    sines, cosines = np.sin(angles), np.cos(angles)
    return np.array(
        [
            [[c, 0, -s, SOD * s], [s, 0, c, -SOD * c], [0, -1, 0, 0], [0, 0, 0, 1]]
            for s, c in zip(sines, cosines, strict=True)
        ]
    )


def orbit(count: int) -> dict[str, float]:
    """The same views as a C-arm's, whose angle is that of its detector."""
    return {"count": count, "from": 200, "to": 560, "sid": SID, "sod": SOD, "pixel": PIXEL_MM}


def pinholes(poses: np.ndarray, y_sign: int = 1, side: int = SIDE) -> list[dict[str, Any]]:
    focal, centre = SID * side / DETECTOR_MM, (side - 1) / 2
    K = [[-focal, 0, centre], [0, y_sign * focal, centre], [0, 0, 1]]
    return [{"K": K, "world_from_camera": pose, "sid": SID} for pose in poses]


def integrals(scan: Scan, pose: np.ndarray, u: int, v: int) -> np.ndarray:
    """One ray's, by steps of 0.02 mm: through every voxel, and then through each channel's."""
    offset = (np.array([u, v]) - (SIDE - 1) / 2) * PIXEL_MM
    direction = (pose @ MIRROR)[:3, :3] @ [*offset, SID]
    distances = np.arange(SOD - 320, SOD + 320, 0.02)[:, None]
    points = pose[:3, 3] + distances * direction / np.linalg.norm(direction)
    voxels = np.floor((points - scan.affine[:3, 3]) / scan.spacing + 0.5).astype(int)[:, ::-1]
    inside = tuple(voxels[((voxels >= 0) & (voxels < scan.hu.shape)).all(1)].T)
    sums = 0.02 * np.bincount(scan.channel[inside], scan.mu[inside], CHANNELS + 1)
    return np.array([sums.sum(), *sums[1:]])
