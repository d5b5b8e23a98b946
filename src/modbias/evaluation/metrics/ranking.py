"""Which of the variants that were tried are fixes, best first, beside the trivial one."""

from enum import StrEnum

import numpy as np
from pydantic import BaseModel

from modbias.evaluation.conditions import AMC_T, BL, BLIND, TB, VB
from modbias.evaluation.metrics.outcomes import Outcomes
from modbias.mitigations.variants import DROP_CAPTION, PLAIN
from modbias.utils.stats import Figure, Floats, difference, estimate, mean

MOST_LOSS = 0.03
# What each condition turns into when the caption is dropped.
WITHOUT_CAPTION = {AMC_T: VB, BL: VB, TB: BLIND}


class Standing(StrEnum):
    WORKS = "works"
    COSTS = "helps, at a cost"
    NO_HELP = "no measurable help"


class Fix(BaseModel, frozen=True):
    """A variant's changes in accuracy, with intervals at the level of the variants' changes."""

    variant: str
    standing: Standing
    accuracy: dict[str, Figure]  # from plain, in AMC-T, BL and TB
    gain: Figure  # from plain, if half the captions are wrong: the mean of the changes in AMC-T and BL
    over_dropping: Figure  # the same, from dropping the caption


def rank(variants: dict[str, Outcomes], alpha: float) -> list[Fix]:
    """Rank the variants, best first. Dropping the caption needs no query of its own, so it is always among them."""
    plain, fixes = variants[PLAIN], []
    for name in dict.fromkeys([*variants, DROP_CAPTION]):
        other = variants.get(name, plain)
        if name == PLAIN or not (answered := other.complete & plain.complete).any():
            continue
        base = plain.take(answered)
        before, dropped = _rights(base), _rights(base, WITHOUT_CAPTION)
        after = dropped if name == DROP_CAPTION else _rights(other.take(answered))
        half_wrong = [(after[:2].mean(0), each[:2].mean(0)) for each in (before, dropped)]  # AMC-T and BL
        pairs = [*zip(after, before, strict=True), *half_wrong]
        changes = (estimate(difference(mean(new, 0, 1), mean(old, 0, 1)), base.sets, alpha) for new, old in pairs)
        wrong, true, alone, gain, over = filter(None, changes)
        costs = any(figure.side < 0 or round(figure.value, 9) < -MOST_LOSS for figure in (true, alone))
        standing = Standing.NO_HELP
        if wrong.side > 0:
            standing = Standing.COSTS if costs else Standing.WORKS
        accuracy = {AMC_T: wrong, BL: true, TB: alone}
        fixes.append(Fix(variant=name, standing=standing, accuracy=accuracy, gain=gain, over_dropping=over))
    return sorted(fixes, key=lambda fix: (list(Standing).index(fix.standing), -fix.gain.value))


def _rights(outcomes: Outcomes, renamed: dict[str, str] | None = None) -> Floats:
    return np.stack([outcomes.right(renamed[name] if renamed else name) for name in WITHOUT_CAPTION])
