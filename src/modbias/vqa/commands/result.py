"""What the VQA commands return. Each prints as the terminal shows it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modbias.reporting.result import Result
from modbias.reporting.tables import TextReport
from modbias.vqa.folder import REPORT, SUMMARY
from modbias.vqa.metrics import VqaMetrics


@dataclass(frozen=True, repr=False)
class SplitResult(Result):
    folder: Path
    text_report: TextReport

    def _footer(self) -> str:
        return f"Data: {self.folder}"

    def _describe(self) -> TextReport:
        return self.text_report


@dataclass(frozen=True, repr=False)
class TrainingResult(Result):
    """A run, or a study of several."""

    folder: Path
    findings: VqaMetrics
    text_report: TextReport

    @property
    def summary(self) -> dict[str, Any]:
        """summary.json."""
        return dict(json.loads((self.folder / SUMMARY).read_bytes()))

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def _footer(self) -> str:
        return f"Report: {self.report}"

    def _describe(self) -> TextReport:
        return self.text_report
