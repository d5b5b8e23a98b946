"""Turning a table's rows into items."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from modbias.data import cells
from modbias.data.benchmarks.files import check_media_dir
from modbias.data.checks import checks
from modbias.data.columns import Columns, Survey, candidate_columns, check_columns, survey
from modbias.data.formats import conflict_sets
from modbias.data.items import Item, Skipped
from modbias.data.options import (
    LABEL_PARSERS,
    LabelParser,
    Options,
    advice,
    in_any_place,
    infer_parser,
    referring_option,
    text_first,
    without_letters,
)
from modbias.data.sources import open_table
from modbias.data.table import RawRow, RawTable
from modbias.utils.config import Line, one_line, user_path
from modbias.utils.errors import InputError
from modbias.utils.storage import seeded

INVISIBLE = "[\u00ad\u200b\u200e\u200f\u2060\ufeff]"
BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[ _\u2010-]+(?=[^\W\d_])|(?<=[^\W\d_])[_-]+(?=\d)")  # not a minus or a range
CAPTIONS = TypeAdapter(list[Line])

LABELS = ("label", "conflict_label")


@dataclass
class Dataset:
    path: Path
    name: str
    items: list[Item] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    out_of_scope: int = 0  # of the skipped, those that a published set rules out by design; the rest are faults
    unused_text: list[str] = field(default_factory=list)  # columns that no field reads, and that could hold captions
    captions: dict[str, list[str]] = field(default_factory=dict)  # for training: by id, where an item has several
    held_out: set[str] = field(default_factory=set)  # for training: the ids of its own validation split

    @property
    def numbered_labels(self) -> bool:
        return all(item.has_coded_label for item in self.items)


def read_dataset(
    data: Any,
    seed: int,
    renamed: Mapping[str, str],
    media_dir: Path | None = None,
    task: str | None = None,
    *,
    for_training: bool = False,
) -> Dataset:
    """Read any supported data. `renamed` maps an item's fields to the data's own columns.

    Training keeps every caption of an item, and items that have a caption but no label.
    Of a conflict data set, it reads the training and validation splits, and an audit reads the test split.
    """
    if conflict_sets.is_one(data):
        files = conflict_sets.manifests(data, for_training)
        dataset, *others = (read_dataset(f, seed, renamed, media_dir, task, for_training=for_training) for f in files)
        dataset.items += (held_out := [item for other in others for item in other.items])
        dataset.held_out = {item.id for item in held_out}
        return dataset
    check_media_dir(media_dir, "media")
    columns = candidate_columns(renamed)
    table = open_table(data, columns, media_dir, task)
    if task not in table.tasks:
        raise InputError(f"--task applies to MMWorld, and {table.path} is not its JSON file. Leave the option out.")
    found = survey(table)
    source = Fields(columns, check_columns(table, found, columns, renamed, needs_labels=not for_training))
    unused = set(found.filled).difference(*columns.values(), source.option_columns)
    reading, row_checks = label_reading(table, found, source, renamed), checks(unused, renamed)

    path = table.path.absolute()
    name = _shown_name(path) if isinstance(data, str | os.PathLike) and path.is_file() else path.name
    dataset = Dataset(table.path, name, skipped=list(table.skipped), out_of_scope=table.out_of_scope)
    folder = media_dir.absolute() if media_dir else path.parent
    places: dict[str, str] = {}
    for position, (place, row) in enumerate(table.rows(), start=1):
        item_id = str(position)
        try:
            fields = {"id": item_id} | source.of(row)
            item_id = str(fields["id"]).strip()
            if item_id in places:
                raise ValueError(f"id {item_id!r} is on {places[item_id]} too; give each item its own id")
            places[item_id] = place
            needed = ("media",) if for_training and "caption" in fields else ("media", "label")
            if missing := [name for name in needed if name not in fields]:
                dataset.skipped.append(Skipped(item=item_id, reason=f"{place} has no {missing[0]}"))
            else:
                captions = cells.as_captions(fields.get("caption"))
                item = as_item(fields, captions, folder, seed, reading)
                for check in row_checks:
                    check(row, item)
                dataset.items.append(item)
                if for_training and captions[1:]:
                    dataset.captions[item.id] = CAPTIONS.validate_python(captions)
        except cells.LeftOut as error:
            dataset.skipped.append(Skipped(item=item_id, reason=f"{place}: {error}"))
        except ValueError as error:
            if not table.published:
                raise InputError(f"{table.path}, {place}: {cause(error)}.") from None
            dataset.skipped.append(Skipped(item=item_id, reason=f"{place}: {cause(error)}"))
    if not table.published:
        _check_spellings(dataset)
    # An item with its own question gets templates whatever its caption, unless it has a conflicting one too.
    if "caption" not in renamed and any(item.conflict_caption or not item.question for item in dataset.items):
        dataset.unused_text = found.worded(unused)
    return dataset


def _check_spellings(dataset: Dataset) -> None:
    """Two spellings of one label would be offered as rival options."""
    spellings: dict[str, str] = {}
    for item in (item for item in dataset.items if not item.options):
        word = re.sub(INVISIBLE, "", unicodedata.normalize("NFKC", item.label)).casefold().rstrip(".")
        if (first := spellings.setdefault(BETWEEN_WORDS.sub(" ", word), item.label)) != item.label:
            raise InputError(
                f"{dataset.path}: the labels {first!r} and {item.label!r} (item {item.id!r}) differ only in case, "
                "width, a hidden character, a hyphen, an underscore or a full stop. Spell each label one way."
            )


def _shown_name(manifest: Path) -> str:
    """With its folder's name, since many are called metadata.jsonl. A home folder's would give its user away."""
    return manifest.stem if manifest.parent == user_path("~") else f"{manifest.parent.name}/{manifest.stem}"


@dataclass(frozen=True)
class Fields:
    """Where a table keeps each field."""

    columns: Columns
    option_columns: list[str]

    def of(self, row: RawRow) -> RawRow:
        fields = {}
        for name, candidates in self.columns.items():
            given = [column for column in candidates if not cells.is_blank(row.get(column))]
            if name == "media" and any(row[column] != row[given[0]] for column in given):
                raise ValueError(f"{given[0]!r} and {given[-1]!r} both name media; choose with --column media=NAME")
            if given:
                fields[name] = cells.as_text(row[given[0]])
        if not cells.is_blank(options := [row.get(column) for column in self.option_columns]):
            fields["options"] = options
        return fields


def label_reading(table: RawTable, found: Survey, fields: Fields, renamed: Mapping[str, str]) -> LabelParser:
    if chosen := renamed.keys() & LABEL_PARSERS.keys():
        return LABEL_PARSERS[chosen.pop()]
    if table.published or found.filled.keys().isdisjoint([*fields.columns["options"], *fields.option_columns]):
        return text_first
    return infer_parser(table.path, _labels(table, fields), fields.columns["label"][0])


def _labels(table: RawTable, fields: Fields) -> Iterator[tuple[str, str, Options]]:
    for place, row in table.rows():
        with suppress(ValueError):  # a faulty row is named when it is read
            given = fields.of(row)
            if "pair_kind" not in given and (options := without_letters(cells.as_options(given.get("options", [])))):
                yield from (
                    (place, one_line(text), options) for text in map(given.get, LABELS) if isinstance(text, str)
                )


def as_item(fields: RawRow, captions: list[Any], folder: Path, seed: int, reading: LabelParser) -> Item:
    fields["caption"] = seeded(seed, "caption", fields["id"]).choice(captions) if captions[1:] else [*captions, None][0]
    fields["media"] = _one_file(fields["media"], folder)
    if "options" not in fields:
        return Item(**fields)
    options = cells.as_options(fields["options"])
    if "pair_kind" in fields:  # a conflict data set's rows are asked as they were written
        return Item(**fields | _answers(fields, options, options, text_first))
    options = without_letters(options)
    movable = {key: in_any_place(option) for key, option in options.items()}
    item = Item(**fields | _answers(fields, options, movable, reading))
    if option := referring_option(movable):
        raise cells.LeftOut(f"the option {option!r:.60} refers to others, whose order changes; spell out what it means")
    return item


def _one_file(media: Any, folder: Path) -> Any:
    if isinstance(media, list):
        media, *others = (file for file in media if not cells.is_blank(file))
        if others:
            raise cells.LeftOut(f"its media is a list of {len(others) + 1} files, and an item shows one; join them")
    return cells.as_path(media, folder) if isinstance(media, str) else media


def _answers(fields: RawRow, options: Options, shown: Options, reading: LabelParser) -> RawRow:
    answers: RawRow = {"options": list(shown.values()) or None}
    for name in LABELS:
        if options and isinstance(label := fields.get(name), str):
            if (key := reading(one_line(label), options)) is None:
                raise ValueError(f"{label!r:.80} is not among the options; {advice(reading)}")
            answers[name] = shown[key]
    return answers


def cause(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    if not problem["loc"]:
        return str(problem["ctx"]["error"])
    name = problem["loc"][0] if isinstance(problem["loc"][0], str) else "caption"
    if name == "media" or problem["type"].endswith("_type"):
        return f"{name!r} has the wrong type; give {'a list of texts' if name == 'options' else 'one text'}"
    return f"{name!r} is not valid: {problem['msg'].lower()}"
