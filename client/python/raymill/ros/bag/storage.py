"""What the three kinds of file have in common."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Channel:
    topic: str
    type: str  # as ROS 1 spells it, such as sensor_msgs/Image
    encoding: str  # ros1, cdr, or one that is not ROS's
    count: int = 0

    def __post_init__(self) -> None:
        self.topic = "/" + self.topic.lstrip("/")
        self.type = self.type.replace("/msg/", "/")


Record = tuple[int, int, bytes | memoryview]  # a channel's number, the time of recording, a message


class Storage:
    """One file. Any number of `records` may be under way at once, in one thread."""

    def __init__(self, path: Path, warn: Callable[[str], None]):
        self.path, self.warn = path, warn
        self.channels: dict[int, Channel] = {}
        self.start: float = math.inf  # the first and last times of recording
        self.end: float = -math.inf
        self.is_cut = False

    def count(self, channel: int, recorded: int) -> None:
        if channel in self.channels:
            self.channels[channel].count += 1
            self.start, self.end = min(self.start, recorded), max(self.end, recorded)

    def warn_of_damage(self) -> None:
        self.warn(f"{self.path} is damaged, so some of its messages are left out")

    def records(self, wanted: Collection[int]) -> Iterator[Record]:
        """Those of some channels, in the file's order."""
        raise NotImplementedError

    def release(self) -> None:
        """Frees what only makes reading quicker."""
