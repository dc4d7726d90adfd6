"""The blocks that a connection has lent to its server: which to use next, and how many to keep."""

import sys
import time
from collections.abc import Callable

from raymill import cuda, errors, memory
from raymill.memory import Block, HostBlock

# Sends a method and a target, then a descriptor unless that is -1. Raises the server's refusal.
Ask = Callable[[str, str, int], None]

_LARGEST_ON_HOST = 1 << 30
_SMALLEST_BLOCK = 256 << 10
_LARGEST_STEP = 16 << 20
_MOST_HELD = 8
_MOST_SPARE = 6
# A new block takes milliseconds to pin. So the results of a caller who keeps them all are copied,
# and only a block that has been held this long is replaced.
_LONG_HELD_SECONDS = 0.25
_LONGEST_UNUSED_SECONDS = 20


def _size_class(size: int) -> int:
    """Coarse, so that sizes which follow the data keep finding their block."""
    if size > _LARGEST_STEP:
        return -(-size // _LARGEST_STEP) * _LARGEST_STEP
    return max(_SMALLEST_BLOCK, 1 << (size - 1).bit_length())


class Loans:
    def __init__(self) -> None:
        self._blocks: dict[int, Block] = {}  # by the number that the server knows
        self._refused_size = _LARGEST_ON_HOST + 1
        self._crowded = False
        self._trimmed_at = time.monotonic()

    def close(self) -> None:
        blocks, self._blocks = self._blocks, {}
        for block in blocks.values():
            block.retire()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():  # by then, the modules that closing needs may be gone
            self.close()

    def _held(self) -> list[int]:
        return [number for number, block in self._blocks.items() if block.is_held()]

    def may_lease(self) -> bool:
        self._crowded = len(self._blocks) > _MOST_HELD and len(self._held()) >= _MOST_HELD
        return not self._crowded

    def _drop(self, ask: Ask, numbers: list[int]) -> None:
        for number in numbers:
            self._blocks.pop(number).retire()
            ask("DELETE", f"/v1/memory/{number}", -1)

    def _by_age(self, numbers: list[int]) -> list[int]:
        return sorted(numbers, key=lambda number: self._blocks[number].used_at)

    def _drop_long_held(self, ask: Ask) -> None:
        self._crowded = False
        oldest = self._by_age(self._held())[:1]
        if oldest and time.monotonic() - self._blocks[oldest[0]].used_at > _LONG_HELD_SECONDS:
            self._drop(ask, oldest)

    def trim(self, ask: Ask) -> None:
        """Drops the blocks that no call has needed since the last time."""
        if (now := time.monotonic()) - self._trimmed_at > _LONGEST_UNUSED_SECONDS:
            since, self._trimmed_at = self._trimmed_at, now
            self._drop(ask, [key for key, block in self._blocks.items() if block.used_at < since])

    def _make_room(self, ask: Ask, busy: list[int], spare: int) -> None:
        self._drop(ask, [number for number, block in self._blocks.items() if block.retired])
        held = self._held()
        free = [number for number in self._blocks if number not in held and number not in busy]
        self._drop(ask, self._by_age(held)[:-_MOST_HELD])
        self._drop(ask, self._by_age(free)[: max(0, len(free) - spare)])

    def _lend(self, ask: Ask, gpu: int | None, size: int) -> int:
        block = HostBlock(size) if gpu is None else cuda.CudaBlock(gpu, size)
        number = min(set(range(len(self._blocks) + 1)) - set(self._blocks))
        device = "" if gpu is None else f"&device={cuda.gpu(gpu).uuid}"
        ask("PUT", f"/v1/memory/{number}?size={block.size}{device}", block.descriptor)
        self._blocks[number] = block
        return number

    def _find(self, gpu: int | None, size: int, busy: list[int]) -> int | None:
        """The smallest that will do."""
        best, best_size = None, sys.maxsize
        with memory.lock:
            for number, block in self._blocks.items():
                fits = block.size < best_size and block.gpu == gpu and block.suits(size)
                if fits and number not in busy and not block.is_held() and not block.retired:
                    best, best_size = number, block.size
        return best

    def take(
        self, ask: Ask, gpu: int | None, size: int, busy: list[int]
    ) -> tuple[int, Block] | None:
        """A block that is neither held nor among a request's `busy` ones, which it joins. None if
        host memory cannot be had, since the socket will do. For a GPU's, the reason is raised."""
        if self._crowded:
            self._drop_long_held(ask)
        number = self._find(gpu, size, busy)
        if number is None:
            size = _size_class(size)
            if gpu is None and size >= self._refused_size:
                return None
            self._make_room(ask, busy, _MOST_SPARE)
            try:
                number = self._lend(ask, gpu, size)
            except (errors.Error, MemoryError) as error:
                if isinstance(error, errors.Unauthorized | errors.Busy):
                    raise
                self._make_room(ask, busy, 0)
                if gpu is not None:
                    raise errors.NoCuda(str(error)) from None
                self._refused_size = size
                return None
        busy.append(number)
        self._blocks[number].prepare()
        return number, self._blocks[number]
