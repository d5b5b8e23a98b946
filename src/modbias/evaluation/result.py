"""A finished audit: writing its results, and reading them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from modbias.data.items import Skipped
from modbias.evaluation import folder as run_folder
from modbias.evaluation.conditions import STATED
from modbias.evaluation.config import PRINTED
from modbias.evaluation.folder import EARLIER, RunRecord, read_predictions, read_results
from modbias.evaluation.metrics.core import Verdict
from modbias.evaluation.metrics.gate import Coverage, Gate, check_gate
from modbias.evaluation.metrics.outcomes import tally
from modbias.evaluation.metrics.summary import Summary, VariantMetrics, summarise
from modbias.evaluation.plan import RequestPlan
from modbias.evaluation.predictions import Prediction
from modbias.evaluation.report.fixes import next_step
from modbias.evaluation.report.gallery import gallery
from modbias.evaluation.report.harm import describe_harm
from modbias.evaluation.report.page import report_page
from modbias.evaluation.report.text import audit_report
from modbias.evaluation.truth import Sampled
from modbias.mitigations.variants import PLAIN
from modbias.reporting.result import REPORT, FolderResult
from modbias.reporting.terminal import TextReport
from modbias.utils.errors import printable


@dataclass(frozen=True, repr=False)
class AuditResult(FolderResult):
    """A finished run: its `folder`, and typed copies of run.json (`run`) and summary.json (`summary`)."""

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

    def predictions(self) -> Iterator[Prediction]:
        """Read the rows of predictions.jsonl, one at a time."""
        return read_predictions(self.folder, self.run)

    def _footer(self) -> str:
        earlier = f"Earlier results: {self.folder / EARLIER}\n" if (self.folder / EARLIER).exists() else ""
        step = next_step(self.run, self.summary)
        advice = f"\n\n{step.reason}\n  {printable(step.command)}" if step else ""
        # A newcomer's terminal has scrolled past the first sentence by now.
        finding = f"In short: {describe_harm(self.run, self.summary).headline}.\n\n" if self.run.data.probes else ""
        return f"{finding}{earlier}{super()._footer()}{advice}"

    def _describe(self) -> TextReport:
        return audit_report(self.run, self.summary)


def write_results(
    folder: Path, run: RunRecord, plan: RequestPlan, sampled: Sampled, predictions: Iterator[Prediction]
) -> None:
    """Write the rows, and work out the summary, the gate and the report from them."""
    settings, dataset = run.settings, sampled.dataset
    with run_folder.staged_results(folder) as stage:
        run = run.model_copy(update={"rows": run_folder.write_predictions(stage, predictions)})
        rows = partial(run_folder.read_predictions, stage, run)
        counts = run.tally(rows())
        stated = tally(rows(), run.conditions, instead=STATED) if settings.is_gated else None
        summary = summarise(counts, plan.protocol, sampled.skipped, stated)
        summary = summary.model_copy(update={"left_out": plan.protocol.left_out(plan.trials)})
        if stated:
            coverage = Coverage(
                rows=len(dataset.items) + len(dataset.skipped) - dataset.out_of_scope,
                usable=len(dataset.items),
                opened=len(sampled.samples) + len(sampled.skipped) - len(dataset.skipped),
                readable=len(sampled.samples),
                audited=len(plan.trials),
                trained_on=run.data.trained_on,
                unprinted=[each for each in summary.left_out.get(PRINTED, ()) if each.is_exposed],
            )
            name = settings.gate_variant or PLAIN
            gate = check_gate(
                summary.variants[name], counts.variants[name], stated.variants[name], coverage, plan.protocol
            )
            summary = summary.model_copy(update={"gate": gate})
        (stage / REPORT).write_text(report_page(run, summary, gallery(rows(), plan)), encoding="utf-8")
        (stage / run_folder.SUMMARY).write_text(summary.model_dump_json(indent=1), encoding="utf-8")
        (stage / run_folder.RUN).write_text(run.model_dump_json(indent=1), encoding="utf-8")
