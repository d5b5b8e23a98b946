"""Turning a table's rows into items."""

import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from modbias.data import cells
from modbias.data.benchmarks.files import check_media_dir
from modbias.data.columns import candidate_columns, check_columns
from modbias.data.formats import conflict_sets
from modbias.data.items import Item, Skipped
from modbias.data.rows import Fields, as_item, cause, checks, label_reading
from modbias.data.sources import open_table
from modbias.data.survey import survey
from modbias.utils.config import Line, user_path
from modbias.utils.errors import InputError

INVISIBLE = "[\u00ad\u200b\u200e\u200f\u2060\ufeff]"
BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[ _\u2010-]+(?=[^\W\d_])|(?<=[^\W\d_])[_-]+(?=\d)")  # not a minus or a range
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
