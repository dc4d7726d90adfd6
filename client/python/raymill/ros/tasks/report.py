"""What the command tells its user, on standard error."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from raymill.progress import Bar, is_watched


class Report:
    """Use it in a `with`. Any thread may warn."""

    def __init__(self, quiet: bool):
        self._quiet = quiet
        self._bar = Bar("raymill-ros") if is_watched() and not quiet else None
        self._lock = threading.Lock()
        self._kinds: set[str] = set()
        self._ignored: tuple[str, ...] = ()
        self._notes: list[str] = []
        self._has_begun = False
        self.warnings: list[str] = []

    def __enter__(self) -> "Report":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        """Takes the progress bar away, until the next step."""
        if self._bar:
            self._bar.__exit__()

    def say(self, text: str) -> None:
        self.clear()
        print(f"raymill-ros: {printable(text)}", file=sys.stderr, flush=True)

    def note(self, text: str) -> None:
        """Notes wait for `begin`, so that a bag which is refused gets only its one line."""
        if not self._quiet:
            self._notes.append(text)
        if self._has_begun:
            self.begin()

    def begin(self) -> None:
        self._has_begun = True
        while self._notes:
            self.say(self._notes.pop(0))

    def warn(self, text: str) -> None:
        """Of warnings that differ only in their numbers, the first is shown."""
        kind = re.sub(r"(?<![\w/])[-\d.]+", "", text)
        with self._lock:
            if kind not in self._kinds and not text.startswith(self._ignored):
                self._kinds.add(kind)
                self.warnings.append(text)
                self.say(f"warning: {text}")

    @contextmanager
    def ignoring(self, start: str) -> Iterator[None]:
        self._ignored = (start,)
        try:
            yield
        finally:
            self._ignored = ()

    def step(self, stage: str, fraction: float = 0) -> None:
        if self._bar:
            self._bar.update(stage, min(max(fraction, 0), 1))


def printable(text: str) -> str:
    """Names come from the bag, and may hold a terminal's control characters."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
