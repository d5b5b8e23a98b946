"""Sampling evenly in time."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

from PIL import Image

Clip = tuple[Iterator[Image.Image], float]  # frames as they are decoded, and the length in seconds: 0 for a still


def moments(length: float, count: int) -> list[float]:
    """The middles of `count` equal spans."""
    return [(index + 0.5) * (length / count) for index in range(count)]


def on_show(starts: Sequence[float], end: float, count: int) -> list[int]:
    """The frame on show at each of `count` moments."""
    if len(starts) == 1:
        return [0]
    return [bisect_right(starts, starts[0] + moment) - 1 for moment in moments(end - starts[0], count)]
