"""Choosing among the parts of a data set: its splits and subsets, which may be files, folders or sheets."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath

from modbias.data.cells import as_texts
from modbias.data.splits import group_by
from modbias.data.table import RawRow, RawRows, RawTable
from modbias.utils.errors import InputError

Parts = Mapping[str, Callable[[], RawTable]]  # by name, which for a file is its path below the data set's folder

TRAIN, TEST = ("train", "training"), ("test", "testing", "eval", "evaluation")
VALIDATION = ("validation", "val", "valid", "validate", "dev")
SPLIT_WORDS = (*TEST, *VALIDATION, *TRAIN)  # in the order in which an audit tries them
ALL = "all"
ANSWERS = re.compile(r"label|answer|correct|target|class|categor")
WITHHELD = ("?", "-1", "hidden")  # what test splits have for an answer
METADATA = "metadata"  # imagefolder and videofolder may have such a file in each folder
PEEK = 20  # rows


@dataclass(frozen=True)
class Wanted:
    """What a command wants of a data set: --split and --subset, and what settles the split without them."""

    split: str | None = None
    subset: str | None = None
    to_train: bool = False
    labels: bool = True


def split_word(name: str) -> str | None:
    """Return the split that a path names. The file's name counts before its folders'."""
    words = (word for part in reversed(name.split("/")) for word in re.findall("[a-z]+", part.lower()))
    return next((word for word in words if word in SPLIT_WORDS), None)


def is_withheld(cell: object) -> bool:
    """Whether a cell gives no answer: it is blank, or has only a mark in place of one."""
    return all(str(each).strip().lower().removesuffix(".0") in WITHHELD for each in as_texts(cell))


def choose(source: str, parts: Parts, wanted: Wanted, is_table: Callable[[str], bool] = lambda _: True) -> RawTable:
    """Open the part that is wanted, and note which it was. Of several, those count that pass `is_table`."""
    names, reason = list(parts), ""
    if wanted.subset not in (None, ALL):
        names = _named(names, [str(wanted.subset)])
        if not names:
            raise InputError(f"{source} has no subset {wanted.subset!r}. It holds {_listing(parts)}.")
    by_name = _named(names, [wanted.split]) or _named(names, _synonyms(wanted.split)) if wanted.split else []
    names = by_name or names
    if len(names) > 1:
        names = list(filter(is_table, names)) or names
    if len(names) > 1 and not wanted.split:
        names, reason = _default_split(source, names, parts, wanted)
    elif wanted.split and not by_name and any(map(split_word, names)) and len(names) > 1:
        raise InputError(f"{source} has no split {wanted.split!r}. It holds {_listing(names)}.")
    if wanted.subset != ALL and (by_name or reason):  # train.jsonl is the split, and train-400.jsonl something else
        names = [name for name in names if _stem(name) == split_word(name)] or names
    is_one_table = len({str(PurePosixPath(name).parent) for name in names if _stem(name) == METADATA}) == len(names)
    if len(names) > 1 and wanted.subset != ALL and not is_one_table:
        raise InputError(
            f"{source} holds several manifests ({_listing(names)}). "
            "Name one with --subset, or join them with --subset all."
        )
    table = parts[names[0]]() if len(names) == 1 else _joined({name: parts[name]() for name in names})
    if len(parts) > 1:
        others = [name for name in parts if name not in names]
        rest = f" --split or --subset takes another: {_listing(others)}." if others else ""
        table = table.noting(f"Took {_listing(names)} from {source}{reason}.{rest}")
    return _rows_of_split(table, wanted, is_chosen=bool(by_name or reason))


def first_rows(table: Callable[[], RawTable]) -> list[RawRow]:
    try:
        return [row for _, row in islice(table().rows(), PEEK)]
    except InputError:  # it is named if this table is read
        return []


def _default_split(source: str, names: list[str], parts: Parts, wanted: Wanted) -> tuple[list[str], str]:
    """Take train for training. Otherwise take held-out data, unless only a later split has the answers."""
    splits = group_by(names, split_word)
    present = [word for word in SPLIT_WORDS if word in splits]
    # A table in a folder that has none of the other splits may belong to another data set.
    places = [{_place(name) for name in each} for each in splits.values()]
    if len(present) < 2 or (wanted.subset != ALL and not set.intersection(*places)):
        return names, ""
    if wanted.to_train:
        if present[-1] not in TRAIN:
            raise InputError(f"{source} has no train split. To use one of {', '.join(present)}, name it with --split.")
        return splits[present[-1]], ", for training"

    def has_answers(word: str) -> bool:
        cells = (cell for row in first_rows(parts[splits[word][0]]) for cell in row.items() if ANSWERS.search(cell[0]))
        return any(not is_withheld(value) for _, value in cells)

    chosen = next(filter(has_answers, present), present[0]) if wanted.labels else present[0]
    return splits[chosen], ", as held-out data" if chosen == present[0] else f", since {present[0]} has no labels"


def _rows_of_split(table: RawTable, wanted: Wanted, is_chosen: bool) -> RawTable:
    """Keep the rows of the wanted split, and those that could not be parsed, which are counted."""
    split, first = wanted.split, list(filter(None, first_rows(lambda: table)))
    has_column = any("split" in row for row in first)

    def split_of(row: RawRow) -> str:
        cell = row.get("split") if has_column else str(row.get("file_name")).replace("\\", "/").partition("/")[0]
        return str(cell).strip().lower()

    def only(*kept: str) -> RawTable:
        return replace(table, rows=lambda: ((at, row) for at, row in table.rows() if not row or split_of(row) in kept))

    # imagefolder may have one metadata file above the folders of its splits.
    is_above = _stem(table.path.name) == METADATA and all(split_of(row) in SPLIT_WORDS for row in first)
    held = {split_of(row) for _, row in table.rows() if row} if has_column or is_above else set()
    if split == ALL and ALL not in held:
        return table
    if not has_column and not (held and held.issubset(SPLIT_WORDS)):
        if split and not is_chosen:
            raise InputError(f"{table.path} has no split {split!r}, by its name or in a column. Leave --split out.")
        return table
    if not split:
        # In a file that is a split itself, the column says where each row came from.
        if len(held.intersection(SPLIT_WORDS)) < 2 or is_chosen or _stem(table.path.name) in SPLIT_WORDS:
            return table.noting("Took the rows of every split. --split takes one.") if len(held) > 1 else table
        parts = {name: partial(only, name) for name in held.intersection(SPLIT_WORDS)}
        (name,), reason = _default_split(str(table.path), list(parts), parts, wanted)
        others = _listing(held - {name})
        return only(name).noting(f"Took the rows of {name}{reason}. --split takes another, or all: {others}.")
    if kept := held & {split.lower()} or held.intersection(_synonyms(split)):
        return only(*kept)
    if not is_chosen:
        raise InputError(f"{table.path} has no split {split!r}. It holds {_listing(held)}.")
    return table


def _joined(tables: Mapping[str, RawTable]) -> RawTable:
    def rows() -> RawRows:
        for name, table in tables.items():
            for place, row in table.rows():
                if isinstance(file := row.get("file_name"), str) and file.strip():  # relative to its own table
                    row = row | {"file_name": str(table.path.absolute().parent / file.strip())}
                yield f"{name}, {place}", row

    first = next(iter(tables.values()))
    skipped = [entry for table in tables.values() for entry in table.skipped]
    return replace(first, rows=rows, skipped=skipped, name=Path(first.top or first.path).absolute().name)


def _named(names: Sequence[str], words: Iterable[str]) -> list[str]:
    """Return the names that have one of the words as a folder or a file; failing that, within one's name."""
    lowered = [word.lower() for word in words]
    whole = [name for name in names if {name.lower(), _stem(name), *name.lower().split("/")}.intersection(lowered)]
    within = re.compile(rf"(?<![a-z])(?:{'|'.join(map(re.escape, lowered))})(?![a-z])")
    return whole or [name for name in names if within.search(name.lower())]


def _place(name: str) -> str:
    return "/".join(part for part in name.split("/")[:-1] if not split_word(part))


def _synonyms(split: str) -> Sequence[str]:
    return next((words for words in (TRAIN, VALIDATION, TEST) if split.lower() in words), [split])


def _stem(name: str) -> str:
    return PurePosixPath(name).stem.lower()


def _listing(names: Iterable[str], most: int = 8) -> str:
    listed = sorted(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(f"{name:.100}" for name in listed[:most]) + more
