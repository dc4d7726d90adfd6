"""What a row is, and how it is timed: as the caller waits, in turn with its peers."""

import importlib.util
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raymill import Client, Result

ROUNDS = 3


class Mismatch(Exception):
    """A result is wrong, so its time means nothing."""


def require(holds: object, finding: str) -> str:
    """The finding says what was compared and how close it came, for a success as for a failure."""
    if not holds:
        raise Mismatch(finding)
    return finding


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


@dataclass
class Timed:
    """What a peer returns if only it can say how long the work took."""

    value: Any
    ms: float


@dataclass
class Peer:
    name: str
    call: Callable[[], Any]
    compare: Callable[[Any, Any], str]  # the last results of raymill and of the peer


@dataclass
class Row:
    name: str
    title: str  # for the manual's table
    call: Callable[[], Any]  # a Result also gives the server's times
    check: Callable[[Any], str]  # the last result
    peers: Iterable[Peer] = ()
    items: int = 1  # images or frames in a call; every time is for one of them
    target_ms: float | None = None  # on a GPU
    prepare: Callable[[], object] = lambda: None  # before each of raymill's calls, not timed
    calls: int | None = None  # after the first, if a recording sets their number


@dataclass
class Bench:
    client: Client
    on_gpu: bool
    prefixes: Sequence[str]
    ct: Path | None
    compile: bool

    def wants(self, name: str) -> bool:
        """Whether a row of this name, or any in the group that it starts, is selected."""
        return not self.prefixes or any(
            name.startswith(prefix) or prefix.startswith(name + "/") for prefix in self.prefixes
        )


class _Side:
    def __init__(self, call: Callable[[], Any], prepare: Callable[[], object] = lambda: None):
        self.call, self.prepare = call, prepare
        self.times: list[float] = []
        self.stages: list[dict[str, float]] = []
        self.last: Any = None

    def run(self) -> None:
        self.prepare()
        self.last = None
        start = time.perf_counter()
        self.last = self.call()
        self.times.append(1e3 * (time.perf_counter() - start))
        if isinstance(self.last, Timed):
            self.last, self.times[-1] = self.last.value, self.last.ms
        if isinstance(self.last, Result):
            self.stages.append(self.last.timing)

    def run_for(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        self.run()
        while time.perf_counter() < end:
            self.run()

    def median(self) -> float:
        """Without the first call, which compiles."""
        return statistics.median(self.times[1:])


def first_call(peer: Peer) -> _Side | None:
    """A peer that cannot run here, as when torch.compile finds no compiler, is left out."""
    side = _Side(peer.call)
    try:
        side.run()
    except Exception as error:
        print(f"{peer.name} is left out: {type(error).__name__}: {error}", file=sys.stderr)
        return None
    return side


def measure(row: Row, seconds: float) -> dict[str, Any]:
    """The sides take turns, so that other load on the machine falls on all alike."""
    own = _Side(row.call, row.prepare)
    own.run()
    peers = [(peer, side) for peer in row.peers if (side := first_call(peer))]
    sides = [own, *(side for _, side in peers)]
    for _ in range(row.calls or 0):
        for side in sides:
            side.run()
    for _ in range(0 if row.calls else ROUNDS):
        for side in sides:
            side.run_for(seconds / ROUNDS)
    server = {
        stage: statistics.median(timing.get(stage, 0) for timing in own.stages[1:]) / row.items
        for stage in (own.stages[-1] if own.stages else ())
    }
    return {
        "title": row.title,
        "median_ms": own.median() / row.items,
        "target_ms": row.target_ms,
        "server_timing_ms": server,
        "calls": len(own.times) - 1,
        "bytes": own.last.wire_size if own.stages else 0,
        "check": row.check(own.last),
        "peers": [
            {
                "name": peer.name,
                "median_ms": side.median() / row.items,
                "check": peer.compare(own.last, side.last),
            }
            for peer, side in peers
        ],
    }
