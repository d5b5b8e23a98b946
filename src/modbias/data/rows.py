"""Turning one row into an item, the way its table is meant."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from modbias.data import cells, labels
from modbias.data.columns import Columns
from modbias.data.items import Item
from modbias.data.more_media import MoreMedia
from modbias.data.options import Options, in_any_place, lists_options, referring_option, without_letters
from modbias.data.spans import Spans
from modbias.data.survey import Survey
from modbias.data.table import Row, Table
from modbias.utils.config import one_line
from modbias.utils.storage import seeded

LABELS = ("label", "conflict_label")


@dataclass(frozen=True)
class Fields:
    """Where a table keeps each field."""

    columns: Columns
    option_columns: list[str]

    def of(self, row: Row) -> Row:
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


def label_reading(table: Table, found: Survey, fields: Fields, renamed: Mapping[str, str]) -> labels.Reading:
    if chosen := renamed.keys() & labels.READINGS.keys():
        return labels.READINGS[chosen.pop()]
    if table.published or found.filled.keys().isdisjoint([*fields.columns["options"], *fields.option_columns]):
        return labels.text_first
    return labels.settle(table.path, _labels(table, fields), fields.columns["label"][0])


def _labels(table: Table, fields: Fields) -> Iterator[tuple[str, str, Options]]:
    for place, row in table.rows():
        with suppress(ValueError):  # a faulty row is named when it is read
            given = fields.of(row)
            if "pair_kind" not in given and (options := without_letters(cells.as_options(given.get("options", [])))):
                yield from (
                    (place, one_line(text), options) for text in map(given.get, LABELS) if isinstance(text, str)
                )


def as_item(fields: Row, captions: list[Any], folder: Path, seed: int, reading: labels.Reading) -> Item:
    fields["caption"] = seeded(seed, "caption", fields["id"]).choice(captions) if captions[1:] else [*captions, None][0]
    fields["media"] = _one_file(fields["media"], folder)
    if "options" not in fields:
        return Item(**fields)
    options = cells.as_options(fields["options"])
    if "pair_kind" in fields:  # a conflict data set's rows are asked as they were written
        return Item(**fields | _answers(fields, options, options, labels.text_first))
    options = without_letters(options)
    movable = {key: in_any_place(option) for key, option in options.items()}
    item = Item(**fields | _answers(fields, options, movable, reading))
    if option := referring_option(movable):
        raise cells.LeftOut(f"the option {option!r:.60} refers to others, whose order changes; spell out what it means")
    return item


def checks(unused: Collection[str], waived: Collection[str]) -> list[Callable[[Row, Item], None]]:
    """For what an item would lose of its row, unless --column says that the data has no such thing."""
    every = {
        ("start", "end"): Spans(unused).check,
        ("more_media",): MoreMedia(unused).check,
        ("inline_options",): _check_question,
    }
    return [check for names, check in every.items() if set(names).isdisjoint(waived)]


def _check_question(row: Row, item: Item) -> None:
    if item.question and not item.pair_kind and lists_options(item.question, item.options or [item.label]):
        raise ValueError(
            "the question lists its own options, which would be lettered a second time. Take them out of it and "
            "give them as 'options', or add --column inline_options= if its letters mean something else"
        )


def _one_file(media: Any, folder: Path) -> Any:
    if isinstance(media, list):
        media, *others = (file for file in media if not cells.is_blank(file))
        if others:
            raise cells.LeftOut(f"its media is a list of {len(others) + 1} files, and an item shows one; join them")
    return cells.as_path(media, folder) if isinstance(media, str) else media


def _answers(fields: Row, options: Options, shown: Options, reading: labels.Reading) -> Row:
    answers: Row = {"options": list(shown.values()) or None}
    for name in LABELS:
        if options and isinstance(label := fields.get(name), str):
            if (key := reading(one_line(label), options)) is None:
                raise ValueError(f"{label!r:.80} is not among the options; {labels.advice(reading)}")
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
