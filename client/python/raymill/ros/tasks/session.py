"""One run of a task: its bag, its server, and the files that it writes."""

import json
import os
import secrets
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import raymill
from raymill.ros.bag.reader import Bag
from raymill.ros.errors import DataError
from raymill.ros.headers import SECOND
from raymill.ros.tasks.frames import Frames
from raymill.ros.tasks.options import UsageError
from raymill.ros.tasks.report import Report
from raymill.ros.tasks.topics import Topics

Stored = (
    raymill.Drive[raymill.Result]
    | raymill.Scene[raymill.Result]
    | raymill.Heightmap[raymill.Result]
)
_PROBE_SECONDS = 3


def _running_server() -> str | None:
    """Another program may own the port, so it is shown neither the token nor any data."""
    listened = os.environ.get("RAYMILL_LISTEN", "").split(",")[0].strip()
    url = f"127.0.0.1{listened}" if listened.startswith(":") else listened or None
    with suppress(raymill.Error, ValueError, KeyError, TypeError):
        with raymill.Client(url, "", timeout=_PROBE_SECONDS, retry_seconds=0) as probe:
            if probe.request("GET", "/openapi.json").summary["info"]["title"] == "raymill":
                return probe.url
    return None


class Session:
    def __init__(self, options: Namespace, report: Report, stack: ExitStack):
        self.options, self.report, self.stack = options, report, stack

    @cached_property
    def bag(self) -> Bag:
        self.report.step("opening")
        return self.stack.enter_context(Bag(self.options.bags, self.report.warn))

    @cached_property
    def topics(self) -> Topics:
        if self.bag.faults:
            seconds = (self.bag.end - self.bag.start) / SECOND
            fault = f"{self.bag.faults[0]}, and {seconds:.1f} s of the recording can be read"
            if not self.options.partial:
                raise DataError(f"{fault}; give --partial to use that much")
            self.report.warn(fault)
        return Topics(self.bag, self.options, self.report)

    @cached_property
    def frames(self) -> Frames:
        return Frames(self.topics, self.options, self.report)

    @cached_property
    def client(self) -> raymill.Client:
        url = self.options.url or os.environ.get("RAYMILL_URL")
        if not self.options.private and (url := url or _running_server()):
            try:
                client = raymill.Client(url, self.options.token, progress=False)
            except ValueError as error:
                raise UsageError(str(error)) from error
        elif getattr(self.options, "name", None):
            raise UsageError("--name needs a server that stays: start raymilld, or give --url")
        else:
            self.report.note("starting a private server")
            client = raymill.serve(token=secrets.token_hex(16))
            client.progress = False
        return self.stack.enter_context(client)

    def resource_name(self) -> str:
        return self.options.name or f"ros-{secrets.token_hex(6)}"

    def create(self, resource: Stored, **params: Any) -> None:
        """Without --name, it goes when the task ends."""
        params |= self.options.creation
        if not self.options.name:
            self.stack.callback(_delete, resource)
        elif not params.get("replace"):
            with suppress(raymill.NotFound):
                resource.describe()
                raise DataError(
                    f"the server has {resource.name} among its {resource.collection} already; "
                    "give another --name, or --create replace=true"
                )
        resource.put(**params)

    def finish(self, summary: dict[str, Any], note: str) -> None:
        self.report.note(note)
        if self.options.json:
            summary = {**summary, **self.topics.counts(), "warnings": self.report.warnings}
            self.report.clear()
            print(json.dumps(summary, indent=2))


def _delete(resource: Stored) -> None:
    with suppress(raymill.Error):
        resource.delete()


def format_of(path: Path, *endings: str) -> str:
    """The server's name for an output's format. A wrong path is refused before any work is done."""
    if (ending := path.suffix[1:].lower()) not in endings:
        raise UsageError(f"{path} must end in .{', .'.join(endings[:-1])} or .{endings[-1]}")
    check_writable(path)
    return "tiff" if ending == "tif" else ending


def check_writable(path: Path) -> None:
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        cause = "it is a folder" if path.is_dir() else "its folder is missing or read-only"
        raise DataError(f"cannot write {path}: {cause}")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """The path to write to. The file gets its own name only when it is whole."""
    partial = path.with_name(f".{secrets.token_hex(4)}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save(path: Path, content: bytes) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(content)
