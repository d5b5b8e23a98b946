"""A row's media: a file, base64, a folder of frames, a part of a video, or several pictures."""

import re
from base64 import b64decode
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import Any

from modbias.data.cells import LeftOut, as_text, as_texts, is_blank
from modbias.data.config import DataConfig
from modbias.data.formats.conflict_sets import is_conflict_set
from modbias.data.items import Embedded, Frames, MediaFile, OneFile, Several
from modbias.data.locating import Locator, is_folder
from modbias.data.media.decoding import MEDIA, PICTURES, VIDEOS, suffix_of
from modbias.data.segments import Segments, Video
from modbias.data.table import RawRow, RawTable, column_name
from modbias.utils.errors import InputError

MAX_PICTURES = 32
LISTS = ("images", "pictures", "photos", "files", "file_names", "videos")

KIND = r"(?:image|img|picture|photo|video|clip|frame|media|file)"
TURN = r"\d+|[a-d]|left|right|before|after"
NUMBERED = re.compile(
    rf"{KIND}(?:_?(?:path|file|name))?_?({TURN})(?:_(?:path|file|name))?|({TURN}|first|second|third|other)_{KIND}"
)
PLACES = {"a": 1, "b": 2, "c": 3, "d": 4, "first": 1, "second": 2, "third": 3, "other": 4}
PLACES |= {"left": 1, "right": 2, "before": 1, "after": 2}

SEPARATORS = re.compile(r"[|;,\n]")
# A data URI, or how JPEG, PNG, GIF, WebP and AVI, BMP, TIFF, WebM, and MP4 and HEIC start in base64.
BASE64 = re.compile(
    r"data:[\w/+.;=-]*;base64,|(?=(?:/9j/|iVBOR|R0lGOD|UklGR|Qk|SUkq|TU0A|GkXf|AAAA.{2}Z0eX)[\w+/=\s-]{40}[^.]*\Z)"
)
STILLS = PICTURES - VIDEOS


def numbered_columns(names: Collection[str]) -> list[str]:
    """Find columns such as image_1 and image_2, or left_image and right_image, in order."""
    turns = {name: match[1] or match[2] for name in names if (match := NUMBERED.fullmatch(name))}
    return sorted(turns, key=lambda name: (PLACES.get(turns[name]) or int(turns[name]), name))


