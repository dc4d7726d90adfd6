"""What a job gives back."""

import io
import json
import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from raymill import dlpack, errors, pictures, ply, safetensors
from raymill.connection import Answer

_FORMATS = {".png": "png", ".npy": "npy", ".npz": "npz", ".json": "json", ".ply": "ply"}
_FORMATS |= {".tif": "tiff", ".tiff": "tiff", ".pcd": "pcd", ".las": "las", ".glb": "glb"}


def warn(text: str) -> None:
    """Points at the first line outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(text, errors.RaymillWarning, stacklevel=level)


def _summary_in_png(png: memoryview) -> Any:
    """An overlay has the whole summary in a text chunk. Other pictures give None."""
    head, at = b"iTXtRaymill-Summary\0\0\0\0\0", 8
    while at < len(png):
        end = at + 8 + int.from_bytes(png[at : at + 4], "big")
        if png[at + 4 : at + 4 + len(head)] == head:
            return json.loads(str(png[at + 4 + len(head) : end], "utf-8"))
        at = end + 4
    return None


class Result(Mapping[str, np.ndarray]):
    """What a call returns: a mapping from names to numpy arrays, with a `summary`.

    A notebook shows it as a picture. After a call with `device="cuda"`, each array is a
    `CudaArray`. It also has the answer's HTTP `status`, its `media_type`, and its `wire_size` in
    bytes.
    """

    def __init__(self, answer: Answer, gpu: int | None = None):
        for text in self._open(answer):
            warn(text)
        if gpu is not None:
            for name, values in self._arrays.items():
                if isinstance(values, np.ndarray):
                    self._arrays[name] = dlpack.upload(values, gpu)

    def __getstate__(self) -> tuple[int, dict[str, str], bytearray, int]:
        """A copy has its arrays on the host."""
        return self.status, self._answer.headers, bytearray(self._answer.whole()), self.wire_size

    def __setstate__(self, state: tuple[int, dict[str, str], bytearray, int]) -> None:
        status, headers, body, wire_size = state
        self._open(Answer(status, headers, memoryview(body), wire_size))

    def _open(self, answer: Answer) -> Sequence[str]:
        """Gives the warnings."""
        self._answer = answer
        self._arrays: dict[str, Any] = {}
        self.status: int = answer.status
        self.media_type: str = answer.headers.get("content-type", "")
        self.wire_size: int = answer.wire_size
        self._summary_text = "{}"
        try:
            self._read(answer)
            # A batch's summary takes longer to parse than its small images take to render.
            return [] if self._summary_text.endswith(',"warnings":[]}') else self.warnings
        except (ValueError, KeyError) as error:
            raise errors.ServerError(f"the answer is damaged: {error}", answer.status) from error

    def _read(self, answer: Answer) -> None:
        if "safetensors" in self.media_type:
            self._arrays, self._summary_text = safetensors.read(answer.pieces or [answer.body])
            return
        answer.body, answer.pieces = answer.whole(), None
        body = answer.body
        if "json" in self.media_type:
            self.summary = json.loads(str(body, "utf-8"))
        else:
            self.summary = json.loads(self._answer.headers.get("raymill-summary", "{}"))
            if "png" in self.media_type and self.summary.get("abridged"):
                self.summary = _summary_in_png(body) or self.summary
            if "npy" in self.media_type:
                self._arrays = {"array": np.load(io.BytesIO(body))}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            raise KeyError(f"the result holds the arrays {list(self._arrays)}, and no {name!r}")
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        arrays = [f"{name}: {array.dtype}{list(array.shape)}" for name, array in self.items()]
        return f"<raymill.Result {', '.join(arrays) or self.media_type}>"

    def _repr_png_(self) -> bytes | None:
        return self._png(preview=True)

    def _repr_json_(self) -> dict[str, Any] | None:
        return self.summary if "json" in self.media_type else None

    def _png(self, preview: bool) -> bytes | None:
        if "png" in self.media_type:
            return self.content
        if "vertices" in self and self["vertices"].shape[0]:
            normals, colors = (
                np.asarray(self[k]) if k in self else None for k in ("normals", "colors")
            )
            return pictures.png(pictures.splat(np.asarray(self["vertices"]), normals, colors))
        if not (name := pictures.main_image({name: array.shape for name, array in self.items()})):
            return None
        array = (
            self.floats(name) if name in self.summary.get("scaling", {}) else np.asarray(self[name])
        )
        return pictures.png(pictures.sheet(name, array, self.summary.get("quantity"), preview))

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Everything in the answer that is not an array, such as poses and verdicts."""
        return json.loads(self._summary_text)

    @property
    def warnings(self) -> list[str]:
        """What the server assumed or doubts. Each is also issued as a `RaymillWarning`."""
        return self.summary.get("warnings", [])

    @property
    def etag(self) -> str | None:
        """The resource's version, for `if_match` and `if_none_match`."""
        return self._answer.headers.get("etag")

    @property
    def not_modified(self) -> bool:
        """True if `if_none_match` named the current version. The result is then empty."""
        return self.status == 304

    @property
    def request_id(self) -> str | None:
        """The id under which the server logged the request."""
        return self._answer.headers.get("x-request-id")

    @property
    def content(self) -> bytes:
        """The answer as the bytes of a file."""
        return bytes(self._answer.whole())

    @property
    def timing(self) -> dict[str, float]:
        """The milliseconds that the server took to decode, queue, run and encode."""
        entries = self._answer.headers.get("server-timing", "").replace(" ", "").split(",")
        pairs = (entry.partition(";dur=") for entry in entries)
        return {stage: float(duration) for stage, _, duration in pairs if duration}

    def floats(self, name: str) -> np.ndarray:
        """Returns an image as float32 on the host, whichever `dtype` it travelled in."""
        stored, scaling = np.asarray(self[name]), self.summary.get("scaling", {}).get(name)
        if scaling is None:
            return stored.astype(np.float32, copy=False)
        values = stored * scaling["scale"] + scaling["offset"]
        return np.where(stored == scaling["nodata"], np.nan, values).astype(np.float32)

    def _converted(self, format: str) -> bytes | None:
        file = io.BytesIO()
        if format == "png":
            return self._png(preview=False)
        if format == "json":
            return json.dumps(self.summary).encode()
        if format == "ply" and "vertices" in self:
            return ply.write(self)
        if format == "npz" and self:
            arrays: dict[str, Any] = {name: np.asarray(array) for name, array in self.items()}
            np.savez(file, **arrays)
        if format == "npy" and self:
            first, *others = self
            np.save(file, np.asarray(self[first]))
            if others:
                warn(f"an npy file holds only {first}; an npz file would hold {others} too")
        return file.getvalue() or None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the answer to a file.

        For a path that ends in .png, .ply, .npy or .npz, the arrays are converted. For .json,
        the summary is written. Any other path gets the answer as it came.
        """
        format, content = _FORMATS.get(Path(os.fsdecode(path)).suffix.lower()), None
        kind = self.media_type.replace("gltf-binary", "glb")
        if format and format not in kind and "calibration" not in kind:
            content = self._converted(format)
            if content is None:
                warn(
                    f"{path} is given {self.media_type}, not {format}: "
                    f'ask the call for format="{format}"'
                )
        with open(path, "wb") as file:
            file.write(self._answer.whole() if content is None else content)
