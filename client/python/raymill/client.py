"""The entry point."""

import os
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from raymill import message
from raymill.address import Address
from raymill.connection import Answer
from raymill.job import Job
from raymill.message import Call, Input, Inputs
from raymill.operations import Drive, Heightmap, Operations, PerCamera, Rig, Scene, Volume
from raymill.progress import Bar, is_watched
from raymill.result import Result, warn
from raymill.signatures import documented
from raymill.transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Unpack

    import raymill.parameters as p

DEFAULT_URL = "http://127.0.0.1:8080"


def _listened_socket() -> str | None:
    """Where a raymilld that was started with this environment listens, if on a Unix socket."""
    addresses = [each.strip() for each in os.environ.get("RAYMILL_LISTEN", "").split(",")]
    return next((each for each in addresses if each.startswith("unix:")), None)


def _warn_if_filled(kept: dict[str, Any]) -> None:
    """The server takes the same creation again as a repeat, but a notebook's cell means it anew."""
    keys = "frames", "observations", "sweeps", "photos"
    if held := [
        f"{kept[key]} {key[:-1] if kept[key] == 1 else key}" for key in keys if kept.get(key)
    ]:
        warn(
            f"'{kept['name']}' already exists, and keeps its {' and '.join(held)}; "
            "pass replace=True for an empty one"
        )


@documented
class Client(Operations[Result]):
    """A connection to a server. Threads may share it.

    Each call waits for its result. The same calls under `client.submit` return a `Job` at once.

    - `url` may be `unix:PATH`. It defaults to $RAYMILL_URL, and `token` to $RAYMILL_TOKEN.
    - `compress` asks for zstd with `pack=delta`. By default it is on for other machines.
    - `timeout` is the longest that the server may stay silent, in seconds.
    - `retry_seconds` limits how long a call is retried, where retrying is safe.
    - `local=False`, or $RAYMILL_LOCAL=0, turns off shared memory with a server on this machine.
    - `progress` shows a bar for calls of over a second. By default it is on for terminals and
      notebooks.

    A pickled copy, such as a DataLoader's worker gets, holds the token only if you gave one
    here.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        compress: bool | None = None,
        timeout: float | None = None,
        retry_seconds: float = 60,
        local: bool | None = None,
        progress: bool | None = None,
    ):
        super().__init__(self._wait_for)
        url = url or os.environ.get("RAYMILL_URL") or _listened_socket() or DEFAULT_URL
        local = os.environ.get("RAYMILL_LOCAL") != "0" if local is None else local
        options: dict[str, Any] = {
            "compress": compress,
            "timeout": timeout,
            "retry_seconds": retry_seconds,
            "progress": progress,
        }
        self._copy = partial(type(self), url, token, local=local, **options)
        token = os.environ.get("RAYMILL_TOKEN", "") if token is None else token
        self._transport = Transport(Address(url, local), token.strip(), timeout, retry_seconds)
        self.url = self._transport.address.url
        self.compress = not self._transport.address.is_near if compress is None else compress
        self.progress = is_watched() if progress is None else progress
        self.submit: Operations[Job] = Operations(self._queue)

    def __repr__(self) -> str:
        return f"<raymill.Client {self.url}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._copy, ()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections. Leaving a `with` block does the same."""
        self._transport.close()

    def _exchange(self, call: Call, request: message.Message) -> Answer:
        if not self.progress:
            return self._transport.exchange(request)
        with Bar(call.path.rpartition("/")[2][:24]) as bar:
            return self._transport.exchange(request, bar)

    def _wait_for(self, call: Call) -> Result:
        request = message.build(call, self.compress, self._transport.address.is_local)
        result = Result(self._exchange(call, request), request.gpu)
        if result.status == 200 and call.creates:
            _warn_if_filled(result.summary)
        return result

    def _queue(self, call: Call) -> Job:
        request = message.build(call, self.compress)
        request.headers["Prefer"] = "respond-async"
        answer = self._exchange(call, request)
        if answer.status != 202:
            raise ValueError(f"{call.method} {call.path} is no job: it was done at once")
        device = None if request.gpu is None else f"cuda:{request.gpu}"
        return Job(self._wait_for, Result(answer).summary["id"], device, self.progress)

    def info(self) -> dict[str, Any]:
        """Returns the server's version, devices and limits."""
        return self.request("GET", "/v1/info").summary

    def job(self, id: str) -> Job:
        """Returns a handle for a job that was submitted earlier."""
        return Job(self._wait_for, id, None, self.progress)

    def each(self, collection: str) -> Iterator[dict[str, Any]]:
        """Yields every item of "volumes", "scenes", "heightmaps", "rigs", "drives" or "jobs"."""
        path, after = f"/v1/{message.segment(collection)}", None
        while True:
            page = self.request("GET", path, {"after": after}).summary
            yield from page[collection]
            if not (after := page.get("next")):
                return

    def put_volume(
        self,
        name: str,
        volume: Inputs,
        labels: Inputs | None = None,
        **params: "Unpack[p.PutVolume]",
    ) -> Volume[Result]:
        """Stores a CT as `Volume.put` does, and returns its handle."""
        self.volume(name).put(volume, labels, **params)
        return self.volume(name)

    def put_scene(
        self,
        name: str,
        *,
        calibration: Inputs | None = None,
        depth: Input | None = None,
        **params: "Unpack[p.CreateScene]",
    ) -> Scene[Result]:
        """Creates an empty scene as `Scene.put` does, and returns its handle."""
        self.scene(name).put(calibration, depth, **params)
        return self.scene(name)

    def put_heightmap(
        self,
        name: str,
        like: Inputs | None = None,
        *,
        sidecar: Inputs | None = None,
        crs_file: Input | None = None,
        **params: "Unpack[p.CreateHeightmap]",
    ) -> Heightmap[Result]:
        """Creates an empty map as `Heightmap.put` does, and returns its handle."""
        self.heightmap(name).put(like, sidecar=sidecar, crs_file=crs_file, **params)
        return self.heightmap(name)

    def put_rig(
        self,
        name: str,
        calibration: PerCamera = None,
        photo: PerCamera = None,
        **params: "Unpack[p.CreateRig]",
    ) -> Rig[Result]:
        """Stores cameras as `Rig.put` does, and returns their handle."""
        self.rig(name).put(calibration, photo, **params)
        return self.rig(name)

    def put_drive(self, name: str, **params: "Unpack[p.CreateDrive]") -> Drive[Result]:
        """Creates an empty drive as `Drive.put` does, and returns its handle."""
        self.drive(name).put(**params)
        return self.drive(name)
