"""Reading a data set: each row of its raw table becomes an item."""

import gc
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from modbias.data import cells, options
from modbias.data.answers import AnswerReader
from modbias.data.benchmarks.files import check_media_dir
from modbias.data.chats import chat_table
from modbias.data.checks import check_placeholders
from modbias.data.coded_labels import one_hot_table, spell_out_yes_and_no
from modbias.data.columns import ColumnMap, candidate_columns
from modbias.data.config import DataConfig
from modbias.data.derived import with_derived
from modbias.data.formats import conflict_sets
from modbias.data.items import Item, Skipped
from modbias.data.labels import usual_spellings
from modbias.data.media_cells import MediaCells
from modbias.data.sources import open_table
from modbias.data.table import OutOfScope, RawTable
from modbias.utils.config import Passage, user_path
from modbias.utils.errors import InputError
from modbias.utils.storage import seeded

CAPTIONS = TypeAdapter(list[Passage])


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
    renamed, media_dir, task = config.column, config.media_dir, config.task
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
    table, renamed = chat_table(table, renamed)
    table = with_derived(one_hot_table(table, renamed), renamed, config.where)
    columns = ColumnMap(table, candidate_columns(renamed), renamed, media_dir or table.top or table.path.parent)
    is_unlabelled = labels_optional and columns.is_unlabelled()
    if not is_unlabelled:
        columns.require_labels(or_captions=for_training)
    columns.refuse_unread()

    path = table.path.absolute()
    is_manifest = isinstance(data, str | os.PathLike) and path.is_file()
    dataset = Dataset(table.path, table.name or (_shown_name(path) if is_manifest else path.name), notes=table.notes)
    dataset.skipped = [Skipped(item=entry.item, reason=entry.reason) for entry in table.skipped]
    dataset.out_of_scope = sum(isinstance(entry, OutOfScope) for entry in table.skipped)
    _read_items(dataset, table, columns, config, is_unlabelled=is_unlabelled, for_training=for_training)
    # An item with its own question gets templates whatever its caption, unless it has a conflicting one too.
    if "caption" not in renamed and any(item.conflict_caption or not item.question for item in dataset.items):
        dataset.unused_text = columns.unused_text()
    return dataset


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pause the garbage collector, which would go through all items again and again while their list grows."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def _read_items(
    dataset: Dataset, table: RawTable, columns: ColumnMap, config: DataConfig, is_unlabelled: bool, for_training: bool
) -> None:
    """Add each row to the data set, as an item or among those left out."""
    answers = _answer_reader(table, columns, config.label_name)
    media = MediaCells(table, columns.candidates["media"], columns.media_columns, columns.unused, config)
    places: dict[str, str] = {}
    faults: list[str] = []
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
            captions = cells.as_texts(fields.pop("caption", ""))
            if len(captions) > 1:
                fields["caption"] = seeded(config.seed, "caption", fields["id"]).choice(captions)
            elif captions:
                fields["caption"] = captions[0]
            fields |= media.fields(fields["media"], row)
            item = Item(**answers.fields(fields))
            if "more_media" not in columns.renamed:
                check_placeholders(item)
            if for_training and len(captions) > 1:
                dataset.captions[item.id] = CAPTIONS.validate_python(captions)
            dataset.items.append(item)
        except InputError:  # it is about the whole table
            raise
        except (cells.LeftOut, ValueError) as error:
            dataset.skipped.append(Skipped(item=item_id, reason=f"{place}: {_cause(error)}"))
            if isinstance(error, ValueError):
                faults.append(dataset.skipped[-1].reason)
    if not table.published:
        if len(faults) > len(dataset.items):  # then the table is probably not read as it was meant
            raise InputError(f"{table.path}, {faults[0]}.")
        if spell_out_yes_and_no(dataset.items):
            dataset.notes += ("Took 0 as no and 1 as yes, where a question asks for those. --label-name gives others.",)
        _unify_spellings(dataset.items)
    if not for_training:
        _leave_out_unasked(dataset, places)


def _answer_reader(table: RawTable, columns: ColumnMap, label_names: Mapping[str, str]) -> AnswerReader:
    """Make the reader of a table's answers, with the way in which its labels name their options."""
    has_letters = any(name[-1].isalpha() for name in columns.option_columns)
    reader = AnswerReader(label_names, reads_inline="inline_options" not in columns.renamed, has_letters=has_letters)

    def evidence() -> Iterator[options.Answer]:
        for place, row in table.rows():
            with suppress(ValueError, cells.LeftOut):  # a faulty row is named when it is read
                yield from reader.evidence(place, columns.fields(row))

    if not table.published and "question" not in columns.absent:
        chosen = next((name for name in options.LABEL_PARSERS if name in columns.renamed), None)
        reader.parser = options.infer_parser(table.path, evidence(), columns.candidates["label"][0], chosen)
    return reader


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


def _unify_spellings(items: list[Item]) -> None:
    """Give each label its commonest spelling, since two spellings would be offered as rival options."""
    usual = usual_spellings(item.label for item in items if not item.options)
    for index, item in enumerate(items if usual else ()):
        if not item.options and (label := usual.get(item.label)) and label != item.conflict_label:
            items[index] = item.model_copy(update={"label": label})


def _leave_out_unasked(dataset: Dataset, places: Mapping[str, str]) -> None:
    """Leave out rows that lack a question among others that have one, if no other such row can conflict with them."""
    unasked = [item for item in dataset.items if item.label and not item.question]
    if len(unasked) < len(dataset.items) and len({item.label for item in unasked}) == 1:
        dataset.skipped += [Skipped(item=item.id, reason=f"{places[item.id]} has no question") for item in unasked]
        dataset.items = [item for item in dataset.items if item.question]


def _shown_name(manifest: Path) -> str:
    """Name a manifest with its folder, since many are called metadata.jsonl. A home folder's name stays private."""
    return manifest.stem if manifest.parent == user_path("~") else f"{manifest.parent.name}/{manifest.stem}"
