"""Columns that --column makes from others, by a path into nested JSON or by a template, and the rows of --where."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from modbias.data.cells import as_structure, as_text, is_blank
from modbias.data.table import RawRow, RawRows, RawTable, column_name
from modbias.utils.errors import InputError

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
MOST_LEVELS = 8
MOST_NAMED = 10


def with_derived(table: RawTable, renamed: Mapping[str, str], where: Mapping[str, str]) -> RawTable:
    """Keep the rows that `where` asks for, and add a column for each path and template in `renamed`."""
    makers: dict[str, Callable[[RawRow], Any]] = {}
    for field, name in renamed.items():
        if PLACEHOLDER.search(name):
            _require(table, PLACEHOLDER.findall(name))
            makers[column_name(name)] = partial(_filled, name, needs_all=field == "media")
        elif "." in name:
            makers[column_name(name)] = partial(cell_at, name)
    if not makers and not where:
        return table
    _require(table, list(where))

    def rows() -> RawRows:
        for number, (place, row) in enumerate(table.rows(), start=1):
            if not row:  # it could not be parsed
                yield place, row
            elif all(_as_word(cell_at(name, row)) == _as_word(value) for name, value in where.items()):
                numbered = {"id": number} if where else {}  # an item keeps its number in the file
                yield place, numbered | {name: make(row) for name, make in makers.items()} | row

    if where and not any(row for _, row in rows()):
        found = {name: {_as_word(cell_at(name, row))[:40]: None for _, row in table.rows()} for name in where}
        values = "; ".join(f"{name!r} holds {', '.join(map(repr, list(found[name])[:MOST_NAMED]))}" for name in where)
        raise InputError(f"No row of {table.path} meets --where ({values}). Give one of those values.")
    return replace(table, rows=rows)


def cell_at(path: str, row: RawRow) -> Any:
    """Follow a path such as `meta.answers.0`. A name that meets a list is looked up in each of its entries."""
    if (path := column_name(path)) in row:
        return row[path]
    value: Any = row
    for step in path.split("."):
        value = _step(as_structure(value), step)
    return value


def nested_cells(row: RawRow, start: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each cell with its path, going into objects and lists of them."""
    for name, cell in row.items():
        path, cell = start + column_name(name), as_structure(cell)
        inner = cell[0] if isinstance(cell, list) and cell else cell
        if not isinstance(inner, dict):
            yield path, cell
        elif path.count(".") < MOST_LEVELS:
            yield from nested_cells(inner, f"{path}.")


def _step(value: Any, step: str) -> Any:
    if isinstance(value, dict):
        return next((cell for name, cell in value.items() if column_name(name) == step), None)
    if not isinstance(value, list):
        return None
    if step.isdecimal():
        return value[int(step)] if int(step) < len(value) else None
    found = [_step(each, step) for each in value]
    return [part for each in found for part in (each if isinstance(each, list) else [each]) if part is not None]


def _filled(template: str, row: RawRow, needs_all: bool) -> str | None:
    cells = {name: _as_word(cell_at(name, row), fold=False) for name in PLACEHOLDER.findall(template)}
    if not (all if needs_all else any)(cells.values()):
        return None
    return PLACEHOLDER.sub(lambda found: cells[found[1]], template)


def _as_word(cell: Any, fold: bool = True) -> str:
    text = "" if is_blank(cell) else " ".join(map(str, cell)) if isinstance(cell, list) else str(as_text(cell)).strip()
    return text.casefold() if fold else text


def _require(table: RawTable, paths: list[str]) -> None:
    """Refuse a misspelt name, which would read as blank in every row."""
    for path in paths:
        if not any(column_name(path) in row or cell_at(path, row) is not None for _, row in table.rows()):
            names = next((list(dict(nested_cells(row))) for _, row in table.rows()), [])
            raise InputError(
                f"{table.path} has no column {path!r}; its columns are {', '.join(map(repr, names[:20]))}. "
                "Name one of them."
            )
