"""Intervals by a Bayesian bootstrap over independent sets of items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Embed = Callable[[Sequence[str]], Floats]  # a unit vector for each text

ALPHA = 0.05
DRAWS_PER_TAIL = 100
SETS_PER_BLOCK = 256
CACHED_BYTES = 16_000_000


class Figure(BaseModel, frozen=True):
    """A sample figure and the ends of its interval."""

    value: float
    low: float
    high: float

    @property
    def side(self) -> int:
        """1 if the whole interval is above 0, -1 if it is below, else 0."""
        return (self.low > 0) - (self.high < 0)

    def folded(self) -> "Figure":
        """Return the figure's absolute value."""
        near, far = sorted((abs(self.low), abs(self.high)))
        return Figure(value=abs(self.value), low=near if self.side else 0.0, high=far)


@dataclass(frozen=True)
class Statistic:
    """A function of the weighted means of some columns."""

    columns: Floats  # a row per item
    weights: Floats  # one per item; 0 leaves it out
    extremes: Floats  # the rows of an item at the figure's lowest and at its highest
    combine: Callable[[Floats], Floats]  # takes the columns' means along its first axis


def mean(values: ArrayLike, low: float, high: float, weights: ArrayLike = 1.0) -> Statistic:
    """The mean of values that lie between `low` and `high`."""
    column = np.asarray(values, dtype=float)
    item_weights = np.broadcast_to(np.asarray(weights, dtype=float), column.shape)
    return Statistic(column[:, None], item_weights, np.array([[low], [high]], dtype=float), lambda means: means[0])


def ratio(differences: ArrayLike, accuracies: ArrayLike) -> Statistic:
    """The mean of differences between -1 and 1, over an accuracy."""
    columns = np.column_stack([differences, accuracies]).astype(float)
    extremes = np.array([[-1.0, 1.0], [1.0, 1.0]])
    return Statistic(columns, np.ones(len(columns)), extremes, lambda means: means[0] / means[1])


def share_of_sum(part: ArrayLike, rest: ArrayLike) -> Statistic:
    """One mean's share of its sum with another, held between 0 and 1. It is undefined unless the sum is positive."""

    def combine(means: Floats) -> Floats:
        total = means[0] + means[1]
        return np.where(total > 1e-12, np.clip(means[0] / total, 0, 1), np.nan)

    columns = np.column_stack([part, rest]).astype(float)
    return Statistic(columns, np.ones(len(columns)), np.array([[0.0, 1.0], [1.0, 0.0]]), combine)


def difference(after: Statistic, before: Statistic) -> Statistic:
    """The paired change in a statistic, on the same items with the same weights."""
    split = after.columns.shape[1]
    return Statistic(
        np.hstack([after.columns, before.columns]),
        after.weights,
        np.hstack([after.extremes, before.extremes[::-1]]),
        lambda means: after.combine(means[:split]) - before.combine(means[split:]),
    )


def change_in_size(gap: Figure, total: Figure) -> Figure:
    """Derive |a| - |b| from the figures a - b and a + b. A direct bootstrap covers too seldom if a or b is near 0."""

    def size_change(gap: float, total: float) -> float:
        return float(np.sign(gap * total)) * min(abs(gap), abs(total)) + 0.0

    corners = [size_change(*corner) for corner in product((gap.low, gap.high), (total.low, total.high))]
    return Figure(value=size_change(gap.value, total.value), low=min(corners), high=max(corners))


