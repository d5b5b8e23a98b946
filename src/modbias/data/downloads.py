"""Looking through a data set's folder for its manifests, or for its folders of media."""

import os
import re
from collections import Counter
from pathlib import Path

from modbias.data.benchmarks import panda
from modbias.data.benchmarks.files import is_hidden, walk
from modbias.data.formats.label_folders import CONTAINERS, is_output, recurring_splits
from modbias.data.media.decoding import MEDIA, suffix_of
from modbias.data.parts import SPLIT_WORDS
from modbias.data.splits import group_by
from modbias.utils.errors import InputError

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".arrow")
SELDOM_MANIFESTS = (".xlsx", ".xml")
NOT_MANIFESTS = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")  # from `datasets`
SUBMISSIONS = ("sample_submission.csv", "sampleSubmission.csv")  # from Kaggle, with made-up labels
LONGEST_CLASS_LIST = 1_000_000  # characters
SHARD = re.compile(r"(-\d+-of-(?P<total>\d+)(-\w+)?|^\d+|^part[-.]\d.*)\.(parquet|arrow)$")
DEPTH = 3


def manifests_in(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    files = sorted(folder / name for name in _names(folder) if suffix_of(name) in suffixes)
    if files and panda.is_download(folder):
        files = [path for path in files if not panda.SHARD_FILE.fullmatch(path.name)]
    return [path for path in files if path.name not in NOT_MANIFESTS + SUBMISSIONS]


def manifests_below(folder: Path, depth: int = DEPTH) -> list[Path]:
    """Find the tables in a folder's folders, without those that describe one media file each."""
    found = []
    for place in _folders(folder) if depth else ():
        if files := manifests_in(place, (*SUFFIXES, *SELDOM_MANIFESTS)):
            media = {name.partition(".")[0] for name in _names(place) if suffix_of(name) in MEDIA}
            found += [path for path in files if path.name.partition(".")[0] not in media]
        found += manifests_below(place, depth - 1)
    return found


def as_tables(top: Path, files: list[Path]) -> dict[str, list[Path]]:
    """Name each table by its path. The shards of one table go together."""

    def name(path: Path) -> str:
        stem, shards = SHARD.subn("", path.name)
        return (path.with_name(f"{stem or '*'}{path.suffix}") if shards else path).relative_to(top).as_posix()

    return group_by(files, name)


def check_shards(files: list[Path]) -> None:
    shard = SHARD.search(files[0].name)
    if shard and (total := int(shard["total"] or len(files))) != len(files):
        raise InputError(f"{files[0].parent} holds {len(files)} of {total} shards. Add the rest, or give one's path.")


def media_folders(folder: Path) -> list[Path]:
    return [place for place in _folders(folder) if any(walk(place, MEDIA, is_output))]


def could_be_labels(folder: Path) -> bool:
    names = [place.name.lower() for place in media_folders(folder)]
    return len(names) > 1 and CONTAINERS.isdisjoint(names) and not split_folders(folder)


def lists_classes(path: Path, top: Path) -> bool:
    """Whether a file names all the label folders below `top`, and no media."""
    with path.open(errors="replace") as file:
        text = file.read(LONGEST_CLASS_LIST)
    words = set(re.findall(r"[\w.]+", text))
    if any(suffix_of(word) in MEDIA for word in words):
        return False
    places = map(unwrapped, split_folders(unwrapped(top)) or [top])
    labels = [label.name for place in places if could_be_labels(place) for label in media_folders(place)]
    return bool(labels) and all(words.issuperset(re.findall(r"[\w.]+", label)) for label in labels)


def unwrapped(folder: Path) -> Path:
    """Go down through folders that only wrap another, as archives leave them, to one that has several."""
    inner = folder
    for _ in range(2 * DEPTH):
        if len(places := media_folders(inner)) != 1:
            return inner if places else folder
        if inner != folder and any(suffix_of(name) in MEDIA for name in _names(inner)):
            break
        inner = places[0]
    return folder


def split_folders(folder: Path) -> list[Path]:
    """Return the folders that are splits: by their names, or since the same folders recur in them."""
    places = media_folders(folder)
    named = [place for place in places if place.name.lower() in SPLIT_WORDS]
    if len(named) > 1:  # "train" alone can be a vehicle
        return named
    return [folder / split.relative_to(folder.absolute()) for split in recurring_splits(places)]


def splits_in_labels(folder: Path) -> Counter[str]:
    """Count the labels that have each split, if all media lies as in cat/train/1.jpg and dog/test/2.jpg."""
    splits: Counter[str] = Counter()
    for label in (labels := media_folders(folder)):
        places = {path.parent for path in walk(label, MEDIA, is_output)}
        if label.name.lower() in {*SPLIT_WORDS, *CONTAINERS} or any(place.parent != label for place in places):
            return Counter()
        splits.update(place.name.lower() for place in places)
    return splits if len(labels) > 1 and len(splits) > 1 and set(splits) <= set(SPLIT_WORDS) else Counter()


def _folders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        places = sorted(folder / entry.name for entry in entries if not is_hidden(entry.name) and entry.is_dir())
    return [place for place in places if os.access(place, os.R_OK | os.X_OK) and not is_output(place)]


def _names(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        return [entry.name for entry in entries if not is_hidden(entry.name)]
