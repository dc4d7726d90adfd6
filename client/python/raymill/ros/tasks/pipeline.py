"""Keeps the server busy while the bag is read."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def in_order(
    work: Callable[[Item], Answer], items: Iterable[Item], threads: int = 1
) -> Iterator[Answer]:
    """As `map`, with the work in other threads, and only a few items taken ahead."""
    pool, pending = ThreadPoolExecutor(threads), deque[Future[Answer]]()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batches(
    items: Iterable[Item], size: int, kind: Callable[[Item], object] = lambda _: None
) -> Iterator[list[Item]]:
    """Up to `size` items at a time, all of one kind."""
    batch: list[Item] = []
    for item in items:
        if batch and kind(item) != kind(batch[0]):
            yield batch
            batch = []
        batch.append(item)
        if len(batch) == size:
            yield batch
            batch = []
    if batch:
        yield batch
