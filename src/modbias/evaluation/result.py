"""What the commands return."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from modbias.conflict_data import folder as set_folder
from modbias.conflict_data.card import set_digest
from modbias.data.items import Skipped
from modbias.evaluation.comparing import ComparedRun
from modbias.evaluation.folder import EARLIER, REPORT, read_predictions, read_results
from modbias.evaluation.metrics.gate import Gate
from modbias.evaluation.metrics.summary import Summary, VariantFindings
from modbias.evaluation.metrics.verdict import Verdict
from modbias.evaluation.predictions import Prediction
from modbias.evaluation.record import RunRecord
from modbias.evaluation.report.fixes import next_step
from modbias.evaluation.report.page import notebook_tables
from modbias.evaluation.report.text import audit_digest, comparison_digest
from modbias.finetuning.card import training_digest
from modbias.finetuning.record import CARD, TrainingRecord, read_record
from modbias.finetuning.study.metrics import Study
from modbias.finetuning.study.report import study_digest
from modbias.mitigations.variants import PLAIN
from modbias.reporting.terminal import as_text
from modbias.utils.config import as_flags
from modbias.utils.errors import printable


@dataclass(frozen=True, repr=False)
class AuditResult:
    """A finished run. It prints as the terminal shows it, and a notebook draws it as a table."""

    folder: Path
    run: RunRecord
    summary: Summary

    @classmethod
    def open(cls, folder: str | Path) -> "AuditResult":
        """Read a run folder."""
        return cls(Path(folder), *read_results(Path(folder)))

    @property
    def variants(self) -> dict[str, VariantFindings]:
        return self.summary.variants

    @property
    def plain(self) -> VariantFindings:
        """The findings with no mitigation."""
        return self.variants[PLAIN]

    @property
    def verdict(self) -> Verdict:
        return self.plain.verdict

    @property
    def gate(self) -> Gate | None:
        """None unless `max_harm` or `max_text_lean` was given."""
        return self.summary.gate

    @property
    def skipped(self) -> list[Skipped]:
        return self.summary.skipped

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def predictions(self) -> Iterator[Prediction]:
        return read_predictions(self.folder, self.run)

    def __repr__(self) -> str:
        earlier = f"Earlier results: {self.folder / EARLIER}\n" if (self.folder / EARLIER).exists() else ""
        step = next_step(self.run, self.summary)
        advice = f"\n\n{step.reason}\n  {printable(step.command)}" if step else ""
        return f"{as_text(audit_digest(self.run, self.summary))}\n\n{earlier}Report: {self.report}{advice}"

    def _repr_html_(self) -> str:
        return notebook_tables(audit_digest(self.run, self.summary))


@dataclass(frozen=True, repr=False)
class ComparisonResult:
    """Runs side by side. It prints and draws as an `AuditResult` does."""

    runs: list[ComparedRun]
    report: Path

    def __repr__(self) -> str:
        return f"{as_text(comparison_digest(self.runs))}\n\nReport: {self.report}"

    def _repr_html_(self) -> str:
        return notebook_tables(comparison_digest(self.runs))


@dataclass(frozen=True, repr=False)
class TrainedModel:
    """A trained model's folder. `audit` and `ask` take this, or its path, as `model`."""

    folder: Path
    record: TrainingRecord

    @classmethod
    def open(cls, folder: str | Path) -> "TrainedModel":
        return cls(Path(folder), read_record(Path(folder)))

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        settings = self.record.settings
        flags = [*settings.flags, *as_flags(settings.changed("question", "column", "task", "device", "dtype"))]
        proof = shlex.join(["modbias", "audit", "OTHER_DATA", "--model", str(self.folder), *flags])
        return f"{as_text(training_digest(self.record))}\n\nModel card: {self.folder / CARD}\nNext: {proof}"

    def _repr_html_(self) -> str:
        return notebook_tables(training_digest(self.record))


@dataclass(frozen=True, repr=False)
class ConflictSet:
    """A conflict data set's folder. `audit` and `train` take this, or its path, as `data`."""

    folder: Path
    record: set_folder.Record

    @classmethod
    def open(cls, folder: str | Path) -> "ConflictSet":
        return cls(Path(folder), set_folder.read_record(Path(folder)))

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        uses = {"test": ["audit", str(self.folder)], "train": ["train", str(self.folder), "--out", "fixed"]}
        flags = as_flags(self.record.settings.changed("frames", "layout", "full_resolution"))
        steps = [
            f"Next: {shlex.join(['modbias', *uses[split], *flags])}" for split in uses if split in self.record.splits
        ]
        return "\n".join([as_text(set_digest(self.record)), "", f"Data card: {self.folder / set_folder.CARD}", *steps])

    def _repr_html_(self) -> str:
        return notebook_tables(set_digest(self.record))


@dataclass(frozen=True, repr=False)
class StudyResult:
    folder: Path
    study: Study

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def __repr__(self) -> str:
        return f"{as_text(study_digest(self.study))}\n\nReport: {self.report}"

    def _repr_html_(self) -> str:
        return notebook_tables(study_digest(self.study))
