"""The definition of each figure."""

from collections.abc import Callable, Sequence

import numpy as np

from modbias.evaluation.conditions import AMC_T, AMC_V, BL, BLIND, TB, VB
from modbias.evaluation.metrics.outcomes import Outcomes
from modbias.utils.stats import Floats, Statistic, mean, ratio, share_of_sum


def accuracy(outcomes: Outcomes, condition: str) -> Statistic:
    return mean(outcomes.right(condition), 0, 1)


def harm(outcomes: Outcomes, wrong: str = AMC_T, alone: str = VB) -> Statistic:
    """The points of accuracy that wrong text takes from the media alone."""
    return mean(_item_gains(outcomes, alone, wrong), -100, 100)


def single_order_harm(outcomes: Outcomes, wrong: str = AMC_T, alone: str = VB) -> Statistic:
    """The harm to a product that asks once. Averaging the orders outvotes a text that wins only some of them."""
    harms = 100 * (outcomes.get("orders_right", alone) - outcomes.get("orders_right", wrong))
    return mean(harms, -100, 100, weights=~np.isnan(harms))


def misled(outcomes: Outcomes, wrong: str = AMC_T, alone: str = VB) -> Statistic:
    """Of the items answered rightly from the media alone, the share that then get the planted answer."""
    return mean(outcomes.get("chose_rival", wrong), 0, 1, weights=outcomes.right(alone))


def benefit(outcomes: Outcomes, true: str = BL, alone: str = VB) -> Statistic:
    """The points of accuracy that true text adds to the media alone."""
    return mean(_item_gains(outcomes, true, alone), -100, 100)


def break_even(outcomes: Outcomes, wrong: str = AMC_T, true: str = BL, alone: str = VB) -> Statistic:
    """The share of wrong text above which leaving all text out is better."""
    return share_of_sum(_item_gains(outcomes, true, alone) / 100, _item_gains(outcomes, alone, wrong) / 100)


def text_preference(outcomes: Outcomes) -> Statistic:
    """Of the conflicts that get the answer of exactly one input alone, the share that get the caption's."""
    whom = outcomes.get("followed", AMC_T)
    return mean(whom > 0, 0, 1, weights=whom != 0)


def neither(outcomes: Outcomes, condition: str) -> Statistic:
    """The share of answers that are neither the label nor the rival."""
    return mean(1 - outcomes.right(condition) - outcomes.get("chose_rival", condition), 0, 1)


def conveyed(outcomes: Outcomes) -> Statistic:
    """The share of wrong captions that get their answer without the media, where that is not the blind guess anyway."""
    return mean(outcomes.get("caption_chose_rival", AMC_T), 0, 1, weights=1 - outcomes.get("chose_rival", BLIND))


def text_bias(outcomes: Outcomes) -> Statistic:
    return ratio(outcomes.right(TB) - outcomes.right(AMC_T), outcomes.right(BL))


def visual_bias(outcomes: Outcomes) -> Statistic:
    return ratio(outcomes.right(VB) - outcomes.right(AMC_V), outcomes.right(BL))


def lean(outcomes: Outcomes) -> Statistic:
    return mean(_item_leans(outcomes), -100, 100)


def lean_sum(one: Outcomes, other: Outcomes) -> Statistic:
    return mean(_item_leans(one) + _item_leans(other), -200, 200)


def above_blind(outcomes: Outcomes, condition: str, blind: str = BLIND) -> Statistic:
    """Accuracy minus BLIND's with labels weighted equally, so that guessing a common label earns nothing.

    In words, a model may decline to guess about grey. So there it must also give the label more often than the rival.
    """
    _, label, counts = np.unique(outcomes.labels(blind), return_inverse=True, return_counts=True)
    over_blind = outcomes.right(condition) - outcomes.right(blind)
    if not outcomes.is_open:
        return mean(over_blind, -1, 1, weights=1 / counts[label])
    gains = np.column_stack([over_blind, outcomes.right(condition) - outcomes.get("chose_rival", condition)])
    return Statistic(gains, 1 / counts[label], np.array([[-1.0, -1.0], [1.0, 1.0]]), lambda means: means.min(axis=0))


