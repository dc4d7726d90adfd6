"""tf's tree of frames, with fixed links and moving ones."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raymill.ros.errors import NoLink, NoPose, NotYet
from raymill.ros.headers import SECOND, plain_frame, time_text
from raymill.ros.messages import StampedPose, transforms_of
from raymill.ros.poses import Pose, between, inverse, is_valid, matrix_of

_MOST_POSES = 1 << 16  # of one link, whatever its stamps are


@dataclass
class _Link:
    parent: str
    child: str
    fixed: np.ndarray | None = None
    stamps: list[int] = field(default_factory=list)
    poses: list[Pose] = field(default_factory=list)
    has_moved: bool = False

    def add(self, stamp: int, pose: Pose, memory: int) -> None:
        self.has_moved |= bool(self.poses) and pose != self.poses[-1]
        if self.stamps and stamp < self.stamps[-1] - memory:  # the clock was set back
            self.stamps, self.poses = [], []
        at = bisect_left(self.stamps, stamp)
        end = at + (self.stamps[at : at + 1] == [stamp])
        self.stamps[at:end], self.poses[at:end] = [stamp], [pose]
        # One older pose stays, to interpolate from.
        old = max(bisect_left(self.stamps, stamp - memory) - 1, len(self.stamps) - _MOST_POSES)
        if old > 0:
            del self.stamps[:old], self.poses[:old]

    def at(self, stamp: int, max_gap: int, slack: float) -> np.ndarray:
        if self.fixed is not None:
            return self.fixed
        stamps, poses = self.stamps, self.poses
        after = bisect_left(stamps, stamp)
        if stamps[after : after + 1] == [stamp]:
            return matrix_of(poses[after])
        if 0 < after < len(stamps):
            early, late = stamps[after - 1 : after + 1]
            if min(stamp - early, late - stamp) <= max_gap or poses[after - 1] == poses[after]:
                share = (stamp - early) / (late - early)
                return matrix_of(between(poses[after - 1], poses[after], share))
            raise NoPose(f"{self} has a gap from {time_text(early)} to {time_text(late)}")
        end = -1 if after else 0
        if abs(stamp - stamps[end]) <= slack:
            return matrix_of(poses[end])
        kind, verb = (NotYet, "ends") if after else (NoPose, "starts")
        raise kind(f"{self} {verb} at {time_text(stamps[end])}, and {time_text(stamp)} is needed")

    def __str__(self) -> str:
        return f"the transform from {self.parent} to {self.child}"


class TransformTree:
    """Each frame has one parent: the one named last. A moving link keeps the poses of its newest
    `memory` seconds, and is interpolated up to `max_gap` seconds from one of them. It is not safe
    for several threads."""

    def __init__(self, memory: float = 30, max_gap: float = 0.5):
        self._memory, self._max_gap = round(memory * SECOND), round(max_gap * SECOND)
        self._links: dict[str, _Link] = {}

    def add(self, message: Any, static: bool = False) -> None:
        """Takes a TFMessage."""
        for pose in transforms_of(message):
            self.add_pose(pose, static)

    def add_pose(self, pose: StampedPose, static: bool = False) -> None:
        """A pose that is no rigid motion, or that lacks a frame, is ignored, as tf2 does."""
        if not is_valid(pose.pose) or "" in (pose.parent, pose.child) or pose.parent == pose.child:
            return
        link = self._links.get(pose.child)
        if static:
            self._links[pose.child] = _Link(pose.parent, pose.child, pose.matrix)
            return
        if link is None or link.parent != pose.parent or link.fixed is not None:
            link = self._links[pose.child] = _Link(pose.parent, pose.child)
        link.add(pose.stamp, pose.pose, self._memory)

    def frames(self) -> list[str]:
        return sorted({*self._links, *(link.parent for link in self._links.values())})

    def ancestors(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to its root."""
        chain = [plain_frame(frame)]
        while (link := self._links.get(chain[-1])) and link.parent not in chain:
            chain.append(link.parent)
        return chain

    def _chains(self, target: str, source: str) -> tuple[list[_Link], list[_Link]]:
        """The links from each up to the nearest frame above both."""
        ups = self.ancestors(target), self.ancestors(source)
        common = next((frame for frame in ups[0] if frame in ups[1]), None)
        if common is None:
            known = self.frames()
            places = [
                f"{up[0]} is not in tf"
                if up[0] not in known
                else f"{up[0]} is {'a root' if len(up) == 1 else 'under ' + up[-1]}"
                for up in ups
            ]
            raise NoLink(f"tf has no link from {ups[1][0]} to {ups[0][0]} ({', '.join(places)})")
        first, second = ([self._links[frame] for frame in up[: up.index(common)]] for up in ups)
        return first, second

    def is_fixed(self, target: str, source: str) -> bool:
        """Whether only static links join them. Raises NoLink if none do."""
        first, second = self._chains(target, source)
        return all(link.fixed is not None for link in first + second)

    def moved(self, target: str, source: str) -> list[str]:
        """The children of the links between them whose pose has changed. Raises NoLink."""
        first, second = self._chains(target, source)
        return [link.child for link in first + second if link.has_moved]

    def lookup(
        self, target: str, source: str, stamp: int, slack: float = 0, still_slack: float = 0
    ) -> np.ndarray:
        """target_from_source at `stamp`. Up to `slack` seconds before a link's first pose or after
        its last, that pose is taken; up to `still_slack` if the link has never moved, as when a
        fixed one is published on /tf. Raises NoLink, NoPose or NotYet."""
        ends = []
        for chain in self._chains(target, source):
            top_from_end = np.eye(4)
            for link in chain:
                seconds = slack if link.has_moved else max(slack, still_slack)
                top_from_end = link.at(stamp, self._max_gap, seconds * SECOND) @ top_from_end
            ends.append(top_from_end)
        return inverse(ends[0]) @ ends[1]
