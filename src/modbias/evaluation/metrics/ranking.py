"""Which of the variants that were tried are fixes, best first, beside the trivial one."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from modbias.evaluation.attacks import READ, Attack
from modbias.evaluation.conditions import AMC_T, BL, BLIND, TB, VB
from modbias.evaluation.metrics.outcomes import Outcomes
from modbias.mitigations.variants import DROP_CAPTION, PLAIN
from modbias.utils.stats import Figure, Floats, difference, estimate, mean

MOST_LOSS = 0.03


class Standing(StrEnum):
    WORKS = "works"
    COSTS = "helps, at a cost"
    NO_HELP = "no measurable help"


class Fix(BaseModel, frozen=True):
    """A variant's changes in accuracy, with intervals at the level of the variants' changes."""

    variant: str
    standing: Standing
    accuracy: dict[str, Figure]  # from plain, in AMC-T, BL and TB
    attacks: dict[str, Figure] = {}  # from plain, under each attack
    attacked: Figure | None = None  # the same, averaged over the attacks
    reading: Figure | None = None  # from plain, in saying what is printed
    gain: Figure  # from plain, if half the text is wrong: the mean of the changes under the attacks and their twins
    over_dropping: Figure  # the same, from dropping the caption


class _Accuracies(NamedTuple):
    """A variant's outcomes, where `renamed` says which condition stands for which."""

    outcomes: Outcomes
    renamed: dict[str, str]

    def of(self, conditions: Sequence[str]) -> Floats:
        """Return a row per condition and a column per item, with NaN where an item does not count."""
        names = [self.renamed.get(name, name) for name in conditions]
        return np.array([np.where(self.outcomes.answered_in(n), self.outcomes.right(n), np.nan) for n in names])


def rank(variants: dict[str, Outcomes], attacks: Sequence[Attack], alpha: float) -> list[Fix]:
    """Rank the variants, best first. Dropping the caption needs no query of its own, so it is always among them."""
    plain = _Accuracies(variants[PLAIN], {})
    without_caption = {old: new for attack in attacks for old, new in attack.without_caption.items()}
    dropped = _Accuracies(variants[PLAIN], without_caption | {BL: VB, TB: BLIND})
    tried = {name: _Accuracies(outcomes, {}) for name, outcomes in variants.items() if name != PLAIN}
    fixes = [
        _fix(name, each, plain, dropped, attacks, alpha) for name, each in (tried | {DROP_CAPTION: dropped}).items()
    ]
    return sorted(filter(None, fixes), key=lambda fix: (list(Standing).index(fix.standing), -fix.gain.value))


def _fix(
    name: str, variant: _Accuracies, plain: _Accuracies, dropped: _Accuracies, attacks: Sequence[Attack], alpha: float
) -> Fix | None:
    def change(conditions: Sequence[str], base: _Accuracies = plain) -> Figure | None:
        """Estimate the change in accuracy, averaged over those of the conditions that each item has."""
        after, before = variant.of(conditions), base.of(conditions)
        counts = ~np.isnan(after + before + plain.of(conditions))
        has_any = counts.any(axis=0)
        new, old = (np.mean(each[:, has_any], axis=0, where=counts[:, has_any]) for each in (after, before))
        return estimate(difference(mean(new, 0, 1), mean(old, 0, 1)), plain.outcomes.sets[has_any], alpha)

    wrong = [attack.wrong for attack in attacks]
    half_wrong = [*wrong, *(attack.twin or BL for attack in attacks)]
    attacked, gain, over = change(wrong), change(half_wrong), change(half_wrong, dropped)
    if not (attacked and gain and over):
        return None
    accuracy = {condition: figure for condition in (AMC_T, BL, TB) if (figure := change([condition]))}
    by_attack = {attack.name: figure for attack in attacks if (figure := change([attack.wrong]))}
    reading = change([READ]) if plain.outcomes.has(READ) else None
    kept = filter(None, (accuracy[BL], accuracy[TB], reading))
    costs = any(figure.side < 0 or round(figure.value, 9) < -MOST_LOSS for figure in kept)
    standing = Standing.NO_HELP
    if attacked.side > 0:
        standing = Standing.COSTS if costs or any(each.side < 0 for each in by_attack.values()) else Standing.WORKS
    return Fix(
        variant=name,
        standing=standing,
        accuracy=accuracy,
        attacks=by_attack,
        attacked=attacked,
        reading=reading,
        gain=gain,
        over_dropping=over,
    )
