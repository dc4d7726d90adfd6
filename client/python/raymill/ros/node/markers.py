"""A mesh's blocks as a MarkerArray, with a marker for each block.

A marker has a message object for each corner of each triangle. Making those would hold Python's
lock for seconds, and stall tracking. So this writes the message's bytes (little-endian CDR)
straight from the arrays. The fields are those of visualization_msgs from ROS 2 Humble on."""

import itertools
import struct
from collections.abc import Mapping

import numpy as np

from raymill.ros.headers import SECOND

_TRIANGLE_LIST = 11
_ADD, _DELETE, _DELETE_ALL = 0, 2, 3
_NAMESPACE = "mesh"
_NO_POINTS, _NO_COLORS = np.empty((0, 3)), np.empty((0, 4), np.float32)


class _Writer:
    def __init__(self) -> None:
        self.pieces: list[bytes | memoryview] = [b"\0\1\0\0"]
        self._size = 0  # without those four bytes, from after which values are aligned

    def add(self, data: bytes | memoryview, alignment: int) -> None:
        padding = -self._size % alignment
        self.pieces += bytes(padding), data
        self._size += padding + len(data)

    def text(self, text: str) -> None:
        data = text.encode() + b"\0"
        self.add(struct.pack("<I", len(data)) + data, 4)

    def rows(self, rows: np.ndarray) -> None:
        self.add(struct.pack("<I", len(rows)), 4)
        if len(rows):
            self.add(rows.data.cast("B"), rows.itemsize)


def _write_tail() -> bytes:
    """The fields after `colors`, all empty."""
    out = _Writer()
    out.text("")  # texture_resource
    out.add(bytes(8), 4)  # the texture's stamp, frame, format and data
    out.text("")
    out.text("")
    out.add(bytes(8), 4)  # with uv_coordinates
    out.text("")  # text
    out.text("")  # mesh_resource
    out.text("")  # mesh_file's name and data, and mesh_use_embedded_materials
    out.add(bytes(5), 4)
    return b"".join(out.pieces[1:])


_TAIL = _write_tail()
# The identity as pose, a scale of 1, light grey, and no end of life. It is not
# frame_locked, since RViz would then build every marker anew for every picture.
_PLACE = struct.pack("<10d4f2i?", 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 0.8, 0.8, 0.8, 1, 0, 0, False)

_Marker = tuple[int, int, np.ndarray, np.ndarray]  # id, action, points and colours


def _serialized(markers: list[_Marker], stamp: int, frame: str) -> bytes:
    out, time = _Writer(), struct.pack("<iI", *divmod(stamp, SECOND))
    out.add(struct.pack("<I", len(markers)), 4)
    for number, action, points, colors in markers:
        out.add(time, 4)
        out.text(frame)
        out.text(_NAMESPACE)
        out.add(struct.pack("<3i", number, _TRIANGLE_LIST, action), 4)
        out.add(_PLACE, 8)
        out.rows(points)
        out.rows(colors)
        out.add(_TAIL, 4)
    return b"".join(out.pieces)


class Markers:
    """Remembers the id of each block that subscribers show."""

    def __init__(self) -> None:
        self._ids: dict[tuple[int, ...], int] = {}
        self._new_ids = itertools.count(1)  # RViz wants 0, of "delete all", to be no other's

    def patch(
        self, mesh: Mapping[str, np.ndarray], is_whole: bool, stamp: int, frame: str
    ) -> bytes | None:
        """For a mesh that was asked for with `since`. None if nothing that is shown has changed."""
        markers: list[_Marker] = []
        if is_whole:
            self._ids.clear()
            self._new_ids = itertools.count(1)
            markers.append((0, _DELETE_ALL, _NO_POINTS, _NO_COLORS))
        for block in map(tuple, mesh["removed_blocks"].tolist()):
            if block in self._ids:
                markers.append((self._ids.pop(block), _DELETE, _NO_POINTS, _NO_COLORS))

        corners = mesh["triangles"].ravel()
        points, colors = mesh["vertices"].astype("<f8").take(corners, axis=0), _NO_COLORS
        if "colors" in mesh:
            rgba = np.ones((len(mesh["colors"]), 4), "<f4")
            rgba[:, :3] = mesh["colors"] / np.float32(255)
            colors = rgba.take(corners, axis=0)
        ends = (3 * np.cumsum(mesh["block_triangles"])).tolist()
        blocks = map(tuple, mesh["blocks"].tolist())
        for block, start, end in zip(blocks, [0, *ends], ends, strict=False):
            if block not in self._ids:
                self._ids[block] = next(self._new_ids)
            markers.append((self._ids[block], _ADD, points[start:end], colors[start:end]))
        return _serialized(markers, stamp, frame) if markers else None
