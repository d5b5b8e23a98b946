"""Turning a table's rows into items."""

import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from modbias.data import cells
from modbias.data.columns import Columns, candidate_columns, check_columns
from modbias.data.items import Item, Line, Skipped
from modbias.data.layouts import conflict_sets
from modbias.data.layouts.files import check_media_dir
from modbias.data.sources import open_table
from modbias.data.table import Row
from modbias.errors import InputError
from modbias.options import user_path
from modbias.storage import seeded

INVISIBLE = "[\u00ad\u200b\u200e\u200f\u2060\ufeff]"
CAPTIONS = TypeAdapter(list[Line])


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
    option_columns = check_columns(table, columns, renamed, needs_labels=not for_training)

    path = table.path.absolute()
    name = _shown_name(path) if isinstance(data, str | os.PathLike) and path.is_file() else path.name
    dataset = Dataset(table.path, name, skipped=list(table.skipped), out_of_scope=len(table.skipped))
    folder = media_dir.absolute() if media_dir else path.parent
    places: dict[str, str] = {}
    for position, (place, row) in enumerate(table.rows(), start=1):
        item_id = str(position)
        try:
            fields = {"id": item_id} | _fields(row, columns, option_columns)
            item_id = str(fields["id"]).strip()
            if item_id in places:
                raise ValueError(f"id {item_id!r} is on {places[item_id]} too; give each item its own id")
            places[item_id] = place
            needed = ("media",) if for_training and "caption" in fields else ("media", "label")
            if missing := [name for name in needed if name not in fields]:
                dataset.skipped.append(Skipped(item=item_id, reason=f"{place} has no {missing[0]}"))
            else:
                captions = cells.as_captions(fields.get("caption"))
                dataset.items.append(item := _item(fields, captions, folder, seed))
                if for_training and captions[1:]:
                    dataset.captions[item.id] = CAPTIONS.validate_python(captions)
        except cells.Unreachable as error:
            dataset.skipped.append(Skipped(item=item_id, reason=f"{place}: {error}"))
        except ValueError as error:
            if not table.published:
                raise InputError(f"{table.path}, {place}: {_cause(error)}.") from None
            dataset.skipped.append(Skipped(item=item_id, reason=f"{place}: {_cause(error)}"))
    if not table.published:
        _check_spellings(dataset)
    return dataset


def _fields(row: Row, columns: Columns, option_columns: list[str]) -> Row:
    fields = {}
    for name, candidates in columns.items():
        given = [column for column in candidates if not cells.is_blank(row.get(column))]
        if name == "media" and any(row[column] != row[given[0]] for column in given):
            raise ValueError(f"{given[0]!r} and {given[-1]!r} both name media; choose with --column media=NAME")
        if given:
            fields[name] = cells.as_text(row[given[0]])
    if not cells.is_blank(options := [row.get(column) for column in option_columns]):
        fields["options"] = options
    return fields


def _item(fields: Row, captions: list[Any], folder: Path, seed: int) -> Item:
    fields["caption"] = seeded(seed, "caption", fields["id"]).choice(captions) if captions[1:] else [*captions, None][0]
    if isinstance(fields["media"], str):
        fields["media"] = cells.as_path(fields["media"], folder)
    if "options" in fields:
        options = cells.as_options(fields["options"])
        fields["options"] = list(options.values()) or None
        for name in fields.keys() & {"label", "conflict_label"}:
            fields[name] = cells.named_option(fields[name], options)
    return Item(**fields)


def _cause(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    if not problem["loc"]:
        return str(problem["ctx"]["error"])
    name = problem["loc"][0] if isinstance(problem["loc"][0], str) else "caption"
    if name == "media" or problem["type"].endswith("_type"):
        return f"{name!r} has the wrong type; give {'a list of texts' if name == 'options' else 'one text'}"
    return f"{name!r} is not valid: {problem['msg'].lower()}"


def _check_spellings(dataset: Dataset) -> None:
    """Two spellings of one label would be offered as rival options."""
    spellings: dict[str, str] = {}
    for item in dataset.items:
        word = re.sub(INVISIBLE, "", unicodedata.normalize("NFKC", item.label)).casefold().rstrip(".")
        if not item.options and (first := spellings.setdefault(word, item.label)) != item.label:
            raise InputError(
                f"{dataset.path}: the labels {first!r} and {item.label!r} (item {item.id!r}) differ only in case, "
                "width, a hidden character or a full stop. Spell each label one way."
            )


def _shown_name(manifest: Path) -> str:
    """With its folder's name, since many are called metadata.jsonl. A home folder's would give its user away."""
    return manifest.stem if manifest.parent == user_path("~") else f"{manifest.parent.name}/{manifest.stem}"
