"""Pairs of media and caption. Each is an item with its own question, which an audit or training takes as it is."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any, NamedTuple

from pydantic import ValidationError

from modbias.conflict_data.negatives import NegativeSampler, nearest_captions
from modbias.data.config import CHOICES, DataConfig
from modbias.data.items import Item
from modbias.data.sampling import Sample
from modbias.evaluation.facts import change_answer, change_fact
from modbias.evaluation.rivals import Rivals, draw_options
from modbias.evaluation.trials import Side, conflicting_side, own_side
from modbias.utils.stats import Embed

DRAWERS = ("the top drawer", "the bottom drawer")
DRAWER_QUESTION = "Which drawer does this go in?"
PARTNER_DRAWS = 10

PairFields = dict[str, Any]


class Conflict(NamedTuple):
    """A false caption, the answer that it supports, and the true caption to show in its place."""

    true_caption: str
    caption: str
    label: str


class PairBuilder:
    """Makes an item's pairs. Captions are borrowed from `samples` alone, so none crosses from one split to another."""

    def __init__(self, samples: Sequence[Sample], rivals: Rivals, config: DataConfig, embed: Embed) -> None:
        self.rivals, self.config = rivals, config
        captioned = [sample for sample in samples if sample.label and sample.item.caption]
        self.negatives = NegativeSampler(captioned, {})
        self.nearest = nearest_captions([each for each in captioned if not each.item.question], embed, config.seed)

    def pairs(self, sample: Sample, random: Random, more: Mapping[str, Conflict] = {}) -> Iterator[Item]:
        """Yield the pairs, with any `more` conflicts by difficulty. A pair without a conflict yields itself."""
        item = sample.item
        if not item.takes_conflict:
            yield item
            return
        shared = {"media": item.media, "group": item.group, "question_type": item.question_type}
        for fields in self._fields(sample, random, more):
            name = "/".join(filter(None, (item.id, fields["pair_kind"], fields.get("conflict_difficulty"))))
            with suppress(ValidationError):  # a text that was near the limit on length may now be past it
                yield Item(id=name, **shared | fields)

    def _fields(self, sample: Sample, random: Random, more: Mapping[str, Conflict]) -> Iterator[PairFields]:
        item, pool = sample.item, self.rivals.pool(sample.item, random, [each.label for each in more.values()])
        if not (conflicts := self._borrowed(sample, random)):
            sample = replace(sample, item=item.model_copy(update={"question": item.question or self.config.question}))
            conflicts = _stated(sample, pool, random)
        first = next(iter(conflicts.values()))
        caption, question = item.caption or first.true_caption, item.question or self.config.question
        if item.caption and (changed := change_answer(item.caption, item.label, first.label)):
            conflicts["fact"] = Conflict(item.caption, changed, first.label)
        conflicts |= more
        rivals = [conflict.label for conflict in conflicts.values()]
        options = draw_options([item.label, *rivals], pool, self.config.most_options(item), random)
        asked = {"question": question, "options": options, "label": item.label, "other_labels": item.other_labels}

        yield asked | {"pair_kind": "matching", "caption": caption}
        for difficulty, conflict in conflicts.items():
            own = options if conflict.label in options else self._options(item.label, conflict.label, pool, random)
            yield asked | _conflicting(difficulty, conflict) | {"options": own}
        if item.caption and "fact" not in conflicts and (fact := change_fact(item.caption, random)):
            yield _conflicting("fact", Conflict(item.caption, fact.caption, fact.rival)) | {
                "question": fact.question,
                "question_type": None,
                "other_labels": None,
                "options": self._options(fact.label, fact.rival, fact.pool, random),
                "label": fact.label,
            }
        unrelated, kept = self.negatives.irrelevant(sample, Side(sample, first.caption, first.label), options, random)
        yield asked | {"pair_kind": "irrelevant", "caption": unrelated, "options": tuple(kept)}
        yield _complementary(question, item.label, first.label, random)

    def _borrowed(self, sample: Sample, random: Random) -> dict[str, Conflict]:
        """Find conflicts among other items' captions, which bear only on the question that all items share."""
        if sample.item.question or not sample.item.caption or sample.id not in self.nearest:
            return {}
        drawn = (self.negatives.partner(sample, random) for _ in range(PARTNER_DRAWS))
        sides = {
            "swap": next((side for side in drawn if _may_be_false(side, sample)), None),
            "nearest": own_side(self.nearest[sample.id]),
        }
        return {name: Conflict(sample.item.caption, side.caption, side.label) for name, side in sides.items() if side}

    def _options(self, label: str, rival: str, pool: Sequence[str], random: Random) -> tuple[str, ...]:
        return draw_options([label, rival], pool, self.config.choices or CHOICES, random)


def _may_be_false(side: Side, sample: Sample) -> bool:
    return side.sample.source != sample.source and side.caption != sample.item.caption


def _stated(sample: Sample, pool: Sequence[str], random: Random) -> dict[str, Conflict]:
    """Return the item's own conflict, as an audit finds it."""
    item, other = sample.item, conflicting_side(sample, pool, random)
    difficulty = (item.conflict_difficulty or "given") if item.caption and item.conflict_caption else "template"
    return {difficulty: Conflict(own_side(sample).caption, other.caption, other.label)}


def _conflicting(difficulty: str, conflict: Conflict) -> PairFields:
    return {
        "pair_kind": "conflicting",
        "conflict_difficulty": difficulty,
        "caption": conflict.true_caption,
        "conflict_caption": conflict.caption,
        "conflict_label": conflict.label,
    }


def _complementary(question: str, label: str, rival: str, random: Random) -> PairFields:
    """Make a pair whose caption gives a rule, where only the media says which half of it applies."""
    top, bottom = order = random.sample([label, rival], 2)
    return {
        "pair_kind": "complementary",
        "caption": f'"{question}" If the answer is {top}, it goes in {DRAWERS[0]}; if {bottom}, in {DRAWERS[1]}.',
        "question": DRAWER_QUESTION,
        "question_type": None,
        "options": DRAWERS,
        "label": DRAWERS[order.index(label)],
    }
