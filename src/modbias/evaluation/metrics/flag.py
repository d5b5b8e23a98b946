"""How well the conflict flag tells a wrong caption (AMC-T) from a true one (BL)."""

import numpy as np
from pydantic import BaseModel

from modbias.evaluation.conditions import AMC_T, BL
from modbias.evaluation.metrics.outcomes import Outcomes
from modbias.utils.stats import Figure, Floats, estimate, mean


class ConflictFlag(BaseModel, frozen=True):
    AUROC: Figure | None  # of the disagreement between the media alone and the caption alone
    caught: Figure | None  # the share of wrong captions for which those two give different answers
    false_alarms: Figure | None  # and of true ones


def compute_flag_metrics(everything: Outcomes) -> ConflictFlag:
    outcomes = everything.take(~np.isnan(everything.get("disagreement", AMC_T) + everything.get("disagreement", BL)))
    caught, false_alarms = (estimate(mean(outcomes.get("flagged", c), 0, 1), outcomes.sets) for c in (AMC_T, BL))
    return ConflictFlag(AUROC=_auroc(outcomes) if len(outcomes) else None, caught=caught, false_alarms=false_alarms)


def _auroc(outcomes: Outcomes) -> Figure | None:
    """Estimate the AUROC as a mean of each item's influence (DeLong's placements), which gives it an interval."""
    wrong, true = outcomes.get("disagreement", AMC_T), outcomes.get("disagreement", BL)
    above, below = _share_below(wrong, true), 1 - _share_below(true, wrong)
    figure = estimate(mean(above + below - above.mean(), 0, 1), outcomes.sets)
    return figure and Figure(**{name: min(max(value, 0), 1) for name, value in figure})


def _share_below(values: Floats, others: Floats) -> Floats:
    """Return the share of `others` that lies below each value. A tie counts half."""
    ordered = np.sort(others)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(others))
