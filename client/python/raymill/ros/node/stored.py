"""A scene or a heightmap on a server that may lose it."""

import contextlib
from collections.abc import Callable
from typing import Any

from raymill import errors
from raymill.operations import Resource
from raymill.result import Result
from raymill.ros.node.log import Log


class Stored:
    """One thread opens and changes it. Others read the counters, to learn what is new."""

    def __init__(self, resource: Resource[Result], is_kept: bool, log: Log):
        self._resource, self._is_kept, self._log = resource, is_kept, log
        self._title = f"the {type(resource).__name__.lower()} {resource.name}"
        self.is_open = False
        self.openings = 0  # after each, the server's versions may count anew
        self.changes = 0
        self.stamp = 0  # of the last change

    def open(self, create: Callable[[], Result]) -> dict[str, Any]:
        """Gives its description."""
        description = None
        if self._is_kept:
            with contextlib.suppress(errors.NotFound):
                description = self._resource.describe().summary
                self._log.info(f"continuing {self._title}, with the settings that it was made with")
        description = description or create().summary
        self.is_open = True
        self.openings += 1
        return description

    def note_change(self, stamp: int) -> None:
        self.stamp = stamp
        self.changes += 1

    def note_loss(self) -> None:
        self.is_open = False
        self._log.warning(f"the server no longer has {self._title}, so an empty one begins")

    def close(self) -> None:
        if self.openings and not self._is_kept:
            with contextlib.suppress(errors.NotFound):
                self._resource.delete()
