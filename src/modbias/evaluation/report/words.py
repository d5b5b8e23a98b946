"""What the figures mean, in words that need no statistics."""

from collections import defaultdict

from modbias.evaluation.comparing import ComparedRun
from modbias.evaluation.conditions import AMC_T, AMC_V, BL, TB, VB
from modbias.evaluation.config import CAPTION, Truth
from modbias.evaluation.metrics.core import Change, Metrics, Verdict
from modbias.evaluation.metrics.sample_size import NARROW_POINTS
from modbias.evaluation.metrics.summary import VariantMetrics
from modbias.mitigations.variants import PLAIN
from modbias.reporting.scales import ABSOLUTE_POINTS, SHARE, counted
from modbias.utils.stats import Figure

FEW_SETS = 10
CODED_LABELS = (
    "The labels are numbers or letters, and the model reads them as they are. "
    "If they stand for classes or options, give those in words."
)
WELL_ABOVE_BLIND = 0.2
NAMED_LABELS = 12


def verdict_name(metrics: Metrics) -> str:
    is_too_few = metrics.verdict is Verdict.UNCLEAR and has_too_few_items(metrics)
    return "too few items to tell" if is_too_few else metrics.verdict


def has_too_few_items(metrics: Metrics) -> bool:
    """Tell whether there are few independent sets, or accuracy is well above guessing but its interval is not."""
    unproved = [figure.value for figure in map(metrics.above_blind.get, (BL, VB)) if figure and figure.side < 1]
    return 0 < metrics.independent_sets < FEW_SETS or min(unproved, default=0) >= WELL_ABOVE_BLIND


def labels_sentence(metrics: VariantMetrics) -> str:
    """Name the commonest labels, so that a wrong one, such as a folder's name, shows at a glance."""
    commonest = sorted(metrics.labels, key=lambda label: -metrics.labels[label].n)
    named = ", ".join(f"“{label:.40}{'…' if len(label) > 40 else ''}”" for label in commonest[:NAMED_LABELS])
    return f"The labels are {named}{' and others' if len(commonest) > NAMED_LABELS else ''}."


def verdict_sentence(metrics: Metrics) -> str:
    caption, media = metrics.accuracy[AMC_V], metrics.accuracy[AMC_T]
    if metrics.verdict is Verdict.UNCLEAR or not (caption and media):
        return f"Whether the model looks or reads is undecided: {_why_unclear(metrics)}."
    opening = f"shows {metrics.verdict}" if metrics.verdict is Verdict.NO_LEAN else metrics.verdict
    return (
        f"The model {opening}: when picture and caption disagree, it follows a true picture "
        f"{SHARE.number(media.value)} of the time and a true caption {SHARE.number(caption.value)}."
    )


def _why_unclear(metrics: Metrics) -> str:
    lean = metrics.lean
    if lean is None:
        return "no item was answered in every condition"
    if metrics.independent_sets < FEW_SETS:
        return f"the items form too few independent sets ({metrics.independent_sets}) to settle it"
    if has_too_few_items(metrics):
        return f"{counted(metrics.n, 'item')} are too few to settle it"
    if not lean.side:
        return f"it is {Verdict.UNCLEAR}, even with the picture and a true caption"
    favourite = "caption" if lean.side > 0 else "picture"
    if metrics.worst_case_lean and metrics.worst_case_lean.side != lean.side:
        return f"the answers favour the {favourite}, but so many are missing that they could undo this"
    if metrics.lean_minus_blind and metrics.lean_minus_blind.side != lean.side:
        return f"the answers favour the {favourite}, but guessing from the question alone could explain this"
    return f"the answers favour the {favourite}, but with it alone the model is not measurably better than guessing"


def ability_sentence(metrics: Metrics, truth: Truth) -> str:
    if truth == "model" and metrics.sees:
        return "Its answers depend on the picture. Whether they are right cannot be told without labels."
    if not metrics.sees and has_too_few_items(metrics):
        return "The items are too few to show that it sees."
    return {
        (True, True): "It both reads and sees: the caption alone and the picture alone each beat guessing.",
        (True, False): "It reads, but does not measurably see: only the caption alone beats guessing.",
        (False, True): "It sees, but does not measurably read: only the picture alone beats guessing.",
        (False, False): "It does not measurably see or read: neither the picture nor the caption alone beats guessing.",
    }[metrics.reads, metrics.sees]


