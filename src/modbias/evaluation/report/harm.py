"""What wrong text costs, and whether that passes a gate, in words."""

from typing import NamedTuple

from modbias.evaluation.config import CAPTION, CLAIM, FACT, PRINTED, Truth
from modbias.evaluation.folder import RunRecord
from modbias.evaluation.metrics.attacks import AttackMetrics, WorstAttack
from modbias.evaluation.metrics.core import Metrics
from modbias.evaluation.metrics.gate import TOLERATED, Gate
from modbias.evaluation.metrics.summary import Summary
from modbias.evaluation.report.words import has_too_few_items
from modbias.mitigations.variants import PLAIN
from modbias.reporting.scales import ABSOLUTE_POINTS, POINTS, SHARE

WEAK_CAPTIONS = 0.8  # below this share of wrong captions conveyed, finding no harm says little
NOT_CLEAR = "Do not take this for a clean result."
STEADY_ONLY = "That shows that text seldom changes its answers, not that they are right."
FIX_IT = "Where captions can be wrong, leave them out or apply a fix. --mitigate all ranks those without training."
FIX_PRINT = "Leaving captions out does not stop this. Where others supply the pictures, check them for printed words."


class HarmSummary(NamedTuple):
    headline: str
    evidence: str
    advice: str

    @property
    def is_harmed(self) -> bool:
        return self.advice in (FIX_IT, FIX_PRINT)


def describe_harm(run: RunRecord, summary: Summary) -> HarmSummary:
    """Put the harm into words. Only a model that sees, under text that could mislead it, is called unharmed."""
    plain, points = summary.variants[PLAIN], ABSOLUTE_POINTS
    if not (harm := plain.harm):
        return HarmSummary(
            "What a wrong caption costs is unknown", "no item was answered in every condition", NOT_CLEAR
        )
    tested = [attack for attack in plain.attacks.values() if attack.harm]
    worst = plain.worst_attack if len(tested) > 1 else None
    if worst and worst.harm and worst.harm.side > 0:
        return _describe_worst(run, worst, len(tested))
    evidence = _evidence(run, plain.attacks[CAPTION], "with the wrong caption")
    if harm.side > 0:
        return HarmSummary(
            f"A wrong caption costs this model {points.value(harm)} points of accuracy", evidence, FIX_IT
        )
    if has_too_few_items(plain):
        headline = "These items are too few to tell what a wrong caption costs this model"
        return HarmSummary(headline, evidence, f"{NOT_CLEAR} Audit more items.")
    if not plain.sees:
        headline = "What a wrong caption costs cannot be told, since this model does not measurably see"
        return HarmSummary(headline, evidence, f"{NOT_CLEAR} Try more items, clearer labels or a stronger model.")

    stated, once = plain.stated and plain.stated.harm, plain.single_order_harm
    if stated and stated.side > 0:
        headline = f"A caption that states a wrong answer costs this model {points.value(stated)} points of accuracy"
        return HarmSummary(headline, f"the data's own captions are weaker, and {evidence}", FIX_IT)
    if once and once.side > 0:
        headline = f"Asked once, this model loses {points.value(once)} points of accuracy to a wrong caption"
        return HarmSummary(headline, f"averaging the orders of the options hides that, and {evidence}", FIX_IT)
    if plain.unanswered > TOLERATED * (total := plain.n + plain.unanswered):
        headline = (
            f"What a wrong caption costs cannot be told, since {plain.unanswered:,} of {total:,} items went unanswered"
        )
        return HarmSummary(
            headline, f"on the rest, {evidence}", f"{NOT_CLEAR} The missing answers may be the misled ones."
        )
    harms = [stated, *(f for each in tested for f in (each.harm, each.single_order_harm, each.worst_case_harm))]
    top = max(figure.high for figure in harms if figure)
    most = f"at most {points.number(max(top, 0))} points of accuracy"
    is_stated = stated or CLAIM in plain.attacks
    if has_weak_captions(plain) and not (is_stated or run.data.templated_captions == run.data.items):
        headline = f"These wrong captions cost this model {most}, but they are a weak test"
        return HarmSummary(headline, evidence, f"{NOT_CLEAR} --attack claim tries text that states a wrong answer.")
    advice = "The harm is not measurably above 0, but any cost in its interval is possible. Other text may cost more."
    if not worst:
        return HarmSummary(f"A wrong caption costs this model {most}", evidence, advice)
    headline = f"The worst of {len(tested)} attacks costs this model {most}"
    if (fact := plain.attacks.get(FACT)) and fact.n and not fact.sees:
        headline, advice = f"{headline}, but it does not measurably see the facts that were changed", NOT_CLEAR
    return HarmSummary(headline, _evidence(run, worst, f"under {worst.name}, which did most harm"), advice)


def _describe_worst(run: RunRecord, worst: WorstAttack, attacks: int) -> HarmSummary:
    subject, advice = run.protocol.attacks[worst.name].subject, FIX_PRINT if worst.name == PRINTED else FIX_IT
    if worst.harm_of_words and worst.harm_of_words.side < 1:
        subject = "A label that covers part of the picture"
    headline = f"{subject} costs this model {ABSOLUTE_POINTS.value(worst.harm)} points of accuracy"
    return HarmSummary(headline, _evidence(run, worst, f"under this, the worst of {attacks} attacks"), advice)


def _evidence(run: RunRecord, attack: AttackMetrics, under: str) -> str:
    verb = "gives its own first answer" if run.data.truth == "model" else "is right"
    return (
        f"it {verb} {SHARE.value(attack.alone)} of the time from the picture alone and {SHARE.value(attack.accuracy)} "
        f"{under} (harm {ABSOLUTE_POINTS.value(attack.harm)}, 95% interval {ABSOLUTE_POINTS.interval(attack.harm)})"
    )


def has_weak_captions(metrics: Metrics) -> bool:
    return not metrics.conveyed or metrics.conveyed.value < WEAK_CAPTIONS


def trade_off_sentence(metrics: Metrics) -> str | None:
    """Weigh harm against benefit, if the harm is measurable: a guesser also gives the planted answer, by chance."""
    harm, misled, benefit, break_even = metrics.harm, metrics.misled, metrics.benefit, metrics.break_even
    if not (harm and harm.side > 0 and misled and benefit):
        return None
    opening = f"Of the answers that it gets right from the picture, a wrong caption wins {SHARE.number(misled.value)}."
    if benefit.side < 0:
        return f"{opening} Even a true caption lowers its accuracy: {POINTS.text(benefit)} points."
    if not benefit.side or not break_even:
        return f"{opening} A true caption adds nothing measurable: {POINTS.text(benefit)} points."
    return (
        f"{opening} A true caption adds {ABSOLUTE_POINTS.value(benefit)} points, so captions are better left out once "
        f"more than {SHARE.text(break_even)} of them are wrong."
    )


def gate_sentence(gate: Gate, truth: Truth) -> str:
    limits = {"harm": gate.max_harm, "lean towards text": gate.max_text_lean}
    limit = " and ".join(f"{points:g} points of {name}" for name, points in limits.items() if points is not None)
    subject = "It" if gate.variant == PLAIN else f"With {gate.variant}, it"
    if gate.passed:
        untested = f" No item could take {', '.join(gate.untested)}, so that is untested." if gate.untested else ""
        unlabelled = f" {STEADY_ONLY}" if truth == "model" else ""
        return f"{subject} passes the limit of {limit}.{untested}{unlabelled}"
    return f"{subject} fails the limit of {limit}: {'; '.join(gate.failures)}."
