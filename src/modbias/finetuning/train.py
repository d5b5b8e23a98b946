"""modbias train."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from modbias.data.dataset import read_dataset
from modbias.data.sampling import ProgressFn
from modbias.finetuning.config import GRPO, TrainConfig, TrainOptions
from modbias.finetuning.data import PreparedData, prepare_data
from modbias.finetuning.encoding import EncodingCache
from modbias.finetuning.methods.grpo import GRPOTask
from modbias.finetuning.methods.sft import SFTTask
from modbias.finetuning.model import TrainableModel
from modbias.finetuning.record import ALIGNMENT, CARD, CURVES, STATE, TrainingFolder, TrainingRecord
from modbias.finetuning.result import TrainedModel, curves_picture, model_card
from modbias.models.fusions import FUSIONS
from modbias.models.hf.assembling import assemble, check_parts
from modbias.models.hf.engines import Runner
from modbias.models.hf.faults import SMALLER_BATCH, explain_out_of_memory
from modbias.models.hf.loading import Checkpoint, find_checkpoint
from modbias.models.hf.origins import revision
from modbias.models.hf.passes import can_pack
from modbias.models.hf.quiet import quiet
from modbias.models.hf.trained import BASE, METADATA, TRAINED_ON, TRAINED_ON_NOTHING, ModelMetadata, TrainedOn
from modbias.reporting.terminal import announce, announce_skipped, progress_bar
from modbias.training.checkpoints import TrainerState
from modbias.training.distributed import DistributedContext
from modbias.training.trainer import Diverged, Trainer
from modbias.utils.config import command
from modbias.utils.environment import missing_pot
from modbias.utils.errors import InputError
from modbias.utils.folders import read_stored
from modbias.utils.storage import seeded, write_atomically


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
        data = prepare_data(dataset, settings, start.seen, distributed, track)
        announce_skipped(data.skipped, speaks)
        record = TrainingRecord(
            settings=data.builder.settings.without_paths(),
            objectives=tuple(data.builder.objectives),
            start=start.revisions,
            earlier_seconds=start.seconds,
            data=data.record,
            steps=data.split.steps,
            device=distributed.device.type,
            dtype=distributed.dtype,
            processes=distributed.size,
        )
        if not distributed.on_main(lambda: TrainingFolder(folder).is_finished(record)):
            announce(f"Loading {settings.model or f'{settings.vision} and {settings.llm}'}", speaks)
            _fit(folder, record, data, distributed, track, partial(_write_card, folder))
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


class StartingModel(NamedTuple):
    revisions: list[str]
    seen: TrainedOn = TRAINED_ON_NOTHING  # these two for a model that modbias has trained before
    seconds: float = 0.0


def check_methods(settings: TrainConfig) -> None:
    if settings.fusion not in FUSIONS:
        raise InputError(f"--fusion cannot be {settings.fusion!r:.60}. Choose from {', '.join(FUSIONS)}.")
    for method in settings.method:
        if method != GRPO and (missing := missing_pot(f"--method {method}")):
            raise InputError(missing)


def check_start(settings: TrainConfig) -> StartingModel:
    check_methods(settings)
    if settings.vision and settings.llm:
        parts = {"--vision": settings.vision, "--llm": settings.llm}
        revisions = [revision(name, "config.json", option) for option, name in parts.items()]
        check_parts(settings.vision, settings.llm)
        return StartingModel(revisions)
    origin = find_checkpoint(str(settings.model), settings).origin
    if not origin.trained:
        if origin.adapter:
            raise InputError(
                f"{origin.name} is an adapter. Train from its base, {origin.base}, or merge the two first."
            )
        return StartingModel([origin.revision])
    earlier = TrainingFolder(origin.trained.folder).read_record()
    for name in ("fusion", "rank"):
        if (value := getattr(earlier.settings, name)) != getattr(settings, name):
            raise InputError(f"{origin.name} was trained with --{name} {value}. Give the same to go on from it.")
    seen = read_stored(TrainedOn, origin.trained.folder / TRAINED_ON)
    return StartingModel([origin.revision], seen, earlier.earlier_seconds + earlier.seconds)


@explain_out_of_memory("train", SMALLER_BATCH)
def _fit(
    folder: Path,
    record: TrainingRecord,
    data: PreparedData,
    distributed: DistributedContext,
    track: ProgressFn,
    write_card: Callable[[TrainingRecord, str | None], None],
) -> None:
    """Train, or go on from where a killed run stopped."""
    settings = data.builder.settings  # with its paths
    distributed.on_main(lambda: _begin(folder, record, settings))
    checkpoint = distributed.on_each(lambda: _checkpoint(folder, settings, distributed))
    teaching = distributed.on_each(lambda: build_task(checkpoint, settings, data, distributed, track))
    aligned = _align(teaching, folder, track) if "otdd" in settings.method else TrainerState()
    trainer = make_trainer(teaching, folder / STATE)

    def finish() -> None:
        done = {
            "finished": datetime.now(UTC),
            "trained_weights": sum(each.numel() for each in trainer.parameters),
            "seconds": aligned.seconds + trainer.progress.seconds,
            "losses": trainer.progress.losses,
            "curve": trainer.progress.curve,
            "alignment": aligned.curve,
            "last_target": float(teaching.model.steering.target) if settings.is_steered else None,
        }
        result = record.model_copy(update=done)
        description = _describe(checkpoint, record, teaching.model.packs)
        teaching.model.save(folder, description)
        write_atomically(folder / TRAINED_ON, data.seen.model_dump_json())
        TrainingFolder(folder).write_record(result)
        write_card(result, description.base)
        write_atomically(folder / METADATA, description.model_dump_json(indent=1))  # last: it marks a whole model
        (folder / STATE).unlink()
        (folder / ALIGNMENT).unlink(missing_ok=True)

    try:
        for _ in track(trainer.run(), trainer.steps_left, "Training"):
            pass
    except Diverged as error:
        if not trainer.restore():
            raise
        distributed.on_main(finish)
        raise InputError(f"{error} {folder} holds the last good model, from step {trainer.progress.step:,}.") from None
    distributed.on_main(finish)


def _begin(folder: Path, record: TrainingRecord, settings: TrainConfig) -> None:
    earlier, draft = TrainingFolder(folder).find_record(), folder / f".writing-{BASE}"
    if earlier and earlier.settings.llm and earlier.identity != record.identity:
        shutil.rmtree(folder / BASE, ignore_errors=True)  # assembled for a run that saved nothing
    TrainingFolder(folder).write_record(record)
    if settings.vision and settings.llm and not (folder / BASE).exists():
        shutil.rmtree(draft, ignore_errors=True)
        assemble(settings.vision, settings.llm, draft, seeded(settings.seed, "projector").getrandbits(63))
        draft.rename(folder / BASE)


def _checkpoint(folder: Path, settings: TrainConfig, distributed: DistributedContext) -> Checkpoint:
    placed = replace(settings, device=str(distributed.device), dtype=distributed.dtype)
    return find_checkpoint(settings.model or str(folder / BASE), placed, FUSIONS[settings.fusion].lead)


def build_task(
    checkpoint: Checkpoint,
    settings: TrainConfig,
    data: PreparedData,
    distributed: DistributedContext,
    track: ProgressFn,
) -> SFTTask:
    runner = Runner(checkpoint.base_model(), checkpoint.chat)
    encodings, sources = EncodingCache(runner, checkpoint.feature_cache(), settings.media_loader), data.sources
    with quiet(), torch.no_grad():
        packs = can_pack(runner, encodings.show(sources[0]))
        if not packs and settings.fusion != "mlp":
            raise InputError(
                f"{checkpoint.origin.name} has layers, positions or masks of its own kind, which "
                f"--fusion {settings.fusion} cannot be trained through. Use --fusion mlp."
            )
        encodings.fill(sources, distributed.rank * len(data.split.train) // distributed.size, track)
    model = TrainableModel(runner, settings, packs, checkpoint.origin.trained)
    if not settings.uses_grpo:
        return SFTTask(model, data, encodings, distributed)
    return GRPOTask(model, data, encodings, distributed)


def make_trainer(teaching: SFTTask, file: Path) -> Trainer:
    """The joint loss pulls towards the weights as they are now."""
    if teaching.settings.has_joint_loss:
        from modbias.finetuning.methods.joint_loss import JointLoss

        teaching.penalty = JointLoss(teaching.model)
    return Trainer(teaching, teaching.model.optimizer(), teaching.schedule, teaching.distributed, file)


def _align(teaching: SFTTask, folder: Path, track: ProgressFn) -> TrainerState:
    """Its gradients reach the projector alone. Its state is kept to the end, since a resumed run starts from it."""
    from modbias.finetuning.methods.otdd import OTDDTask

    task = OTDDTask(teaching)
    trainer = Trainer(task, task.model.optimizer(), task.schedule, teaching.distributed, folder / ALIGNMENT)
    for _ in track(trainer.run(), trainer.steps_left, "Aligning"):
        pass
    return trainer.progress


def _describe(checkpoint: Checkpoint, record: TrainingRecord, packs: bool) -> ModelMetadata:
    settings, origin = record.settings, checkpoint.origin
    is_folder = Path(origin.base).is_dir()
    return ModelMetadata(
        base=None if settings.llm else str(Path(origin.base).absolute()) if is_folder else origin.base,
        base_commit=None if is_folder else origin.base_revision,
        base_digest=origin.base_revision if is_folder else None,
        fusion=settings.fusion,
        packs=packs,
        trust=settings.trust if settings.mix != "matching" and "answering" in record.objectives else None,
        layout=settings.layout,
        frames=settings.frames,
        lead=checkpoint.chat.lead,
    )
