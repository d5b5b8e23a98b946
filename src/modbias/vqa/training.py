"""modbias vqa train, and modbias vqa study."""

import json
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from modbias.models.hf.performance import keep_freed_memory
from modbias.reporting.result import Result
from modbias.reporting.tables import TextReport
from modbias.reporting.terminal import progress_bar
from modbias.training.distributed import DistributedContext
from modbias.utils.config import command
from modbias.utils.errors import InputError
from modbias.utils.storage import write_atomically
from modbias.vqa import folder as run_folder
from modbias.vqa.config import SharedConfig, VqaConfig, VqaStudyOptions, VqaTrainOptions
from modbias.vqa.data.corpus import QuestionFiles, data_name
from modbias.vqa.folder import REPORT, SUMMARY, FinishedRun, VqaRunFolder, VqaStudyFolder, VqaStudyRecord
from modbias.vqa.metrics import VqaMetrics, compute_metrics
from modbias.vqa.prepared import VqaData, check_sources, prepare_data
from modbias.vqa.registry import BACKBONES, METHODS
from modbias.vqa.report.page import Example, vqa_page
from modbias.vqa.report.tables import metrics_report
from modbias.vqa.runner import check_runs, complete_run, describe_data, plan_run

MAX_RUNS = 1000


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


@command(VqaTrainOptions)
def train(options: VqaTrainOptions) -> TrainingResult:
    """Train a classifier, test it once, and write a run folder with the model and a report.

    The same call resumes a killed run, and reopens a finished one. Under a launcher, every process must make this call.
    Wrong input raises `InputError`.
    """
    folder = options.out or Path(f"runs/{data_name(options.data)}-{_folder_name(options)}")
    return _train_all(options.data, {folder: options.narrow(VqaConfig)}, folder, options.progress)


@command(VqaStudyOptions)
def study(options: VqaStudyOptions) -> TrainingResult:
    """Train every method on every backbone with every seed, and write one table."""
    crossed = list(product(_with_all(options.backbone, BACKBONES), _with_all(options.method, METHODS), options.seed))
    if not 0 < len(crossed) <= MAX_RUNS:
        raise InputError(f"A study takes 1 to {MAX_RUNS:,} runs, not {len(crossed):,}. Check the methods and seeds.")
    folder, shared = options.out or Path(f"runs/{data_name(options.data)}-study"), options.pick(*SharedConfig.names())
    configs = (VqaConfig.parse(backbone=name, method=method, seed=seed, **shared) for name, method, seed in crossed)
    runs = {folder / _folder_name(settings): settings for settings in configs}
    return _train_all(options.data, runs, folder, options.progress)


def _train_all(
    source: str | Path,
    runs: dict[Path, VqaConfig],
    folder: Path,
    progress: bool,
) -> TrainingResult:
    shared, is_study = next(iter(runs.values())), folder not in runs
    distributed = DistributedContext(shared.device, shared.dtype)
    files = distributed.on_main(lambda: QuestionFiles(source))
    distributed.on_each(lambda: check_sources(shared, {settings.backbone for settings in runs.values()}))
    track = partial(progress_bar, visible=progress and distributed.rank == 0)
    keep_freed_memory()
    output = VqaStudyFolder(folder) if is_study else VqaRunFolder(folder)
    with distributed.held_on_main(output.claim()):
        corpus = distributed.on_main(files.corpus)
        data = distributed.on_main(lambda: prepare_data(corpus, shared, distributed.device, track))
        described = describe_data(data, shared)
        records = {place: plan_run(data, described, settings, distributed) for place, settings in runs.items()}
        distributed.on_main(lambda: check_runs(records, data))
        if is_study:
            plan = VqaStudyRecord(runs=[place.name for place in runs])
            distributed.on_main(lambda: VqaStudyFolder(folder).write_record(plan))
        for place, record in records.items():
            with distributed.held_on_main(VqaRunFolder(place).claim()) if is_study else nullcontext():
                complete_run(place, record, data, distributed, track)
        return distributed.on_main(lambda: _report(folder, runs, data, is_study))


def _report(folder: Path, places: Collection[Path], data: VqaData, is_study: bool) -> TrainingResult:
    entries: dict[tuple[str, str], list[FinishedRun]] = {}
    for run in map(run_folder.read_run, places):
        entries.setdefault((run.record.settings.backbone, run.record.settings.method), []).append(run)
    findings = compute_metrics(data.corpus, entries)
    examples = [
        Example(question, data.photos[question.image][0], data.features.regions[question.image].boxes)
        for question in data.examples
    ]
    write_atomically(folder / run_folder.REPORT, vqa_page(findings, data.corpus, entries, examples))
    summary = findings.model_dump(mode="json") if is_study else _run_summary(findings)
    write_atomically(folder / run_folder.SUMMARY, json.dumps(summary, indent=1))
    records = [run.record for runs in entries.values() for run in runs]
    text_report = metrics_report(findings, records)
    if left_out := {path.parent for path in folder.glob(f"*/{run_folder.RECORD}")} - set(places):
        text_report.notes.append(
            f"{len(left_out)} more runs in this folder are not in the table. Name them too to add them."
        )
    return TrainingResult(folder, findings, text_report)


def _run_summary(findings: VqaMetrics) -> dict[str, Any]:
    (row,) = findings.rows
    return row.values() | {
        "controls": {control.method: control.values() for control in findings.controls},
        "intervals": row.model_dump(include={"test", "validation", "ood", "grounding"}),
        "hints_from": findings.data.hints_from,
        "metric": findings.metric,
    }


def _folder_name(settings: VqaConfig) -> str:
    return f"{settings.backbone}-{settings.method}-seed{settings.seed}"


def _with_all(names: Iterable[str], everything: Iterable[str]) -> list[str]:
    return [each for name in names for each in (everything if name == "all" else [name])]
