"""What one request may hold, and what all of them may hold together."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

from modbias.serving.errors import Refusal

BODY_BYTES = 32 * 2**20
BODY_SECONDS = 60
JSON_VALUES = 250_000  # parsed, a body of empty lists would take many times its own size
PARTS = 128
PICTURES = 64
PIXELS = 64_000_000  # of a request's pictures together
SIDE = 16_384
CHARACTERS = 200_000
PLACEHOLDERS = 16  # in a request's own template, where each repeats a text
LOCAL_TOKENS = 2048  # unless --max-tokens says otherwise: a local model's batch lasts as long as its longest reply

REQUESTS = 128
MEMORY = 2**30  # bytes, for bodies and decoded pixels
COPIES = 4  # of a body: as sent, as parsed, and its pictures as files and as URLs


def too_large(limit: int, what: str) -> Refusal:
    return Refusal(f"A request may have at most {limit:,} {what}.", status=413, code="request_too_large")


def require_at_most(limit: int, found: int, what: str) -> None:
    if found > limit:
        raise too_large(limit, what)


class Capacity:
    """Counts the requests in progress and their memory. One that does not fit is refused at once."""

    def __init__(self) -> None:
        self._lock, self._requests, self._bytes = Lock(), 0, 0

    @contextmanager
    def admit(self) -> Iterator[Callable[[int], None]]:
        """Take a place, and give a function with which to reserve bytes until the place is given up."""
        reserved = 0

        def reserve(size: int) -> None:
            nonlocal reserved
            self._add(0, size)
            reserved += size

        self._add(1, 0)
        try:
            yield reserve
        finally:
            self._add(-1, -reserved)

    def _add(self, requests: int, size: int) -> None:
        with self._lock:
            if self._requests + requests > REQUESTS or self._bytes + size > MEMORY:
                raise Refusal("The server has as much work as it can hold. Try again.", status=429, code="queue_full")
            self._requests += requests
            self._bytes += size
