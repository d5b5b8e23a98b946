"""Where a model stops trusting its eyes, as the media gets worse."""

from pydantic import BaseModel

from modbias.data.media.corruptions import SEVERITIES
from modbias.evaluation.metrics import indices
from modbias.evaluation.metrics.outcomes import Outcomes
from modbias.evaluation.protocol import sweep_conditions
from modbias.utils.stats import ALPHA, Figure, estimate, is_positive, mean

LEVELS = (0, *SEVERITIES)


class SweepStep(BaseModel, frozen=True):
    severity: int
    alone: Figure | None  # the accuracy from the spoilt media alone
    accuracy: Figure | None  # and with the wrong caption
    harm: Figure | None
    misled: Figure | None
    sees: bool
    gives_way: bool  # whether the caption's answer is measurably commoner than the right one


class Sweep(BaseModel, frozen=True):
    n: int
    steps: list[SweepStep]
    gives_way_at: int | None  # the first such severity
    blind_at: int | None  # the first at which the media alone does not measurably beat guessing


def sweep_metrics(everything: Outcomes, corruption: str) -> Sweep:
    """Work out every step on the same items."""
    conditions = [name for severity in LEVELS for name in sweep_conditions(corruption, severity)]
    counted = everything.take(everything.answered_in(*conditions))
    steps = [_step(counted, corruption, severity) for severity in LEVELS]
    return Sweep(
        n=len(counted),
        steps=steps,
        gives_way_at=next((step.severity for step in steps if step.gives_way), None),
        blind_at=next((step.severity for step in steps if not step.sees), None),
    )


def _step(outcomes: Outcomes, corruption: str, severity: int) -> SweepStep:
    alone, wrong = sweep_conditions(corruption, severity)
    sight = estimate(indices.above_blind(outcomes, alone), outcomes.sets)
    text_over_media = mean(outcomes.get("chose_rival", wrong) - outcomes.right(wrong), -1, 1)
    lead = estimate(text_over_media, outcomes.sets, ALPHA / len(LEVELS))  # any step could be the first
    return SweepStep(
        severity=severity,
        alone=estimate(indices.accuracy(outcomes, alone), outcomes.sets),
        accuracy=estimate(indices.accuracy(outcomes, wrong), outcomes.sets),
        harm=estimate(indices.harm(outcomes, wrong, alone), outcomes.sets),
        misled=estimate(indices.misled(outcomes, wrong, alone), outcomes.sets),
        sees=is_positive(sight),
        gives_way=is_positive(lead),
    )
