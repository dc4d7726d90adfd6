"""The default container, and the undoing of `pack=delta`."""

import json
from typing import Any

import numpy as np

from raymill.dlpack import CudaArray, Span

_DTYPES: dict[str, np.dtype] = {"BOOL": np.dtype(bool)} | {
    f"{kind.upper()}{8 * width}": np.dtype(f"<{kind}{width}")
    for kind in "fiu"
    for width in (1, 2, 4, 8)
    if (kind, width) != ("f", 1)
}


_decode = json.JSONDecoder().raw_decode


def _unpack(values: np.ndarray, stride: int) -> None:
    """In place: byte planes to zigzag words, to differences, to running sums."""
    words = values.view(f"<u{values.itemsize}")
    planes = values.view(np.uint8).reshape(values.itemsize, -1)
    steps = np.stack(list(planes), axis=1).view(words.dtype).reshape(-1)
    np.negative(np.bitwise_and(steps, 1, out=words), out=words)
    steps >>= 1
    steps ^= words
    np.cumsum(steps.reshape(-1, stride), axis=0, dtype=words.dtype, out=words.reshape(-1, stride))


def _bytes_at(pieces: list[Any], first: int, end: int) -> memoryview:
    found = []
    for piece in pieces:
        if first < len(piece) and end > max(first, 0):
            found.append(piece[max(first, 0) : end])
        first, end = first - len(piece), end - len(piece)
    return found[0] if len(found) == 1 else memoryview(bytearray().join(found))


def read(pieces: list[Any]) -> tuple[dict[str, Any], str]:
    """The arrays, which view the body's pieces, and the summary's text. A packed body becomes a
    plain one. The first piece has all of the header."""
    body = pieces[0]
    start = 8 + int.from_bytes(body[:8], "little")
    header = _decode(str(body[8:start], "utf-8"))[0]
    metadata = header.get("__metadata__", {})
    packed = metadata.pop("pack", None)
    strides = json.loads(metadata.pop("pack_strides")) if packed else {}
    whole_pieces, position = {}, -start
    for piece in pieces:
        whole_pieces[position, position + len(piece)] = piece
        position += len(piece)
    arrays: dict[str, Any] = {}
    for name, entry in header.items():
        if entry is metadata:
            continue
        (first, end), dtype = entry["data_offsets"], _DTYPES[entry["dtype"]]
        data = whole_pieces.get((first, end)) or _bytes_at(pieces, start + first, start + end)
        if type(data) is Span:  # always one whole array
            arrays[name] = CudaArray(data, dtype, tuple(entry["shape"]))
            continue
        values = np.frombuffer(data, dtype)
        if name in strides:
            _unpack(values, strides[name])
        arrays[name] = values if len(entry["shape"]) == 1 else values.reshape(entry["shape"])
    if packed:
        text = json.dumps(header, separators=(",", ":"), ensure_ascii=False)
        body[8:start] = text.encode().ljust(start - 8)
    return arrays, metadata.get("summary", "{}")
