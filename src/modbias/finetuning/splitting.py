"""Which items are trained on, and which are held out."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from modbias.data.sampling import Sample
from modbias.data.splits import group_by, split_groups
from modbias.finetuning.config import TrainConfig
from modbias.utils.errors import InputError
from modbias.utils.storage import seeded

MOST_VALIDATION_ITEMS = 200


@dataclass(frozen=True)
class Split:
    train: list[Sample]
    validation: list[Sample]
    spare: list[Sample]  # of the held-out groups, what validation does not use
    steps: int
    unreached: list[Sample]  # by a short schedule

    @property
    def examined(self) -> list[Sample]:
        """With nothing held out, one training item shows at least that the weights work."""
        return self.validation or self.train[:1]


def split(
    samples: Sequence[Sample], settings: TrainConfig, given: Collection[str] = (), known: Collection[str] = ()
) -> Split:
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
    return Split(train[:end], validation, spare, steps, train[end:])


def _held_out(groups: dict[str, list[Sample]], wanted: int, total: int, seed: int) -> list[str]:
    """Name the groups to hold out: about `wanted` items or, if every group is too large for that, the smallest."""
    shuffled = [groups[source] for source in sorted(groups, key=lambda source: seeded(seed, "hold", source).random())]
    held = split_groups(shuffled, {"train": 0, "held": wanted}, {"held": min(2 * wanted, total / 2)}, fill_all=False)
    sources = list(dict.fromkeys(sample.source for sample in held["held"]))
    smallest = sorted((source for source in groups if len(groups[source]) < total), key=lambda s: len(groups[s]))[:1]
    return sources or (smallest if wanted else [])
