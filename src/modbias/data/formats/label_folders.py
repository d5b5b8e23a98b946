"""A folder per label, or one of media alone. A text file with a media file's name holds what is said of it."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from modbias.data.benchmarks.files import is_hidden, walk
from modbias.data.labels import folder_labels
from modbias.data.media.decoding import MEDIA
from modbias.data.parts import SPLIT_WORDS
from modbias.data.table import RawRow, RawTable, read_lines
from modbias.utils.errors import InputError

FOLDER = "folder"  # the column that --column names to say that the folders are labels, whatever they look like
CONTAINERS = {"images", "videos", "clips", "media", "data"}
NO_LABEL = "no_label"  # where CVAT exports the pictures that have no tag
OUTPUT_MARKS = (".modbias-*", "modbias.json", "modbias-*.json", "answers.sqlite")


def label_folders_table(folder: Path, *, confirmed: bool, split: str | None = None) -> RawTable:
    """Read a folder per label, or one `split` in each. Refuse folders that look like splits, unless `confirmed`."""
    places = sorted(path for path in folder.absolute().iterdir() if path.is_dir() and not is_hidden(path.name))
    media = {place: walk(place, MEDIA, is_output) for place in places}
    files = {
        place: found
        for place, paths in media.items()
        if (found := [path for path in paths if split in (None, path.parent.name.lower())])
    }
    go_on = f"If these folders are the labels, add --column label={FOLDER}."
    if not (confirmed or split) and (splits := _splits(files)):
        names = " or ".join(str(folder / split.relative_to(folder.absolute())) for split in splits[:10])
        raise InputError(f"{folder} seems to hold splits, since the same folders recur in them. Give {names}. {go_on}")
    # "train" alone can be a vehicle.
    if len(files) < 2 or (
        not confirmed and sum(place.name.lower() in {*SPLIT_WORDS, *CONTAINERS} for place in files) > 1
    ):
        raise InputError(
            f"{folder} holds no manifest, and is not a folder per label (its folders with media: "
            f"{', '.join(place.name for place in list(files)[:10]) or 'none'}). "
            f"Give a manifest, or a folder whose own folders are the labels.{f' {go_on}' if len(files) > 1 else ''}"
        )
    column = FOLDER if confirmed else "label"
    labels = folder_labels(place.name for place in files) | {NO_LABEL: ""}
    rows = [
        _row(path, folder, _text_beside(path), {column: labels[place.name]})
        for place, paths in files.items()
        for path in paths
    ]
    return RawTable(folder, lambda: rows)


def plain_folder_table(folder: Path, *, confirmed: bool) -> RawTable | None:
    """Read media without labels. Return None for none, or for folders that could be labels, unless `confirmed`."""
    top = folder.absolute()
    files = list(walk(top, MEDIA, lambda place: place != top and is_output(place)))
    if not files or (not confirmed and len({path.parent for path in files} - {top}) > 1):
        return None
    rows = [_row(path, folder, ["".join(_text_beside(path))], {}) for path in files]
    return RawTable(folder, lambda: rows)


def is_output(folder: Path) -> bool:
    """Whether modbias wrote a folder. Those hold pictures too, and by default lie in the current folder."""
    return any(any(folder.glob(mark)) for mark in OUTPUT_MARKS)


def recurring_splits(places: Iterable[Path]) -> list[Path]:
    return _splits({place.absolute(): list(walk(place, MEDIA, is_output)) for place in places})


def _splits(files: dict[Path, list[Path]]) -> list[Path]:
    """Return the splits, if the folders mostly hold folders of the same names, which then are the labels."""
    inner = {place: Counter(path.parent for path in paths if path.parent != place) for place, paths in files.items()}
    seen = Counter(name for folders in inner.values() for name in {folder.name.lower() for folder in folders})
    shared = {name for name, count in seen.items() if count > 1} - CONTAINERS
    recurring = {place: [each for each in folders if each.name.lower() in shared] for place, folders in inner.items()}
    alike = sum(2 * sum(inner[place][each] for each in recurring[place]) > len(files[place]) for place in files)
    if 2 * alike < len(files):
        return []
    return [Path(os.path.commonpath([each.parent for each in folders])) for folders in recurring.values() if folders]


def _text_beside(path: Path) -> Iterable[str]:
    text = path.with_suffix(".txt")
    return read_lines(text) if text.is_file() else ()


def _row(path: Path, folder: Path, captions: Iterable[str], label: RawRow) -> tuple[str, RawRow]:
    name = path.relative_to(folder.absolute()).as_posix()
    worded = [caption for caption in captions if any(map(str.isalpha, caption))]  # not a detector's boxes
    return f"file {name}", {"id": name, "media": path, "caption": worded} | label
