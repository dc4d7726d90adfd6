"""A progress bar for long calls, on a terminal or in a notebook."""

import html
import sys
import threading
import time
from typing import Any

_QUIET_SECONDS = 1.0  # a shorter call shows nothing
_REDRAW_SECONDS = 0.1
_CELLS = 24


def _in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def is_watched() -> bool:
    """Whether a person would see a bar."""
    return _in_notebook() or bool(sys.stderr and sys.stderr.isatty())


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


class Bar:
    """Use it in a `with`. It is drawn by the waiting thread itself, and gone when the call ends."""

    def __init__(self, label: str):
        self._label = label
        self._start = time.monotonic()
        self._next_drawing = self._start + _QUIET_SECONDS
        self._stage, self._first, self._fraction = "", (0.0, 0.0), 0.0
        self._width = 0
        self._display: Any = None

    def __enter__(self) -> "Bar":
        return self

    def __exit__(self, *_: object) -> None:
        if self._display:
            self._display.update({"text/plain": ""}, raw=True)
        elif self._width:
            print("\r" + " " * self._width + "\r", end="", file=sys.stderr, flush=True)

    def update(self, stage: str, fraction: float) -> None:
        """`fraction` is of the stage. It is 0 where that is not known."""
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._first, self._fraction = stage, (now, fraction), fraction
        self._fraction = fraction = max(fraction, self._fraction)
        # Other threads' bars would overwrite this one.
        if now < self._next_drawing or threading.current_thread() is not threading.main_thread():
            return
        self._next_drawing = now + _REDRAW_SECONDS
        since, done_then = self._first
        if fraction > done_then:
            left = (now - since) * (1 - fraction) / (fraction - done_then)
            self._draw(f"{fraction:4.0%} {stage}, {_duration(left)} left")
        else:
            self._draw(f"{fraction:4.0%} {stage}, {_duration(now - self._start)} so far")

    def _draw(self, words: str) -> None:
        line = f"{self._label} [{'#' * int(_CELLS * self._fraction):-<{_CELLS}}] {words}"
        if not _in_notebook():
            self._width = max(self._width, len(line))
            print(f"\r{line:{self._width}}", end="", file=sys.stderr, flush=True)
            return
        bar = f'{html.escape(self._label)} <progress value="{self._fraction}"></progress> {words}'
        shown = {"text/plain": line, "text/html": bar}
        if self._display:
            self._display.update(shown, raw=True)
        else:
            from IPython.display import display

            self._display = display(shown, raw=True, display_id=True)
