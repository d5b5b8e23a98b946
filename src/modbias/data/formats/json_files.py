"""JSON lines, and JSON documents."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from modbias.data.table import FaultyRow, RawRow, RawRows, RawTable, column_name, open_text, read_lines
from modbias.utils.errors import InputError

MAX_DEPTH = 100
TOO_DEEP = f"is nested too deeply, past {MAX_DEPTH} levels"

Reduce = Callable[[dict[str, Any]], Any]


class NotOneDocument(InputError):
    """More follows the first JSON value."""


class Number(str):
    """A JSON number as it was typed, since the label 1.10 is not 1.1."""

    __slots__ = ()


@lru_cache(maxsize=1)
def _decoder(reduce: Reduce | None) -> json.JSONDecoder:
    return json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None, object_hook=reduce)


def parse(text: str, reduce: Reduce | None = None) -> Any:
    """Parse JSON with numbers as typed. NaN, a data frame's empty cell, is None."""
    value = _decoder(reduce).decode(text.removeprefix("\ufeff"))
    if text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(value):
        raise RecursionError  # as the parser does further down, and as whatever walked the value would
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, list | dict) else []
    for _ in range(MAX_DEPTH):
        inside = (part for whole in level for part in (whole.values() if isinstance(whole, dict) else whole))
        level = [part for part in inside if isinstance(part, (list, dict))]
    return bool(level)


def only(*names: str) -> Reduce:
    """Make a `reduce` for `load` that keeps the named fields."""
    return lambda fields: {name: fields[name] for name in names if name in fields}


def load(path: Path, reduce: Reduce | None = None) -> Any:
    """Read a whole document. `reduce` shrinks each object as it is read, which spares gigabytes on COCO and VQA."""
    with open_text(path) as file:
        try:
            return parse(file.read(), reduce)
        except json.JSONDecodeError as error:
            kind = NotOneDocument if error.msg == "Extra data" else InputError
            raise kind(f"{path}, line {error.lineno} is not JSON ({_fault(error)}). Correct it there.") from None
        except RecursionError:
            raise InputError(f"{path} {TOO_DEEP}. Write a list with one object per item.") from None


def records(document: Any) -> list[Any] | None:
    """Return the document's list of objects: itself, or the only one that it wraps."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    lists = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    return lists[0] if len(lists) == 1 else None


def document_table(path: Path, document: Any) -> RawTable:
    if (listed := _keyed_records(document) or records(document)) is None:
        raise InputError(
            f"{path} does not hold one list of items. Write [{{...}}, {{...}}]; in pandas, use orient='records'."
        )
    return _table(path, lambda: ((f"record {n}", record) for n, record in enumerate(listed, start=1)), _row)


def _keyed_records(document: Any) -> list[Any] | None:
    """Read {"17": {...}, "18": {...}}, in which each key is an id. Columns that pandas keys by row are not that."""
    if not isinstance(document, dict) or not all(isinstance(record, dict) for record in document.values()):
        return None
    if all(map(str.isdecimal, next(iter(document.values()), ()))):
        return None
    return [{"id": name} | record for name, record in document.items()]


def lines_table(path: Path) -> RawTable:
    def lines() -> Iterator[tuple[str, str]]:
        return ((f"line {n}", text) for n, text in enumerate(read_lines(path), start=1) if not text.isspace())

    return _table(path, lines, _parse_line)


def _table(path: Path, entries: Callable[[], Iterable[tuple[str, Any]]], read: Callable[[Any], RawRow]) -> RawTable:
    """A fault in the first entry is taken for one of the file's format. A later one costs only its row."""

    def rows() -> RawRows:
        for count, (place, entry) in enumerate(entries()):
            try:
                yield place, read(entry)
            except ValueError as error:
                if not count:
                    raise InputError(f"{path}, {place} {error}.") from None
                yield place, FaultyRow(f"it {error}")

    return RawTable(path, rows)


def _parse_line(text: str) -> RawRow:
    try:
        return _row(parse(text))
    except RecursionError:
        raise ValueError(f"{TOO_DEEP}. Write each field as a text or a list") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"is not JSON ({_fault(error)}). Write one object per line") from None


def _fault(error: json.JSONDecodeError) -> str:
    near = " ".join(error.doc[max(0, error.pos - 20) : error.pos + 20].split())
    return f"{error.msg}, near {near!r}" if near else "it is empty"


def _row(record: Any) -> RawRow:
    if not isinstance(record, dict):
        raise ValueError("is not a JSON object. Write one {...} per item, with no list around it")
    row = dict(zip(_column_names(tuple(record)), record.values(), strict=True))
    if len(row) < len(record):
        raise ValueError("has two fields whose names differ only in case or spacing. Remove one")
    return row


@lru_cache(maxsize=64)
def _column_names(keys: tuple[str, ...]) -> list[str]:
    return list(map(column_name, keys))
