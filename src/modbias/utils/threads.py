"""Working ahead in threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

MOST_WORKERS = 8  # more would only wait for the interpreter


def worker_count() -> int:
    """Threads for work that mostly runs outside Python."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_WORKERS)


def map_ahead(work: Callable[[T], R], inputs: Iterable[T], ahead: int, workers: int | None = None) -> Iterator[R]:
    """Yield the results in order, while threads work on the next `ahead` inputs. By default each has a thread."""
    pool = ThreadPoolExecutor(workers or ahead)
    try:
        pending: deque[Future[R]] = deque()
        for each in inputs:
            pending.append(pool.submit(work, each))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
