"""Catching rows that an item would misrepresent: a part of a video, a missing picture or inline options."""

import math
import re
from collections.abc import Collection
from functools import reduce
from pathlib import PurePath

from modbias.data.cells import LeftOut
from modbias.data.items import Item, OneFile, Several
from modbias.data.media.decoding import PICTURES, VIDEOS, UnreadableMedia, read_length
from modbias.data.options import lists_options
from modbias.data.table import RawRow

UNIT = r"(?:time|timestamp|ts|t|s|sec|secs|second|seconds|ms|frame|offset|idx|index)"
BOUND = re.compile(rf"(?:(?:clip|segment|video|{UNIT})_?)?(?:start|begin|(?P<end>end|stop))(?:_?\(?{UNIT}\)?){{0,2}}")
SPAN = re.compile(r"(?:time_?)?(?:timestamp|segment|span|bound|range|window)s?")
TIME = r"(\d+(?::\d\d){0,2}(?:[.,]\d+)?)"
STILLS = PICTURES - VIDEOS
FILES_OPENED = 100  # enough to tell how a table was made

PLACEHOLDER = re.compile(r"<\|?(?:image|img|picture|video)[ _-]?(\d{0,4})\|?>", re.I)


class RowChecks:
    """The checks for one table. Each is waived by naming it in --column, as in `--column start=`."""

    def __init__(self, unused: Collection[str], waived: Collection[str]) -> None:
        self.waived = waived
        self.time_columns = sorted([*filter(BOUND.fullmatch, unused), *filter(SPAN.fullmatch, unused)], reverse=True)
        self.spans: dict[OneFile, tuple[float, float]] = {}

    def check(self, row: RawRow, item: Item) -> None:
        """Raise `LeftOut` to skip the row, or `ValueError` to refuse it."""
        if self.time_columns and "start" not in self.waived and "end" not in self.waived:
            self._check_times(row, item)
        if "more_media" not in self.waived:
            _check_placeholders(item)
        is_checked = "inline_options" not in self.waived and not item.pair_kind
        if is_checked and item.question and lists_options(item.question, item.options or [item.label]):
            raise ValueError(
                "the question lists its own options, which would be lettered a second time. Take them out of it and "
                "give them as 'options', or add --column inline_options= if its letters mean something else"
            )

    def _check_times(self, row: RawRow, item: Item) -> None:
        """Refuse times that mark a part of the video. Those that record where its clip was cut from are fine."""
        if isinstance(item.media, Several) or PurePath(item.media.name).suffix.lower() in STILLS:
            return
        times = {name: found for name in self.time_columns if (found := _span(name, str(row.get(name))))}
        start = max((start for start, _ in times.values()), default=0.0)
        end = min((end for _, end in times.values()), default=math.inf)
        if times and self._is_uncut(item.media, start, end, unit=next(iter(times))):
            raise ValueError(
                f"the times in {' and '.join(map(repr, times))} mark a part of the video, but it is shown whole. "
                "Give each item a file that is cut to its part, or add --column start= if the whole file is right"
            )

    def _is_uncut(self, file: OneFile, start: float, end: float, unit: str) -> bool:
        if file in self.spans:
            return self.spans[file] != (start, end)
        self.spans[file] = start, end
        if len(self.spans) > FILES_OPENED:
            return False
        try:
            seconds, rate = read_length(file)
        except UnreadableMedia:  # it is named when it is sampled
            return False
        if re.search("frame|idx|index", unit):
            start, end = start / rate, end / rate
        elif "ms" in unit:
            start, end = start / 1000, end / 1000
        # A cut clip is about as long as its span, or too short to hold it.
        return start < seconds and seconds > 1.1 * (end - start if end < math.inf else seconds - start) + 0.5


def _span(column: str, cell: str) -> tuple[float, float] | None:
    """Read a start and an end, as far as this cell bounds them."""
    if not (bound := BOUND.fullmatch(column)):
        both = re.fullmatch(rf"[^\w-]*{TIME}[^\w.:]+{TIME}\W*", cell)
        return (_number(both[1]), _number(both[2])) if both else None
    if not (time := re.fullmatch(rf"\s*{TIME} ?s?\s*", cell)):
        return None
    return (0.0, _number(time[1]) or math.inf) if bound["end"] else (_number(time[1]), math.inf)


def _number(time: str) -> float:
    return reduce(lambda larger, part: 60 * larger + float(part), time.replace(",", ".").split(":"), 0.0)


def _check_placeholders(item: Item) -> None:
    """Leave out a question that refers to more pictures than its item has."""
    if not item.question or item.pair_kind:
        return
    marks = PLACEHOLDER.findall(" ".join([item.question, *(item.options or ())]))
    numbers = [int(mark) for mark in marks if mark]
    needed = max(marks.count(""), max(numbers, default=0) + (0 in numbers))
    if needed > (given := len(item.media.files) if isinstance(item.media, Several) else 1):
        raise LeftOut(
            f"the question refers to {needed} pictures, and the item has {given}; "
            "list them all as its media, or add --column more_media= if these are enough"
        )
