"""Pairs the messages of several topics by the stamps in their headers."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from raymill.ros.headers import SECOND


@dataclass
class Stamped:
    stamp: int
    item: Any


@dataclass
class Match:
    stamp: int
    item: Any
    partners: dict[str, Stamped]  # without the topics that had nothing near enough


class Pairing:
    """Gives each message of one topic the nearest message of each of the `others`, if that is
    within `tolerance` seconds. A partner may serve twice.

    A message waits until each other topic has reached its stamp, or until `patience` newer ones
    wait behind it. Each other topic keeps at most `capacity` messages, so memory is bounded as long
    as `matches` is called. Stamps are taken to rise within a topic."""

    def __init__(
        self, others: Iterable[str], tolerance: float, patience: int = 4, capacity: int = 32
    ):
        self._tolerance, self._patience = round(tolerance * SECOND), patience
        self._waiting: deque[Stamped] = deque()
        self._others = {name: deque[Stamped](maxlen=capacity) for name in others}

    def add(self, stamp: int, item: Any) -> None:
        """A message of the topic that sets the pace."""
        self._waiting.append(Stamped(stamp, item))

    def add_other(self, name: str, stamp: int, item: Any) -> None:
        kept = self._others[name]
        if kept and stamp < kept[-1].stamp - SECOND:  # the clock was set back
            kept.clear()
        kept.append(Stamped(stamp, item))

    def has_reached(self, name: str, stamp: int) -> bool:
        """Whether no later message of that topic can be nearer to `stamp`."""
        kept = self._others[name]
        return bool(kept) and kept[-1].stamp >= stamp

    def matches(self, flush: bool = False) -> Iterator[Match]:
        """Those that are settled, oldest first; with `flush`, all."""
        while self._waiting:
            first = self._waiting[0]
            settled = all(self.has_reached(name, first.stamp) for name in self._others)
            if not (settled or flush or len(self._waiting) > self._patience):
                return
            self._waiting.popleft()
            partners = {}
            for name, kept in self._others.items():
                if not kept:
                    continue
                nearest = min(kept, key=lambda each: abs(each.stamp - first.stamp))
                while kept[0] is not nearest:
                    kept.popleft()
                if abs(nearest.stamp - first.stamp) <= self._tolerance:
                    partners[name] = nearest
            yield Match(first.stamp, first.item, partners)
