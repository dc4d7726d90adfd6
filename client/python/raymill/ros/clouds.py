"""PointCloud2, with any fields, padding and byte order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from raymill.ros.errors import BadMessage
from raymill.ros.headers import SECOND, frame_of, stamp_of

_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), start=1))
_INTENSITIES = ("intensity", "reflectivity", "reflectance", "remission", "i", "signal")
# Ouster; Velodyne; Hesai, RoboSense and Livox; Autoware; Livox's older driver; others.
_TIMES = ("t", "time", "timestamp", "time_stamp", "offset_time", "timestamps", "time_offset")
_LONGEST_SWEEP = 1.5  # seconds
_PLAIN = [("x", 0, 7), ("y", 4, 7), ("z", 8, 7), ("intensity", 12, 7)]  # needs no copy


@dataclass
class Cloud:
    stamp: int
    frame: str
    # Rows of x, y, z and intensity, and perhaps the point's time in seconds after `stamp`.
    points: np.ndarray
    has_unusable_times: bool = False

    @property
    def is_timed(self) -> bool:
        return self.points.shape[1] == 5

    @property
    def time_params(self) -> dict[str, Any]:
        """What tells a request of the points' times."""
        return {"time_field": "time"} if self.is_timed else {}


def _columns(message: Any) -> dict[str, np.ndarray]:
    """A view [height, width] of each field's first value, by its name in lower case."""
    data = np.frombuffer(message.data, np.uint8)
    height, width, step = int(message.height), int(message.width), int(message.point_step)
    # Some drivers leave row_step at 0, or at that of the cloud before it was filtered.
    row_step = max(int(message.row_step), width * step)
    if (height - 1) * row_step + width * step > len(data):
        row_step = width * step
    if height * width * step > len(data):
        raise BadMessage(
            f"a cloud of {width} x {height} points of {step} bytes has only {len(data)} bytes"
        )
    columns = {}
    for field in message.fields:
        if field.datatype not in _TYPES:
            continue
        dtype = np.dtype((">" if message.is_bigendian else "<") + _TYPES[field.datatype])
        if field.offset + dtype.itemsize > step:
            raise BadMessage(f"the cloud's field {field.name!r} lies past its point_step, {step}")
        columns[field.name.lower()] = (
            np.ndarray((height, width), dtype, data, field.offset, (row_step, step))
            if height * width
            else np.empty((0, 0), dtype)
        )
    return columns


def _seconds_after(stamp: int, times: np.ndarray) -> np.ndarray | None:
    """Drivers agree on neither unit nor origin. Units lie a thousand times apart, so only one
    makes the sweep's length plausible. None if the times say nothing."""
    values = times.astype(np.float64)
    unset = (values == 0) | ~np.isfinite(values)  # as for a beam with no return
    known = values[~unset] if unset.any() else values
    if not known.size or (first := known.min()) == (last := known.max()):
        return None
    units = (1e-9, 1e-6, 1e-3) if times.dtype.kind != "f" else (1.0, 1e-3, 1e-6, 1e-9)
    plausible = [unit for unit in units if 1e-3 < (last - first) * unit <= _LONGEST_SWEEP]
    if not plausible:
        return None
    unit = plausible[0]
    if times.dtype.kind == "f" and np.spacing(times.dtype.type(abs(last))) * unit > 1e-3:
        return None  # a date in a float32
    if max(abs(first), abs(last)) * unit <= _LONGEST_SWEEP:
        origin = 0.0
    elif abs(first * unit - stamp / SECOND) <= _LONGEST_SWEEP:
        origin = stamp / SECOND / unit
    else:  # the lidar's own clock
        origin = first
    values[unset] = origin if origin else 0
    return (values - origin) * unit


def _named(
    columns: dict[str, np.ndarray], given: str | None, usual: tuple[str, ...]
) -> np.ndarray | None:
    if given is None:
        return next((columns[name] for name in usual if name in columns), None)
    if given.lower() not in (*columns, "none"):
        raise BadMessage(f"the cloud has no field {given!r}, only {', '.join(columns)}")
    return columns.get(given.lower())


def cloud_of(
    message: Any, intensity_field: str | None = None, time_field: str | None = None
) -> Cloud:
    """The fields are found by their usual names unless given; "none" leaves one out. Points with
    no return stay, as NaN or zeros, which the server drops."""
    columns, stamp = _columns(message), stamp_of(message)
    if not {"x", "y", "z"} <= set(columns):
        raise BadMessage(
            f"the cloud lacks x, y or z: its fields are {', '.join(columns) or 'none'}"
        )
    wanted = [columns["x"], columns["y"], columns["z"]]
    intensity = _named(columns, intensity_field, _INTENSITIES)
    times = _named(columns, time_field, _TIMES)
    if times is None and time_field is None and {"time_sec", "time_nsec"} <= set(columns):
        times = columns["time_sec"] + 1e-9 * columns["time_nsec"].astype(np.float64)  # Luminar
    seconds = None if times is None else _seconds_after(stamp, times)
    is_unusable = times is not None and seconds is None and bool(times.any())

    layout = [(field.name, field.offset, field.datatype) for field in message.fields]
    if layout == _PLAIN and intensity is columns["intensity"] and seconds is None:
        if wanted[0].dtype == "<f4" and wanted[0].strides == (16 * message.width, 16):
            rows = np.frombuffer(message.data, "<f4", 4 * wanted[0].size)
            return Cloud(stamp, frame_of(message), rows.reshape(-1, 4))

    points = np.empty(
        (*wanted[0].shape, 4 if seconds is None else 5),
        np.float64 if wanted[0].dtype.itemsize == 8 else np.float32,
    )
    for index, column in enumerate([*wanted, intensity, seconds][: points.shape[2]]):
        points[..., index] = 0 if column is None else column
    return Cloud(stamp, frame_of(message), points.reshape(-1, points.shape[2]), is_unusable)
