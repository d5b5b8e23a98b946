"""`modbias train`: check what a run starts from, train, and save a folder that `audit` and `ask` can load."""

import gc
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from modbias.data.dataset import read_dataset
from modbias.data.sampling import ProgressFn
from modbias.finetuning.config import ATTACKS, TrainConfig, TrainOptions
from modbias.finetuning.data import OwnReplies, PreparedData, prepare_data
from modbias.finetuning.loading import load_for_training
from modbias.finetuning.methods.grpo import GRPOTask
from modbias.finetuning.methods.joint_loss import JointLoss
from modbias.finetuning.methods.otdd import OTDDTask
from modbias.finetuning.methods.sft import SFTTask
from modbias.finetuning.record import ALIGNMENT, CARD, CURVES, STATE, TrainingFolder, TrainingRecord
from modbias.finetuning.replies import Asker, own_replies, with_model
from modbias.finetuning.result import TrainedModel, loss_chart, model_card
from modbias.finetuning.retention import Scores, compare_scores, run_checks
from modbias.models.fusions import FUSIONS
from modbias.models.hf.assembling import assemble, check_parts
from modbias.models.hf.faults import SMALLER_BATCH, explain_out_of_memory
from modbias.models.hf.loading import Checkpoint, find_checkpoint
from modbias.models.hf.origins import revision
from modbias.models.hf.trained import BASE, METADATA, TRAINED_ON, TRAINED_ON_NOTHING, ModelMetadata, TrainedOn
from modbias.reporting.terminal import announce, announce_notes, announce_skipped, progress_bar
from modbias.training.checkpoints import TrainerState
from modbias.training.distributed import DistributedContext
from modbias.training.trainer import Diverged, Trainer
from modbias.utils.config import command
from modbias.utils.environment import missing_pot
from modbias.utils.errors import InputError
from modbias.utils.folders import read_stored
from modbias.utils.storage import seeded, write_atomically


class StartingModel(NamedTuple):
    """The revisions of what a run starts from and, if modbias trained that, on what and for how long."""

    revisions: list[str]
    seen: TrainedOn = TRAINED_ON_NOTHING
    seconds: float = 0.0


@command(TrainOptions)
def train(options: TrainOptions) -> TrainedModel:
    """Train a model to keep to what it sees, and write a folder that `audit` and `ask` take as `model`.

    The same call resumes a killed run, and reopens a finished one. Under a launcher, every process must make this call.
    Wrong input raises `InputError`.
    """
    return train_with(options.data, options.narrow(TrainConfig), options.out, options.progress)


def train_with(source: Any, config: TrainConfig, out: Path, progress: bool, labelled: bool = False) -> TrainedModel:
    """Run `train` with a config that is already parsed.

    Args:
        source: Anything that `audit` reads.
        config: The settings.
        out: The model's folder.
        progress: Whether to show progress.
        labelled: Whether to use only the items that have a label.
    """
    distributed, folder = DistributedContext(config.device, config.dtype), TrainingFolder(out)
    visible = progress and distributed.rank == 0
    track = partial(progress_bar, visible=visible)
    dataset = distributed.on_each(lambda: read_dataset(source, config, for_training=True, labels_optional=not labelled))
    announce_notes(dataset.notes, visible)
    dataset.items = [item for item in dataset.items if item.label or not labelled]
    start = distributed.on_each(lambda: check_start(config))
    gpus = [distributed.device] if distributed.device.type == "cuda" else []
    with distributed.held_on_main(folder.claim()), torch.random.fork_rng(gpus):
        data = prepare_data(dataset, config, start.seen, distributed, track)
        announce_skipped(data.skipped, visible)
        record = TrainingRecord(
            settings=data.config.without_paths(),
            objectives=data.objectives,
            start=start.revisions,
            earlier_seconds=start.seconds,
            data=data.record,
            steps=data.split.steps,
            device=distributed.device.type,
            dtype=distributed.dtype,
            processes=distributed.size,
        )
        if not distributed.on_main(lambda: folder.is_finished(record)):
            announce(f"Loading {config.model or f'{config.vision} and {config.llm}'}", visible)
            _run(folder, record, data, distributed, track)
        trained = distributed.on_main(lambda: TrainedModel.open(out))
    if trained.record.stopped_early:
        advice = "Use --dtype bfloat16 or float32" if trained.record.dtype == "float16" else "Lower --learning-rate"
        raise InputError(
            f"{out} holds the last good model, from step {len(trained.record.losses):,}, of a run whose loss stopped "
            f"being finite. {advice}, and give --out another folder."
        )
    return trained


