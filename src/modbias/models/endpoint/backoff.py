"""Waiting out a rate limit, with all threads together."""

from threading import Lock
from time import monotonic, sleep

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0  # seconds, unless the server names its own
PATIENCE = 600.0  # seconds of pauses with no request let through


class Backoff:
    def __init__(self) -> None:
        self._lock = Lock()
        self._until = self._pause = self._paused = 0.0

    def wait(self) -> float:
        """Sit out the present pause, and return its end."""
        while (left := (until := self._until) - monotonic()) > 0:
            sleep(left)
        return until

    def extend(self, waited_until: float, retry_after: float | None) -> bool:
        """After a refusal: whether to try again. Requests that were refused together count once."""
        with self._lock:
            if waited_until == self._until:
                pause = max(retry_after or FIRST_PAUSE, min(2 * self._pause, LONGEST_PAUSE))
                if self._paused + pause > PATIENCE:
                    return False
                self._until, self._pause, self._paused = monotonic() + pause, pause, self._paused + pause
            return True

    def reset(self) -> None:
        with self._lock:
            self._pause = self._paused = 0.0
