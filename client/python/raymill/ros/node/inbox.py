"""Where a job's messages wait. It gives out the newest frame that is complete, and drops the older
ones, so a slow server lowers the rate and never builds a queue."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

from raymill.ros.headers import SECOND, stamp_of
from raymill.ros.pairing import Match, Pairing

_MOST_WAITING = 16  # frames, and photos of each camera
_RECHECK_SECONDS = 0.05


class Inbox:
    """A frame is complete when `can_place` says so and its photos are here, or after `max_wait`
    seconds. `changed` is notified of whatever may complete one, such as tf."""

    def __init__(
        self,
        photo_topics: Iterable[str],
        can_place: Callable[[Any], bool],
        changed: threading.Condition,
        max_offset: float,
        max_wait: float,
    ):
        self._stamps = {name: deque[int](maxlen=4) for name in photo_topics}
        self._pairing = Pairing(self._stamps, max_offset, capacity=_MOST_WAITING)
        self._can_place, self._changed, self._max_wait = can_place, changed, max_wait
        self._max_offset = max_offset * SECOND
        self._waiting: deque[tuple[float, Any]] = deque()
        self.received = self.dropped = 0

    def add(self, message: Any) -> None:
        with self._changed:
            self.received += 1
            self._waiting.append((time.monotonic(), message))
            if len(self._waiting) > _MOST_WAITING:
                # The oldest stays, or at a high rate none would live to be complete.
                del self._waiting[1]
                self.dropped += 1
            self._changed.notify_all()

    def add_photo(self, name: str, message: Any) -> None:
        with self._changed:
            self._stamps[name].append(stamp_of(message))
            self._pairing.add_other(name, stamp_of(message), message)
            self._changed.notify_all()

    def newest_photo(self, name: str) -> int | None:
        with self._changed:
            return self._stamps[name][-1] if self._stamps[name] else None

    def _has_photo(self, name: str, stamp: int) -> bool:
        """Whether waiting would bring no nearer one. A camera that is silent is not waited for."""
        stamps = list(self._stamps[name])
        if not stamps or stamps[-1] < stamp - SECOND:
            return True
        steps = [later - earlier for earlier, later in pairwise(stamps)]
        period = min((step for step in steps if 0 < step < 2 * SECOND), default=0)
        return stamps[-1] + period - stamp >= min(stamp - stamps[-1], self._max_offset)

    def _is_complete(self, message: Any) -> bool:
        stamp = stamp_of(message)
        has_photos = all(self._has_photo(name, stamp) for name in self._stamps)
        return has_photos and self._can_place(message)

    def _newest_ready(self) -> int | None:
        """A complete frame comes before a newer one that has only waited long enough."""
        newest_first = list(enumerate(self._waiting))[::-1]
        for index, (_, message) in newest_first:
            if self._is_complete(message):
                return index
        overdue = time.monotonic() - self._max_wait
        return next((index for index, (came, _) in newest_first if came <= overdue), None)

    def take(self) -> Match | None:
        """None if nothing is ready within a moment."""
        with self._changed:
            if (index := self._newest_ready()) is None:
                self._changed.wait(_RECHECK_SECONDS)
                if (index := self._newest_ready()) is None:
                    return None
            self.dropped += index
            for _ in range(index + 1):
                _, message = self._waiting.popleft()
            self._pairing.add(stamp_of(message), message)
            return next(self._pairing.matches(flush=True))
