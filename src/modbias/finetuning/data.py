"""The data of a training run: its readable items, which of them are held out, and how examples are made of them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from filelock import FileLock

from modbias.data.dataset import Dataset
from modbias.data.items import Skipped, holds_pairs
from modbias.data.sampling import ProgressFn, Sample, readable_samples
from modbias.data.splits import group_by, split_groups
from modbias.evaluation.trials import require_rival_labels
from modbias.finetuning.attacks import AttackExamples, Descriptions, Trials
from modbias.finetuning.config import ATTACKS, Objective, TrainConfig
from modbias.finetuning.encoding import MediaSource, Overprinted
from modbias.finetuning.examples import ExampleBuilder, choose_mix, choose_objectives, serves
from modbias.finetuning.record import TrainingData
from modbias.models.hf.trained import TrainedOn
from modbias.training.distributed import DistributedContext
from modbias.utils.environment import cache_folder
from modbias.utils.errors import InputError
from modbias.utils.storage import key, seeded

MOST_VALIDATION_ITEMS = 200
ENOUGH_NEGATIVES = 1000  # so that a short schedule does not embed every caption of a large data set
SPARE = "its group is held out, and validation does not need it; --validation 0 trains on every group"


class DataSplit(NamedTuple):
    """The use of each item, and the number of steps to train for."""

    train: list[Sample]
    validation: list[Sample]
    spare: list[Sample]  # held out with their groups, but not validated on
    unreached: list[Sample]  # by a short schedule, and so never encoded
    steps: int

    @property
    def validated(self) -> list[Sample]:
        """The items to validate on. With none held out, one training item shows at least that the weights work."""
        return self.validation or self.train[:1]


class OwnReplies(NamedTuple):
    """What the starting model said. It holds no item, since those cannot be sent to other processes."""

    relabelled: dict[str, dict[str, Any]]  # the fields of each item that it labelled, by id
    unlabelled: list[Skipped]
    descriptions: Descriptions
    resolution: int | None


@dataclass(frozen=True)
class PreparedData:
    """All that a training task needs of the data. Its examples are made on first use, when it has its labels."""

    dataset: Dataset
    config: TrainConfig  # with the mix that was chosen
    objectives: tuple[Objective, ...]
    split: DataSplit
    record: TrainingData
    skipped: list[Skipped]
    seen: TrainedOn  # in this run, or by the model that it starts from
    descriptions: Descriptions = field(default_factory=dict)
    resolution: int | None = None  # the model's

    @cached_property
    def builder(self) -> ExampleBuilder:
        negatives = self.split.train + self.split.unreached  # so that a short schedule has labels to conflict with
        builder = ExampleBuilder(negatives, self.dataset.captions, self.objectives, self.config)
        if self.config.mix in ("hard", ATTACKS):
            builder.add_hard_pairs(negatives[: max(len(self.split.train), ENOUGH_NEGATIVES)])
        if "answering" in self.objectives:
            remedy = "Add items of another label, or give --validation 0"
            require_rival_labels(builder.negatives.labels, "item without a question that would be trained on", remedy)
        return builder

    @cached_property
    def validation_builder(self) -> ExampleBuilder:
        samples = self.split.train + self.split.unreached + self.split.validation
        return ExampleBuilder(samples, self.dataset.captions, self.objectives, self.config)

    @cached_property
    def attacks(self) -> AttackExamples | None:
        trials = Trials(self.builder, self.descriptions, self.resolution)
        return AttackExamples(trials, self.split.train) if self.config.mix == ATTACKS else None

    @property
    def validation_trials(self) -> Trials:
        return Trials(self.validation_builder, self.descriptions, self.resolution)

    @property
    def sources(self) -> list[MediaSource]:
        """The media to encode: each item's, its print, and grey for those that a question can show without it."""
        greyed = self.split.validated + ([] if self.config.mix == "matching" else self.split.train)
        shapes = [sample.shape for sample in greyed if "answering" in self.objectives]
        prints = self.attacks.prints.values() if self.attacks else ()
        printed = [Overprinted(each.trial.own.sample, each.printed) for each in prints]
        return [*self.split.train, *self.split.validation, *printed, *shapes]

    def with_replies(self, replies: OwnReplies) -> "PreparedData":
        """Add what the starting model said. An item that it was to label, and did not, is left out."""
        data = replace(self, descriptions=replies.descriptions, resolution=replies.resolution)
        if self.record.truth != "model":
            return data
        fields = replies.relabelled
        train, validation = (
            [replace(each, item=each.item.model_copy(update=fields[each.id])) for each in part if each.id in fields]
            for part in (self.split.train, self.split.validation)
        )
        skipped = self.skipped + replies.unlabelled
        record = self.record.model_copy(
            update={"train": len(train), "validation": len(validation), "skipped": len(skipped)}
        )
        return replace(
            data, split=self.split._replace(train=train, validation=validation), record=record, skipped=skipped
        )