def check_start(config: TrainConfig) -> StartingModel:
    """Check the fusion, the methods and the starting model, before any weights load."""
    if config.fusion not in FUSIONS:
        raise InputError(f"--fusion cannot be {config.fusion!r:.60}. Choose from {', '.join(FUSIONS)}.")
    if config.method and not config.uses_grpo and (missing := missing_pot(f"--method {config.method[0]}")):
        raise InputError(missing)
    if config.vision and config.llm:
        revisions = [revision(config.vision, "config.json", "--vision"), revision(config.llm, "config.json", "--llm")]
        check_parts(config.vision, config.llm)
        return StartingModel(revisions)
    origin = find_checkpoint(str(config.model), config).origin
    if origin.adapter and not origin.trained:
        raise InputError(f"{origin.name} is an adapter. Train from its base, {origin.base}, or merge the two first.")
    if origin.merged:
        return StartingModel([origin.revision], read_stored(TrainedOn, origin.merged.folder / TRAINED_ON))
    if not origin.trained:
        return StartingModel([origin.revision])
    earlier = TrainingFolder(origin.trained.folder).read_record()
    for name, value in earlier.settings.pick("fusion", "rank").items():
        if value != getattr(config, name):
            raise InputError(f"{origin.name} was trained with --{name} {value}. Give the same to go on from it.")
    seen = read_stored(TrainedOn, origin.trained.folder / TRAINED_ON)
    return StartingModel([origin.revision], seen, earlier.earlier_seconds + earlier.seconds)


def build_task(loaded: Checkpoint, data: PreparedData, distributed: DistributedContext, track: ProgressFn) -> SFTTask:
    """Load the model, encode the media, and add the weights to train."""
    config, first = data.config, distributed.rank * len(data.split.train) // distributed.size
    model, encodings = load_for_training(loaded, config, data.sources, first, distributed, track)
    return (GRPOTask if config.uses_grpo else SFTTask)(model, data, encodings, distributed)


def make_trainer(task: SFTTask | OTDDTask, file: Path) -> Trainer:
    """Make a trainer that saves its state in `file`. A joint loss is anchored to the present weights."""
    if isinstance(task, SFTTask) and task.config.has_joint_loss:
        task.penalty = JointLoss(task.model)
    return Trainer(task, task.model.optimizer(), task.schedule, task.distributed, file)


def ask_start(data: PreparedData, distributed: DistributedContext, track: ProgressFn) -> tuple[PreparedData, Scores]:
    """Add the starting model's labels and descriptions to the data, and check that model on the held-out items."""
    config = data.config
    if not config.model or not (config.mix == ATTACKS or data.record.truth == "model" or data.split.validation):
        return data, {}

    def ask(asker: Asker) -> tuple[OwnReplies, Scores]:
        told = data.with_replies(replies := own_replies(asker, data))
        return replies, run_checks(asker, told.validation_trials, told.split.validation)

    replies, scores = with_model(config.model, data, distributed, track, ask)
    return data.with_replies(replies), scores


def _run(
    folder: TrainingFolder, run: TrainingRecord, data: PreparedData, distributed: DistributedContext, track: ProgressFn
) -> None:
    """Ask the starting model, train, and check the model as it was saved. One model is loaded at a time."""
    data = replace(data, config=replace(data.config, device=str(distributed.device), dtype=distributed.dtype))
    distributed.on_main(lambda: _begin(folder, run, data.config))
    data, before = ask_start(data, distributed, track)
    gc.collect()
    _fit(folder, run.model_copy(update={"data": data.record}), data, distributed, track)
    gc.collect()
    if before:
        check = partial(run_checks, trials=data.validation_trials, samples=data.split.validation)
        after = with_model(str(folder.path), data, distributed, track, check)
        distributed.on_main(lambda: _add_changes(folder, before, after))
    distributed.on_main(folder.finish)


