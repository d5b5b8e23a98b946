"""modbias train."""

from functools import partial
from pathlib import Path
from typing import Any

import torch

from modbias.data.dataset import read_dataset
from modbias.finetuning.card import curves_picture, model_card
from modbias.finetuning.config import TrainConfig, TrainOptions
from modbias.finetuning.data import prepare_data
from modbias.finetuning.record import CARD, CURVES, TrainingFolder, TrainingRecord
from modbias.finetuning.result import TrainedModel
from modbias.finetuning.runner import carry_out
from modbias.finetuning.start import check_start
from modbias.reporting.terminal import announce, announce_skipped, progress_bar
from modbias.training.distributed import DistributedContext
from modbias.utils.config import command
from modbias.utils.errors import InputError
from modbias.utils.storage import write_atomically


@command(TrainOptions)
def train(options: TrainOptions) -> TrainedModel:
    """Train a model to keep to what it sees, and write a folder that `audit` and `ask` take as `model`.

    The same call resumes a killed run, and reopens a finished one. Under a launcher, every process must make this call.
    Wrong input raises `InputError`.
    """
    return train_with(options.data, options.narrow(TrainConfig), options.out, options.progress)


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
    with (
        distributed.held_on_main(TrainingFolder(folder).claim()),
        torch.random.fork_rng([distributed.device] if distributed.device.type == "cuda" else []),
    ):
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
        if not distributed.on_main(lambda: TrainingFolder(folder).is_finished(record)):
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
    write_atomically(folder / CURVES, curves_picture(record))
    write_atomically(folder / CARD, model_card(record, base))
