"""What the pairs without a conflict show: matching, irrelevant and complementary ones."""

from pydantic import BaseModel

from modbias.evaluation.conditions import CONDITIONS, CONFLICTS
from modbias.evaluation.metrics.core import Figures
from modbias.evaluation.metrics.indices import accuracy
from modbias.evaluation.metrics.outcomes import Outcomes
from modbias.evaluation.metrics.verdict import is_positive
from modbias.utils.stats import Figure, difference, estimate

PLAIN_CONDITIONS = [name for name in CONDITIONS if name not in CONFLICTS]


class PairFindings(BaseModel, frozen=True):
    n: int
    accuracy: Figures
    over_media: Figure | None  # BL minus VB
    over_caption: Figure | None  # BL minus TB
    combines: bool  # whether both are above 0


def examine_pairs(everything: Outcomes) -> PairFindings:
    counted = everything.take(everything.complete)
    over_media, over_caption = (
        estimate(difference(accuracy(counted, "BL"), accuracy(counted, alone)), counted.sets) for alone in ("VB", "TB")
    )
    return PairFindings(
        n=len(counted),
        accuracy={name: estimate(accuracy(counted, name), counted.sets) for name in PLAIN_CONDITIONS},
        over_media=over_media,
        over_caption=over_caption,
        combines=is_positive(over_media) and is_positive(over_caption),
    )
