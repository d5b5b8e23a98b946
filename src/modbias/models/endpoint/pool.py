"""One pool of threads for a whole stream of work."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from queue import SimpleQueue
from threading import Event, Lock, local
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

QUEUED = 2  # jobs handed out for each thread, so that one is waiting whenever a thread comes free

_thread = local()


class Task(Generic[T, R]):
    """Jobs that run side by side. The thread that ends the last one turns their results into the task's outputs."""

    def __init__(self, jobs: Sequence[Callable[[], T]], finish: Callable[[list[T]], Iterable[R]]) -> None:
        self.jobs, self._finish = jobs, finish
        self._results: dict[int, T] = {}
        self._lock = Lock()

    def run(self, index: int) -> list[R]:
        result = self.jobs[index]()
        with self._lock:
            self._results[index] = result
            if len(self._results) < len(self.jobs):
                return []
        return list(self._finish([self._results[each] for each in range(len(self.jobs))]))


def as_finished(tasks: Iterable[Task[T, R]], threads: int) -> Iterator[R]:
    """Start the jobs in order, and yield each task's outputs once it is done. A slow task holds up no other."""
    ended: SimpleQueue[list[R] | BaseException] = SimpleQueue()
    unread = 0

    def read(until: int) -> Iterator[R]:
        nonlocal unread
        while unread > until or not ended.empty():
            outputs = ended.get()
            unread -= 1
            if isinstance(outputs, BaseException):
                raise outputs
            yield from outputs

    abandoned = Event()
    # Its threads are daemons, so that Ctrl-C does not wait for a server that hangs.
    with ThreadPool(threads, setattr, (_thread, "abandoned", abandoned)) as pool:
        try:
            for task in tasks:
                for index in range(len(task.jobs)):
                    pool.apply_async(task.run, [index], callback=ended.put, error_callback=ended.put)
                unread += len(task.jobs)
                yield from read(until=QUEUED * threads - 1)
            yield from read(until=0)
        finally:
            abandoned.set()


@contextmanager
def abandoned_with(event: Event) -> Iterator[None]:
    """Let `event` end the job that this thread is about to do."""
    _thread.abandoned = event
    try:
        yield
    finally:
        del _thread.abandoned


def stop_if_abandoned() -> None:
    """End the present job if nobody waits for it any more, as after Ctrl-C. Outside a pool, do nothing."""
    if hasattr(_thread, "abandoned") and _thread.abandoned.is_set():
        raise CancelledError
