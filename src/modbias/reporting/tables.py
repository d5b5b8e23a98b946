"""A result as sentences and tables, ready for the terminal or a notebook."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


class TextReport(NamedTuple):
    sentences: list[str]
    tables: list[Table]
    notes: list[str]