class MediaCells:
    """Reads the media of a table's rows.

    Args:
        table: The rows.
        columns: The columns that may hold the media.
        numbered: Those that hold further pictures, in order.
        unused: Those that no field reads.
        config: Where the media is, and what the options say of times and groups.
    """

    def __init__(
        self,
        table: RawTable,
        columns: Sequence[str],
        numbered: Sequence[str],
        unused: Collection[str],
        config: DataConfig,
    ) -> None:
        self.table, self.columns, self.numbered, self.fps = table, columns, numbered, config.fps
        self.fps_column = column_name(config.column.get("fps", "fps"))
        try:
            self.group_pattern = re.compile(config.group_pattern) if config.group_pattern else None
        except re.error as error:
            raise InputError(f"--group-pattern is not a regular expression: {error}.") from None
        folder = config.media_dir or table.path.absolute().parent
        self.locator = Locator(folder.absolute(), (config.media_dir or table.top or folder).absolute(), self._paths)
        # What `conflicts` wrote is known to be uncut.
        own = {"start": "start", "end": "end"} if "start" in unused and is_conflict_set(table.path.parent) else {}
        self.segments = Segments(table.path, unused, own | dict(config.column), self._videos)

    def fields(self, cell: Any, row: RawRow) -> RawRow:
        """Return the item's media, and its group if that comes from the file's name."""
        media = self._media(cell, row)
        if self.segments.columns and (video := _as_video(media)):
            media = self.segments.cut(video, row)
        if not self.group_pattern:
            return {"media": media}
        name = PurePath((media.files[0] if isinstance(media, Several) else media).name).name
        if not (match := self.group_pattern.search(name)) or not (group := match[min(1, self.group_pattern.groups)]):
            raise ValueError(f"--group-pattern finds no group in the name {name!r:.80}")
        return {"media": media, "group": group}

    def _media(self, cell: Any, row: RawRow) -> MediaFile:
        """Read the media cell, and the cells of any numbered columns. It comes first, unless it is one of those."""
        files = [self._file(each) for each in _listed(self._shared.get(cell, cell) if _is_index(cell) else cell)]
        if not files:
            raise LeftOut("its list of media is empty")
        if self.numbered:
            further = [
                files[0] if _is_same(each, cell, files[0]) else self._file(each)
                for each in map(row.get, self.numbered)
                if names_media(each) or each == cell
            ]
            files = [*further, *files[1:]] if files[0] in further else files + further
        if len(files) == 1:
            if isinstance(file := files[0], Path) and suffix_of(file.name) not in MEDIA and is_folder(file):
                return Frames(file, self._fps(row))
            return file
        advice = "leave files out, or add --column more_media= to pass over numbered columns"
        if len(files) > MAX_PICTURES:
            raise LeftOut(f"it has {len(files)} pictures, and an item shows up to {MAX_PICTURES}; {advice}")
        if any(suffix_of(file.name) in VIDEOS for file in files):
            raise LeftOut(f"it has a video among {len(files)} files, and only pictures are shown together; {advice}")
        return Several(tuple(files))

    def _file(self, cell: Any) -> OneFile:
        if isinstance(cell, Embedded | Path):
            return cell
        if isinstance(cell, dict) and cell.keys() == {"bytes", "path"} and not cell["bytes"]:  # `datasets` in JSON
            cell = cell["path"]
        if not isinstance(cell, str):
            raise ValueError("'media' has the wrong type; give a path, or a list of paths")
        if start := BASE64.match(text := cell.strip()):
            return Embedded("its base64", partial(_decoded, text[start.end() :]))
        return self.locator.locate(text)

    def _fps(self, row: RawRow) -> float | None:
        if is_blank(cell := row.get(self.fps_column)):
            return self.fps
        if not re.fullmatch(r"\d{1,6}([.,]\d+)?", text := str(cell).strip()):
            raise LeftOut(f"{self.fps_column!r} is {cell!r:.40}; give the number of frames a second")
        return float(text.replace(",", "."))

    def _cells(self) -> Iterator[tuple[Any, RawRow]]:
        for _, row in self.table.rows():
            for name in [name for name in self.columns if not is_blank(row.get(name))][:1]:
                yield as_text(row[name]), row

    def _paths(self) -> Iterator[str]:
        for cell, row in self._cells():
            for each in (*_listed(cell), *filter(names_media, map(row.get, self.numbered))):
                if isinstance(each, str) and not BASE64.match(text := each.strip()):
                    yield text

    def _videos(self) -> Iterator[tuple[Video, RawRow]]:
        for cell, row in self._cells():
            with suppress(LeftOut, ValueError):  # a faulty row is named when it is read
                if video := _as_video(self._media(cell, row)):
                    yield video, row

    @cached_property
    def _shared(self) -> dict[str, Any]:
        """VLMEvalKit stores a picture once. Other rows give the `index` of the row that has it."""
        if "index" not in next(self._cells(), (None, {}))[1]:
            return {}
        wanted = {cell for cell, _ in self._cells() if _is_index(cell)}
        cells = ((str(row.get("index")), cell) for cell, row in self._cells())
        return {index: cell for index, cell in cells if index in wanted and _is_encoded(cell)}


def names_media(cell: object) -> bool:
    if isinstance(cell, str):
        return suffix_of(cell.strip()) in MEDIA or bool(BASE64.match(cell))
    return isinstance(cell, Embedded)


def _is_index(cell: object) -> bool:
    return isinstance(cell, str) and len(cell) <= 64 and suffix_of(cell) not in MEDIA


def _is_encoded(cell: object) -> bool:
    return any(isinstance(each, str) and BASE64.match(each) for each in _listed(cell))


def _decoded(text: str) -> bytes:
    return b64decode(f"{text}==", altchars=b"-_")  # the padding is often left off, and more does no harm


def _as_video(media: MediaFile) -> Video | None:
    return media if isinstance(media, Path | Embedded | Frames) and suffix_of(media.name) not in STILLS else None


def _listed(cell: Any) -> list[Any]:
    """Read a list, or a text that spells one or has a separator between the names of files."""
    if isinstance(cell, str) and SEPARATORS.search(cell) and not BASE64.match(cell):
        parts = as_texts(SEPARATORS.split(cell))
        if len(parts) > 1 and all(map(names_media, parts)):
            return parts
    return as_texts(cell)


def _is_same(other: Any, cell: Any, file: OneFile) -> bool:
    """Whether a numbered column repeats the media, perhaps without its folder."""
    if other == cell or not isinstance(other, str):
        return bool(other == cell)
    parts = PurePath(other.strip().replace("\\", "/")).parts
    return isinstance(file, Path) and file.parts[-len(parts) :] == parts
