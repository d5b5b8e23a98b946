"""`train` and `study`: from a DATA folder to trained models, their predictions and a report."""

import json
from collections.abc import Collection, Iterable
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
from modbias.data.splits import group_by
from modbias.models.hf.faults import SMALLER_BATCH, explain_out_of_memory
from modbias.models.hf.runtime import keep_freed_memory
from modbias.reporting.result import REPORT, FolderResult
from modbias.reporting.terminal import TextReport, progress_bar
from modbias.training.distributed import DistributedContext
from modbias.training.trainer import Trainer
from modbias.utils.config import command
from modbias.utils.errors import InputError
from modbias.utils.storage import write_atomically
from modbias.vqa.batches import QuestionSet
from modbias.vqa.classifier import Classifier, save_classifier
from modbias.vqa.config import SharedConfig, VqaConfig, VqaStudyOptions, VqaTrainOptions
from modbias.vqa.data.accuracy import METRICS
from modbias.vqa.data.corpus import QuestionFiles, data_name
from modbias.vqa.data.hints import grounding
from modbias.vqa.folder import HELD_OUT, MODEL, STATE, VqaPrediction, VqaRunFolder, VqaRunRecord, VqaStudyFolder
from modbias.vqa.metrics import VqaMetrics, compute_metrics
from modbias.vqa.prepared import VqaData, check_sources, prepare_data
from modbias.vqa.registry import BACKBONES, METHODS
from modbias.vqa.report import html_report, text_report
from modbias.vqa.task import VqaTask

SUMMARY = "summary.json"
MAX_RUNS = 1000


@dataclass(frozen=True, repr=False)
class TrainingResult(FolderResult):
    """What `train` and `study` return: the output folder, and its metrics as `findings`."""

    findings: VqaMetrics
    text_report: TextReport

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        return dict(json.loads((self.folder / SUMMARY).read_bytes()))

    def _describe(self) -> TextReport:
        return self.text_report


@command(VqaTrainOptions)
def train(options: VqaTrainOptions) -> TrainingResult:
    """Train a classifier, test it once, and write a run folder with the model and a report.

    The same call resumes a killed run, and reopens a finished one. Under a launcher, every process must make this call.
    Wrong input raises `InputError`.
    """
    folder = options.out or Path(f"runs/{data_name(options.data)}-{_folder_name(options)}")
    return _train_all({folder: options.narrow(VqaConfig)}, folder, options)


@command(VqaStudyOptions)
def study(options: VqaStudyOptions) -> TrainingResult:
    """Train every method on every backbone with every seed, and write one table."""
    grid = list(product(_with_all(options.backbone, BACKBONES), _with_all(options.method, METHODS), options.seed))
    if not 0 < len(grid) <= MAX_RUNS:
        raise InputError(f"A study takes 1 to {MAX_RUNS:,} runs, not {len(grid):,}. Check the methods and seeds.")
    folder, shared = options.out or Path(f"runs/{data_name(options.data)}-study"), options.pick(*SharedConfig.names())
    configs = (VqaConfig.parse(backbone=name, method=method, seed=seed, **shared) for name, method, seed in grid)
    runs = {folder / _folder_name(settings): settings for settings in configs}
    return _train_all(runs, folder, options)


def _train_all(runs: dict[Path, VqaConfig], folder: Path, options: VqaTrainOptions | VqaStudyOptions) -> TrainingResult:
    """Prepare the data once, complete each run in its own folder, and report on them all in `folder`."""
    is_study = folder not in runs
    distributed = DistributedContext(options.device, options.dtype)
    files = distributed.on_main(lambda: QuestionFiles(options.data))
    distributed.on_each(lambda: check_sources(options, {settings.backbone for settings in runs.values()}))
    track = partial(progress_bar, visible=options.progress and distributed.rank == 0)
    keep_freed_memory()
    output = VqaStudyFolder(folder) if is_study else VqaRunFolder(folder)
    with distributed.held_on_main(output.claim()):
        data = distributed.on_main(lambda: prepare_data(files.corpus(), options, distributed.device, track))
        records = {VqaRunFolder(path): _plan(data, settings, distributed) for path, settings in runs.items()}
        distributed.on_main(lambda: _check_runs(records, data))
        if is_study:
            distributed.on_main(lambda: VqaStudyFolder(folder).write_runs(runs))
        for run_folder, record in records.items():
            with distributed.held_on_main(run_folder.claim()) if is_study else nullcontext():
                _complete(run_folder, record, data, distributed, track)
        return distributed.on_main(lambda: _report(folder, runs, data))


