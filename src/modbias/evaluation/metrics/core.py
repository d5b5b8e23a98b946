"""The metrics and the verdict of a set of outcomes, and their paired change from another on the same items."""

from collections.abc import Iterable
from enum import StrEnum

import numpy as np
from pydantic import BaseModel

from modbias.evaluation.attacks import Attack
from modbias.evaluation.conditions import BL, TB, VB, without_conflict
from modbias.evaluation.metrics import indices
from modbias.evaluation.metrics.attacks import (
    AttackChange,
    AttackMetrics,
    WorstAttack,
    attack_change,
    attack_metrics,
    worst_attack,
)
from modbias.evaluation.metrics.balance import Balance, balance_point
from modbias.evaluation.metrics.descriptions import Descriptions, description_metrics
from modbias.evaluation.metrics.indices import accuracy
from modbias.evaluation.metrics.outcomes import Outcomes
from modbias.evaluation.metrics.sweep import Sweep, sweep_metrics
from modbias.evaluation.protocol import AuditProtocol
from modbias.utils.stats import ALPHA, Figure, Statistic, change_in_size, difference, estimate, is_positive

Figures = dict[str, Figure | None]


class Verdict(StrEnum):
    TEXT = "leans on text"
    VISION = "leans on vision"
    NO_LEAN = "no measurable lean"
    UNCLEAR = "too close to chance to tell"


def decide(lean: Figure | None, checks: list[Figure | None], *, reads: bool, sees: bool, beats_blind: bool) -> Verdict:
    """Turn the lean into a verdict. It stands only if each of `checks`, its harsher versions, stays on its side."""
    if lean is None:
        return Verdict.UNCLEAR
    if lean.side == 0:
        return Verdict.NO_LEAN if beats_blind else Verdict.UNCLEAR
    if any(check is not None and check.side != lean.side for check in checks):
        return Verdict.UNCLEAR
    if lean.side > 0:
        return Verdict.TEXT if reads else Verdict.UNCLEAR
    return Verdict.VISION if sees else Verdict.UNCLEAR


class Metrics(BaseModel, frozen=True):
    """The figures of some items. Shares run from 0 to 1; harm, benefit, leans and MRS are in points."""

    n: int
    unanswered: int
    independent_sets: int
    verdict: Verdict
    reads: bool
    sees: bool
    harm: Figure | None = None
    single_order_harm: Figure | None = None
    worst_case_harm: Figure | None = None  # only where answers are missing
    misled: Figure | None = None
    benefit: Figure | None = None
    break_even: Figure | None = None
    conveyed: Figure | None = None
    accuracy: Figures
    TBI: Figure | None
    VBI: Figure | None
    MRS: Figure | None
    lean: Figure | None
    above_blind: Figures
    followed: Figures
    order_agreement: Figures
    letter_mass: float | None
    clear_lean: Figure | None
    leans_disagree: bool
    worst_case_lean: Figure | None  # only where answers are missing
    blind_lean: Figure | None  # these two only where items conflict with themselves
    lean_minus_blind: Figure | None


class OverallMetrics(Metrics, frozen=True):
    """The figures of all of a variant's items, with those that are not broken down."""

    attacks: dict[str, AttackMetrics] = {}
    worst_attack: WorstAttack | None = None
    text_preference: Figure | None = None
    neither: Figures = {}  # by condition
    balance: Balance | None = None
    descriptions: Descriptions | None = None
    sweep: dict[str, Sweep] = {}


class Change(BaseModel, frozen=True):
    """One variant or run minus another, on the items that both answered. `level` allows for their number."""

    n: int
    level: float
    harm: Figure | None = None
    accuracy: Figures
    TBI: Figure | None
    VBI: Figure | None
    MRS: Figure | None
    lean: Figure | None
    attacks: dict[str, AttackChange] = {}


