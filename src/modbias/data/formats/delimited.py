"""CSV and TSV, as spreadsheets save them. Every cell stays text."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice, pairwise, product
from pathlib import Path

from modbias.data.media.decoding import MEDIA
from modbias.data.table import MAX_LINE, RawRows, RawTable, column_name, read_lines
from modbias.utils.errors import InputError

DELIMITERS = ",;\t|"
QUOTING = "Put the cell in quotes, and double the quotes inside it"
HEADER_WITHIN = 20  # lines


def delimited_table(path: Path, known: Collection[str]) -> RawTable:
    """Read a CSV or TSV file, whose header is the line with the most `known` column names."""
    skip, delimiter = _find_header(path, known)

    def rows() -> RawRows:
        lines = _cells(path, skip, delimiter)
        header = [column_name(cell) for cell in next(lines, (0, []))[1]]
        while header and not header[-1]:
            header.pop()
        if repeated := [name for name, count in Counter(header).items() if name in known and count > 1]:
            raise InputError(f"{path} has two columns named {repeated[0]!r}. Rename or remove one.")
        width = 0
        for line, cells in lines:
            if column_name(cells[0]) == header[0] and list(map(column_name, cells[: len(header)])) == header:
                continue  # files that were joined repeat their header
            width = width or max(len(header), len(cells))
            if len(cells) > width or any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line} has more cells than the header. Put text that holds {delimiter!r} in quotes."
                )
            yield f"line {line}", {name: cell for name, cell in zip(header, cells, strict=False) if name}

    return RawTable(path, rows)


def _find_header(path: Path, known: Collection[str]) -> tuple[int, str]:
    """Return the line and the delimiter that give the most known names; failing any, the most cells."""
    lines = list(islice(read_lines(path), HEADER_WITHIN))

    def fit(candidate: tuple[int, str]) -> tuple[int, int]:
        names = [column_name(cell.strip().strip('"')) for cell in lines[candidate[0]].split(candidate[1])]
        recognised = len(set(names).intersection(known)) if len(names) > 1 else 0
        return recognised, min(sum(map(bool, names)), 2)

    return max(product(range(len(lines)), DELIMITERS), key=fit, default=(0, ","))


def _cells(path: Path, skip: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that are not blank, each with the line on which it starts."""
    raw: list[str] = []

    def remembered() -> Iterator[str]:
        for text in islice(read_lines(path), skip, None):
            raw.append(text)
            yield text

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))  # the whole process shares it, so it is never lowered
    line = skip + 1
    try:
        for cells in csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True, strict=True):
            if fault := _misreading(raw, cells, delimiter):
                raise InputError(f"{path}, line {line} {fault}. {QUOTING}.")
            if any(cell.strip() for cell in cells):
                yield line, cells
            line += len(raw)
            raw.clear()
    except csv.Error as error:
        fault = f"a cell past the limit of {MAX_LINE:,} characters, or " if "limit" in str(error) else ""
        raise InputError(f"{path}, line {line} has {fault}a quote that is not closed. {QUOTING}.") from None


def _misreading(raw: list[str], cells: list[str], delimiter: str) -> str | None:
    """Describe the fault of a row that is valid CSV, and yet not what was meant."""
    rows = (text.split(delimiter) for text in raw[1:] if text.count(delimiter) >= max(1, len(cells) - 1))
    swallowed = (part.strip() for row in rows for part in row if "." in part)
    files = [part for part in swallowed if Path(part).suffix.lower() in MEDIA]
    if any(file in cell for file in files for cell in cells if "\n" in cell):
        return "has a quote that swallows the rows after it"
    for text, rest in pairwise(cells):
        if " " in text.strip() and rest[:1].islower() and f"{delimiter}{text}{delimiter} {rest}" in raw[0]:
            return f"seems to have a text cut in two at {delimiter!r}, after {text[-30:]!r}"
    return None