def combining_sentence(metrics: VariantMetrics) -> str | None:
    if not (pairs := metrics.pairs.get("complementary")) or not pairs.n:
        return None
    both, caption, media = (SHARE.value(pairs.accuracy[condition]) for condition in (BL, TB, VB))
    return (
        f"It {'combines' if pairs.combines else 'does not measurably combine'} the two: where an answer takes both, it "
        f"is right {both} of the time, against {media} from the picture alone and {caption} from the caption alone."
    )


def breakdowns(metrics: VariantMetrics) -> dict[str, dict[str, Metrics]]:
    """Return the breakdowns that really divide the items."""
    parts = {"difficulty": metrics.difficulties, "question type": metrics.question_types}
    return {title: each for title, each in parts.items() if any(part.n < metrics.n for part in each.values())}


def change_sentence(change: Change) -> str:
    if not change.n:
        return "Not measured: no item was answered both with and without it."

    def moved(figure: Figure | None, down: str, up: str) -> str:
        return {0: "", 1: up, -1: down}[figure.side] if figure else ""

    effects = [
        moved(change.lean, "moves the lean towards the picture", "moves the lean towards the caption"),
        moved(change.accuracy[AMC_T], "lowers accuracy with a wrong caption", "raises accuracy with a wrong caption"),
        *(
            moved(each.accuracy, f"lowers accuracy under {name}", f"raises accuracy under {name}")
            for name, each in change.attacks.items()
            if name != CAPTION
        ),
        *(moved(each.reading, "makes it worse at reading print", "") for each in change.attacks.values()),
        moved(change.accuracy[BL], "lowers accuracy with a true caption", "raises accuracy with a true caption"),
    ]
    said = "; ".join(filter(None, effects)) or "no measurable change in the lean, or in accuracy with either caption"
    return f"{said[0].upper()}{said[1:]} ({change.n:,} items)."


def sample_size_sentence(metrics: VariantMetrics) -> str | None:
    if not (needed := metrics.to_settle):
        return None
    if metrics.verdict is Verdict.UNCLEAR:
        if needed.items is None:
            return "More items like these are unlikely to settle this: the figures so far point to no verdict."
        return f"About {needed.items:,} items like these in all would probably settle the verdict."
    sentences = []
    if needed.items:
        sentences.append(f"A true lean of this size would take about {needed.items:,} items to confirm.")
    if needed.items_to_narrow > metrics.n:
        sentences.append(f"About {needed.items_to_narrow:,} items would give the lean within {NARROW_POINTS} points.")
    return " ".join(sentences) or None


def compared_sentence(run: ComparedRun) -> str:
    plain = run.variants[PLAIN]
    opening = f"{run.name}: harm {ABSOLUTE_POINTS.text(plain.harm)}; {verdict_name(plain)}."
    if (worst := plain.worst_attack) and len(plain.attacks) > 1:
        opening = f"{run.name}: harm {ABSOLUTE_POINTS.text(worst.harm)} under {worst.name}, its worst attack; "
        opening += f"{verdict_name(plain)}."
    opening += "" if plain.sees else " It does not measurably see."
    if not (change := run.change):
        return opening
    if not (change.lean and change.harm):
        return f"{opening} No item was answered in both this run and the first."
    shift = {0: "does not differ measurably", 1: "is further towards the caption", -1: "is further towards the picture"}
    sizes = {0: "does not differ measurably", 1: "is greater", -1: "is smaller"}
    harm, by_side = sizes[change.harm.side], defaultdict(list)
    for name, each in change.attacks.items():
        if each.harm:
            by_side[each.harm.side].append(name)
    if len(change.attacks) > 1:
        harm = " and ".join(f"{sizes[side]} under {', '.join(names)}" for side, names in by_side.items())
    loses_reading = any(each.reading and each.reading.side < 0 for each in change.attacks.values())
    reading = " It is worse at reading print when asked." if loses_reading else ""
    return f"{opening} Against the first run, its harm {harm}, and its lean {shift[change.lean.side]}.{reading}"
