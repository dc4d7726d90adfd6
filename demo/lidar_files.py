"""Writes clouds and calibrations as other tools do. A cloud is a structured array."""

import struct
from typing import Any

import numpy as np
from numpy.lib import recfunctions

PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "u2": "ushort", "i4": "int"}


def as_records(points: np.ndarray) -> np.ndarray:
    """Names the columns of [n, 4]."""
    return recfunctions.unstructured_to_structured(points, names=["x", "y", "z", "intensity"])


def fields_of(cloud: np.ndarray) -> list[str]:
    return list(cloud.dtype.names or ())


def text_rows(cloud: np.ndarray) -> bytes:
    rows = recfunctions.structured_to_unstructured(cloud, float)
    return "".join(" ".join(map(repr, row)) + "\n" for row in rows.tolist()).encode()


def stored_as_lzf(data: bytes) -> bytes:
    """Valid LZF made of literal runs alone."""
    runs = [data[start : start + 32] for start in range(0, len(data), 32)]
    return b"".join(bytes([len(run) - 1]) + run for run in runs)


def pcd(cloud: np.ndarray, encoding: str = "binary", rows: int = 1) -> bytes:
    """Fields whose names start with an underscore are padding."""
    names = fields_of(cloud)
    types = [cloud.dtype[name] for name in names]
    lines = {
        "# .PCD": ["v0.7"],
        "VERSION": ["0.7"],
        "FIELDS": ["_" if name[0] == "_" else name for name in names],
        "SIZE": [str(one.base.itemsize) for one in types],
        "TYPE": [one.base.kind.upper() for one in types],
        "COUNT": [str(one.itemsize // one.base.itemsize) for one in types],
        "WIDTH": [str(len(cloud) // rows)],
        "HEIGHT": [str(rows)],
        "POINTS": [str(len(cloud))],
        "DATA": [encoding],
    }
    header = "".join(f"{key} {' '.join(words)}\n" for key, words in lines.items()).encode()
    if encoding != "binary_compressed":
        return header + (text_rows(cloud) if encoding == "ascii" else cloud.tobytes())
    plain = b"".join(cloud[name].tobytes() for name in names)
    packed = stored_as_lzf(plain)
    return header + struct.pack("<II", len(packed), len(plain)) + packed


def ply(cloud: np.ndarray, encoding: str = "binary_little_endian") -> bytes:
    lines = ["ply", f"format {encoding} 1.0", f"element vertex {len(cloud)}"]
    for name in fields_of(cloud):
        lines.append(f"property {PLY_TYPES[cloud.dtype[name].str[1:]]} {name}")
    lines += ["element face 0", "property list uchar int vertex_indices", "end_header", ""]
    stored = cloud.astype(cloud.dtype.newbyteorder(">" if "big" in encoding else "<"))
    return "\n".join(lines).encode() + (
        text_rows(cloud) if encoding == "ascii" else stored.tobytes()
    )


def las(
    cloud: np.ndarray,
    projection: tuple[int, bytes] | None = None,
    extended: bool = False,
    step: float = 0.001,
) -> bytes:
    """LAS 1.2 with point format 1, or if `extended` 1.4 with format 6. `projection` is a record's
    id and body, and `step` that of x and y. The fields `class` and `withheld` are optional."""
    layout = [("xyz", "<i4", 3), ("intensity", "<u2"), ("flags", "u1", 6 + 2 * extended)]
    records = np.zeros(len(cloud), [*layout, ("time", "<f8")])
    points, steps = np.column_stack([cloud[axis] for axis in "xyz"]), [step, step, 0.001]
    shift = points[0].round(-2)
    records["xyz"], records["intensity"] = ((points - shift) / steps).round(), cloud["intensity"]
    if "class" in fields_of(cloud):
        records["flags"][:, 1] = cloud["withheld"] * (4 if extended else 128)
        records["flags"][:, 1 + extended] += cloud["class"].astype("u1")
    extra = b""
    if projection:
        number, body = projection
        extra = struct.pack("<2x16sHH32x", b"LASF_Projection", number, len(body)) + body
    size, form, old_count = (375, 6, 0) if extended else (227, 1, len(cloud))
    header = struct.pack("<4s20xBB68x", b"LASF", 1, 4 if extended else 2)
    header += struct.pack(
        "<HIIBHI20x", size, size + len(extra), bool(extra), form, records.itemsize, old_count
    )
    header += struct.pack("<6d48x", *steps, *shift)
    header += struct.pack("<20xQ120x", len(cloud)) if extended else b""
    return header + extra + records.tobytes()


def numbers(values: Any, separator: str) -> str:
    return separator.join(map(repr, np.ravel(values).astype(float).tolist()))


def yaml_matrices(matrices: dict[str, Any], tag: str = "") -> str:
    text = ""
    for name, values in matrices.items():
        rows, columns = np.atleast_2d(values).shape
        text += f"{name}:{tag}\n  rows: {rows}\n  cols: {columns}\n" + "  dt: d\n" * bool(tag)
        text += f"  data: [{numbers(values, ', ')}]\n"
    return text


def autoware_yaml(camera: dict[str, Any]) -> bytes:
    matrices = {
        "CameraExtrinsicMat": np.linalg.inv(camera["camera_from_lidar"]),
        "CameraMat": camera["K"],
        "DistCoeff": camera.get("distortion", np.zeros(5)),
    }
    size = f"ImageSize: [{camera['width']}, {camera['height']}]\n"
    return ("%YAML:1.0\n---\n" + yaml_matrices(matrices, " !!opencv-matrix") + size).encode()


def ros_yaml(camera: dict[str, Any], rectification: Any, projection: Any) -> bytes:
    matrices = {
        "camera_matrix": camera["K"],
        "distortion_coefficients": camera.get("distortion", np.zeros(5)),
        "rectification_matrix": rectification,
        "projection_matrix": projection,
    }
    text = f"image_width: {camera['width']}\nimage_height: {camera['height']}\n"
    text += f"distortion_model: {camera.get('model', 'plumb_bob')}\n"
    return (text + yaml_matrices(matrices)).encode()


def kitti_text(entries: dict[str, Any]) -> bytes:
    return "".join(f"{key}: {numbers(values, ' ')}\n" for key, values in entries.items()).encode()


def opencv_xml(entries: dict[str, Any]) -> bytes:
    text = '<?xml version="1.0"?>\n<opencv_storage>\n'
    for key, values in entries.items():
        if np.ndim(values):
            rows, columns = np.atleast_2d(values).shape
            text += f'<{key} type_id="opencv-matrix">\n  <rows>{rows}</rows>\n'
            text += f"  <cols>{columns}</cols>\n  <dt>d</dt>\n"
            text += f"  <data>\n    {numbers(values, ' ')}</data></{key}>\n"
        else:
            text += f"<{key}>{values}</{key}>\n"
    return (text + "</opencv_storage>\n").encode()
