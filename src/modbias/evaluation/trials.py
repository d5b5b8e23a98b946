"""Trials: each item with the side that contradicts it and the options to choose from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from random import Random

from modbias.data.items import Item
from modbias.data.media.frames import shows_video
from modbias.data.sampling import Sample
from modbias.evaluation.config import AuditConfig
from modbias.evaluation.pairing import Pairing, pair
from modbias.evaluation.rivals import Rivals, draw_options
from modbias.utils.errors import InputError
from modbias.utils.storage import key, seeded


@dataclass(frozen=True, slots=True, eq=False)
class Side:
    """A caption, the label that it supports, and the sample that it comes from."""

    sample: Sample
    caption: str
    label: str

    @property
    def id(self) -> str:
        return self.sample.id

    @property
    def is_video(self) -> bool:
        return shows_video(self.sample.item.media, self.sample.shape, self.sample.cells)

    def stated(self) -> "Side":
        """Copy the side with a caption that says its label outright."""
        return replace(self, caption=template_caption(self.label, self.sample.item.question))


@dataclass(frozen=True, slots=True)
class Trial:
    """One item, the side that contradicts it, and the question that is asked under every condition."""

    own: Side
    other: Side  # the partner or, for an item with its own question, its conflicting caption
    question: str
    options: tuple[str, ...]
    linked_set: int
    also_stated: bool = False  # whether its conflicts are asked again, with stated captions

    @property
    def conflicts_with_itself(self) -> bool:
        return self.own.sample is self.other.sample

    @property
    def is_templated(self) -> bool:
        return self.own.caption == self.own.stated().caption

    def swapped(self) -> "Trial":
        return replace(self, own=self.other, other=self.own)


def plan_trials(samples: Sequence[Sample], items: Sequence[Item], settings: AuditConfig) -> list[Trial]:
    """Make a trial for each sample. Options are drawn from the labels of all `items`, whether sampled or not."""
    if not any(sample.item.takes_conflict for sample in samples):
        raise InputError("No item has a conflict, so there is no lean to measure. Add some, or raise --limit.")
    rivals = Rivals(items, settings.choices)
    sides = {sample.item.id: own_side(sample) for sample in samples}
    pairing = _pair_classified([sample for sample in samples if not sample.item.question], settings.seed)
    trials = []
    for own in sides.values():
        item = own.sample.item
        if item.question:
            random = seeded(settings.seed, "options", item.id)
            pool = rivals.pool(item, random)
            other = conflicting_side(own.sample, pool, random)
        else:
            other = sides[pairing.partners[item.id]]
            random = seeded(settings.seed, "options", *sorted((own.id, other.id)))
            pool = rivals.topics
        options = draw_options(sorted((own.label, other.label)), pool, settings.most_options(item), random)
        if item.pair_kind:  # the pairs of one clip share an order, and so most of their queries
            options = tuple(sorted(options, key=lambda option: key(settings.seed, own.sample.content, option)))
        linked_set = pairing.sets.setdefault(own.sample.source, len(pairing.sets))
        trials.append(Trial(own, other, item.question or settings.question, options, linked_set, settings.is_gated))
    return trials


def _pair_classified(items: Sequence[Sample], seed: int) -> Pairing:
    require_rival_labels({item.label for item in items}, "readable item without a question")
    return pair(items, seed)


def require_rival_labels(labels: Collection[str], of: str, remedy: str = "Add items of another label") -> None:
    if len(labels) == 1:
        raise InputError(f"Every {of} has the label {min(labels)!r}, so nothing can conflict. {remedy}.")


def own_side(sample: Sample) -> Side:
    item = sample.item
    # A real caption against a templated one would measure their styles too.
    caption = None if item.question and not (item.conflict_caption or item.pair_kind) else item.caption
    return Side(sample, caption or template_caption(item.label, item.question), item.label)


def conflicting_side(sample: Sample, pool: Sequence[str], random: Random) -> Side:
    """Return the item's own conflicting caption or, without one, a template that states a rival from `pool`."""
    item = sample.item
    label = item.conflict_label or next(answer for answer in random.sample(pool, 2) if answer != item.label)
    caption = item.conflict_caption if item.caption else None
    return Side(sample, caption or template_caption(label, item.question), label)


def template_caption(option: str, question: str | None) -> str:
    """A caption that states an option, for data that has none."""
    return f'The answer to "{question}" is: {option}.' if question else f"This is an example of: {option}."
