"""A job that runs while the caller does something else."""

import asyncio
import time
from collections.abc import Callable, Generator
from typing import Any

from raymill import errors
from raymill.message import Call, segment
from raymill.progress import Bar
from raymill.result import Result


class Job:
    """A call that runs on the server while your program goes on.

    `job.result()` waits for it. So does `await job`, without blocking the event loop.
    With its `id`, `Client.job` finds it again from another program.
    """

    def __init__(
        self,
        call: Callable[[Call], Result],
        id: str,
        device: object = None,
        shows_bar: bool = False,
    ):
        self._call = call
        self._path = f"/v1/jobs/{segment(id)}"
        self._device = device
        self._shows_bar = shows_bar
        self.id = id

    def __repr__(self) -> str:
        return f"<raymill.Job {self.id}>"

    def describe(self, wait: float | None = None) -> dict[str, Any]:
        """Returns the job's `status`, `progress` and more, after waiting up to `wait` seconds."""
        return self._call(Call("GET", self._path, {"wait": wait})).summary

    def done(self) -> bool:
        """Returns whether the job has ended, in any way."""
        return not _is_pending(self.describe())

    def result(
        self, timeout: float | None = None, progress: Callable[[float], object] | None = None
    ) -> Result:
        """Waits, and then returns or raises what the direct call would have.

        `progress` is called with a number from 0 to 1, in place of the progress bar.
        """
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with Bar("job") as bar:
            while True:
                left = max(0.0, deadline - time.monotonic())
                job = self.describe(wait=min(left, 0.25 if progress or self._shows_bar else 1))
                if progress:
                    progress(job["progress"])
                if not _is_pending(job):
                    break
                if left == 0:
                    raise errors.Timeout(
                        f"job {self.id} is still {job['status']} after {timeout} s"
                    )
                if self._shows_bar and not progress:
                    bar.update(job["status"], job["progress"])
        return self._call(Call("GET", self._path + "/result", {"device": self._device}))

    def cancel(self) -> None:
        """Cancels the job. If it has ended, this drops its result."""
        self._call(Call("DELETE", self._path))

    async def _finish(self) -> Result:
        while _is_pending(await asyncio.to_thread(self.describe, 1)):
            pass
        return await asyncio.to_thread(self.result)

    def __await__(self) -> Generator[Any, None, Result]:
        return self._finish().__await__()


def _is_pending(job: dict[str, Any]) -> bool:
    return job["status"] in ("queued", "running")
