"""The times beside a video: which columns hold them, and whether they mark a part of it that is still to be cut."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache, reduce
from pathlib import Path

from modbias.data.cells import LeftOut, is_blank
from modbias.data.items import Frames, OneFile, Segment
from modbias.data.media.decoding import UnreadableMedia, read_length
from modbias.data.media.images import WHOLE, Span
from modbias.data.table import RawRow, column_name
from modbias.utils.errors import InputError

Video = OneFile | Frames

UNIT = r"(?:time|timestamp|ts|t|s|sec|secs|second|seconds|ms|frame|offset|idx|index)"
BEFORE, AFTER = rf"(?:(?:clip|segment|video|{UNIT})_?)?", rf"(?:_?\(?{UNIT}\)?){{0,2}}"
BOUND = re.compile(rf"{BEFORE}(?:start|begin|end|stop){AFTER}")
PAIRS = {"from": "to", "onset": "offset", "in": "out"}  # alone, each of these can mean something else
PAIRED = re.compile(rf"({BEFORE})({'|'.join(PAIRS)})({AFTER})")
SPAN = re.compile(r"(?:time_?)?(?:timestamp|segment|span|bound|range|window)s?")
TIMECODE = re.compile(r"(\d+:\d\d:\d\d)[:;](\d\d)")  # as video editors write times: the last number counts frames
TIME = r"(?:0 days )?(\d+:\d\d:\d\d[:;]\d\d|\d+(?::\d\d){0,2}(?:[.,]\d+)?(?:[eE][-+]?\d\d?)?)"  # pandas writes the days
ONE_TIME, TWO_TIMES = re.compile(rf"\s*{TIME} ?(?:s|secs?|seconds)?\s*"), re.compile(rf"[^\w-]*{TIME}[^\w.:]+{TIME}\W*")
SECONDS, MILLISECONDS, FRAMES = range(3)  # in order of preference
FILES_OPENED = 100  # enough to tell how a table was made


class Segments:
    """Cuts each video of a table to its row's times, unless those only say where its clip was cut from.

    Args:
        path: The table.
        unused: The columns that no field reads.
        renamed: The --column option. Times that it names are always cut to.
        videos: Starts a pass over the rows that have a video.
    """

    def __init__(
        self,
        path: Path,
        unused: Collection[str],
        renamed: Mapping[str, str],
        videos: Callable[[], Iterable[tuple[Video, RawRow]]],
    ) -> None:
        self.path, self.length = path, cache(read_length)
        named = {bound: column_name(renamed[bound]) for bound in ("start", "end") if bound in renamed}
        found = {} if "" in named.values() else _time_columns(unused, named, videos)
        self.columns = {bound: names[0] for bound, names in found.items()}
        self.has_duration = "end" not in found and "duration" in unused
        if self.columns and not named and not self._are_uncut(videos()):
            self.columns = {}
        if self.columns:  # the other bound counts even if none of its cells can be read: its rows are then named
            self.columns = dict(_bounds(unused)) | self.columns
        for bound, names in found.items():
            if self.columns and len(names) > 1:
                choices = " or ".join(f"--column {bound}={name}" for name in names)
                raise InputError(f"{path} has several columns that could be a video's {bound}. Add {choices}.")

    def cut(self, video: Video, row: RawRow) -> Video | Segment:
        with suppress(UnreadableMedia):  # it is named when it is sampled
            if (span := self._span(video, row)) != WHOLE:
                return Segment(video, *span)
        return video

    def _span(self, video: Video, row: RawRow) -> Span:
        start, end = (self._seconds(video, row, bound) for bound in ("start", "end"))
        if self.has_duration and start is not None and (duration := ONE_TIME.fullmatch(_text(row.get("duration")))):
            end = start + self._in_seconds(video, self.columns["start"], duration[1])
        if start and end and end < start:
            raise LeftOut(f"its part of the video ends at {end:g} seconds, before it starts at {start:g}")
        return start or 0.0, end or None

    def _seconds(self, video: Video, row: RawRow, bound: str) -> float | None:
        column = self.columns.get(bound, "")
        if is_blank(cell := row.get(column)) or (bound == "end" and str(cell).strip() in ("-1", "-1.0", "inf")):
            return None
        if (time := _time(cell, bound)) is None:
            raise LeftOut(f"{column!r} is {cell!r:.40}; give a time, such as 75.5 or 1:15")
        return self._in_seconds(video, column, time)

    def _in_seconds(self, video: Video, column: str, time: str) -> float:
        if code := TIMECODE.fullmatch(time):
            return self._in_seconds(video, column, code[1]) + int(code[2]) / self.length(video)[1]
        number = reduce(lambda larger, part: 60 * larger + float(part), time.replace(",", ".").split(":"), 0.0)
        if (unit := _unit(column)) == FRAMES:
            return number / self.length(video)[1]
        if isinstance(video, Frames) and not video.fps:
            raise InputError(
                f"{self.path} has times in {column!r}, and {video.name} is a folder of frames. "
                "Give their rate with --fps, or add --column start= to show each folder whole."
            )
        return number / 1000 if unit == MILLISECONDS else number

    def _are_uncut(self, videos: Iterable[tuple[Video, RawRow]]) -> bool:
        """Judge by the files: a cut clip has one span, and is about as long as that, or too short to hold it."""
        spans: dict[Video, Span] = {}
        uncut, cut = set(), set()
        for video, row in videos:
            with suppress(LeftOut, UnreadableMedia):
                start, end = span = self._span(video, row)
                if span != WHOLE and spans.setdefault(video, span) != span:
                    uncut.add(video)
                elif span != WHOLE and self.length.cache_info().currsize < FILES_OPENED:
                    seconds = self.length(video)[0]
                    if start < seconds and seconds > 1.1 * ((end or seconds) - start) + 0.5:
                        uncut.add(video)
                    elif start >= seconds or (end or 0) > 1.1 * seconds + 0.5:
                        cut.add(video)
        if uncut and 4 * len(cut) > len(uncut):
            names = " ".join(f"--column {bound}={name}" for bound, name in self.columns.items())
            raise InputError(
                f"{self.path}: the times mark a part of {min(each.name for each in uncut)}, but lie outside "
                f"{min(each.name for each in cut)}. Add {names} to cut every video, "
                "or --column start= to show each whole."
            )
        return bool(uncut)


def _time_columns(
    unused: Collection[str], named: Mapping[str, str], videos: Callable[[], Iterable[tuple[Video, RawRow]]]
) -> dict[str, list[str]]:
    """Return the columns that could hold the start and the end. Of times in several units, take one unit."""
    likely = {(bound, name) for name in unused if SPAN.fullmatch(name) for bound in ("start", "end")}
    likely |= set(_bounds(unused))
    likely = {(bound, name) for bound, name in likely if bound not in named and name not in named.values()}
    timed: set[tuple[str, str]] = set()
    for _, row in videos() if likely else ():
        for bound, name in likely - timed:
            if (TWO_TIMES if SPAN.fullmatch(name) else ONE_TIME).fullmatch(_text(row.get(name))):
                timed.add((bound, name))
        if timed == likely:
            break
    timed = {each for each in timed if BOUND.fullmatch(each[1]) or SPAN.fullmatch(each[1])} or timed
    found = defaultdict(list, {bound: [name] for bound, name in named.items()})
    for bound, name in sorted(timed):
        if _unit(name) == min(_unit(other) for each, other in timed if each == bound):
            found[bound].append(name)
    if "end" not in found and "start" in named:  # the one column may hold both
        _, first = next(iter(videos()), (None, {}))
        found |= {"end": found["start"]} if _is_pair(first.get(named["start"])) else {}
    return dict(found)


def _text(cell: object) -> str:
    return unicodedata.normalize("NFKC", str(cell))


def _bounds(columns: Collection[str]) -> list[tuple[str, str]]:
    """Return the columns that are named as a start or an end, each after its bound."""
    if plain := sorted(filter(BOUND.fullmatch, columns)):
        return [("end" if re.search("end|stop", name) else "start", name) for name in plain]
    starts = filter(None, map(PAIRED.fullmatch, sorted(columns)))
    pairs = ((start[0], start[1] + PAIRS[start[2]] + start[3]) for start in starts)
    return [each for start, end in pairs if end in columns for each in (("start", start), ("end", end))]


def _unit(column: str) -> int:
    if re.search("frame|idx|index", column):
        return FRAMES
    return MILLISECONDS if re.search("ms(?![a-z])", column) else SECONDS


def _is_pair(cell: object) -> bool:
    return not ONE_TIME.fullmatch(_text(cell)) and bool(TWO_TIMES.fullmatch(_text(cell)))


def _time(cell: object, bound: str) -> str | None:
    """Read a time, or one of the two that a cell holds."""
    if one := ONE_TIME.fullmatch(_text(cell)):
        return one[1]
    both = TWO_TIMES.fullmatch(_text(cell))
    return both and both[1 if bound == "start" else 2]
