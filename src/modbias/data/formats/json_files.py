"""JSON lines, and JSON documents."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from modbias.data.table import RawRow, RawRows, RawTable, column_name, open_text, read_lines
from modbias.utils.errors import InputError

MAX_DEPTH = 100
TOO_DEEP = f"is nested too deeply, past {MAX_DEPTH} levels"

Reduce = Callable[[dict[str, Any]], Any]


class NotOneDocument(InputError):
    """More follows the first JSON value."""


def parse(text: str, reduce: Reduce | None = None) -> Any:
    """Parse JSON with numbers as typed, since the label 1.10 is not 1.1. NaN, a data frame's empty cell, is None."""
    value = json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None, object_hook=reduce)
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
    if (listed := records(document)) is None:
        raise InputError(
            f"{path} does not hold one list of items. Write [{{...}}, {{...}}]; in pandas, use orient='records'."
        )
    return RawTable(path, lambda: (_row(path, f"record {n}", record) for n, record in enumerate(listed, start=1)))


def lines_table(path: Path) -> RawTable:
    def rows() -> RawRows:
        for number, text in enumerate(read_lines(path), start=1):
            if text.strip():
                yield _row(path, f"line {number}", _parse_line(path, number, text))

    return RawTable(path, rows)


def _parse_line(path: Path, number: int, text: str) -> Any:
    try:
        return parse(text)
    except RecursionError:
        raise InputError(f"{path}, line {number} {TOO_DEEP}. Write each field as a text or a list.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {number} is not JSON ({_fault(error)}). Write one object per line.") from None


def _fault(error: json.JSONDecodeError) -> str:
    near = " ".join(error.doc[max(0, error.pos - 20) : error.pos + 20].split())
    return f"{error.msg}, near {near!r}" if near else "it is empty"


def _row(path: Path, place: str, record: Any) -> tuple[str, RawRow]:
    if not isinstance(record, dict):
        raise InputError(f"{path}, {place} is not a JSON object. Write one {{...}} per item, with no list around it.")
    row = {column_name(name): value for name, value in record.items()}
    if len(row) < len(record):
        raise InputError(f"{path}, {place} has two fields whose names differ only in case or spacing. Remove one.")
    return place, row
