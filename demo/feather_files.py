"""Writes small Feather files, as Argoverse 2 has them, with nothing but numpy."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

Packer = Callable[[bytes], bytes]


def stored_as_lz4(data: bytes) -> bytes:
    """An LZ4 frame of one block of up to 64 KiB that is not compressed."""
    return (
        b"\x04\x22\x4d\x18\x60\x40\x82" + struct.pack("<I", len(data) | 1 << 31) + data + bytes(4)
    )


def _append(out: bytearray, node: Any) -> int:
    """Adds a node to a FlatBuffer and gives its place. A dict is a table by field number, a list
    holds tables, an array holds structs of 64-bit numbers, and an int is any scalar."""
    links = {}
    if isinstance(node, dict):
        out += bytes(-len(out) % 8)
        directory = len(out)
        slots = [8 + 8 * list(node).index(field) if field in node else 0 for field in range(6)]
        out += struct.pack("<8H", 16, 8 + 8 * len(node), *slots)
        place = len(out)
        out += struct.pack("<q", place - directory)
        for value in node.values():
            if not isinstance(value, int):
                links[len(out)] = value
            out += struct.pack("<q", value if isinstance(value, int) else 0)
    else:
        out += bytes((4 - len(out)) % 8)
        place = len(out)
        out += struct.pack("<I", len(node))
        if isinstance(node, list):
            links = {len(out) + 4 * index: item for index, item in enumerate(node)}
            out += bytes(4 * len(node))
        else:
            out += node.encode() + b"\0" if isinstance(node, str) else node.astype("<i8").tobytes()
    for link, child in links.items():
        struct.pack_into("<I", out, link, _append(out, child) - link)
    return place


def _flat(root: dict[int, Any]) -> bytes:
    out = bytearray(4)
    struct.pack_into("<I", out, 0, _append(out, root))
    return bytes(out) + bytes(-len(out) % 8)


def _message(kind: int, header: dict[int, Any], body_bytes: int) -> bytes:
    flat = _flat({0: 4, 1: kind, 2: header, 3: body_bytes})
    return struct.pack("<ii", -1, len(flat)) + flat


def _field(name: str, dtype: np.dtype[Any]) -> dict[int, Any]:
    if dtype.kind == "U":
        return {0: name, 2: 5, 3: {}, 5: []}
    if dtype.kind == "f":
        return {0: name, 2: 3, 3: {0: dtype.itemsize // 4}, 5: []}
    return {0: name, 2: 2, 3: {0: 8 * dtype.itemsize, 1: int(dtype.kind == "i")}, 5: []}


def _batch(columns: list[Any], pack: Packer | None) -> tuple[bytes, bytes]:
    buffers = []
    for values in columns:
        if values.dtype.kind == "U":
            ends = np.cumsum([0, *map(len, values)], dtype="<i4")
            buffers += [b"", ends.tobytes(), "".join(values).encode()]
        else:
            buffers += [b"", values.tobytes()]
    body, places = b"", []
    for plain in buffers:
        stored = struct.pack("<q", len(plain)) + pack(plain) if pack and plain else plain
        places.append((len(body), len(stored)))
        body += stored + bytes(-len(stored) % 8)
    rows = len(columns[0])
    header = {0: rows, 1: np.array([(rows, 0)] * len(columns)), 2: np.array(places)}
    if pack:
        header[3] = {0: int(pack is not stored_as_lz4)}
    return _message(3, header, len(body)), body


def feather(table: dict[str, Any], pack: Packer | None = stored_as_lz4, batches: int = 1) -> bytes:
    """`table` has a column under each name. `pack` is None, stored_as_lz4 or zstd's compressor."""
    columns = {name: np.asarray(values) for name, values in table.items()}
    schema = {1: [_field(name, values.dtype) for name, values in columns.items()]}
    file, blocks = b"ARROW1\0\0" + _message(1, schema, 0), []
    for index in range(batches):
        head, body = _batch([np.array_split(one, batches)[index] for one in columns.values()], pack)
        blocks.append((len(file), len(head), len(body)))
        file += head + body
    footer = _flat({0: 4, 1: schema, 3: np.array(blocks)})
    return file + struct.pack("<ii", -1, 0) + footer + struct.pack("<i", len(footer)) + b"ARROW1"
