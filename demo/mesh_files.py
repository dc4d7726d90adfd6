"""Closed meshes as [n, 3, 3] triangles, and their files."""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def of_grid(points: np.ndarray) -> np.ndarray:
    """The surface through a grid of points [rows, columns, 3]."""
    a, b, c, d = points[:-1, :-1], points[1:, :-1], points[1:, 1:], points[:-1, 1:]
    return np.stack([a, b, c, a, c, d], 2).reshape(-1, 3, 3)


def turned(radii: np.ndarray, heights: np.ndarray, sides: int) -> np.ndarray:
    """A profile turned about z. Its seam and poles meet only to rounding, as in most programs."""
    angles = np.linspace(0, 2 * np.pi, sides + 1)
    radii = radii.reshape(len(heights), -1)
    x, y = radii * np.cos(angles), radii * np.sin(angles)
    return of_grid(np.stack([x, y, np.outer(heights, np.ones(sides + 1))], -1))


def sphere(radius: float, rings: int) -> np.ndarray:
    angles = np.linspace(0, np.pi, rings + 1)
    return turned(radius * np.sin(angles), radius * np.cos(angles), 2 * rings)


def screw(length: float, sides: int) -> np.ndarray:
    """A cannulated bone screw of 7.3 mm, from its head at the origin along z."""
    pitch, shaft, thread, bore, head = 2.75, 2.4, 1.25, 1.4, 4.5
    heights = np.linspace(0, length, round(length / pitch * sides / 3))
    turns = heights[:, None] / pitch - np.linspace(0, 1, sides + 1)
    ridge = np.maximum(0, 1 - 3 * np.abs(turns % 1 - 0.5))
    depth = np.interp(heights, [0.55 * length, 0.6 * length, length - 4, length], [0, 1, 1, 0])
    core = np.interp(heights, [0, 2, 5, length - 3, length], [head, head, shaft, shaft, bore])
    inside = np.full((1, sides + 1), bore)
    radii = np.vstack([inside, core[:, None] + thread * depth[:, None] * ridge, inside])
    return turned(radii[::-1], np.r_[0, heights, 0][::-1], sides)


def box(low: ArrayLike, high: ArrayLike) -> np.ndarray:
    corners = np.where(np.arange(8)[:, None] >> np.arange(3) & 1, high, low).astype(float)
    sides = [[0, 2, 3, 1], [4, 5, 7, 6], [0, 1, 5, 4], [2, 6, 7, 3], [0, 4, 6, 2], [1, 3, 7, 5]]
    return corners[np.array(sides)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)]


def stl(triangles: np.ndarray, title: bytes = b"") -> bytes:
    facets = np.zeros(len(triangles), "3<f4, (3, 3)<f4, <u2")
    facets["f1"] = triangles
    return title.ljust(80) + struct.pack("<I", len(triangles)) + facets.tobytes()


def text_stl(triangles: np.ndarray) -> bytes:
    lines = ["solid part"]
    for triangle in triangles.tolist():
        corners = ["  vertex " + " ".join(map(repr, corner)) for corner in triangle]
        lines += ["facet normal 0 0 0", " outer loop", *corners, " endloop", "endfacet"]
    return "\n".join([*lines, "endsolid part\n"]).encode()


def ply_of_faces(vertices: np.ndarray, faces: Sequence[Sequence[int]], encoding: str) -> bytes:
    """With a property after the vertices' places, and one before the faces' corners."""
    header = [f"ply\nformat {encoding} 1.0\nelement vertex {len(vertices)}"]
    header += [f"property float {name}" for name in ("x", "y", "z", "quality")]
    header += [f"element face {len(faces)}\nproperty short patch"]
    header += ["property list uchar int vertex_indices\nend_header\n"]
    rows = [("4f", [*vertex, 1]) for vertex in vertices.tolist()]
    rows += [(f"hB{len(face)}i", [7, len(face), *face]) for face in faces]
    order = "<" if "little" in encoding else ">"
    return "\n".join(header).encode() + b"".join(
        (" ".join(map(repr, row)) + "\n").encode()
        if encoding == "ascii"
        else struct.pack(order + types, *row)
        for types, row in rows
    )


def ply(triangles: np.ndarray, encoding: str = "binary_little_endian") -> bytes:
    vertices, corners = np.unique(triangles.reshape(-1, 3), axis=0, return_inverse=True)
    return ply_of_faces(vertices, corners.reshape(-1, 3).tolist(), encoding)
