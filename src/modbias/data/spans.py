"""Times beside a video. They either mark the part that an item is about, or record where its clip was cut from."""

import math
import re
from collections.abc import Collection
from functools import reduce
from pathlib import Path

from modbias.data.items import Item, MediaFile
from modbias.data.media.decoding import PICTURES, VIDEOS, UnreadableMedia, read_length
from modbias.data.table import Row

UNIT = r"(?:time|timestamp|ts|t|s|sec|secs|second|seconds|ms|frame|offset|idx|index)"
BOUND = re.compile(rf"(?:(?:clip|segment|video|{UNIT})_?)?(?:start|begin|(?P<end>end|stop))(?:_?\(?{UNIT}\)?){{0,2}}")
BOTH = re.compile(r"(?:time_?)?(?:timestamp|segment|span|bound|range|window)s?")
TIME = r"(\d+(?::\d\d){0,2}(?:[.,]\d+)?)"
STILLS = PICTURES - VIDEOS
FILES_OPENED = 100  # enough to tell how a table was made


class Spans:
    def __init__(self, unused: Collection[str]) -> None:
        self.columns = [name for name in sorted(unused, reverse=True) if BOUND.fullmatch(name) or BOTH.fullmatch(name)]
        self.seen: dict[MediaFile, tuple[float, float]] = {}

    def check(self, row: Row, item: Item) -> None:
        if not self.columns or Path(item.media.name).suffix.lower() in STILLS:
            return
        times = {name: found for name in self.columns if (found := _times(name, str(row.get(name))))}
        start = max((start for start, _ in times.values()), default=0.0)
        end = min((end for _, end in times.values()), default=math.inf)
        if times and self._is_uncut(item.media, start, end, unit=next(iter(times))):
            raise ValueError(
                f"the times in {' and '.join(map(repr, times))} mark a part of the video, but it is shown whole. "
                "Give each item a file that is cut to its part, or add --column start= if the whole file is right"
            )

    def _is_uncut(self, file: MediaFile, start: float, end: float, unit: str) -> bool:
        if file in self.seen:
            return self.seen[file] != (start, end)
        self.seen[file] = start, end
        if len(self.seen) > FILES_OPENED or not (length := _length(file)):
            return False
        seconds, rate = length
        per_second = rate if re.search("frame|idx|index", unit) else 1000 if "ms" in unit else 1
        start, end = start / per_second, end / per_second
        # A cut clip is about as long as its span, or too short to hold it.
        return start < seconds and seconds > 1.1 * (end - start if end < math.inf else seconds - start) + 0.5


def _times(column: str, cell: str) -> tuple[float, float] | None:
    """The start and the end, as far as this cell bounds them."""
    if not (bound := BOUND.fullmatch(column)):
        both = re.fullmatch(rf"[^\w-]*{TIME}[^\w.:]+{TIME}\W*", cell)
        return (_number(both[1]), _number(both[2])) if both else None
    if not (time := re.fullmatch(rf"\s*{TIME} ?s?\s*", cell)):
        return None
    return (0.0, _number(time[1]) or math.inf) if bound["end"] else (_number(time[1]), math.inf)


def _number(time: str) -> float:
    return reduce(lambda larger, part: 60 * larger + float(part), time.replace(",", ".").split(":"), 0.0)


def _length(file: MediaFile) -> tuple[float, float] | None:
    try:
        return read_length(file)
    except UnreadableMedia:  # it is named when it is sampled
        return None
