"""What a job gives back."""

import io
import json
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from raymill import dlpack, errors, safetensors
from raymill.connection import Answer


def _warn(text: str) -> None:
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
    """Arrays by name, with the JSON `summary`. For PNG, TIFF and PLY, see `save` and `content`.
    After a call with `device="cuda"`, each array is a CudaArray."""

    def __init__(self, answer: Answer, gpu: int | None = None):
        self._answer = answer
        self._arrays: dict[str, Any] = {}
        self.status: int = answer.status
        self.media_type: str = answer.headers.get("content-type", "")
        self.wire_size: int = answer.wire_size
        self._summary_text = "{}"
        try:
            self._read(answer)
            # A batch's summary takes longer to parse than its small images take to render.
            warned = [] if self._summary_text.endswith(',"warnings":[]}') else self.warnings
        except (ValueError, KeyError) as error:
            raise errors.ServerError(f"the answer is damaged: {error}", answer.status) from error
        if gpu is not None:
            for name, values in self._arrays.items():
                if isinstance(values, np.ndarray):
                    self._arrays[name] = dlpack.upload(values, gpu)
        for text in warned:
            _warn(text)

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

    @cached_property
    def summary(self) -> dict[str, Any]:
        return json.loads(self._summary_text)

    @property
    def warnings(self) -> list[str]:
        return self.summary.get("warnings", [])

    @property
    def etag(self) -> str | None:
        """The resource's version, for `if_match` and `if_none_match`."""
        return self._answer.headers.get("etag")

    @property
    def not_modified(self) -> bool:
        """`if_none_match` named the current version, so the result is empty."""
        return self.status == 304

    @property
    def request_id(self) -> str | None:
        """What the server's log calls the request."""
        return self._answer.headers.get("x-request-id")

    @property
    def content(self) -> bytes:
        """The answer as a file's bytes."""
        return bytes(self._answer.whole())

    @property
    def timing(self) -> dict[str, float]:
        """The server's milliseconds for decode, queue, run and encode."""
        entries = self._answer.headers.get("server-timing", "").replace(" ", "").split(",")
        pairs = (entry.partition(";dur=") for entry in entries)
        return {stage: float(duration) for stage, _, duration in pairs if duration}

    def floats(self, name: str) -> np.ndarray:
        """An image as float32 on the host, whichever `dtype` it travelled in."""
        stored, scaling = np.asarray(self[name]), self.summary.get("scaling", {}).get(name)
        if scaling is None:
            return stored.astype(np.float32, copy=False)
        values = stored * scaling["scale"] + scaling["offset"]
        return np.where(stored == scaling["nodata"], np.nan, values).astype(np.float32)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the answer in the `format` it was asked in."""
        with open(path, "wb") as file:
            file.write(self._answer.whole())
