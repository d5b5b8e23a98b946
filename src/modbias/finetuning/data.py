"""The data of a training run, read and checked."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from filelock import FileLock

from modbias.conflict_data.pairs import PairBuilder
from modbias.data.dataset import Dataset
from modbias.data.items import Skipped, holds_pairs
from modbias.data.media.frames import Shape
from modbias.data.sampling import ProgressFn, Sample, readable_samples
from modbias.data.splits import group_by, split_groups
from modbias.evaluation.trials import answers_by_type, require_rival_labels
from modbias.finetuning.config import TrainConfig
from modbias.finetuning.encoding import MediaSource
from modbias.finetuning.examples import ExampleBuilder, choose_mix, choose_objectives, serves
from modbias.finetuning.record import TrainingData
from modbias.models.hf.text_encoder import lazy_encoder
from modbias.models.hf.trained import TrainedOn
from modbias.training.distributed import DistributedContext
from modbias.utils.environment import cache_folder
from modbias.utils.errors import InputError
from modbias.utils.storage import key, seeded

MOST_VALIDATION_ITEMS = 200

SPARE = "its group is held out, and validation does not need it; --validation 0 trains on every group"
ENOUGH_LENDERS = 1000  # so that a short schedule does not embed every caption of a large data set


@dataclass(frozen=True)
class DataSplit:
    train: list[Sample]
    validation: list[Sample]
    spare: list[Sample]  # of the held-out groups, what validation does not use
    steps: int
    unreached: list[Sample]  # by a short schedule

    @property
    def validated(self) -> list[Sample]:
        """With nothing held out, one training item shows at least that the weights work."""
        return self.validation or self.train[:1]


def split(
    samples: Sequence[Sample], settings: TrainConfig, given: Collection[str] = (), known: Collection[str] = ()
) -> DataSplit:
    """Whole groups are held out. Items that a short schedule never reaches are left out, and so are never encoded.

    `given` holds the ids of the data's own validation split, and `known` those that the starting model was trained on.
    """
    shuffled = sorted(samples, key=lambda sample: seeded(settings.seed, "split", sample.id).random())
    groups = group_by(shuffled, lambda sample: sample.source)
    reached = min(len(samples), settings.steps * settings.items_per_step) if settings.steps else len(samples)
    wanted = min(math.ceil(settings.validation * reached), MOST_VALIDATION_ITEMS)
    new = {source: group for source, group in groups.items() if not any(sample.id in known for sample in group)}
    own = [source for source, group in groups.items() if wanted and any(sample.id in given for sample in group)]
    sources = own if 0 < len(own) < len(groups) else _held_out(new, wanted, len(samples), settings.seed)
    held = [sample for source in sources for sample in groups.pop(source)]
    train = [sample for group in groups.values() for sample in group]
    trained_on = {sample.digest for sample in train}
    validation = [sample for sample in held if sample.digest not in trained_on and sample.source in new][
        :MOST_VALIDATION_ITEMS
    ]
    if wanted and not validation:
        raise InputError(
            "No group can be held out for validation: the items share one group or the same media, or the model was "
            "trained on them before. Add other groups, or give --validation 0."
        )
    seeded(settings.seed, "reach").shuffle(train)
    steps = settings.steps or math.ceil((settings.epochs or 1) * len(train) / settings.items_per_step)
    used = {sample.id for sample in validation}
    spare, end = [sample for sample in held if sample.id not in used], steps * settings.items_per_step
    return DataSplit(train[:end], validation, spare, steps, train[end:])


def _held_out(groups: dict[str, list[Sample]], wanted: int, total: int, seed: int) -> list[str]:
    """Name the groups to hold out: about `wanted` items or, if every group is too large for that, the smallest."""
    shuffled = [groups[source] for source in sorted(groups, key=lambda source: seeded(seed, "hold", source).random())]
    held = split_groups(shuffled, {"train": 0, "held": wanted}, {"held": min(2 * wanted, total / 2)}, fill_all=False)
    sources = list(dict.fromkeys(sample.source for sample in held["held"]))
    smallest = sorted((source for source in groups if len(groups[source]) < total), key=lambda s: len(groups[s]))[:1]
    return sources or (smallest if wanted else [])


@dataclass(frozen=True)
class PreparedData:
    split: DataSplit
    builder: ExampleBuilder
    validation_builder: ExampleBuilder  # of the held-out items
    record: TrainingData
    skipped: list[Skipped]
    seen: TrainedOn  # in this run, or by the model that it starts from

    @property
    def sources(self) -> list[MediaSource]:
        """All that is to be encoded."""
        train, validation = self.split.train, self.split.validation
        greyed = self.split.validated + ([] if self.builder.settings.mix == "matching" else train)
        shapes = [sample.shape for sample in greyed if "answering" in self.builder.objectives]
        return [*train, *validation, *shapes]


def prepare_data(
    dataset: Dataset, settings: TrainConfig, seen: TrainedOn, distributed: DistributedContext, track: ProgressFn
) -> PreparedData:
    """Only the main process checks the media. Items cannot be sent to the others, which read the data themselves."""
    facts, skipped = distributed.on_main(lambda: _check_media(dataset, settings, track))
    readable = [Sample(item, *facts[item.id]) for item in dataset.items if item.id in facts]
    objectives = choose_objectives(readable, settings)
    settings = replace(settings, mix=choose_mix(readable, objectives, settings))
    samples = [sample for sample in readable if serves(sample, objectives)]
    lacking = "label" if "answering" in objectives else "caption"
    skipped += [Skipped(item=s.id, reason=f"it has no {lacking}") for s in readable if not serves(s, objectives)]
    parts = split(samples, settings, dataset.held_out, set.union(*seen.known(samples)))
    skipped += [Skipped(item=s.id, reason=SPARE) for s in parts.spare]
    candidates = parts.train + parts.unreached  # so that a short schedule still has other labels to conflict with
    pair_builder = distributed.on_each(
        lambda: _maker(candidates, len(parts.train), settings) if settings.mix == "hard" else None
    )
    builder = ExampleBuilder(candidates, dataset.captions, objectives, settings, pair_builder)
    if "answering" in objectives:
        remedy = "Add items of another label, or give --validation 0"
        require_rival_labels(builder.negatives.labels, "item without a question that would be trained on", remedy)
    described = (key(s.item.contents, s.digest, dataset.captions.get(s.id)) for s in samples)
    record = TrainingData(
        name=dataset.name,
        fingerprint=key(sorted(described)),
        train=len(parts.train),
        validation=len(parts.validation),
        skipped=len(skipped),
        holds_pairs=holds_pairs(sample.item for sample in samples),
    )
    validation_builder = ExampleBuilder(candidates + parts.validation, dataset.captions, objectives, settings)
    return PreparedData(parts, builder, validation_builder, record, skipped, seen | TrainedOn.of(parts.train))


def _maker(candidates: list[Sample], reached: int, settings: TrainConfig) -> PairBuilder:
    answers = answers_by_type([sample.item for sample in candidates if sample.label])
    try:
        return PairBuilder(
            candidates[: max(reached, ENOUGH_LENDERS)], answers, settings, lazy_encoder(settings.encoder, "cpu")
        )
    except InputError as error:
        raise InputError(f"{error} Hard conflicts need that encoder; --mix conflict trains without one.") from error


def _check_media(
    dataset: Dataset, settings: TrainConfig, track: ProgressFn
) -> tuple[dict[str, tuple[str, Shape, str, int]], list[Skipped]]:
    (folder := cache_folder() / "media" / key(str(dataset.path.absolute()))).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        drawing = settings.media_loader, settings.seed, settings.limit, folder / "media.sqlite", track
        samples, skipped = readable_samples(dataset, *drawing)
    return {each.id: (each.content, each.shape, each.digest, each.cells) for each in samples}, skipped
