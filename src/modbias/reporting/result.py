"""The base of what the commands return."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from modbias.reporting.html import renderer
from modbias.reporting.terminal import TextReport, as_text

REPORT = "report.html"


class Result(ABC):
    """A result that prints as the terminal shows it, and whose tables a notebook draws."""

    @abstractmethod
    def _describe(self) -> TextReport: ...

    def _footer(self) -> str:
        """Return the terminal's last lines, such as the files that were written."""
        return ""

    def __repr__(self) -> str:
        return f"{as_text(self._describe())}\n\n{self._footer()}".rstrip()

    def _repr_html_(self) -> str:
        return renderer("modbias.reporting")("notebook.html", text_report=self._describe())


@dataclass(frozen=True, repr=False)
class FolderResult(Result):
    """A result whose output folder holds a page."""

    folder: Path

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def _footer(self) -> str:
        return f"Report: {self.report}"
