"""Times beside a video. They either mark the part that an item is about, or record where its clip was cut from."""

import math
import re
from collections.abc import Callable, Collection
from functools import reduce
from pathlib import Path, PurePath

from modbias.data.cells import LeftOut
from modbias.data.items import Embedded, Item, MediaFile
from modbias.data.media.decoding import PICTURES, VIDEOS, UnreadableMedia, read_length
from modbias.data.options import (
    lists_options,
)
from modbias.data.table import RawRow

UNIT = r"(?:time|timestamp|ts|t|s|sec|secs|second|seconds|ms|frame|offset|idx|index)"
BOUND = re.compile(rf"(?:(?:clip|segment|video|{UNIT})_?)?(?:start|begin|(?P<end>end|stop))(?:_?\(?{UNIT}\)?){{0,2}}")
BOTH = re.compile(r"(?:time_?)?(?:timestamp|segment|span|bound|range|window)s?")
TIME = r"(\d+(?::\d\d){0,2}(?:[.,]\d+)?)"
STILLS = PICTURES - VIDEOS
FILES_OPENED = 100  # enough to tell how a table was made

KIND, TURN = r"(?:image|img|picture|photo|video|clip|frame|media|file)", r"(?:\d+|[a-d]|left|right|before|after)"
NUMBERED = re.compile(
    rf"{KIND}(?:_?(?:path|file|name))?_?{TURN}(?:_(?:path|file|name))?|(?:{TURN}|first|second|third|other)_{KIND}"
)
PLACEHOLDER = re.compile(r"<\|?(?:image|img|picture|video)[ _-]?(\d*)\|?>", re.I)


class Spans:
    def __init__(self, unused: Collection[str]) -> None:
        self.columns = [name for name in sorted(unused, reverse=True) if BOUND.fullmatch(name) or BOTH.fullmatch(name)]
        self.seen: dict[MediaFile, tuple[float, float]] = {}

    def check(self, row: RawRow, item: Item) -> None:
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


class MoreMedia:
    def __init__(self, unused: Collection[str]) -> None:
        self.columns = sorted(filter(NUMBERED.fullmatch, unused))

    def check(self, row: RawRow, item: Item) -> None:
        further = [name for name in self.columns if _is_other_media(row.get(name), item)]
        if further or _mentions_another(item):
            cause = f"{further[0]!r} holds more media" if further else "the question refers to a second picture"
            raise LeftOut(
                f"{cause}, and an item shows one file; join them into one, "
                "and add --column more_media= once that file is enough"
            )


def _is_other_media(value: object, item: Item) -> bool:
    if not isinstance(value, str):
        return isinstance(value, Embedded)
    path = PurePath(value.strip().replace("\\", "/"))
    return (
        path.suffix.lower() in PICTURES | VIDEOS and PurePath(str(item.media)).parts[-len(path.parts) :] != path.parts
    )


def _mentions_another(item: Item) -> bool:
    if not item.question or item.pair_kind:
        return False
    numbers = PLACEHOLDER.findall(" ".join([item.question, *(item.options or ())]))
    return numbers.count("") > 1 or len(set(numbers) - {""}) > 1 or not set(numbers) <= {"", "0", "1"}


def checks(unused: Collection[str], waived: Collection[str]) -> list[Callable[[RawRow, Item], None]]:
    """For what an item would lose of its row, unless --column says that the data has no such thing."""
    every = {
        ("start", "end"): Spans(unused).check,
        ("more_media",): MoreMedia(unused).check,
        ("inline_options",): _check_question,
    }
    return [check for names, check in every.items() if set(names).isdisjoint(waived)]


def _check_question(row: RawRow, item: Item) -> None:
    if item.question and not item.pair_kind and lists_options(item.question, item.options or [item.label]):
        raise ValueError(
            "the question lists its own options, which would be lettered a second time. Take them out of it and "
            "give them as 'options', or add --column inline_options= if its letters mean something else"
        )
