"""modbias vqa train, and modbias vqa study."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from modbias.models.hf.performance import keep_freed_memory
from modbias.reporting.terminal import progress_bar
from modbias.training.distributed import DistributedContext
from modbias.utils.config import user_path
from modbias.utils.errors import InputError
from modbias.utils.folders import claim_folder, find_stored
from modbias.utils.storage import write_atomically
from modbias.vqa import folder as run_folder
from modbias.vqa.commands.result import TrainingResult
from modbias.vqa.config import VqaConfig
from modbias.vqa.data.corpus import Files, data_name
from modbias.vqa.folder import Run
from modbias.vqa.metrics import VqaMetrics, find
from modbias.vqa.prepared import VqaData, check_sources, prepare_data
from modbias.vqa.registry import BACKBONES, METHODS
from modbias.vqa.report.page import Example, vqa_page
from modbias.vqa.report.tables import findings_digest
from modbias.vqa.runner import check_runs, complete_run, describe_data, plan_run

STUDY = "study.json"
MAX_RUNS = 1000

Paths = str | Path | Sequence[str | Path]


class Plan(BaseModel, frozen=True, extra="forbid"):
    format: Literal[1] = 1
    runs: list[str]


def train(
    data: str | Path,
    *,
    out: str | Path | None = None,
    backbone: str = "updn",
    method: str = "plain",
    seed: int = 0,
    preset: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    width: int | None = None,
    fewest_word_uses: int | None = None,
    select: str = "last",
    metric: str = "official",
    features: Paths = (),
    media_dir: str | Path | None = None,
    vision: str | None = None,
    hints: Paths = (),
    glove: str | Path | None = None,
    lxmert: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    progress: bool = True,
) -> TrainingResult:
    """Train a classifier, test it once, and write a run folder with the model and a report.

    The options are those of `modbias vqa train --help`. The same call resumes a killed run, and reopens a finished one.
    Wrong input raises `InputError`. Under a launcher, every process must make this call.
    """
    given = locals()
    settings = VqaConfig.checked(**{name: given[name] for name in VqaConfig.model_fields})
    folder = user_path(out or f"runs/{data_name(data)}-{_folder_name(settings)}")
    return _carry_out(data, {folder: settings}, folder, run_folder.claim, progress)


def study(
    data: str | Path,
    *,
    out: str | Path | None = None,
    backbone: str | Sequence[str] = ("updn",),
    method: str | Sequence[str] = ("plain", "lmh+gge+cod"),
    seed: int | Sequence[int] = (0, 1, 2),
    progress: bool = True,
    **options: Any,
) -> TrainingResult:
    """Train every method on every backbone with every seed, and write one table. Other options are `train`'s."""
    shared = VqaConfig.checked(**options)
    crossed = list(product(_listed(backbone, BACKBONES), _listed(method, METHODS), _listed(seed, ())))
    if not 0 < len(crossed) <= MAX_RUNS:
        raise InputError(f"A study takes 1 to {MAX_RUNS:,} runs, not {len(crossed):,}. Check the methods and seeds.")
    folder = user_path(out or f"runs/{data_name(data)}-study")
    runs = {folder / _folder_name(settings): settings for settings in (shared.trying(*each) for each in crossed)}
    return _carry_out(data, runs, folder, _claim_study, progress)


def _carry_out(
    data: str | Path,
    runs: dict[Path, VqaConfig],
    folder: Path,
    claim: Callable[[Path], AbstractContextManager[None]],
    progress: bool,
) -> TrainingResult:
    shared, is_study = next(iter(runs.values())), folder not in runs
    distributed = DistributedContext(shared.device, shared.dtype)
    files = distributed.on_main(lambda: Files(data))
    distributed.on_each(lambda: check_sources(shared, {settings.backbone for settings in runs.values()}))
    track = partial(progress_bar, visible=progress and distributed.rank == 0)
    keep_freed_memory()
    with ExitStack() as held:
        distributed.on_main(lambda: held.enter_context(claim(folder)))
        corpus = distributed.on_main(files.corpus)
        materials = distributed.on_main(lambda: prepare_data(corpus, shared, distributed.device, track))
        described = describe_data(materials, shared)
        records = {place: plan_run(materials, described, settings, distributed) for place, settings in runs.items()}
        distributed.on_main(lambda: check_runs(records, materials))
        if is_study:
            plan = Plan(runs=[place.name for place in runs]).model_dump_json(indent=1)
            distributed.on_main(lambda: write_atomically(folder / STUDY, plan))
        for place, record in records.items():
            with ExitStack() as own:
                if is_study:
                    distributed.on_main(partial(own.enter_context, run_folder.claim(place)))
                complete_run(place, record, materials, distributed, track)
        return distributed.on_main(lambda: _report(folder, runs, materials, is_study))


def _report(folder: Path, places: Collection[Path], materials: VqaData, is_study: bool) -> TrainingResult:
    entries: dict[tuple[str, str], list[Run]] = {}
    for run in map(run_folder.read_run, places):
        entries.setdefault((run.record.settings.backbone, run.record.settings.method), []).append(run)
    findings = find(materials.corpus, entries)
    examples = [
        Example(question, materials.photos[question.image][0], materials.features.regions[question.image].boxes)
        for question in materials.examples
    ]
    write_atomically(folder / run_folder.REPORT, vqa_page(findings, materials.corpus, entries, examples))
    summary = findings.model_dump(mode="json") if is_study else _run_summary(findings)
    write_atomically(folder / run_folder.SUMMARY, json.dumps(summary, indent=1))
    records = [run.record for runs in entries.values() for run in runs]
    digest = findings_digest(findings, records)
    if left_out := {path.parent for path in folder.glob(f"*/{run_folder.RECORD}")} - set(places):
        digest.notes.append(
            f"{len(left_out)} more runs in this folder are not in the table. Name them too to add them."
        )
    return TrainingResult(folder, findings, digest)


def _run_summary(findings: VqaMetrics) -> dict[str, Any]:
    (row,) = findings.rows
    return row.values() | {
        "controls": {control.method: control.values() for control in findings.controls},
        "intervals": row.model_dump(include={"test", "validation", "ood", "grounding"}),
        "hints_from": findings.data.hints_from,
        "metric": findings.metric,
    }


def _claim_study(folder: Path) -> AbstractContextManager[None]:
    return claim_folder(folder, "VQA study", lambda: bool(find_stored(Plan, folder / STUDY)), (folder / STUDY).is_file)


def _folder_name(settings: VqaConfig) -> str:
    return f"{settings.backbone}-{settings.method}-seed{settings.seed}"


def _listed(given: Any, everything: Iterable[str]) -> list[Any]:
    names = [given] if isinstance(given, str | int) else given
    return [each for name in names for each in (everything if name == "all" else [name])]
