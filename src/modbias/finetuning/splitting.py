"""Which items are trained on, and which are held out."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from modbias.data.sampling import Sample
from modbias.errors import InputError
from modbias.finetuning.settings import Settings
from modbias.storage import seeded

MOST_VALIDATION_ITEMS = 200


@dataclass(frozen=True)
class Split:
    train: list[Sample]
    validation: list[Sample]
    spare: list[Sample]  # of the held-out groups, what validation does not use
    steps: int

    @property
    def examined(self) -> list[Sample]:
        """With nothing held out, one training item shows at least that the weights work."""
        return self.validation or self.train[:1]


def split(samples: Sequence[Sample], settings: Settings) -> Split:
    """Whole groups are held out. Items that a short schedule never reaches are left out, and so are never encoded."""
    groups: dict[str, list[Sample]] = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: seeded(settings.seed, "split", sample.id).random()):
        groups[sample.source].append(sample)
    reached = min(len(samples), settings.steps * settings.items_per_step) if settings.steps else len(samples)
    wanted = min(math.ceil(settings.validation * reached), MOST_VALIDATION_ITEMS)
    held: list[Sample] = []
    for source in sorted(groups, key=lambda source: seeded(settings.seed, "hold", source).random()):
        if len(held) < wanted and len(held) + len(groups[source]) <= min(2 * wanted, len(samples) / 2):
            held += groups.pop(source)
    if wanted and not held and len(groups) > 1:
        held = groups.pop(min(groups, key=lambda source: len(groups[source])))
    train = [sample for group in groups.values() for sample in group]
    trained_on = {sample.digest for sample in train}
    validation = [sample for sample in held if sample.digest not in trained_on][:MOST_VALIDATION_ITEMS]
    if wanted and not validation:
        raise InputError(
            "No group can be held out for validation: the items share one group, or the same media. "
            "Add other groups, or give --validation 0."
        )
    seeded(settings.seed, "reach").shuffle(train)
    steps = settings.steps or math.ceil((settings.epochs or 1) * len(train) / settings.items_per_step)
    used = {sample.id for sample in validation}
    return Split(train[: steps * settings.items_per_step], validation, [s for s in held if s.id not in used], steps)