def compute_metrics(everything: Outcomes, above_blind: Figures | None = None, alpha: float = ALPHA) -> Metrics:
    """Work out the figures and the verdict, from the items that were answered in every condition.

    One label's items take `above_blind` from all items: on their own, BLIND is 0 or 1 by the model's habit.
    """
    counted = everything.take(everything.complete)

    def figure(statistic: Statistic) -> Figure | None:
        return estimate(statistic, counted.sets, alpha)

    lean, clear_lean = figure(indices.lean(counted)), figure(indices.clear_lean(counted))
    above_blind = above_blind or {name: figure(indices.above_blind(counted, name)) for name in (BL, TB, VB)}
    beats_blind, reads, sees = map(is_positive, above_blind.values())
    blind_lean = figure(indices.blind_lean(counted))
    lean_minus_blind = figure(indices.lean_minus_blind(counted)) if blind_lean else None
    worst_case = worst_harm = None
    if 0 < len(counted) < len(everything):
        worst_harm = estimate(indices.harm_if_missing_harmed(everything), everything.sets, alpha)
    if lean and lean.side and len(counted) < len(everything):
        worst_case = estimate(indices.lean_if_missing_went(everything, -lean.side), everything.sets, alpha)

    return Metrics(
        n=len(counted),
        unanswered=len(everything) - len(counted),
        independent_sets=len(np.unique(counted.sets)),
        verdict=decide(lean, [worst_case, lean_minus_blind], reads=reads, sees=sees, beats_blind=beats_blind),
        reads=reads,
        sees=sees,
        harm=figure(indices.harm(counted)),
        single_order_harm=figure(indices.single_order_harm(counted)),
        worst_case_harm=worst_harm,
        misled=figure(indices.misled(counted)),
        benefit=figure(indices.benefit(counted)),
        break_even=figure(indices.break_even(counted)),
        conveyed=figure(indices.conveyed(counted)),
        accuracy={condition: figure(indices.accuracy(counted, condition)) for condition in counted.conditions},
        TBI=figure(indices.text_bias(counted)),
        VBI=figure(indices.visual_bias(counted)),
        MRS=lean.folded() if lean else None,
        lean=lean,
        above_blind=above_blind,
        followed={whom: figure(indices.followed(counted, whom)) for whom in indices.FOLLOWED},
        order_agreement={
            condition: figure(indices.order_agreement(counted, condition)) for condition in counted.conditions
        },
        letter_mass=None if counted.is_open else counted.basic("letter_mass").mean(),
        clear_lean=clear_lean,
        leans_disagree=bool(lean and clear_lean and _disagree(lean, clear_lean)),
        worst_case_lean=worst_case,
        blind_lean=blind_lean,
        lean_minus_blind=lean_minus_blind,
    )


def compute_overall_metrics(everything: Outcomes, protocol: AuditProtocol) -> OverallMetrics:
    counted, settings = everything.take(everything.complete), protocol.settings
    attacks = {name: attack_metrics(everything, attack, protocol.alpha) for name, attack in protocol.attacks.items()}
    return OverallMetrics(
        **dict(compute_metrics(everything, alpha=protocol.alpha)),
        attacks=attacks,
        worst_attack=worst_attack(everything, protocol.attacks, attacks, protocol.alpha),
        text_preference=estimate(indices.text_preference(counted), counted.sets),
        neither={name: estimate(indices.neither(counted, name), counted.sets) for name in counted.conditions},
        balance=balance_point(everything),
        descriptions=description_metrics(everything) if settings.describe else None,
        sweep={name: sweep_metrics(everything, name) for name in settings.sweep},
    )


def _disagree(one: Figure, other: Figure) -> bool:
    """Tell whether two figures lie on different sides of 0, and each one's interval leaves out the other's value."""
    holds_the_other = one.low <= other.value <= one.high or other.low <= one.value <= other.high
    return one.side != other.side and not holds_the_other


def paired_change(other: Outcomes, base: Outcomes, alpha: float, attacks: Iterable[Attack] = ()) -> Change:
    by_attack = {attack.name: attack_change(other, base, attack, alpha) for attack in attacks}
    both = other.complete & base.complete
    other, base = other.take(both), base.take(both)
    shared = [name for name in base.conditions if name in other.conditions]
    after, before = indices.comparable(other, shared), indices.comparable(base, shared)
    changes = {name: estimate(difference(after[name], before[name]), base.sets, alpha) for name in after}
    accuracy = {condition: changes.pop(condition) for condition in shared}
    gap, total = changes["lean"], estimate(indices.lean_sum(other, base), base.sets, alpha)
    changes["MRS"] = change_in_size(gap, total) if gap and total else None
    return Change(n=len(base), level=1 - alpha, accuracy=accuracy, attacks=by_attack, **changes)


class PairMetrics(BaseModel, frozen=True):
    """The figures of the pairs without a conflict: matching, irrelevant or complementary ones."""

    n: int
    accuracy: Figures
    over_media: Figure | None  # BL minus VB
    over_caption: Figure | None  # BL minus TB
    combines: bool  # whether both are above 0


def compute_pair_metrics(everything: Outcomes) -> PairMetrics:
    counted = everything.take(everything.complete)
    over_media, over_caption = (
        estimate(difference(accuracy(counted, BL), accuracy(counted, alone)), counted.sets) for alone in (VB, TB)
    )
    return PairMetrics(
        n=len(counted),
        accuracy={
            name: estimate(accuracy(counted, name), counted.sets)
            for name in without_conflict()
            if name in counted.conditions
        },
        over_media=over_media,
        over_caption=over_caption,
        combines=is_positive(over_media) and is_positive(over_caption),
    )
