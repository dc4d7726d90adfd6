"""Choosing a bag's topics, and reading them in step with each other."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from raymill.ros.bag.reader import Bag
from raymill.ros.errors import DataError
from raymill.ros.headers import SECOND, stamp_of
from raymill.ros.pairing import Pairing, Stamped
from raymill.ros.tasks.report import Report

CLOUD = "sensor_msgs/PointCloud2"
# A message is recorded within about this long of its stamp, if its clock is the recorder's.
_LATENCY = SECOND


@dataclass
class Clock:
    """A topic's first stamp, and when that message was recorded."""

    topic: str
    stamp: int
    recorded: int

    @property
    def lag(self) -> int:
        return self.recorded - self.stamp


@dataclass
class Frame:
    """A scan or a depth frame."""

    number: int  # among its topic's messages
    stamp: int
    message: Any
    photos: dict[str, Stamped]  # the nearest message of each other topic, if one is near enough


def _rising(
    messages: Iterator[tuple[int, int, int, Any]],
) -> Iterator[tuple[int, int, int, Any] | None]:
    """Each starts with its stamp. None stands for one that is out of order, so a single wild stamp
    costs only its own message."""
    last, held = -1 << 80, next(messages, None)
    while held is not None:
        following = next(messages, None)
        if held[0] <= last or (following and last < following[0] < held[0]):
            yield None
        else:
            last = held[0]
            yield held
        held = following


