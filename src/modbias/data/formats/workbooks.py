"""Excel workbooks. Each sheet with a header is a table."""

import warnings
from collections import Counter
from collections.abc import Collection
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl import load_workbook

from modbias.data.formats.delimited import HEADER_WITHIN
from modbias.data.table import MAX_ROWS, RawTable, check_row_count, column_name
from modbias.utils.errors import InputError, first_line

MAX_COLUMNS = 1000


def sheet_tables(path: Path, known: Collection[str]) -> dict[str, RawTable]:
    """Read the visible sheets. If some have `known` column names, the others are notes or legends."""
    try:
        with warnings.catch_warnings(action="ignore"), closing(load_workbook(path, True, data_only=True)) as book:
            sheets = {sheet.title: _cells(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except Exception as error:  # a damaged archive trips the reader in any way
        raise InputError(f"{path} cannot be read: {first_line(error)}. Save it again as .xlsx or CSV.") from None
    headers = {name: _header(lines, known) for name, lines in sheets.items() if any(map(any, lines))}
    names = [name for name, (found, _) in headers.items() if found] or list(headers)
    return {name: _table(path, sheets[name], headers[name][1], known) for name in names} or {"": RawTable(path, list)}


def _cells(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # some programs state a wrong size
    lines = islice(sheet.iter_rows(values_only=True), MAX_ROWS + HEADER_WITHIN + 1)
    return [list(map(_text, line[:MAX_COLUMNS])) for line in lines]


def _text(cell: object) -> str:
    """Spell a cell as a CSV file would have it."""
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return str(cell).upper() if isinstance(cell, bool) else "" if cell is None else str(cell)


def _header(lines: list[list[str]], known: Collection[str]) -> tuple[int, int]:
    """Return how many known names the header has, and its place."""
    names = [{column_name(cell) for cell in line} - {""} for line in lines[:HEADER_WITHIN]]
    fits = [(len(each.intersection(known)) * (len(each) > 1), min(len(each), 2)) for each in names]
    return max(fits)[0], fits.index(max(fits))


def _table(path: Path, lines: list[list[str]], first: int, known: Collection[str]) -> RawTable:
    check_row_count(path, len(lines) - first - 1)
    header = list(map(column_name, lines[first]))
    if repeated := [name for name, count in Counter(header).items() if name and name in known and count > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]!r}. Rename or remove one.")
    rows = [
        (f"row {number}", {name: cell for name, cell in zip(header, line, strict=False) if name})
        for number, line in enumerate(lines[first + 1 :], start=first + 2)
        if any(map(str.strip, line)) and list(map(column_name, line)) != header
    ]
    return RawTable(path, lambda: rows)
