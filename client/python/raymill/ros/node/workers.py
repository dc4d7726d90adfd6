"""The threads that call the server, and what they do when a call fails."""

import math
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Sequence

from raymill import errors
from raymill.ros.errors import DataError
from raymill.ros.node.context import Context
from raymill.ros.node.inbox import Inbox
from raymill.ros.node.ports import Output
from raymill.ros.node.stored import Stored
from raymill.ros.pairing import Match

_POLL_SECONDS = 0.05


class Worker(ABC):
    """No failure ends it: the frame is dropped, and the next one tries again."""

    name: str

    def __init__(self, context: Context):
        self.context = context
        self.done = self.failed = 0
        self.problem = ""  # of the last step
        self._is_cut_off = False  # as far as the log says

    @abstractmethod
    def work(self) -> bool:
        """Waits a moment for something to do, and does it. False if there was nothing."""

    def close(self) -> None:
        """Deletes what it made on the server."""
        return

    def step(self) -> None:
        log, url = self.context.log, self.context.client.url
        try:
            if not self.work():
                return
        except (errors.Unreachable, errors.Timeout, errors.Busy) as error:
            problem = f"the server cannot be used, so frames are dropped until it can: {error}"
            self._is_cut_off |= self._fail(problem)
        except (DataError, errors.Error) as error:
            self._fail(str(error))
        except Exception:
            self._fail(f"an unexpected error: {traceback.format_exc()}")
        else:
            self.done, self.problem = self.done + 1, ""
            if self._is_cut_off:
                self._is_cut_off = False
                log.all_clear(f"{self.name}: the server at {url} answers again")

    def _fail(self, problem: str) -> bool:
        self.failed, self.problem = self.failed + 1, problem
        return self.context.log.error(f"{self.name}: {problem}")

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.step()


class Job(Worker):
    """Takes the frames of a topic."""

    topic: str
    inbox: Inbox
    doubt = ""  # what is wrong with the last result, though the call succeeded

    @abstractmethod
    def process(self, match: Match) -> bool:
        """False if the frame was not needed."""

    def work(self) -> bool:
        match = self.inbox.take()
        return match is not None and self.process(match)


class View(Worker):
    """Publishes what a scene or a heightmap holds, when that has changed and someone subscribes."""

    def __init__(self, context: Context, stored: Stored, outputs: Sequence[Output], period: float):
        super().__init__(context)
        self._stored, self._outputs, self._period = stored, outputs, period
        self._shown_opening = self._shown_change = 0
        self._tried = -math.inf

    @abstractmethod
    def show(self, stamp: int, is_anew: bool) -> None:
        """`is_anew`: what was published before cannot be built on."""

    def work(self) -> bool:
        stored = self._stored
        if any([output.has_newcomer() for output in self._outputs]):
            self._shown_opening = 0
        opening, change = stored.openings, stored.changes
        is_anew = opening != self._shown_opening
        if not (
            stored.is_open
            and change
            and (is_anew or change != self._shown_change)
            and time.monotonic() - self._tried >= max(self._period, 1 if self.problem else 0)
            and any(output.is_wanted() for output in self._outputs)
        ):
            time.sleep(_POLL_SECONDS)
            return False
        # A failure leaves it unknown what the server and the subscribers have.
        self._tried, self._shown_opening = time.monotonic(), 0
        try:
            self.show(stored.stamp, is_anew)
        except errors.NotFound:  # the job makes another with its next frame
            self._shown_opening, self._shown_change = opening, change
            return False
        self._shown_opening, self._shown_change = opening, change
        return True
