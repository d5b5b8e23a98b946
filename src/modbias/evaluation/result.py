"""What `modbias.audit` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from modbias.data.items import Skipped
from modbias.evaluation.folder import EARLIER, REPORT, read_predictions, read_results
from modbias.evaluation.metrics.gate import Gate
from modbias.evaluation.metrics.summary import Summary, VariantMetrics
from modbias.evaluation.metrics.verdict import Verdict
from modbias.evaluation.predictions import Prediction
from modbias.evaluation.record import RunRecord
from modbias.evaluation.report.fixes import next_step
from modbias.evaluation.report.text import audit_report
from modbias.mitigations.variants import PLAIN
from modbias.reporting.result import Result
from modbias.reporting.tables import TextReport
from modbias.utils.errors import printable


@dataclass(frozen=True, repr=False)
class AuditResult(Result):
    """A finished run: its `folder`, and typed copies of run.json (`run`) and summary.json (`summary`)."""

    folder: Path
    run: RunRecord
    summary: Summary

    @classmethod
    def open(cls, folder: str | Path) -> "AuditResult":
        """Read the run in `folder`. A missing or damaged one raises `InputError`."""
        return cls(Path(folder), *read_results(Path(folder)))

    @property
    def variants(self) -> dict[str, VariantMetrics]:
        return self.summary.variants

    @property
    def plain(self) -> VariantMetrics:
        """The metrics with no mitigation."""
        return self.variants[PLAIN]

    @property
    def verdict(self) -> Verdict:
        return self.plain.verdict

    @property
    def gate(self) -> Gate | None:
        """The gate's decision, or None unless `max_harm` or `max_text_lean` was given."""
        return self.summary.gate

    @property
    def skipped(self) -> list[Skipped]:
        return self.summary.skipped

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def predictions(self) -> Iterator[Prediction]:
        """Read the rows of predictions.jsonl, one at a time."""
        return read_predictions(self.folder, self.run)

    def _footer(self) -> str:
        earlier = f"Earlier results: {self.folder / EARLIER}\n" if (self.folder / EARLIER).exists() else ""
        step = next_step(self.run, self.summary)
        advice = f"\n\n{step.reason}\n  {printable(step.command)}" if step else ""
        return f"{earlier}Report: {self.report}{advice}"

    def _describe(self) -> TextReport:
        return audit_report(self.run, self.summary)