def _plan(data: VqaData, settings: VqaConfig, distributed: DistributedContext) -> VqaRunRecord:
    """Check that the data suits a run's settings, and return the record that the run starts with."""
    if settings.needs_hints and not any(question.id in data.hints for question in data.corpus.train):
        raise InputError(
            f"{settings.method} needs hints, and no training question has any. "
            "Give --hints, or object boxes in images.jsonl or COCO's instances files."
        )
    recipe = settings.recipe(len(data.corpus.train), data.features.size, data.features.vision)
    if settings.backbone in ("ban", "lxmert") and not data.features.has_boxes:
        raise InputError(f"{settings.backbone} needs the regions' boxes, and the feature files lack them. Add them.")
    machine = {"device": distributed.device.type, "dtype": distributed.dtype, "processes": distributed.size}
    return VqaRunRecord.model_validate({"settings": settings, "recipe": recipe, "data": data.record} | machine)


def _check_runs(records: dict[VqaRunFolder, VqaRunRecord], data: VqaData) -> None:
    """Refuse now what would otherwise stop a study after hours."""
    waiting = [record for folder, record in records.items() if not folder.is_finished(record)]
    for weights in {record.recipe.lxmert for record in waiting[1:] if record.recipe.lxmert}:
        from modbias.vqa.backbones.lxmert import load_pretrained

        load_pretrained(weights, data.features.size)


@explain_out_of_memory("train", SMALLER_BATCH)
def _complete(
    folder: VqaRunFolder, record: VqaRunRecord, data: VqaData, distributed: DistributedContext, track: ProgressFn
) -> None:
    """Train, or go on from where a killed run stopped. The test is first answered when the weights are final."""
    settings, device = record.settings, distributed.device
    if distributed.on_main(lambda: folder.is_finished(record)):
        if (found := distributed.on_main(folder.read_record)).scoring != record.scoring:
            rescored = found.model_copy(update={"settings": settings, "data": record.data})
            distributed.on_main(lambda: _evaluate(folder, rescored, data, device))
        return
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        task = distributed.on_each(lambda: VqaTask(data, settings, record.recipe, device))
        trainer = Trainer(task, task.optimizer, task.schedule, distributed, folder / STATE)
        distributed.on_main(lambda: folder.write_record(record))
        trainer.fit(track, f"Training {settings.method} on {settings.backbone}, seed {settings.seed}")

    def finish() -> None:
        save_classifier(folder / MODEL, task.model, task.tokenizer)
        done = {"finished": datetime.now(UTC), "seconds": trainer.progress.seconds, "curve": trainer.progress.curve}
        _evaluate(folder, record.model_copy(update=done), data, device)
        (folder / STATE).unlink()

    distributed.on_main(finish)


def _evaluate(folder: VqaRunFolder, record: VqaRunRecord, data: VqaData, device: torch.device) -> None:
    """Write the predictions and the final record. The saved model answers, so the figures are of what users load."""
    model, score = Classifier(folder.path, str(device)), METRICS[record.settings.metric]
    parts = {part: QuestionSet(getattr(data.corpus, part), model.tokenizer, data.features.regions) for part in HELD_OUT}
    pictured = {question.id for question in data.examples}
    predictions = [
        VqaPrediction(
            question_id=question.id,
            part=part,
            answer=answer,
            score=score(answer, question.answers),
            grounding=grounding(data.hints[question.id], attention) if question.id in data.hints else None,
            attention=attention.tolist() if question.id in pictured else None,
        )
        for part, questions in parts.items()
        for question, answer, attention in questions.predict(model.network, record.recipe.batch_size, device)
    ]
    folder.write_predictions(predictions)
    test, known = parts["test"], set(model.config.answers)
    is_known_word = test.tokens[test.attention_mask] != model.config.unknown_word
    votes = (question.answers for question in test.questions)
    best_scores = (max((score(answer, each) for answer in known & set(each)), default=0) for each in votes)
    coverage = {"known_words": 100 * is_known_word.double().mean().item(), "ceiling": 100 * fmean(best_scores)}
    folder.write_record(record.model_copy(update=coverage))


def _report(folder: Path, paths: Collection[Path], data: VqaData) -> TrainingResult:
    """Write report.html and summary.json for the finished runs in `paths`."""
    runs = [VqaRunFolder(path).read_run() for path in paths]
    by_model = group_by(runs, lambda run: (run.record.settings.backbone, run.record.settings.method))
    metrics = compute_metrics(data.corpus, by_model)
    text = text_report(metrics, [run.record for run in runs])
    write_atomically(folder / REPORT, html_report(metrics, text, data, list(by_model.values())))
    summary = metrics.run_summary() if folder in paths else metrics.model_dump(mode="json")
    write_atomically(folder / SUMMARY, json.dumps(summary, indent=1))
    if left_out := {path.parent for path in folder.glob(f"*/{VqaRunFolder.record_file}")} - set(paths):
        text.notes.append(f"{len(left_out)} more runs in this folder are not in the table. Name them too to add them.")
    return TrainingResult(folder, metrics, text)


def _folder_name(settings: VqaConfig) -> str:
    return f"{settings.backbone}-{settings.method}-seed{settings.seed}"


def _with_all(names: Iterable[str], everything: Iterable[str]) -> list[str]:
    return [each for name in names for each in (everything if name == "all" else [name])]
