"""modbias train."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from modbias.data.dataset import read_dataset
from modbias.finetuning import record as training_folder
from modbias.finetuning.card import curves_picture, model_card
from modbias.finetuning.config import TrainConfig
from modbias.finetuning.data import prepare_data
from modbias.finetuning.record import TrainingRecord
from modbias.finetuning.result import TrainedModel
from modbias.finetuning.runner import carry_out
from modbias.finetuning.start import check_start
from modbias.reporting.terminal import announce, announce_skipped, progress_bar
from modbias.training.distributed import DistributedContext
from modbias.utils.config import user_path
from modbias.utils.errors import InputError
from modbias.utils.storage import write_atomically


def train(
    data: str | Path | Any,
    *,
    out: str | Path,
    model: str | Path | None = None,
    vision: str | Path | None = None,
    llm: str | Path | None = None,
    fusion: str | None = None,
    mix: str | None = None,
    trust: str | float | None = None,
    method: str | Sequence[str] = (),
    ot_weight: float | None = None,
    anchor_weight: float | None = None,
    objective: str | Sequence[str] = (),
    preset: str | None = None,
    epochs: float | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    accumulation: int | None = None,
    learning_rate: float | None = None,
    rank: int | None = None,
    validation: float | None = None,
    limit: int | None = None,
    seed: int | None = None,
    frames: int | None = None,
    layout: str | None = None,
    choices: int | None = None,
    question: str | None = None,
    column: Mapping[str, str] | None = None,
    media_dir: str | Path | None = None,
    task: str | None = None,
    encoder: str | Path | None = None,
    full_resolution: bool = False,
    device: str | None = None,
    dtype: str | None = None,
    trust_remote_code: bool = False,
    progress: bool = True,
) -> TrainedModel:
    """Train a model to keep to what it sees, and write a folder that `audit` and `ask` take as `model`.

    The options and their defaults are those of `modbias train --help`. The same call resumes a killed run, and reopens
    a finished one. Wrong input raises `InputError`. Under a launcher, every process must make this call.
    """
    given = locals()
    settings = TrainConfig.given(**{name: given[name] for name in TrainConfig.model_fields})
    return train_with(data, settings, user_path(out), progress)


def train_with(
    data: Any, settings: TrainConfig, folder: Path, progress: bool, only_labelled: bool = False
) -> TrainedModel:
    distributed = DistributedContext(settings.device, settings.dtype)
    speaks = progress and distributed.rank == 0
    track = partial(progress_bar, visible=speaks)
    reading = settings.seed, settings.column, settings.media_dir, settings.task
    dataset = distributed.on_each(lambda: read_dataset(data, *reading, for_training=True))
    dataset.items = [item for item in dataset.items if item.label or not only_labelled]
    start = distributed.on_each(lambda: check_start(settings))
    with ExitStack() as held, torch.random.fork_rng([distributed.device] if distributed.device.type == "cuda" else []):
        distributed.on_main(lambda: held.enter_context(training_folder.claim(folder)))
        materials = prepare_data(dataset, settings, start.seen, distributed, track)
        announce_skipped(materials.skipped, speaks)
        record = TrainingRecord(
            settings=materials.writer.settings.without_paths(),
            objectives=tuple(materials.writer.objectives),
            start=start.revisions,
            earlier_seconds=start.seconds,
            data=materials.record,
            steps=materials.split.steps,
            device=distributed.device.type,
            dtype=distributed.dtype,
            processes=distributed.size,
        )
        if not distributed.on_main(lambda: training_folder.is_finished(folder, record)):
            announce(f"Loading {settings.model or f'{settings.vision} and {settings.llm}'}", speaks)
            carry_out(folder, record, materials, distributed, track, partial(_write_card, folder))
        trained = distributed.on_main(lambda: TrainedModel.open(folder))
    if trained.record.stopped_early:
        steps = len(trained.record.losses)
        advice = "Use --dtype bfloat16 or float32" if trained.record.dtype == "float16" else "Lower --learning-rate"
        raise InputError(
            f"{folder} holds the last good model, from step {steps:,}, of a run whose loss stopped being finite. "
            f"{advice}, and give --out another folder."
        )
    return trained


def _write_card(folder: Path, record: TrainingRecord, base: str | None) -> None:
    write_atomically(folder / training_folder.CURVES, curves_picture(record))
    write_atomically(folder / training_folder.CARD, model_card(record, base))