def prepare_data(
    dataset: Dataset, config: TrainConfig, seen: TrainedOn, distributed: DistributedContext, track: ProgressFn
) -> PreparedData:
    """Check the media, choose the objectives and the mix, and hold out items that the model has not `seen`."""
    media, skipped = distributed.on_main(lambda: _check_media(dataset, config, track))
    readable = [Sample(item, **media[item.id]) for item in dataset.items if item.id in media]
    objectives = choose_objectives(readable, config)
    config = replace(config, mix=choose_mix(readable, objectives, config))
    by_model = "answering" in objectives and not any(sample.label for sample in readable)
    samples = [sample for sample in readable if by_model or serves(sample, objectives)]
    split = split_samples(samples, config, dataset.held_out, set.union(*seen.known(samples)))
    lacking, used = "label" if "answering" in objectives else "caption", {sample.id for sample in samples}
    skipped += [Skipped(item=s.id, reason=f"it has no {lacking}") for s in readable if s.id not in used]
    skipped += [Skipped(item=s.id, reason=SPARE) for s in split.spare]
    record = TrainingData(
        name=dataset.name,
        fingerprint=key(sorted(key(s.item.contents, s.digest, dataset.captions.get(s.id)) for s in samples)),
        train=len(split.train),
        validation=len(split.validation),
        skipped=len(skipped),
        holds_pairs=holds_pairs(sample.item for sample in samples),
        truth="model" if by_model else "label",
    )
    data = PreparedData(dataset, config, objectives, split, record, skipped, seen | TrainedOn.of(split.train))
    distributed.on_each(lambda: data.builder)  # it can refuse the data, so it comes before any weights load
    return data


def split_samples(
    samples: Sequence[Sample], config: TrainConfig, given: Collection[str] = (), known: Collection[str] = ()
) -> DataSplit:
    """Hold out whole groups for validation.

    Args:
        samples: All that can be trained on.
        config: The seed, the share to hold out, and the length of training.
        given: The ids in the data's own validation split. Their groups are held out, if they leave any.
        known: The ids that the starting model was trained on. Their groups are never validated on.
    """
    shuffled = sorted(samples, key=lambda sample: seeded(config.seed, "split", sample.id).random())
    groups = group_by(shuffled, lambda sample: sample.source)
    reached = min(len(samples), config.steps * config.items_per_step) if config.steps else len(samples)
    wanted = min(math.ceil(config.validation * reached), MOST_VALIDATION_ITEMS)
    new = {source: group for source, group in groups.items() if not any(sample.id in known for sample in group)}
    own = [source for source, group in groups.items() if wanted and any(sample.id in given for sample in group)]
    sources = own if 0 < len(own) < len(groups) else _draw_groups(new, wanted, len(samples), config.seed)
    held = [sample for source in sources for sample in groups.pop(source)]
    train = [sample for group in groups.values() for sample in group]
    trained_on = {sample.digest for sample in train}
    validation = [s for s in held if s.digest not in trained_on and s.source in new][:MOST_VALIDATION_ITEMS]
    if wanted and not validation:
        raise InputError(
            "No group can be held out for validation: the items share one group or the same media, or the model was "
            "trained on them before. Add other groups, or give --validation 0."
        )
    seeded(config.seed, "reach").shuffle(train)
    steps = config.steps or math.ceil((config.epochs or 1) * len(train) / config.items_per_step)
    used, end = {sample.id for sample in validation}, steps * config.items_per_step
    return DataSplit(train[:end], validation, [sample for sample in held if sample.id not in used], train[end:], steps)


def _draw_groups(groups: dict[str, list[Sample]], wanted: int, total: int, seed: int) -> list[str]:
    """Name the groups to hold out: about `wanted` items or, if every group is too large for that, the smallest."""
    shuffled = [groups[source] for source in sorted(groups, key=lambda source: seeded(seed, "hold", source).random())]
    held = split_groups(shuffled, {"train": 0, "held": wanted}, {"held": min(2 * wanted, total / 2)}, fill_all=False)
    if held["held"] or not wanted:
        return list(dict.fromkeys(sample.source for sample in held["held"]))
    return sorted((source for source in groups if len(groups[source]) < total), key=lambda s: len(groups[s]))[:1]


def _check_media(dataset: Dataset, config: TrainConfig, track: ProgressFn) -> tuple[dict[str, Any], list[Skipped]]:
    """Return each readable sample's fields by id, without its item, which cannot be sent to other processes."""
    folder = cache_folder() / "media" / key(str(dataset.path.absolute()))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        store = folder / "media.sqlite"
        samples, skipped = readable_samples(dataset, config, store, track)
    fields = ("content", "shape", "digest", "cells")
    return {sample.id: {name: getattr(sample, name) for name in fields} for sample in samples}, skipped
