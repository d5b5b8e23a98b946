"""The balance point: which input a model prefers, apart from which it understands better (Zhang et al., 2025).

Among conflicts whose two inputs the model understands, the less sure it is of the caption, the less it follows that.
The balance point is the relative uncertainty at which that chance is one half.
"""

from itertools import product
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from modbias.evaluation.conditions import AMC_T
from modbias.evaluation.metrics.outcomes import Outcomes
from modbias.utils.stats import ALPHA, Figure, Floats

LEAST_CONFLICTS = 30
LEAST_EACH_SIDE = 5
STEP = 0.02
PLACES = np.arange(-100, 101) * STEP  # where the curve may cross one half; conflicts are binned there too
SLOPES = (0, *np.geomspace(0.25, 64, 17))
LAPSES = (0.002, 0.05, 0.15, 0.3, 0.5)  # the share of answers that go either way, however sure the model is


class Balance(BaseModel, frozen=True):
    """Above 0, the model follows the caption even when it is less sure of that than of the media."""

    n: int  # the conflicts that it rests on
    point: Figure | None = None
    withheld: str | None = None  # why there is none


def balance_point(everything: Outcomes) -> Balance:
    outcomes = everything.take(everything.complete)
    doubt, whom = outcomes.get("doubt", AMC_T), outcomes.get("followed", AMC_T)
    if len(outcomes) and np.isnan(doubt).all():
        return Balance(n=0, withheld="it needs the probabilities of options")
    kept = (outcomes.get("clear", AMC_T) > 0) & (whom != 0) & ~np.isnan(doubt)
    return fit_balance(doubt[kept], whom[kept] > 0, outcomes.sets[kept])


def fit_balance(doubt: Floats, follows_text: NDArray[np.bool_], sets: NDArray[np.int32]) -> Balance:
    """Fit a falling logistic curve with lapses. Its interval, by profile likelihood, survives a clean split."""
    n, to_text = len(doubt), int(follows_text.sum())
    if n < LEAST_CONFLICTS:
        return Balance(n=n, withheld=f"it needs {LEAST_CONFLICTS} conflicts whose inputs are each understood alone")
    if min(to_text, n - to_text) < LEAST_EACH_SIDE:
        winner = "caption" if 2 * to_text > n else "picture"
        return Balance(n=n, withheld=f"the {winner} wins nearly all conflicts whose inputs are each understood alone")

    bins = np.rint((doubt - PLACES[0]) / STEP).astype(int)
    text, media = (np.bincount(bins[side], minlength=len(PLACES)) for side in (follows_text, ~follows_text))
    # The curve depends only on the distance between a bin and the crossing, so each fit is a convolution.
    distances = np.arange(1 - len(PLACES), len(PLACES)) * STEP
    curves = [lapse / 2 + (1 - lapse) / (1 + np.exp(-slope * distances)) for slope, lapse in product(SLOPES, LAPSES)]
    fits = np.array(
        [np.convolve(text, np.log(curve), "valid") + np.convolve(media, np.log(1 - curve), "valid") for curve in curves]
    )
    best_curve, best = np.unravel_index(fits.argmax(), fits.shape)
    residuals = follows_text - curves[best_curve][best - bins + len(PLACES) - 1]
    allowed = NormalDist().inv_cdf(1 - ALPHA / 2) ** 2 * _design_effect(residuals, sets)
    plausible = PLACES[2 * (fits.max() - fits.max(axis=0)) <= allowed]

    value, low, high = PLACES[best], plausible[0] - STEP, plausible[-1] + STEP
    if min((doubt < value).sum(), (doubt > value).sum()) < LEAST_EACH_SIDE or low < PLACES[0] or high > PLACES[-1]:
        return Balance(n=n, withheld="the conflicts do not show where the model turns from one input to the other")
    return Balance(n=n, point=Figure(value=round(value, 2), low=round(low, 2), high=round(high, 2)))


def _design_effect(residuals: Floats, sets: NDArray[np.int32]) -> float:
    """Return how much more the conflicts vary than independent ones would, since those of one set are alike."""
    totals = np.bincount(np.unique(sets, return_inverse=True)[1], residuals)
    return max(1.0, float((totals**2).sum() / (residuals**2).sum()))
