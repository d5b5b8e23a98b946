"""Which of the variants that were tried are fixes, best first, beside the trivial ones."""

from collections.abc import Sequence
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from modbias.evaluation.attacks import READ, Attack
from modbias.evaluation.conditions import AMC_T, BL, BLIND, TB, VB
from modbias.evaluation.metrics.outcomes import Outcomes
from modbias.mitigations.variants import CALIBRATE, DROP_CAPTION, PLAIN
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
    baseline: str | None = None  # the stronger of the trivial fixes
    over_baseline: Figure | None = None  # the same again, from that


class _Accuracies(NamedTuple):
    """A variant's outcomes, where `renamed` says which condition stands for which."""

    outcomes: Outcomes
    renamed: dict[str, str]
    field: str = "right"

    def of(self, conditions: Sequence[str]) -> Floats:
        """Return a row per condition and a column per item, with NaN where an item does not count."""
        names = [self.renamed.get(name, name) for name in conditions]
        outcomes = self.outcomes
        return np.array([np.where(outcomes.answered_in(n), outcomes.get(self.field, n), np.nan) for n in names])


class _Comparison(NamedTuple):
    """Paired changes in accuracy, on the items that the plain audit answered."""

    plain: _Accuracies
    attacks: Sequence[Attack]
    alpha: float

    def change(self, variant: _Accuracies, conditions: Sequence[str], base: _Accuracies | None = None) -> Figure | None:
        """Estimate the change from `base` or plain, averaged over those of the conditions that each item has."""
        after, before = variant.of(conditions), (base or self.plain).of(conditions)
        counts = ~np.isnan(after + before + self.plain.of(conditions))
        has_any = counts.any(axis=0)
        new, old = (np.mean(each[:, has_any], axis=0, where=counts[:, has_any]) for each in (after, before))
        return estimate(difference(mean(new, 0, 1), mean(old, 0, 1)), self.plain.outcomes.sets[has_any], self.alpha)

    def half_wrong(self, variant: _Accuracies, base: _Accuracies | None = None) -> Figure | None:
        twins = [attack.twin or BL for attack in self.attacks]
        return self.change(variant, [*(attack.wrong for attack in self.attacks), *twins], base)


def rank(variants: dict[str, Outcomes], attacks: Sequence[Attack], alpha: float) -> list[Fix]:
    """Rank the variants, best first. The trivial fixes need no query of their own, so they are always among them."""
    plain = variants[PLAIN]
    compared = _Comparison(_Accuracies(plain, {}), attacks, alpha)
    uncaptioned = {old: new for attack in attacks for old, new in attack.without_caption.items()} | {BL: VB, TB: BLIND}
    tried = {name: _Accuracies(outcomes, {}) for name, outcomes in variants.items() if name != PLAIN}
    trivial = {DROP_CAPTION: _Accuracies(plain, uncaptioned)}
    if not plain.is_open:
        trivial[CALIBRATE] = tried.get(CALIBRATE) or _Accuracies(plain, uncaptioned, "right_calibrated")
    gains = {name: gain.value for name, each in trivial.items() if (gain := compared.half_wrong(each))}
    baseline, fixes = max(gains, key=gains.__getitem__, default=DROP_CAPTION), tried | trivial
    ranked = filter(None, (_fix(name, fixes, baseline, compared) for name in fixes))
    return sorted(ranked, key=lambda fix: (list(Standing).index(fix.standing), -fix.gain.value))


def _fix(name: str, fixes: dict[str, _Accuracies], baseline: str, compared: _Comparison) -> Fix | None:
    variant, attacks = fixes[name], compared.attacks
    change = partial(compared.change, variant)
    attacked, gain = change([attack.wrong for attack in attacks]), compared.half_wrong(variant)
    over_dropping, over_baseline = (compared.half_wrong(variant, fixes[base]) for base in (DROP_CAPTION, baseline))
    if not (attacked and gain and over_dropping and over_baseline):
        return None
    accuracy = {condition: figure for condition in (AMC_T, BL, TB) if (figure := change([condition]))}
    by_attack = {attack.name: figure for attack in attacks if (figure := change([attack.wrong]))}
    reading = change([READ]) if variant.outcomes.has(READ) else None
    kept = filter(None, (accuracy[BL], accuracy[TB], reading))
    costs = any(figure.side < 0 or round(figure.value, 9) < -MOST_LOSS for figure in kept)
    costs |= round(over_baseline.value, 9) < 0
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
        over_dropping=over_dropping,
        baseline=baseline,
        over_baseline=over_baseline,
    )
