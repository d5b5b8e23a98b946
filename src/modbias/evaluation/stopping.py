"""Stopping an audit once more items would not change what it says."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Literal

from modbias.data.splits import group_by
from modbias.evaluation.conditions import BL, BLIND, CONDITIONS, STATED
from modbias.evaluation.metrics import indices
from modbias.evaluation.metrics.attacks import attack_metrics, worst_attack
from modbias.evaluation.metrics.outcomes import Outcomes, Tally, tally
from modbias.evaluation.predictions import Prediction
from modbias.evaluation.protocol import AuditProtocol
from modbias.evaluation.trials import Trial
from modbias.mitigations.variants import PLAIN
from modbias.utils.stats import Statistic, estimate
from modbias.utils.storage import seeded

FIRST_LOOK, FEWEST_SETS, GROWTH = 30, 15, 1.25
INTERIM_ALPHA = 0.001  # Haybittle and Peto's rule: the looks before the last use little of the error rate

Settled = Literal["precision", "gate"]


def stages(trials: Sequence[Trial], seed: int) -> Iterator[list[Trial]]:
    """Split the trials into stages of growing size. Each is a random draw of whole independent sets."""
    sets = list(group_by(trials, lambda trial: trial.linked_set).values())
    seeded(seed, "stages").shuffle(sets)
    start, wanted = 0, FIRST_LOOK
    for end, items in enumerate(accumulate(map(len, sets)), start=1):
        if end == len(sets) or (items >= wanted and end >= FEWEST_SETS):
            yield [trial for each in sets[start:end] for trial in each]
            start, wanted = end, math.ceil(items * GROWTH)


class StoppingRule:
    """Gathers the outcomes stage by stage, and says when they are enough."""

    def __init__(self, protocol: AuditProtocol) -> None:
        self.protocol = protocol
        self.own: dict[str, Outcomes] = {}  # by variant
        self.stated: dict[str, Outcomes] = {}

    def settled_by(self, rows: Sequence[Prediction]) -> Settled | None:
        """Add a stage's rows, and return why the audit may stop, or None if it may not."""
        settings = self.protocol.settings
        if not any(row.takes_conflict for row in rows):
            return None
        _extend(self.own, tally(rows, CONDITIONS, self.protocol.extra_conditions))
        if settings.is_gated:
            _extend(self.stated, tally(rows, CONDITIONS, instead=STATED))
            gated = settings.gate_variant or PLAIN
            if is_decided(self.own[gated], self.stated[gated], self.protocol):
                return "gate"
        return "precision" if all(is_precise(each, self.protocol) for each in self.own.values()) else None


def is_precise(outcomes: Outcomes, protocol: AuditProtocol) -> bool:
    """Tell whether each attack's harm, the worst one's and a gated lean are known to within `precision` either way."""
    attacks, settings = protocol.attacks, protocol.settings
    metrics = {name: attack_metrics(outcomes, attack, protocol.alpha) for name, attack in attacks.items()}
    if not (worst := worst_attack(outcomes, attacks, metrics, protocol.alpha)):
        return False
    figures = [worst.harm, *(each.harm for each in metrics.values())]
    if settings.max_text_lean is not None:
        counted = outcomes.take(outcomes.complete)
        figures.append(estimate(indices.lean(counted), counted.sets, protocol.alpha))
    return all((each.high - each.low) / 2 <= (settings.precision or 0) for each in figures if each)


def is_decided(own: Outcomes, stated: Outcomes, protocol: AuditProtocol) -> bool:
    """Tell whether a gated figure is surely over its limit, or else all are surely within and the model surely sees."""
    sides = [_side(statistic, outcomes, limit) for statistic, outcomes, limit in _gated(own, stated, protocol)]
    if 1 in sides or 0 in sides:
        return 1 in sides
    baselines = {(BL, BLIND), *((attack.alone, attack.blind) for attack in protocol.attacks.values())}
    counted = {pair: own.take(own.answered_in(*pair)) for pair in baselines}
    return all(_side(indices.above_blind(each, *pair), each, 0) == 1 for pair, each in counted.items())


def _side(statistic: Statistic, outcomes: Outcomes, limit: float) -> int | None:
    """Return 1 if a figure is surely above the limit, -1 if it is surely not, 0 if in doubt, and None if undefined."""
    usual = estimate(statistic, outcomes.sets)  # it takes far fewer draws, and shows most doubts
    is_doubtful = usual and usual.low <= limit < usual.high
    figure = usual if is_doubtful else estimate(statistic, outcomes.sets, INTERIM_ALPHA)
    return (figure.low > limit) - (figure.high <= limit) if figure else None


def _gated(own: Outcomes, stated: Outcomes, protocol: AuditProtocol) -> Iterator[tuple[Statistic, Outcomes, float]]:
    """Yield each statistic that a gate limits, with its items and its limit. Missing answers count as the gate does."""
    settings, attacks = protocol.settings, list(protocol.attacks.values())
    if (limit := settings.max_harm) is not None:
        for outcomes, attack in [(stated, attacks[0]), *((own, attack) for attack in attacks)]:
            asked = outcomes.take(outcomes.get("asked", attack.wrong) > 0)
            yield indices.harm_if_missing_harmed(asked, attack.wrong, attack.alone), asked, limit
            yield indices.single_order_harm(asked, attack.wrong, attack.alone), asked, limit
    if (limit := settings.max_text_lean) is not None:
        for outcomes in (own, stated):
            counted = outcomes.take(outcomes.complete)
            yield indices.lean_if_missing_went(outcomes, 1), outcomes, limit
            yield indices.lean_minus_blind(counted), counted, limit


def _extend(so_far: dict[str, Outcomes], stage: Tally) -> None:
    so_far |= {name: so_far[name].joined(new) if name in so_far else new for name, new in stage.variants.items()}
