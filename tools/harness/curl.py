"""Requests made by the curl program, as a shell user would make them."""

import io
import json
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

File = bytes | Path | np.ndarray

_DTYPES = {"F": "f", "I": "i", "U": "u"}


def npy_bytes(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def read_safetensors(data: bytes) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays and the metadata."""
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    metadata = header.pop("__metadata__", {})
    arrays = {}
    for name, entry in header.items():
        code = entry["dtype"]
        dtype = "?" if code == "BOOL" else f"<{_DTYPES[code[0]]}{int(code[1:]) // 8}"
        first, last = entry["data_offsets"]
        values = np.frombuffer(memoryview(data)[start + first : start + last], dtype)
        arrays[name] = values.reshape(entry["shape"])
    return arrays, metadata


@dataclass
class Reply:
    status: int
    headers: dict[str, str]  # by lower-case name
    body: bytes

    def ok(self) -> "Reply":
        if not 200 <= self.status < 300:
            raise AssertionError(f"{self.status}: {self.body[:1000]!r}")
        return self

    @cached_property
    def json(self) -> Any:
        return json.loads(self.body)

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        return read_safetensors(self.ok().body)[0]

    @cached_property
    def summary(self) -> Any:
        if "json" in self.ok().headers["content-type"]:
            return self.json
        return json.loads(read_safetensors(self.body)[1]["summary"])

    def refused(self, status: int, *words: str) -> "Reply":
        """Checks that this is a problem of that status whose detail has all the words."""
        if self.status != status or any(word not in self.json["detail"] for word in words):
            raise AssertionError(f"wanted {status} {words}, got {self.status}: {self.body[:600]!r}")
        return self


def _dumps(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=lambda array: array.tolist())


def _on_disk(file: File, path: Path) -> Path:
    if isinstance(file, Path):
        return file
    path.write_bytes(npy_bytes(file) if isinstance(file, np.ndarray) else file)
    return path


@dataclass
class Curl:
    url: str
    options: Sequence[str] = ()  # given to every call

    def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any] | None = None,
        *,
        body: File | None = None,
        parts: Mapping[str, File] | Sequence[tuple[str, File]] = (),
        headers: Mapping[str, str] | None = None,
        options: Sequence[str] = (),
    ) -> Reply:
        """`params` go in the `params` part beside `parts`, in the query beside `body` or on a GET
        or DELETE, and else in a JSON body. Arrays are sent as npy."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            command = ["curl", "-sS", "--globoff", "--max-time", "900", "-X", method]
            command += ["-o", str(folder / "reply"), "-w", "%{http_code} %{header_json}"]
            for header, value in (headers or {}).items():
                command += ["-H", f"{header}: {value}"]
            if parts:
                files = list(parts.items() if isinstance(parts, Mapping) else parts)
                files += [("params", _dumps(params).encode())] if params else []
                for index, (part, file) in enumerate(files):
                    command += ["-F", f"{part}=@{_on_disk(file, folder / str(index))}"]
            elif body is not None or method in ("GET", "DELETE"):
                for key, item in (params or {}).items():
                    text = item if isinstance(item, str) else _dumps(item)
                    path += f"{'&' if '?' in path else '?'}{key}={quote(text, safe=',:[]')}"
                if body is not None:
                    command += ["--data-binary", f"@{_on_disk(body, folder / 'body')}"]
            elif params is not None:
                # Not --json, whose Accept header would ask for the summary alone.
                text_file = _on_disk(_dumps(params).encode(), folder / "body")
                command += [
                    "-H",
                    "Content-Type: application/json",
                    "--data-binary",
                    f"@{text_file}",
                ]
            command += [*self.options, *options, self.url + path]
            printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
            status, fields = printed.split(b" ", 1)
            reply = folder / "reply"
            return Reply(
                int(status),
                {key: values[-1] for key, values in json.loads(fields).items()},
                reply.read_bytes() if reply.exists() else b"",
            )

    def get(self, path: str, params: Mapping[str, Any] | None = None, **more: Any) -> Reply:
        return self.request("GET", path, params, **more)

    def put(self, path: str, params: Mapping[str, Any] | None = None, **more: Any) -> Reply:
        return self.request("PUT", path, params, **more)

    def post(self, path: str, params: Mapping[str, Any] | None = None, **more: Any) -> Reply:
        return self.request("POST", path, params, **more)

    def patch(self, path: str, params: Mapping[str, Any] | None = None, **more: Any) -> Reply:
        return self.request("PATCH", path, params, **more)

    def delete(self, path: str, params: Mapping[str, Any] | None = None, **more: Any) -> Reply:
        return self.request("DELETE", path, params, **more)
