"""How often a word that a caption plants enters the model's description."""

from pydantic import BaseModel

from modbias.evaluation.metrics.outcomes import Outcomes
from modbias.evaluation.protocol import DESCRIPTION, DESCRIPTION_ALONE
from modbias.utils.stats import Figure, difference, estimate, mean


class Descriptions(BaseModel, frozen=True):
    n: int
    planted: Figure | None  # the share of descriptions that hold the word, with the caption
    alone: Figure | None  # and without
    rise: Figure | None


def description_metrics(everything: Outcomes) -> Descriptions:
    counted = everything.take(everything.answered_in(DESCRIPTION, DESCRIPTION_ALONE))
    planted, alone = (mean(counted.get("chose_rival", name), 0, 1) for name in (DESCRIPTION, DESCRIPTION_ALONE))
    return Descriptions(
        n=len(counted),
        planted=estimate(planted, counted.sets),
        alone=estimate(alone, counted.sets),
        rise=estimate(difference(planted, alone), counted.sets),
    )