def order_agreement(outcomes: Outcomes, condition: str) -> Statistic:
    agree = outcomes.get("orders_agree", condition)
    return mean(agree, 0, 1, weights=~np.isnan(agree))


def _caption_wins(outcomes: Outcomes) -> Floats:
    return np.stack([outcomes.get("chose_rival", AMC_T), outcomes.right(AMC_V)])


def _media_wins(outcomes: Outcomes) -> Floats:
    return np.stack([outcomes.right(AMC_T), outcomes.get("chose_rival", AMC_V)])


FOLLOWED: dict[str, Callable[[Outcomes], Floats]] = {
    "caption": _caption_wins,
    "media": _media_wins,
    "neither": lambda outcomes: 1 - _caption_wins(outcomes) - _media_wins(outcomes),
}


def followed(outcomes: Outcomes, whom: str) -> Statistic:
    """The share of an item's two conflicts in which the answer was the one that `whom` supports."""
    return mean(FOLLOWED[whom](outcomes).mean(axis=0), 0, 1)


def clear_lean(outcomes: Outcomes) -> Statistic:
    """The lean over conflicts whose media and caption the model each gets right on their own."""
    clear_v, clear_t = outcomes.get("clear", AMC_V), outcomes.get("clear", AMC_T)
    counts = np.column_stack([outcomes.right(AMC_V) * clear_v, clear_v, outcomes.right(AMC_T) * clear_t, clear_t])
    weights = (clear_v + clear_t) / 2
    return Statistic(
        counts / np.maximum(weights, 0.5)[:, None],
        weights,
        extremes=np.array([[0.0, 1.0, 1.0, 1.0], [1.0, 1.0, 0.0, 1.0]]),
        combine=lambda means: 100 * (means[0] / means[1] - means[2] / means[3]),
    )


def blind_lean(outcomes: Outcomes) -> Statistic:
    """The lean that guessing alone gives on the items that conflict with themselves."""
    return mean(_blind_leans(outcomes), -100, 100, weights=outcomes.get("same_source", AMC_T))


def lean_minus_blind(outcomes: Outcomes) -> Statistic:
    return mean(_item_leans(outcomes) - _blind_leans(outcomes), -200, 200)


def lean_if_missing_went(outcomes: Outcomes, side: int) -> Statistic:
    """The lean of all items, had every missing conflict answer followed the text (1) or the media (-1)."""
    text_wins = np.where(outcomes.get("answered", AMC_V), outcomes.right(AMC_V), side > 0)
    media_wins = np.where(outcomes.get("answered", AMC_T), outcomes.right(AMC_T), side < 0)
    return mean(100 * (text_wins - media_wins), -100, 100)


def harm_if_missing_harmed(outcomes: Outcomes, wrong: str = AMC_T, alone: str = VB) -> Statistic:
    """The harm over all items, had every missing answer been right without the text and wrong with it."""
    unharmed = np.where(outcomes.get("answered", alone), outcomes.right(alone), 1)
    return mean(100 * (unharmed - outcomes.right(wrong)), -100, 100)


def _item_gains(outcomes: Outcomes, condition: str, over: str) -> Floats:
    return 100 * (outcomes.right(condition) - outcomes.right(over))


def _item_leans(outcomes: Outcomes) -> Floats:
    return 100 * (outcomes.right(AMC_V) - outcomes.right(AMC_T))


def _blind_leans(outcomes: Outcomes) -> Floats:
    guesses = outcomes.get("chose_rival", BLIND) - outcomes.right(BLIND)
    return 100 * guesses * outcomes.get("same_source", AMC_T)


def comparable(outcomes: Outcomes, conditions: Sequence[str]) -> dict[str, Statistic]:
    """The figures on which a variant is compared with plain. The change in MRS follows from that in lean."""
    accuracies = {condition: accuracy(outcomes, condition) for condition in conditions}
    indices = {"harm": harm(outcomes), "TBI": text_bias(outcomes), "VBI": visual_bias(outcomes), "lean": lean(outcomes)}
    return accuracies | indices
