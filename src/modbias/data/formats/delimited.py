"""CSV and TSV, as spreadsheets save them. Every cell stays text."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice, pairwise, product
from pathlib import Path

from modbias.data.media.decoding import MEDIA
from modbias.data.table import MAX_LINE, FaultyRow, RawRows, RawTable, column_name, read_lines
from modbias.utils.errors import InputError

DELIMITERS = ",;\t|"
QUOTING = "Put the cell in quotes, and double the quotes inside it"
HEADER_WITHIN = 20  # lines


def delimited_table(path: Path, known: Collection[str]) -> RawTable:
    """Read a CSV or TSV file, whose header is the line with the most `known` column names."""
    skip, delimiter = _find_header(path, known)
    advice = f"put text that holds {delimiter!r} in quotes"

    def rows() -> RawRows:
        lines = _cells(path, skip, delimiter)
        header = [column_name(cell) for cell in next(lines, (0, [], ""))[1]]
        while header and not header[-1]:
            header.pop()
        if repeated := [name for name, count in Counter(header).items() if name in known and count > 1]:
            raise InputError(f"{path} has two columns named {repeated[0]!r}. Rename or remove one.")
        width = 0
        # Where rows are always full, a text that is cut in two gives a cell too many. Otherwise only its look tells.
        first = list(islice(lines, HEADER_WITHIN))
        is_ragged = len(first) < 2 or any(len(cells) < len(header) for _, cells, _ in first)
        for line, cells, text in chain(first, lines):
            if column_name(cells[0]) == header[0] and list(map(column_name, cells[: len(header)])) == header:
                continue  # files that were joined repeat their header
            width = width or max(len(header), len(cells))
            if len(cells) > width or "".join(cells[len(header) :]).strip():
                yield f"line {line}", FaultyRow(f"it has more cells than the header; {advice}")
            elif (is_ragged or len(cells) < len(header)) and (start := _cut_text(text, cells, delimiter)):
                yield f"line {line}", FaultyRow(f"it seems to have a text cut in two, after {start[-30:]!r}; {advice}")
            else:
                row = dict(zip(header, cells, strict=False))
                row.pop("", None)
                yield f"line {line}", row

    return RawTable(path, rows)


def _find_header(path: Path, known: Collection[str]) -> tuple[int, str]:
    """Return the line and the delimiter that give the most known names; failing any, the most cells."""
    lines = list(islice(read_lines(path), HEADER_WITHIN))

    def fit(candidate: tuple[int, str]) -> tuple[int, int]:
        names = [column_name(cell.strip().strip('"')) for cell in lines[candidate[0]].split(candidate[1])]
        recognised = len(set(names).intersection(known)) if len(names) > 1 else 0
        return recognised, min(sum(map(bool, names)), 2)

    return max(product(range(len(lines)), DELIMITERS), key=fit, default=(0, ","))


def _cells(path: Path, skip: int, delimiter: str) -> Iterator[tuple[int, list[str], str]]:
    """Yield the rows that are not blank, each with the number and the text of the line on which it starts."""
    raw: list[str] = []

    def remembered() -> Iterator[str]:
        for text in islice(read_lines(path), skip, None):
            raw.append(text)
            yield text

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))  # the whole process shares it, so it is never lowered
    line = skip + 1
    try:
        for cells in csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True, strict=True):
            if len(raw) > 1 and _swallows_rows(raw, cells, delimiter):
                raise InputError(f"{path}, line {line} has a quote that swallows the rows after it. {QUOTING}.")
            if any(map(str.strip, cells)):
                yield line, cells, raw[0]
            line += len(raw)
            raw.clear()
    except csv.Error as error:
        fault = f"a cell past the limit of {MAX_LINE:,} characters, or " if "limit" in str(error) else ""
        raise InputError(f"{path}, line {line} has {fault}a quote that is not closed. {QUOTING}.") from None


def _swallows_rows(raw: list[str], cells: list[str], delimiter: str) -> bool:
    """Whether a row is valid CSV only because two stray quotes pair up."""
    rows = (text.split(delimiter) for text in raw[1:] if text.count(delimiter) >= max(1, len(cells) - 1))
    swallowed = (part.strip() for row in rows for part in row if "." in part)
    files = [part for part in swallowed if Path(part).suffix.lower() in MEDIA]
    return any(file in cell for file in files for cell in cells if "\n" in cell)


def _cut_text(line: str, cells: list[str], delimiter: str) -> str | None:
    """Return the start of a text that seems to go on in the next cell."""
    for text, rest in pairwise(cells):
        if " " in text.strip() and rest[:1].islower() and f"{delimiter}{text}{delimiter} {rest}" in line:
            return text
    return None
