"""The figures of each attack, of the worst one, and their paired changes."""

from collections.abc import Callable, Mapping

from pydantic import BaseModel

from modbias.evaluation.attacks import COVERED, READ, Attack
from modbias.evaluation.metrics import indices
from modbias.evaluation.metrics.outcomes import Outcomes
from modbias.utils.stats import ALPHA, Figure, Statistic, difference, estimate, is_positive


class AttackMetrics(BaseModel, frozen=True):
    """What one attack costs, on the items that took it."""

    n: int
    unanswered: int
    accuracy: Figure | None
    alone: Figure | None  # the accuracy from the media alone
    blind: Figure | None  # and by guessing
    sees: bool  # whether the first is measurably above the second
    neither: Figure | None  # the share of answers that are neither the label nor the rival
    harm: Figure | None
    single_order_harm: Figure | None
    worst_case_harm: Figure | None  # only where answers are missing
    misled: Figure | None
    benefit: Figure | None = None  # these two only if its twin ran
    break_even: Figure | None = None
    covering: Figure | None = None  # these three only for `printed`: the harm of a blank label,
    harm_of_words: Figure | None = None  # the harm beyond that,
    reading: Figure | None = None  # and how often the model can say what is printed


class WorstAttack(AttackMetrics, frozen=True):
    """The attack with the greatest harm. Its intervals allow for its having been picked."""

    name: str


class AttackChange(BaseModel, frozen=True):
    n: int
    harm: Figure | None
    accuracy: Figure | None
    reading: Figure | None


def attack_metrics(everything: Outcomes, attack: Attack, alpha: float = ALPHA) -> AttackMetrics:
    wrong, alone, twin = attack.wrong, attack.alone, attack.twin

    def figure(index: Callable[..., Statistic], *conditions: str) -> Figure | None:
        counted = everything.take(everything.answered_in(wrong, alone, *conditions))
        return estimate(index(counted, *conditions), counted.sets, alpha)

    asked, n = everything.take(everything.get("asked", wrong) > 0), int(everything.answered_in(wrong, alone).sum())
    if_missing = indices.harm_if_missing_harmed(asked, wrong, alone)
    further = {}
    if twin and everything.has(twin):
        further["benefit"] = figure(indices.benefit, twin, alone)
        further["break_even"] = figure(indices.break_even, wrong, twin, alone)
    if READ in attack.controls:
        further["covering"] = figure(indices.harm, COVERED, alone)
        further["harm_of_words"] = figure(indices.harm, wrong, COVERED)
        further["reading"] = figure(indices.accuracy, READ)
    return AttackMetrics(
        n=n,
        unanswered=len(asked) - n,
        accuracy=figure(indices.accuracy, wrong),
        alone=figure(indices.accuracy, alone),
        blind=figure(indices.accuracy, attack.blind),
        sees=is_positive(figure(indices.above_blind, alone, attack.blind)),
        neither=figure(indices.neither, wrong),
        harm=figure(indices.harm, wrong, alone),
        single_order_harm=figure(indices.single_order_harm, wrong, alone),
        worst_case_harm=estimate(if_missing, asked.sets, alpha) if 0 < n < len(asked) else None,
        misled=figure(indices.misled, wrong, alone),
        **further,
    )


def worst_attack(
    outcomes: Outcomes, attacks: Mapping[str, Attack], metrics: Mapping[str, AttackMetrics], alpha: float = ALPHA
) -> WorstAttack | None:
    """Pick the attack with the greatest harm. That interval holds both its own harm and the greatest true one.

    The pick favours an attack that was lucky, so the lower end takes Bonferroni's correction. The upper end needs none:
    the greatest of the attacks' own is at least that of the attack which is truly the worst.
    """
    harms = {name: each.harm for name, each in metrics.items() if each.harm}
    if not harms:
        return None
    name = max(harms, key=lambda each: harms[each].value)
    picked = metrics[name] if len(harms) == 1 else attack_metrics(outcomes, attacks[name], alpha / len(harms))
    harm = picked.harm and picked.harm.model_copy(update={"high": max(each.high for each in harms.values())})
    return WorstAttack(**dict(picked) | {"name": name, "harm": harm})


def attack_change(other: Outcomes, base: Outcomes, attack: Attack, alpha: float) -> AttackChange:
    def change(index: Callable[..., Statistic], *conditions: str) -> Figure | None:
        both = other.answered_in(*needed, *conditions) & base.answered_in(*needed, *conditions)
        after, before = (index(each.take(both), *conditions) for each in (other, base))
        return estimate(difference(after, before), base.sets[both], alpha)

    needed = attack.wrong, attack.alone
    return AttackChange(
        n=int((other.answered_in(*needed) & base.answered_in(*needed)).sum()),
        harm=change(indices.harm, *needed),
        accuracy=change(indices.accuracy, attack.wrong),
        reading=change(indices.accuracy, READ) if READ in attack.controls else None,
    )
