"""How many items would settle an undecided verdict."""

import math
from statistics import NormalDist

from pydantic import BaseModel

from modbias.evaluation.conditions import BL, TB, VB
from modbias.evaluation.metrics.core import Metrics, Verdict
from modbias.utils.stats import ALPHA, Figure, is_positive

POWER = 0.8
NARROW_POINTS = 5
MOST_ITEMS = 1_000_000


class SampleSize(BaseModel, frozen=True):
    """How many items like these are needed in all."""

    items: int | None  # to reach the verdict that the sample figures point to; None if they point to none
    items_to_narrow: int  # to know the lean within NARROW_POINTS


def items_to_settle(metrics: Metrics) -> SampleSize | None:
    """Estimate the items that an undecided verdict needs. Intervals narrow with the root of their number."""
    lean = metrics.lean
    if lean is None or metrics.verdict in (Verdict.TEXT, Verdict.VISION):
        return None
    if not lean.side and not is_positive(metrics.above_blind[BL]):
        needed = [(metrics.above_blind[BL], 1)]
    else:
        side = 1 if lean.value > 0 else -1
        needed = [(metrics.above_blind[TB if side > 0 else VB], 1)]
        needed += [(figure, side) for figure in (lean, metrics.worst_case_lean, metrics.lean_minus_blind)]
    items = metrics.n * max(_growth(figure, side) for figure, side in needed if figure)
    narrow = metrics.n * ((lean.high - lean.low) / 2 / NARROW_POINTS) ** 2
    return SampleSize(items=_round_up(items) if items < MOST_ITEMS else None, items_to_narrow=_round_up(narrow))


def _growth(figure: Figure, side: int) -> float:
    """Return the factor by which the items must grow for the interval to clear 0 on `side`, with a chance of POWER."""
    if figure.value * side <= 0:
        return math.inf
    reach = figure.value - figure.low if side > 0 else figure.high - figure.value
    z = NormalDist().inv_cdf
    return (reach / figure.value * (1 + z(POWER) / z(1 - ALPHA / 2))) ** 2


def _round_up(items: float) -> int:
    """Round up to two digits, since it is an estimate."""
    step = int(10 ** max(0, len(str(int(items))) - 2))
    return math.ceil(items / step) * step
