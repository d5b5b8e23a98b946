"""What `modbias.export` returns, and the model card of an export."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from modbias.data.media.frames import MAX_SIDE, grid_size
from modbias.evaluation.report.attacks import attacks_table
from modbias.evaluation.report.harm import describe_harm
from modbias.evaluation.report.notes import validity_notes
from modbias.evaluation.result import AuditResult
from modbias.finetuning.exporting.record import ExportRecord
from modbias.finetuning.record import CARD, TrainingRecord
from modbias.finetuning.result import model_card, render
from modbias.models.hf.exported import EXPORT
from modbias.models.prompts import Template, write_prompt
from modbias.reporting.html import as_code
from modbias.reporting.result import Result
from modbias.reporting.scales import SHARE
from modbias.reporting.terminal import TextReport
from modbias.utils.folders import read_stored


@dataclass(frozen=True, repr=False)
class ExportedModel(Result):
    """An exported model's folder. transformers opens it, and `audit` and `ask` take this, or its path, as `model`."""

    folder: Path
    record: ExportRecord

    @classmethod
    def open(cls, folder: str | Path) -> "ExportedModel":
        """Read the record in the `folder` that `export` wrote. No weights are loaded."""
        return cls(Path(folder), read_stored(ExportRecord, Path(folder) / EXPORT))

    def __fspath__(self) -> str:
        return str(self.folder)

    def _footer(self) -> str:
        return f"Model card: {self.folder / CARD}\nNext: {shlex.join(['transformers', 'serve', str(self.folder)])}"

    def _describe(self) -> TextReport:
        return TextReport(_sentences(self.record), [], [])


def export_card(record: ExportRecord, training: TrainingRecord, base: str | None, audit: AuditResult | None) -> str:
    """Write the trained model's card, with how to call the merged one and any audit in place of how to call that."""
    settings = training.settings
    use = render(
        "export.md",
        sentences=_sentences(record),
        record=record,
        settings=settings,
        side=None if settings.full_resolution else MAX_SIDE,
        grid=grid_size(settings.frames),
        with_options=write_prompt("CAPTION", "QUESTION", ("OPTION", "OPTION")).text,
        in_words=write_prompt("CAPTION", "QUESTION", (), template=Template(brief=True)).text,
        example=repr(write_prompt("A man chops onions.", settings.question, ("cooking", "sport")).text),
        audit=audit and _audit_section(audit),
    )
    return model_card(training, base, use.strip())


def _sentences(record: ExportRecord) -> list[str]:
    halves = " and ".join(f"{name} {SHARE.number(record.kept[name])}" for name in ("bfloat16", "float16"))
    return [
        f"The adapter is merged into the weights, which are in {record.dtype}.",
        f"On a test picture, the letters' log-probabilities differ from the adapter's by {record.gap:.2g} on average.",
        f"Rounding the weights keeps only part of what training changed: {halves}.",
    ]


def _audit_section(audit: AuditResult) -> dict[str, object]:
    harm = describe_harm(audit.run, audit.summary)
    return {
        "run": audit.run,
        "data": as_code(audit.run.data.name),
        "finding": f"{harm.headline}: {harm.evidence}.",
        "table": attacks_table(audit.plain),
        "notes": list(validity_notes(audit.run, audit.plain)),
    }