def estimate(statistic: Statistic, sets: ArrayLike, alpha: float = ALPHA) -> Figure | None:
    """Estimate a statistic and its interval, or None if it is undefined. `sets` numbers each item's independent set."""
    totals = _set_totals(statistic, np.asarray(sets))
    if not len(totals):
        return None
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(_combine(statistic, totals.sum(axis=0)))
    if not np.isfinite(value):
        return None

    # Sets with equal totals share one weight: the sum of m Exp(1) weights is Gamma(m).
    rows, shapes = np.unique(totals, axis=0, return_counts=True)
    made_up = totals[:, -1].mean() * np.column_stack([statistic.extremes, [1.0, 1.0]])
    sums = _weighted_sums(np.vstack([rows, made_up]), np.append(shapes, [0.5, 0.5]), round(2 * DRAWS_PER_TAIL / alpha))
    draws, (lowest, highest) = _combine(statistic, sums), statistic.combine(statistic.extremes.T)
    # A draw in which the figure is undefined counts towards both ends.
    low, high = np.quantile(np.where(np.isnan(draws), lowest, draws), [alpha / 2, 1 - alpha / 2])
    if np.isnan(draws).any():
        high = np.quantile(np.where(np.isnan(draws), highest, draws), 1 - alpha / 2)
    # The made-up sets keep every draw off the extremes, where the sample figure can lie.
    return Figure(value=value, low=min(low, value), high=max(high, value))


def over_seeds(statistics: Sequence[Statistic], sets: ArrayLike, alpha: float = ALPHA) -> Figure | None:
    """Estimate one statistic from runs that differ in their seed. Its interval covers the choice of items and of seeds.

    The bootstrap's is stretched by the variance between seeds, with Welch and Satterthwaite's degrees of freedom.
    """
    from scipy.special import ndtri, stdtrit  # slow to import, and audits do not need it

    pooled = replace(statistics[0], columns=np.mean([each.columns for each in statistics], axis=0))
    if (figure := estimate(pooled, sets)) is None:
        return None
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.array([each.combine(each.weights @ each.columns / each.weights.sum()) for each in statistics])
    values, usual = values[np.isfinite(values)], ndtri(1 - ALPHA / 2)
    of_items = ((figure.high - figure.low) / (2 * usual)) ** 2
    of_seeds = values.var(ddof=1) / len(values) if len(values) > 1 else 0.0
    freedom = (len(values) - 1) * (1 + of_items / of_seeds) ** 2 if of_seeds > 1e-6 * of_items else 1e12
    stretch = stdtrit(freedom, 1 - alpha / 2) / usual * np.sqrt(1 + of_seeds / of_items)
    ends = figure.value + stretch * (np.array([figure.low, figure.high]) - figure.value)
    low, high = ends.clip(*pooled.combine(pooled.extremes.T))
    return Figure(value=figure.value, low=min(low, figure.value), high=max(high, figure.value))


def _set_totals(statistic: Statistic, sets: NDArray[np.int64]) -> Floats:
    """Return a row per set: its weighted column sums, then its weight."""
    counted = statistic.weights > 0
    names, index = np.unique(sets[counted], return_inverse=True)
    weights = statistic.weights[counted, None]
    totals = np.zeros((len(names), statistic.columns.shape[1] + 1))
    np.add.at(totals, index, np.hstack([statistic.columns[counted] * weights, weights]))
    return totals


# Labels with few items often have the same totals.
@cached(
    LRUCache(CACHED_BYTES, getsizeof=attrgetter("nbytes")),
    key=lambda rows, shapes, draws: (rows.tobytes(), shapes.tobytes(), draws),
    lock=Lock(),
)
def _weighted_sums(rows: Floats, shapes: Floats, draws: int) -> Floats:
    generator = np.random.default_rng(0)
    sums = np.zeros((rows.shape[1], draws))
    for start in range(0, len(rows), SETS_PER_BLOCK):
        block = slice(start, start + SETS_PER_BLOCK)
        sums += rows[block].T @ generator.standard_gamma(shapes[block, None], (len(rows[block]), draws))
    return sums


def _combine(statistic: Statistic, sums: Floats) -> Floats:
    return statistic.combine(sums[:-1] / sums[-1])


def is_positive(figure: Figure | None) -> bool:
    return figure is not None and figure.side > 0
