"""A row's media: one file, or several pictures from a list or from numbered columns."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePath
from typing import Any

from modbias.data.cells import LeftOut, as_path, as_texts
from modbias.data.items import Embedded, MediaFile, OneFile, Several
from modbias.data.media.decoding import MEDIA, VIDEOS

MAX_PICTURES = 32
LISTS = ("images", "pictures", "photos", "files", "file_names")

KIND = r"(?:image|img|picture|photo|video|clip|frame|media|file)"
TURN = r"\d+|[a-d]|left|right|before|after"
NUMBERED = re.compile(
    rf"{KIND}(?:_?(?:path|file|name))?_?({TURN})(?:_(?:path|file|name))?|({TURN}|first|second|third|other)_{KIND}"
)
PLACES = {"a": 1, "b": 2, "c": 3, "d": 4, "first": 1, "second": 2, "third": 3, "other": 4}
PLACES |= {"left": 1, "right": 2, "before": 1, "after": 2}


def numbered_columns(names: Collection[str]) -> list[str]:
    """Find columns such as image_1 and image_2, or left_image and right_image, in order."""
    turns = {name: match[1] or match[2] for name in names if (match := NUMBERED.fullmatch(name))}
    return sorted(turns, key=lambda name: (PLACES.get(turns[name]) or int(turns[name]), name))


def names_media(cell: object) -> bool:
    return isinstance(cell, Embedded) or (isinstance(cell, str) and _suffix(cell) in MEDIA)


def as_media(cell: Any, numbered: Sequence[Any], folder: Path) -> MediaFile:
    """Read the media cell, and the cells of any `numbered` columns. It comes first, unless it is one of those."""
    files = [_as_file(each, folder) for each in _listed(cell)]
    if not files:
        raise LeftOut("its list of media is empty")
    further = [
        files[0] if _is_same(each, cell, files[0]) else _as_file(each, folder)
        for each in numbered
        if names_media(each) or each == cell
    ]
    files = [*further, *files[1:]] if files[0] in further else files + further
    if len(files) == 1:
        return files[0]
    advice = "leave files out, or add --column more_media= to pass over numbered columns"
    if len(files) > MAX_PICTURES:
        raise LeftOut(f"it has {len(files)} pictures, and an item shows up to {MAX_PICTURES}; {advice}")
    if any(_suffix(file.name) in VIDEOS for file in files):
        raise LeftOut(f"it has a video among {len(files)} files, and only pictures are shown together; {advice}")
    return Several(tuple(files))


def _listed(cell: Any) -> list[Any]:
    """Read a list, or a text that spells one or has a separator between the names of files."""
    if isinstance(cell, str):
        parts = as_texts(re.split(r"[|;,\n]", cell))
        if len(parts) > 1 and all(map(names_media, parts)):
            return parts
    return as_texts(cell)


def _as_file(cell: Any, folder: Path) -> OneFile:
    if isinstance(cell, Embedded | Path):
        return cell
    if not isinstance(cell, str):
        raise ValueError("'media' has the wrong type; give a path, or a list of paths")
    return as_path(cell, folder)


def _is_same(other: Any, cell: Any, file: OneFile) -> bool:
    """Whether a numbered column repeats the media, perhaps without its folder."""
    if other == cell or not isinstance(other, str):
        return bool(other == cell)
    parts = PurePath(other.strip().replace("\\", "/")).parts
    return isinstance(file, Path) and file.parts[-len(parts) :] == parts


def _suffix(name: str) -> str:
    return PurePath(name.strip()).suffix.lower()
