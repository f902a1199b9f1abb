"""Working ahead of the consumer on several threads, in bounded memory."""

import gc
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetched(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, load: Callable[[Item], float] = lambda _: 0
) -> Iterator[Result]:
    """`map(work, items)`, a few items ahead, and fewer while their `load` adds up to over 1.

    `Executor.map` would hold every result at once.
    """
    if threads < 1:
        yield from map(work, items)
        return
    pending: deque[tuple[Future[Result], float]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append((pool.submit(work, item), load(item)))
            while len(pending) > threads or sum(share for _, share in pending) > 1:
                yield pending.popleft()[0].result()
        while pending:
            yield pending.popleft()[0].result()


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """For work that makes millions of small objects, which the collector would search again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
