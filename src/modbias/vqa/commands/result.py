"""What the VQA commands return. Each prints as the terminal shows it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modbias.reporting.html import notebook_tables
from modbias.reporting.tables import TextReport
from modbias.reporting.terminal import as_text
from modbias.vqa.folder import REPORT, SUMMARY
from modbias.vqa.metrics import VqaMetrics


@dataclass(frozen=True, repr=False)
class SplitResult:
    folder: Path
    digest: TextReport

    def __repr__(self) -> str:
        return f"{as_text(self.digest)}\n\nData: {self.folder}"

    def _repr_html_(self) -> str:
        return notebook_tables(self.digest)


@dataclass(frozen=True, repr=False)
class TrainingResult:
    """A run, or a study of several."""

    folder: Path
    findings: VqaMetrics
    digest: TextReport

    @property
    def summary(self) -> dict[str, Any]:
        """summary.json."""
        return dict(json.loads((self.folder / SUMMARY).read_bytes()))

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def __repr__(self) -> str:
        return f"{as_text(self.digest)}\n\nReport: {self.report}"

    def _repr_html_(self) -> str:
        return notebook_tables(self.digest)
