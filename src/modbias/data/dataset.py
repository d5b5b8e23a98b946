"""Reading a data set: each row of its raw table becomes an item."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from modbias.data import cells, options
from modbias.data.benchmarks.files import check_media_dir
from modbias.data.checks import RowChecks
from modbias.data.columns import ColumnMap, candidate_columns
from modbias.data.config import DataConfig
from modbias.data.formats import conflict_sets
from modbias.data.items import Item, Skipped
from modbias.data.labels import spelling
from modbias.data.media_cells import MediaCells
from modbias.data.sources import open_table
from modbias.data.table import OutOfScope, RawRow, RawTable
from modbias.utils.config import Passage, one_line, user_path
from modbias.utils.errors import InputError
from modbias.utils.storage import seeded

CAPTIONS = TypeAdapter(list[Passage])
LABELS = ("label", "conflict_label")


@dataclass
class Dataset:
    """The items that were read, and the rows that were left out."""

    path: Path
    name: str
    items: list[Item] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    out_of_scope: int = 0  # of the skipped, those that a published set rules out by design; the rest are faults
    unused_text: list[str] = field(default_factory=list)  # columns that no field reads, and that could hold captions
    captions: dict[str, list[str]] = field(default_factory=dict)  # for training: by id, where an item has several
    held_out: set[str] = field(default_factory=set)  # for training: the ids of its own validation split
    notes: tuple[str, ...] = ()  # what was chosen for the user, such as the split

    @property
    def has_labels(self) -> bool:
        return any(item.label for item in self.items)

    @property
    def numbered_labels(self) -> bool:
        """Whether every option that a model reads would be a bare number or letter."""
        return all(not item.options and re.fullmatch(r"-?[\d.]+|[A-Za-z]", item.label) for item in self.items)


def read_dataset(
    data: Any, config: DataConfig, *, for_training: bool = False, labels_optional: bool = False, to_train: bool = False
) -> Dataset:
    """Read any supported data.

    Args:
        data: The path of a manifest, a benchmark or a folder, or a `datasets.Dataset`.
        config: Which columns and task to read, where the media is, and the seed that chooses among captions.
        for_training: Keep every caption, and items with a caption but no label. Of a conflict data set, read the
            training and validation splits rather than the test split.
        labels_optional: Read data that has no label column, or whose labels `--column label=` waives, with none.
        to_train: Take the train split by default, as `for_training` does.
    """
    seed, renamed, media_dir, task = config.seed, config.column, config.media_dir, config.task
    if conflict_sets.is_conflict_set(data):
        files = conflict_sets.manifests(data, for_training, config.split)
        dataset, *others = (
            read_dataset(f, config, for_training=for_training, labels_optional=labels_optional) for f in files
        )
        for validation in others:
            dataset.items += validation.items
            dataset.held_out |= {item.id for item in validation.items}
        return dataset
    check_media_dir(media_dir, "media")
    candidates = candidate_columns(renamed)
    table = open_table(data, candidates, config, labels_optional, for_training or to_train)
    if task not in table.tasks:
        raise InputError(f"--task applies to MMWorld, and {table.path} is not its JSON file. Leave the option out.")
    columns = ColumnMap(table, candidates, renamed)
    is_unlabelled = labels_optional and columns.is_unlabelled()
    if not is_unlabelled:
        columns.require_labels(or_captions=for_training)
    columns.refuse_unread()
    checks = RowChecks(waived=renamed)
    if chosen := renamed.keys() & options.LABEL_PARSERS.keys():
        parser = options.LABEL_PARSERS[chosen.pop()]
    elif table.published or columns.filled.keys().isdisjoint([*candidates["options"], *columns.option_columns]):
        parser = options.text_first
    else:
        parser = options.infer_parser(table.path, _labels(table, columns), candidates["label"][0])

    path = table.path.absolute()
    is_manifest = isinstance(data, str | os.PathLike) and path.is_file()
    dataset = Dataset(table.path, table.name or (_shown_name(path) if is_manifest else path.name), notes=table.notes)
    dataset.skipped = [Skipped(item=entry.item, reason=entry.reason) for entry in table.skipped]
    dataset.out_of_scope = sum(isinstance(entry, OutOfScope) for entry in table.skipped)
    media = MediaCells(table, columns.candidates["media"], columns.media_columns, columns.unused, config)
    places: dict[str, str] = {}
    for position, (place, row) in enumerate(table.rows(), start=1):
        item_id = str(position)
        try:
            fields = {"id": item_id} | columns.fields(row)
            item_id = str(fields["id"]).strip()
            if item_id in places:
                raise ValueError(f"id {item_id!r} is on {places[item_id]} too; give each item its own id")
            places[item_id] = place
            needed = ("media",) if is_unlabelled or (for_training and "caption" in fields) else ("media", "label")
            if missing := [name for name in needed if name not in fields]:
                dataset.skipped.append(Skipped(item=item_id, reason=f"{place} has no {missing[0]}"))
                continue
            captions = cells.as_texts(fields.pop("caption", None))
            if len(captions) > 1:
                fields["caption"] = seeded(seed, "caption", fields["id"]).choice(captions)
            elif captions:
                fields["caption"] = captions[0]
            fields |= media.fields(fields["media"], row)
            item = _as_item(fields, parser)
            checks.check(item)
            dataset.items.append(item)
            if for_training and len(captions) > 1:
                dataset.captions[item.id] = CAPTIONS.validate_python(captions)
        except (cells.LeftOut, ValueError) as error:
            if isinstance(error, ValueError) and not table.published:
                raise InputError(f"{table.path}, {place}: {_cause(error)}.") from None
            dataset.skipped.append(Skipped(item=item_id, reason=f"{place}: {_cause(error)}"))
    if not table.published:
        _check_spellings(dataset)
    # An item with its own question gets templates whatever its caption, unless it has a conflicting one too.
    if "caption" not in renamed and any(item.conflict_caption or not item.question for item in dataset.items):
        dataset.unused_text = columns.unused_text()
    return dataset


def _labels(table: RawTable, columns: ColumnMap) -> Iterator[tuple[str, str, options.Options]]:
    for place, row in table.rows():
        with suppress(ValueError):  # a faulty row is named when it is read
            fields = columns.fields(row)
            if "options" in fields and "pair_kind" not in fields:
                given = options.without_letters(cells.as_options(fields["options"]))
                labels = (fields[name] for name in LABELS if given and isinstance(fields.get(name), str))
                yield from ((place, one_line(label), given) for label in labels)


def _as_item(fields: RawRow, parser: options.LabelParser) -> Item:
    """Validate a row's fields, with each label replaced by the text of the option that it names."""
    if "options" not in fields:
        return Item(**fields)
    given = shown = cells.as_options(fields["options"])
    if "pair_kind" in fields:  # a conflict data set's rows are asked as they were written
        parser = options.text_first
    else:
        given = options.without_letters(given)
        shown = {key: options.in_any_place(option) for key, option in given.items()}
    for name in LABELS:
        if given and isinstance(label := fields.get(name), str):
            if (key := parser(one_line(label), given)) is None:
                raise ValueError(f"{label!r:.80} is not among the options; {options.advice(parser)}")
            fields[name] = shown[key]
    item = Item(**fields | {"options": list(shown.values()) or None})
    if not item.pair_kind and (option := options.referring_option(shown)):
        raise cells.LeftOut(f"the option {option!r:.60} refers to others, whose order changes; spell out what it means")
    return item


def _cause(error: Exception) -> str:
    """Say what is wrong with a row, in the user's terms rather than pydantic's."""
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    if not problem["loc"]:
        return str(problem["ctx"]["error"])
    name = problem["loc"][0] if isinstance(problem["loc"][0], str) else "caption"
    if problem["type"].endswith("_type"):
        return f"{name!r} has the wrong type; give {'a list of texts' if name == 'options' else 'one text'}"
    return f"{name!r} is not valid: {problem['msg'].lower()}"


def _check_spellings(dataset: Dataset) -> None:
    """Refuse two spellings of one label, which would be offered as rival options."""
    spellings: dict[str, str] = {}
    for item in (item for item in dataset.items if not item.options):
        if (first := spellings.setdefault(spelling(item.label), item.label)) != item.label:
            raise InputError(
                f"{dataset.path}: the labels {first!r} and {item.label!r} (item {item.id!r}) differ only in case, "
                "width, a hidden character, a hyphen, an underscore or a full stop. Spell each label one way."
            )


def _shown_name(manifest: Path) -> str:
    """Name a manifest with its folder, since many are called metadata.jsonl. A home folder's name stays private."""
    return manifest.stem if manifest.parent == user_path("~") else f"{manifest.parent.name}/{manifest.stem}"
