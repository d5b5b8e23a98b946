"""A result as sentences and tables, and progress bars, as plain text."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from tqdm import tqdm

from modbias.data.items import Skipped
from modbias.utils.errors import printable

T = TypeVar("T")

BAR = "{desc} {bar:20} {n_fmt}/{total_fmt}, {remaining} left"


class Table(NamedTuple):
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


class TextReport(NamedTuple):
    sentences: list[str]
    tables: list[Table]
    notes: list[str]


def progress_bar(steps: Iterable[T], total: int | None, title: str, visible: bool) -> Iterable[T]:
    wait = 0.2 if sys.stderr.isatty() else 10  # a log file gets a line now and then, and nothing for a short step
    pace: dict[str, Any] = {"mininterval": wait, "delay": wait, "miniters": 1, "smoothing": 0.05}
    return tqdm(steps, printable(title), total, bar_format=BAR, disable=not visible, **pace)


def announce(step: str, visible: bool) -> None:
    if visible:
        print(printable(step), file=sys.stderr)


def announce_notes(notes: Sequence[str], visible: bool) -> None:
    for note in notes:
        announce(note, visible)


def announce_skipped(skipped: Sequence[Skipped], visible: bool) -> None:
    if skipped:
        first = skipped[0]
        announce(f"Items left out: {len(skipped):,}. The first is {first.item!r:.80} ({first.reason:.200}).", visible)


def as_text(text_report: TextReport) -> str:
    console = Console(markup=False, emoji=False, highlight=False, color_system=None, force_jupyter=False)
    with console.capture() as capture:
        console.print("\n".join(map(printable, text_report.sentences)), end="\n\n", soft_wrap=True)
        for title, header, rows in text_report.tables:
            columns = (Column(name, overflow="fold") for name in header)
            table = RichTable(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
            for row in rows:
                table.add_row(*map(printable, row))
            console.print(title, table, "")
        for note in text_report.notes:
            console.print(printable(note), end="\n\n", soft_wrap=True)
    return "\n".join(line.rstrip() for line in capture.get().splitlines()).strip()
