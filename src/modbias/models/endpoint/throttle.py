"""Keeping to a server's rate limit, with all threads together."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition
from time import monotonic, sleep

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0  # seconds, unless the server names its own
PATIENCE = 600.0  # seconds of pauses with no request let through
# A refusal takes 1 from the window. A reply adds a little, and more the longer there has been no refusal.
GROWTH, MOST_GROWTH = 0.004, 0.25
CALM = 4  # after a pause, the window does not grow for this many times as long, since each try may cost another
SPREAD = 0.8  # the share of a reply's time over which a window's requests start
SMOOTHING = 0.1


class Throttle:
    """Finds how many requests a server takes at once, as TCP's congestion window does, and waits when it is told to."""

    def __init__(self, most: int) -> None:
        self.most, self.window = most, float(most)
        self._changed, self._in_flight, self._streak = Condition(), 0, 0
        self._until = self._pause = self._paused = 0.0
        self._calm_until = self._next_start = self._latency = 0.0

    @contextmanager
    def turn(self) -> Iterator[float]:
        """Wait until a request may start, and give the time at which it does."""
        while (delay := self._enter()) > 0:
            sleep(delay)
        try:
            yield monotonic()
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    def accepted(self, started: float) -> None:
        with self._changed:
            now, self._pause, self._paused = monotonic(), 0.0, 0.0
            self._latency += (now - started - self._latency) * (SMOOTHING if self._latency else 1)
            if now >= self._calm_until:
                self._streak += 1
                self.window = min(self.window + min(GROWTH * self._streak, MOST_GROWTH), self.most)

    def refused(self, started: float, retry_after: float | None) -> bool:
        """Slow down, and say whether to try again. Requests that were refused together share one pause."""
        with self._changed:
            self.window, self._streak = max(self.window - 1, 1), 0
            is_waiting = self._in_flight > 1 and not retry_after  # for another request to end
            if is_waiting or started < self._until:
                return True
            pause = max(retry_after or FIRST_PAUSE, min(2 * self._pause, LONGEST_PAUSE))
            if self._paused + pause > PATIENCE:
                return False
            self._until, self._pause, self._paused = monotonic() + pause, pause, self._paused + pause
            self._calm_until = self._until + min(CALM * pause, LONGEST_PAUSE)
            return True

    def _enter(self) -> float:
        """Take a place in the window, or return the seconds until one may be taken."""
        with self._changed:
            self._changed.wait_for(lambda: self._in_flight + 1 <= self.window)
            if (delay := max(self._until, self._next_start) - (now := monotonic())) <= 0:
                self._in_flight += 1
                if 2 <= self.window < self.most:  # a burst can break a limit that the same rate would keep
                    self._next_start = now + SPREAD * self._latency / self.window
            return delay
