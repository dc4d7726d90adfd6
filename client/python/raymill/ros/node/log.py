"""Log lines that do not flood: a fault of one frame is most often a fault of every frame."""

import math
import re
import time
from collections.abc import Callable

_QUIET_SECONDS = 10
_MOST_KINDS = 256


class Log:
    """`write` takes "info", "warning" or "error", and a line."""

    def __init__(self, write: Callable[[str, str], None]):
        self._write = write
        self._written: dict[str, float] = {}

    def info(self, text: str) -> None:
        self._say("info", text)

    def all_clear(self, text: str) -> None:
        """Is always written, or the log's last word could be of a fault that has passed."""
        self._write("info", text)

    def warning(self, text: str) -> bool:
        """False if the line was held back. So for `error`."""
        return self._say("warning", text)

    def error(self, text: str) -> bool:
        return self._say("error", text)

    def _say(self, level: str, text: str) -> bool:
        """Lines that differ only in their numbers and request ids count as one."""
        kind, now = re.sub(r"\(request \S+\)|(?<![\w/])\d[\d.]*", "", text), time.monotonic()
        if now - self._written.get(kind, -math.inf) < _QUIET_SECONDS:
            return False
        if len(self._written) >= _MOST_KINDS:
            self._written.clear()
        self._written[kind] = now
        # A frame's name is the sender's text, and must not start a line of its own.
        self._write(level, "".join(each if each.isprintable() else " " for each in text))
        return True
