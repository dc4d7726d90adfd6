"""tf for several threads, and the one link that the node adds to it."""

import math
import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from raymill.ros.errors import DataError, NoLink, NotYet
from raymill.ros.messages import StampedPose, transforms_of
from raymill.ros.poses import is_valid
from raymill.ros.transforms import TransformTree

_ECHOES = 1024  # of the node's own transforms, which come back to it on /tf


class Frames:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tree = TransformTree()
        self._placed_by_others: set[str] = set()
        self._own: deque[StampedPose] = deque(maxlen=_ECHOES)

    def add(self, message: Any, static: bool = False) -> None:
        """Takes a TFMessage."""
        with self._lock:
            for pose in transforms_of(message):
                may_be_echo = bool(self._own) and pose.parent == self._own[-1].parent
                if is_valid(pose.pose) and not (may_be_echo and pose in reversed(self._own)):
                    self._placed_by_others.add(pose.child)
                    self._tree.add_pose(pose, static)

    def add_own(self, pose: StampedPose, ahead: int) -> StampedPose | None:
        """Gives the transform to publish, dated so many nanoseconds ahead. None if another node
        has given the child a parent meanwhile."""
        with self._lock:
            if pose.child in self._placed_by_others:
                return None
            self._tree.add_pose(pose)
            self._own.append(replace(pose, stamp=pose.stamp + ahead))
            return self._own[-1]

    def top(self, frame: str) -> str:
        """The root of the frame's tree, but for the node's own link."""
        with self._lock:
            chain = self._tree.ancestors(frame)
            return next((each for each in chain if each not in self._placed_by_others), chain[-1])

    def lookup(self, target: str, source: str, stamp: int) -> np.ndarray:
        """target_from_source"""
        with self._lock:
            return self._tree.lookup(target, source, stamp)

    def places_around(self, frame: str, stamp: int) -> list[np.ndarray]:
        """Where the other frames that are fixed to this one are, in it."""
        places = []
        with self._lock:
            for other in set(self._tree.frames()) - {frame}:
                with suppress(DataError):
                    if not self._tree.moved(frame, other):
                        pose = self._tree.lookup(frame, other, stamp, still_slack=math.inf)
                        places.append(pose[:3, 3])
        return places

    def is_settled(self, target: str, source: str, stamp: int) -> bool:
        """False while more of tf may still make the lookup succeed."""
        try:
            self.lookup(target, source, stamp)
        except DataError as error:
            return not isinstance(error, NotYet | NoLink)
        return True