class Topics:
    def __init__(self, bag: Bag, options: Namespace, report: Report):
        self.bag, self._options, self._report = bag, options, report
        self._offsets = {
            self.named(topic, "--time-offset"): round(seconds * SECOND)
            for topic, seconds in options.time_offset
        }
        self._firsts: dict[str, tuple[int, Any]] = {}
        self._taken = 0
        self._left_out: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def named(self, topic: str, flag: str, among: Sequence[str] | None = None) -> str:
        """The topic that a user means."""
        among = sorted(self.bag.topics) if among is None else among
        if (name := "/" + topic.lstrip("/")) in among:
            return name
        found = self.bag.topics.get(name)
        fault = f"cannot use {name} ({found.type})" if found else f"names no topic {name}"
        raise DataError(f"{flag} {fault}; it can be {', '.join(among) or 'none of this bag'}")

    def choose(self, given: str | None, flag: str, among: Sequence[str], what: str) -> str:
        if given:
            return self.named(given, flag, among)
        if len(among) == 1:
            return among[0]
        if among:
            raise DataError(f"the bag has several {what}: {', '.join(among)}; choose with {flag}")
        raise DataError(f"the bag has no {what}; raymill-ros info lists its topics")

    def lidar(self) -> str:
        among = self.bag.of_type(CLOUD)
        return self.choose(self._options.lidar, "--lidar", among, "PointCloud2 topics")

    def _first(self, topic: str) -> tuple[int, Any]:
        if topic not in self._firsts:
            if (first := next(self.bag.messages(topic), None)) is None:
                raise DataError(f"no message of {topic} can be read")
            self._firsts[topic] = first
        return self._firsts[topic]

    def first(self, topic: str) -> Any:
        return self._first(topic)[1]

    def corrected(self, topic: str, stamp: int, recorded: int) -> int:
        """A stamp, as the options have it."""
        return (recorded if self._options.recorded_time else stamp) + self._offsets.get(topic, 0)

    def clock(self, topic: str) -> Clock:
        stamps = [
            (self.corrected(topic, stamp_of(message), recorded), recorded)
            for recorded, message in islice(self.bag.messages(topic), 3)
        ]
        if not stamps:
            raise DataError(f"no message of {topic} can be read")
        if len(stamps) == 3 and stamps[0][0] == stamps[2][0]:
            raise DataError(
                f"the stamps of {topic} stand still at {stamps[0][0] / SECOND:.3f} s; "
                "give --recorded-time to use the times of recording"
            )
        # The median lag, since a first message may be an old one, or have no stamp yet.
        lag = sorted(recorded - stamp for stamp, recorded in stamps)[len(stamps) // 2]
        return Clock(topic, stamps[0][1] - lag, stamps[0][1])

    def compare_clocks(self, own: Clock, other: Clock, more: str = "") -> None:
        """Refuses clocks that do not overlap, and warns of those that seem to differ."""
        spans = [(each.stamp, self.bag.end - each.lag) for each in (own, other)]
        offset = (other.lag - own.lag + self._offsets.get(other.topic, 0)) / SECOND
        cure = f"give --time-offset {other.topic}={offset:.3f}, or --recorded-time{more}"
        if max(spans[0][0], spans[1][0]) > min(spans[0][1], spans[1][1]) + _LATENCY:
            own_span, other_span = (f"{a / SECOND:.1f} to {b / SECOND:.1f} s" for a, b in spans)
            raise DataError(
                f"the clocks of {own.topic} ({own_span}) and {other.topic} ({other_span}) "
                f"do not overlap; {cure}"
            )
        if abs(other.lag - own.lag) > _LATENCY:
            self._report.warn(
                f"by their times of recording, the clocks of {own.topic} and {other.topic} differ "
                f"by {abs(other.lag - own.lag) / SECOND:.1f} s; unless one was only late, {cure}"
            )

    def _numbered(self, topic: str) -> Iterator[tuple[int, int, int, Any]]:
        for number, (recorded, message) in enumerate(self.bag.messages(topic)):
            yield self.corrected(topic, stamp_of(message), recorded), number, recorded, message

    def _in_order(self, topic: str) -> Iterator[tuple[int, int, int, Any]]:
        """Stamp, number, time of recording and message."""
        dropped = 0
        try:
            for each in _rising(self._numbered(topic)):
                dropped += each is None
                if each:
                    yield each
        finally:
            if dropped:
                self._report.warn(
                    f"{dropped} messages of {topic} are left out, since their stamps repeat or go "
                    "back; --recorded-time uses the times of recording instead"
                )

    def window(self) -> tuple[float, float]:
        """The times of recording that --start and --duration leave."""
        start = self.bag.start + round(self._options.start * SECOND)
        return start, min(start + self._options.duration * SECOND, self.bag.end + 1)

    def frames(
        self, topic: str, others: Sequence[str], stage: str, most: int | None = None
    ) -> Iterator[Frame]:
        """Each topic is read at its own pace, so it does not matter how late one was recorded."""
        for other in others:
            self.compare_clocks(self.clock(topic), self.clock(other))
        return islice(self._paired(topic, others, stage, most), most)

    def _paired(
        self, topic: str, others: Sequence[str], stage: str, most: int | None
    ) -> Iterator[Frame]:
        self.clock(topic)
        pairing = Pairing(others, self._options.max_delay if others else 0, capacity=2)
        streams = {other: self._in_order(other) for other in others}
        (start, end), seen = self.window(), 0
        for stamp, number, recorded, message in self._in_order(topic):
            if recorded >= end:
                return
            seen += recorded >= start
            if recorded < start or (seen - 1) % self._options.every:
                continue
            for other, stream in streams.items():
                while not pairing.has_reached(other, stamp) and (each := next(stream, None)):
                    pairing.add_other(other, each[0], each[3])
            pairing.add(stamp, message)
            share = (recorded - start) / (end - start)
            self._report.step(stage, max(share, self._taken / most if most else 0))
            self._report.begin()
            self._taken += 1
            yield Frame(number, stamp, message, next(pairing.matches(flush=True)).partners)

    def leave_out(self, reason: str, example: object = "") -> None:
        """Counts a frame that a task cannot use."""
        self._left_out[reason] += 1
        self._examples.setdefault(reason, f" ({example})" if example else "")

    def no_photo(self, topic: str) -> str:
        """That reason."""
        delay = self._options.max_delay
        return f"{topic} has no image within {delay:g} s; see --max-delay and --time-offset"

    def conclude(self, what: str) -> int:
        """Warns of the frames that were left out, and refuses to go on if all were. Gives the
        number of the others."""
        used = self._taken - self._left_out.total()
        for reason, count in self._left_out.most_common():
            if not used:
                raise DataError(f"none of the {what} can be used: {reason}{self._examples[reason]}")
            self._report.warn(
                f"{count} of {self._taken} {what} are left out: {reason}{self._examples[reason]}"
            )
        if not used:
            seconds = (self.bag.end - self.bag.start) / SECOND
            raise DataError(
                f"--start and --duration leave no {what}; the bag lasts {seconds:.1f} s"
            )
        return used

    def counts(self) -> dict[str, int]:
        left_out = self._left_out.total()
        return {"frames": self._taken - left_out, "left_out": left_out}
