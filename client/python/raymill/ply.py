"""A mesh's or a cloud's arrays as a binary PLY file."""

from collections.abc import Mapping

import numpy as np

_PROPERTIES = {"vertices": "x y z", "normals": "nx ny nz", "colors": "red green blue"}


def write(arrays: Mapping[str, np.ndarray]) -> bytes:
    columns: dict[str, np.ndarray] = {}
    for name, values in arrays.items():
        if name in _PROPERTIES:
            columns.update(zip(_PROPERTIES[name].split(), np.asarray(values).T, strict=True))
        elif name.startswith("fields/"):
            columns[name.removeprefix("fields/")] = np.asarray(values)
    vertices = np.rec.fromarrays(list(columns.values()), [(k, v.dtype) for k, v in columns.items()])
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    lines += [f"property {values.dtype.name} {name}" for name, values in columns.items()]
    faces = np.zeros(0, [("count", "u1"), ("corners", "<i4", 3)])
    if "triangles" in arrays:
        faces = np.zeros(arrays["triangles"].shape[0], faces.dtype)
        faces["count"], faces["corners"] = 3, np.asarray(arrays["triangles"])
        lines += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    return "\n".join([*lines, "end_header\n"]).encode() + vertices.tobytes() + faces.tobytes()
