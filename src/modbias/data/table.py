"""The raw table that every format is read into, and the limits on its size."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

from modbias.data.items import Skipped
from modbias.utils.config import MAX_PASSAGE
from modbias.utils.errors import InputError

MAX_ROWS = 2_000_000
MAX_TEXT_FILE = 2**30
MAX_LINE = 16 * MAX_PASSAGE  # room for two passages, where JSON spells each character in six

RawRow = dict[str, Any]
RawRows = Iterable[tuple[str, RawRow]]  # each with its place, such as "line 3"


class FaultyRow(RawRow):
    """Stands, without cells, for a row that could not be parsed."""

    def __init__(self, fault: str) -> None:
        self.fault = fault


class OutOfScope(Skipped, frozen=True):
    """A record that its published set rules out by design, and so no fault of the data."""


@dataclass(frozen=True)
class RawTable:
    """A file's rows before they are checked. `rows` starts a new pass over them."""

    path: Path
    rows: Callable[[], RawRows]
    published: bool = False  # a faulty row of a published set is left out, since it is not the user's to fix
    skipped: Sequence[Skipped] = ()
    tasks: Collection[str | None] = (None,)  # the values of --task that it can be read for
    top: Path | None = None  # the folder that was given, if the manifest was found below it
    name: str | None = None  # for results, where the path alone would not tell the data set
    notes: tuple[str, ...] = ()  # what was chosen for the user

    def noting(self, note: str) -> "RawTable":
        return replace(self, notes=(*self.notes, note))


def benchmark_table(path: Path, entries: Iterable[RawRow | Skipped]) -> RawTable:
    """Collect what a benchmark's reader yields. Its rows use the field names of `Item`."""
    entries = list(entries)
    rows = [("its record", entry) for entry in entries if not isinstance(entry, Skipped)]
    return RawTable(path, lambda: rows, published=True, skipped=[each for each in entries if isinstance(each, Skipped)])


def column_name(header: str) -> str:
    return "_".join(header.lstrip("\ufeff").lower().replace("-", " ").split())


def check_row_count(path: Path, count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{path} has over {MAX_ROWS:,} rows. Audit a sample of them.")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    if path.stat().st_size > MAX_TEXT_FILE:
        raise InputError(f"{path} is over {MAX_TEXT_FILE // 2**30} GiB. Use a sample of it, with media as paths.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, as 'CSV UTF-8').") from None


def read_lines(path: Path) -> Iterator[str]:
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), start=1):
            if len(line) > MAX_LINE:
                raise InputError(
                    f"{path}, line {number} is over {MAX_LINE:,} characters. "
                    "Write one item per line, with media as a path."
                )
            yield line