def _add_changes(folder: TrainingFolder, before: Scores, after: Scores) -> None:
    record = folder.read_record().model_copy(update={"kept": compare_scores(before, after)})
    _report(folder, record, read_stored(ModelMetadata, folder / METADATA))


def _report(folder: TrainingFolder, record: TrainingRecord, metadata: ModelMetadata) -> None:
    folder.write_record(record)
    write_atomically(folder / CURVES, loss_chart(record))
    write_atomically(folder / CARD, model_card(record, metadata.base))


@explain_out_of_memory("train", f"{SMALLER_BATCH} With --gradient-checkpointing, this run may fit as it is.")
def _fit(
    folder: TrainingFolder, run: TrainingRecord, data: PreparedData, distributed: DistributedContext, track: ProgressFn
) -> None:
    """Train and save the model, going on from where a killed run stopped."""
    config = data.config
    name, lead = config.model or str(folder / BASE), FUSIONS[config.fusion].lead
    checkpoint = distributed.on_each(lambda: find_checkpoint(name, config, lead))
    task = distributed.on_each(lambda: build_task(checkpoint, data, distributed, track))
    alignment = TrainerState()
    if "otdd" in config.method:
        alignment = make_trainer(OTDDTask(task), folder / ALIGNMENT).fit(track, "Aligning")
    trainer = make_trainer(task, folder / STATE)

    def save() -> None:
        outcome = {
            "finished": datetime.now(UTC),
            "forward_pass": task.model.way.name.lower(),
            "sharded": bool(distributed.shards),
            "trained_weights": sum(each.numel() for each in trainer.parameters),
            "seconds": alignment.seconds + trainer.progress.seconds,
            "losses": trainer.progress.losses,
            "curve": trainer.progress.curve,
            "alignment": alignment.curve,
            "last_target": float(task.model.steering.target) if config.is_steered else None,
        }
        record, metadata = run.model_copy(update=outcome), _metadata(checkpoint, run, task.model.packs)
        task.model.save(folder.path, metadata)
        write_atomically(folder / TRAINED_ON, data.seen.model_dump_json())
        _report(folder, record, metadata)
        write_atomically(folder / METADATA, metadata.model_dump_json(indent=1))  # last: it marks a whole model

    try:
        trainer.fit(track, "Training")
    except Diverged as error:
        if not trainer.restore():
            raise
        distributed.on_main(save)
        distributed.on_main(folder.finish)
        step = trainer.progress.step
        raise InputError(f"{error} {folder.path} holds the last good model, from step {step:,}.") from None
    distributed.on_main(save)


def _begin(folder: TrainingFolder, record: TrainingRecord, config: TrainConfig) -> None:
    """Write the record and, for --vision and --llm, assemble the base model."""
    earlier, draft = folder.find_record(), folder / f".writing-{BASE}"
    if earlier and earlier.settings.llm and earlier.identity != record.identity:
        shutil.rmtree(folder / BASE, ignore_errors=True)  # assembled for a run that saved nothing
    folder.write_record(record)
    if config.vision and config.llm and not (folder / BASE).exists():
        shutil.rmtree(draft, ignore_errors=True)
        assemble(config.vision, config.llm, draft, seeded(config.seed, "projector").getrandbits(63))
        draft.rename(folder / BASE)


def _metadata(checkpoint: Checkpoint, record: TrainingRecord, packs: bool) -> ModelMetadata:
    config, origin = record.settings, checkpoint.origin
    is_folder = Path(origin.base).is_dir()
    base = str(Path(origin.base).absolute()) if is_folder else origin.base
    return ModelMetadata(
        base=None if config.llm else base,
        base_commit=None if is_folder else origin.base_revision,
        base_digest=origin.base_revision if is_folder else None,
        fusion=config.fusion,
        packs=packs,
        trust=config.trust if config.mix != "matching" and "answering" in record.objectives else None,
        layout=config.layout,
        frames=config.frames,
        lead=checkpoint.chat.lead,
    )
