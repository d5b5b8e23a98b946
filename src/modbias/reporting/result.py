"""The base of what the commands return."""

from abc import ABC, abstractmethod

from modbias.reporting.html import notebook_tables
from modbias.reporting.tables import TextReport
from modbias.reporting.terminal import as_text


class Result(ABC):
    """It prints as the terminal shows it, and a notebook draws its tables."""

    @abstractmethod
    def _describe(self) -> TextReport: ...

    def _footer(self) -> str:
        """Return the terminal's last lines, such as the files that were written."""
        return ""

    def __repr__(self) -> str:
        return f"{as_text(self._describe())}\n\n{self._footer()}".rstrip()

    def _repr_html_(self) -> str:
        return notebook_tables(self._describe())
