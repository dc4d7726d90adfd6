"""The default container, and the undoing of `pack=delta`."""

import json
from typing import Any

import numpy as np

_DTYPES: dict[str, np.dtype] = {"BOOL": np.dtype(bool)} | {
    f"{kind.upper()}{8 * width}": np.dtype(f"<{kind}{width}")
    for kind in "fiu"
    for width in (1, 2, 4, 8)
    if (kind, width) != ("f", 1)
}


def _unpack(values: np.ndarray, stride: int) -> None:
    """In place: byte planes to zigzag words, to differences, to running sums."""
    words = values.view(f"<u{values.itemsize}")
    planes = values.view(np.uint8).reshape(values.itemsize, -1)
    steps = np.stack(list(planes), axis=1).view(words.dtype).reshape(-1)
    np.negative(np.bitwise_and(steps, 1, out=words), out=words)
    steps >>= 1
    steps ^= words
    np.cumsum(steps.reshape(-1, stride), axis=0, dtype=words.dtype, out=words.reshape(-1, stride))


def read(body: memoryview) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays, which view `body`, and the summary. A packed body becomes a plain one."""
    start = 8 + int.from_bytes(body[:8], "little")
    header = json.loads(str(body[8:start], "utf-8"))
    metadata = header.get("__metadata__", {})
    packed = metadata.pop("pack", None)
    strides = json.loads(metadata.pop("pack_strides")) if packed else {}
    arrays = {}
    for name, entry in header.items():
        if entry is not metadata:
            first, end = entry["data_offsets"]
            values = np.frombuffer(body[start + first : start + end], _DTYPES[entry["dtype"]])
            if name in strides:
                _unpack(values, strides[name])
            arrays[name] = values.reshape(entry["shape"])
    if packed:
        text = json.dumps(header, separators=(",", ":"), ensure_ascii=False)
        body[8:start] = text.encode().ljust(start - 8)
    return arrays, json.loads(metadata.get("summary", "{}"))
