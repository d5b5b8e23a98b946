"""modbias vqa train, and modbias vqa study."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from modbias.data.sampling import ProgressFn
from modbias.models.hf.faults import SMALLER_BATCH, explain_out_of_memory
from modbias.models.hf.performance import keep_freed_memory
from modbias.reporting.result import Result
from modbias.reporting.tables import TextReport
from modbias.reporting.terminal import progress_bar
from modbias.training.distributed import DistributedContext
from modbias.training.trainer import Trainer
from modbias.utils.config import command
from modbias.utils.errors import InputError
from modbias.utils.storage import write_atomically
from modbias.vqa import folder as run_folder
from modbias.vqa.classifier import Classifier, save_classifier
from modbias.vqa.config import SharedConfig, VqaConfig, VqaStudyOptions, VqaTrainOptions
from modbias.vqa.data.accuracy import METRICS
from modbias.vqa.data.corpus import QuestionFiles, data_name
from modbias.vqa.data.hints import grounding
from modbias.vqa.datasets import QuestionSet
from modbias.vqa.folder import (
    REPORT,
    SUMMARY,
    FinishedRun,
    VqaDataRecord,
    VqaPrediction,
    VqaRunFolder,
    VqaRunRecord,
    VqaStudyFolder,
    VqaStudyRecord,
)
from modbias.vqa.metrics import VqaMetrics, compute_metrics
from modbias.vqa.prepared import VqaData, check_sources, describe_data, prepare_data
from modbias.vqa.registry import BACKBONES, METHODS
from modbias.vqa.report import Example, metrics_report, vqa_page
from modbias.vqa.task import VqaTask
from modbias.vqa.tokenizer import tokenize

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


def plan_run(
    data: VqaData, described: VqaDataRecord, settings: VqaConfig, distributed: DistributedContext
) -> VqaRunRecord:
    if settings.needs_hints and not any(question.id in data.hints for question in data.corpus.train):
        raise InputError(
            f"{settings.method} needs hints, and no training question has any. "
            "Give --hints, or object boxes in images.jsonl or COCO's instances files."
        )
    recipe = settings.recipe(len(data.corpus.train), data.features.size, data.features.vision)
    if settings.backbone in ("ban", "lxmert") and not data.features.has_boxes:
        raise InputError(f"{settings.backbone} needs the regions' boxes, and the feature files lack them. Add them.")
    machine = {"device": distributed.device.type, "dtype": distributed.dtype, "processes": distributed.size}
    return VqaRunRecord.model_validate({"settings": settings, "recipe": recipe, "data": described} | machine)


def check_runs(records: Mapping[Path, VqaRunRecord], data: VqaData) -> None:
    """Refuse now what would otherwise stop a study after hours."""
    waiting = [record for folder, record in records.items() if not VqaRunFolder(folder).is_finished(record)]
    for weights in {record.recipe.lxmert for record in waiting[1:] if record.recipe.lxmert}:
        from modbias.vqa.backbones.lxmert import load_pretrained

        load_pretrained(weights, data.features.size)


@explain_out_of_memory("train", SMALLER_BATCH)
def complete_run(
    folder: Path, record: VqaRunRecord, data: VqaData, distributed: DistributedContext, track: ProgressFn
) -> None:
    """Train, or go on from where a killed run stopped. The test is first answered when the weights are final."""
    settings = record.settings
    with torch.random.fork_rng([distributed.device] if distributed.device.type == "cuda" else []):
        if distributed.on_main(lambda: VqaRunFolder(folder).is_finished(record)):
            return distributed.on_main(lambda: _measure_again(folder, record, data, distributed.device))
        task = distributed.on_each(lambda: VqaTask(data, settings, record.recipe, distributed.device))
        trainer = Trainer(task, task.optimizer(), task.schedule, distributed, folder / run_folder.STATE)
        distributed.on_main(lambda: VqaRunFolder(folder).write_record(record))
        title = f"Training {settings.method} on {settings.backbone}, seed {settings.seed}"
        for _ in track(trainer.run(), trainer.steps_left, title):
            pass

    def finish() -> None:
        save_classifier(folder / run_folder.MODEL, task.model, task.tokenizer)
        done = {"finished": datetime.now(UTC), "seconds": trainer.progress.seconds, "curve": trainer.progress.curve}
        measure(folder, record.model_copy(update=done), data, Classifier(folder, str(distributed.device)))
        (folder / run_folder.STATE).unlink()

    distributed.on_main(finish)


def _measure_again(folder: Path, wanted: VqaRunRecord, data: VqaData, device: torch.device) -> None:
    if (found := VqaRunFolder(folder).read_record()).scoring != wanted.scoring:
        record = found.model_copy(update={"settings": wanted.settings, "data": wanted.data})
        measure(folder, record, data, Classifier(folder, str(device)))


def measure(folder: Path, record: VqaRunRecord, data: VqaData, model: Classifier) -> None:
    """With the model as it was saved, so that the figures are those of what users load."""
    test, score, answers = data.corpus.test, METRICS[record.settings.metric], set(model.config.answers)
    tokens, attention_mask, _ = tokenize(model.tokenizer, [each.text for each in test], [each.type for each in test])
    best = (max((score(answer, each.answers) for answer in answers & set(each.answers)), default=0) for each in test)
    coverage = {
        "known_words": 100 * (tokens[attention_mask.bool()] != model.config.unknown_word).double().mean().item(),
        "ceiling": 100 * fmean(best),
    }
    run_folder.write_predictions(folder, list(_predictions(record, data, model)))
    VqaRunFolder(folder).write_record(record.model_copy(update=coverage))


def _predictions(record: VqaRunRecord, data: VqaData, model: Classifier) -> Iterator[VqaPrediction]:
    score = METRICS[record.settings.metric]
    shown = {question.id for question in data.examples}
    for part in ("validation", "test"):
        questions = getattr(data.corpus, part)
        asked = QuestionSet(questions, model.tokenizer, data.features.regions)
        answered = asked.predict(model.network, record.recipe.batch_size, model.device)
        for question, picture, (answer, attention) in zip(questions, asked.pictures, answered, strict=True):
            hints = data.hints.get(question.id)
            yield VqaPrediction(
                question_id=question.id,
                part=part,
                answer=answer,
                score=score(answer, question.answers),
                grounding=None if hints is None else grounding(hints, attention),
                attention=attention[: len(picture.boxes)].tolist() if question.id in shown else None,
            )
