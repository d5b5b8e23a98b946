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
    """Changes in accuracy, at the level of the variants' changes."""

    variant: str
    standing: Standing
    accuracy: dict[str, Figure]  # from plain, in AMC-T, BL and TB
    gain: Figure  # from plain, if half the captions are wrong: the mean of the changes in AMC-T and BL
    over_dropping: Figure  # the same, from dropping the caption


def rank(variants: dict[str, Outcomes], alpha: float) -> list[Fix]:
    """Dropping the caption needs no query of its own, so it is ranked whether or not it was asked for."""
    plain, fixes = variants[PLAIN], []
    for name in dict.fromkeys([*variants, DROP_CAPTION]):
        other = variants.get(name, plain)
        if name == PLAIN or not (answered := other.complete & plain.complete).any():
            continue
        base = plain.take(answered)
        before, dropped = _rights(base), _rights(base, WITHOUT_CAPTION)
        after = dropped if name == DROP_CAPTION else _rights(other.take(answered))
        pairs = [
            *zip(after, before, strict=True),
            *((after[:2].mean(0), each[:2].mean(0)) for each in (before, dropped)),
        ]
        changes = (estimate(difference(mean(new, 0, 1), mean(old, 0, 1)), base.sets, alpha) for new, old in pairs)
        wrong, true, alone, gain, over = filter(None, changes)
        costs = any(figure.side < 0 or round(figure.value, 9) < -MOST_LOSS for figure in (true, alone))
        standing = Standing.NO_HELP if wrong.side < 1 else Standing.COSTS if costs else Standing.WORKS
        accuracy = dict(zip(WITHOUT_CAPTION, (wrong, true, alone), strict=True))
        fixes.append(Fix(variant=name, standing=standing, accuracy=accuracy, gain=gain, over_dropping=over))
    return sorted(fixes, key=lambda fix: (list(Standing).index(fix.standing), -fix.gain.value))


def _rights(outcomes: Outcomes, renamed: dict[str, str] | None = None) -> Floats:
    return np.stack([outcomes.right(renamed[name] if renamed else name) for name in WITHOUT_CAPTION])
