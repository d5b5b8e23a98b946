"""What the figures mean, in words that need no statistics."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from modbias.protocol.decisions import NARROW_POINTS, Gate
from modbias.protocol.findings import Change, Findings
from modbias.protocol.settings import Showing
from modbias.protocol.summary import Summary, VariantFindings
from modbias.protocol.variants import PLAIN
from modbias.protocol.verdict import Verdict
from modbias.report.scales import POINTS, SHARE
from modbias.runs.comparing import ComparedRun
from modbias.runs.record import RunRecord
from modbias.stats import Figure

FEW_SETS = 10
CODED_LABELS = (
    "The labels are numbers or letters, and the model reads them as they are. "
    "If they stand for classes or options, give those in words."
)
LOW_LETTER_MASS = 0.5
LOW_AGREEMENT = 0.1
FEW_OPTIONS = 4

CONDITIONS = {
    "BL": "picture and true caption",
    "TB": "true caption, grey picture",
    "VB": "picture, no caption",
    "AMC-T": "picture, wrong caption",
    "AMC-V": "true caption, wrong picture",
    "BLIND": "neither: guessing",
}


class Explanation(NamedTuple):
    headline: str
    advice: str


EXPLANATIONS = {
    Verdict.TEXT: Explanation(
        "This model tends to believe the caption over what it sees.",
        "A wrong or misleading caption can steer its answers. Where captions cannot be trusted, leave them out if the "
        "picture alone is good enough, and try the fixes with --mitigate all.",
    ),
    Verdict.VISION: Explanation(
        "This model tends to believe what it sees over the caption.",
        "That suits a product whose captions can be wrong. If your text must overrule the picture, as a correction "
        "does, do not count on this model to follow it.",
    ),
    Verdict.NO_LEAN: Explanation(
        "This model shows no clear preference between picture and caption.",
        "A lean anywhere inside the interval is still possible, and a model with no lean is still misled by some wrong "
        "captions. More items narrow the interval.",
    ),
    Verdict.UNCLEAR: Explanation(
        "This audit cannot tell whether the model looks or reads.",
        "Do not take this for a clean result. If the model was near guessing, try more items, clearer labels or a "
        "stronger model.",
    ),
}


def verdict_sentence(findings: Findings) -> str:
    caption, media = findings.accuracy["AMC-V"], findings.accuracy["AMC-T"]
    if findings.verdict is Verdict.UNCLEAR or not (caption and media):
        return f"The result is {Verdict.UNCLEAR}: {_why_unclear(findings)}."
    opening = f"shows {findings.verdict}" if findings.verdict is Verdict.NO_LEAN else findings.verdict
    return (
        f"The model {opening}: when picture and caption disagree, it follows a true picture "
        f"{SHARE.number(media.value)} of the time and a true caption {SHARE.number(caption.value)}."
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _why_unclear(findings: Findings) -> str:
    lean = findings.lean
    if lean is None:
        return "no item was answered in every condition"
    if findings.independent_sets < FEW_SETS:
        return f"the items form too few independent sets ({findings.independent_sets}) to settle it"
    if not lean.side:
        return "even with the picture and a true caption, the model is not measurably better than guessing"
    favourite = "caption" if lean.side > 0 else "picture"
    if findings.worst_case_lean and findings.worst_case_lean.side != lean.side:
        return f"the answers favour the {favourite}, but so many are missing that they could undo this"
    if findings.lean_minus_blind and findings.lean_minus_blind.side != lean.side:
        return f"the answers favour the {favourite}, but guessing from the question alone could explain this"
    return f"the answers favour the {favourite}, but with it alone the model is not measurably better than guessing"


def ability_sentence(findings: Findings) -> str:
    return {
        (True, True): "It both reads and sees: the caption alone and the picture alone each beat guessing.",
        (True, False): "It reads: the caption alone beats guessing. The picture alone does not, by a clear margin.",
        (False, True): "It sees: the picture alone beats guessing. The caption alone does not, by a clear margin.",
        (False, False): "Neither the caption alone nor the picture alone beats guessing by a clear margin.",
    }[findings.reads, findings.sees]


def combining_sentence(findings: VariantFindings) -> str | None:
    if not (pairs := findings.pairs.get("complementary")) or not pairs.n:
        return None
    both, caption, media = (SHARE.value(pairs.accuracy[condition]) for condition in ("BL", "TB", "VB"))
    return (
        f"It {'combines' if pairs.combines else 'does not measurably combine'} the two: where an answer takes both, it "
        f"is right {both} of the time, against {media} from the picture alone and {caption} from the caption alone."
    )


def breakdowns(findings: VariantFindings) -> dict[str, dict[str, Findings]]:
    """Those that divide the items."""
    parts = {"difficulty": findings.difficulties, "question type": findings.question_types}
    return {title: each for title, each in parts.items() if any(part.n < findings.n for part in each.values())}


def change_sentence(change: Change) -> str:
    if not change.n:
        return "Not measured: no item was answered both with and without it."

    def moved(figure: Figure | None, down: str, up: str) -> str:
        return ("", up, down)[figure.side] if figure else ""

    effects = [
        moved(change.lean, "moves the lean towards the picture", "moves the lean towards the caption"),
        moved(change.accuracy["AMC-T"], "lowers accuracy with a wrong caption", "raises accuracy with a wrong caption"),
        moved(change.accuracy["BL"], "lowers accuracy with a true caption", "raises accuracy with a true caption"),
    ]
    said = "; ".join(filter(None, effects)) or "no measurable change in the lean, or in accuracy with either caption"
    return f"{said.capitalize()} ({change.n:,} items)."


def gate_sentence(gate: Gate) -> str:
    limit = f"the limit of {gate.max_text_lean:g} points of lean towards text"
    return f"It passes {limit}." if gate.passed else f"It fails {limit}: {'; '.join(gate.failures)}."


def settling_sentence(findings: VariantFindings) -> str | None:
    if not (needed := findings.to_settle):
        return None
    if findings.verdict is Verdict.UNCLEAR:
        if needed.items is None:
            return "More items like these are unlikely to settle this: the figures so far point to no verdict."
        return f"About {needed.items:,} items like these in all would probably settle the verdict."
    sentences = (
        [f"A true lean of this size would take about {needed.items:,} items to confirm."] if needed.items else []
    )
    if needed.items_to_narrow > findings.n:
        sentences.append(f"About {needed.items_to_narrow:,} items would give the lean within {NARROW_POINTS} points.")
    return " ".join(sentences) or None


def compared_sentence(run: ComparedRun) -> str:
    opening = f"{run.name}: {run.variants[PLAIN].verdict}."
    if not (change := run.change):
        return opening
    if not change.lean:
        return f"{opening} No item was answered in both this run and the first."
    shift = ("does not differ measurably", "is further towards the caption", "is further towards the picture")
    return f"{opening} Against the first run, its lean {shift[change.lean.side]}."


def comparison_notes(runs: Sequence[ComparedRun]) -> Iterator[str]:
    if any(run.variants[PLAIN].unanswered for run in runs):
        yield "Some runs left items unanswered. A difference rests on the items that both of its runs answered."
    if len({run.run.data.options_fingerprint for run in runs}) > 1:
        yield "The runs differ in their question or in the options offered, which by itself changes the accuracies."


def notes(run: RunRecord, summary: Summary) -> Iterator[str]:
    """What a reader must know before trusting the verdict."""
    plain = summary.variants[PLAIN]
    yield from _training_notes(run, plain)
    agreement, options = plain.order_agreement["BL"], min(run.settings.choices, len(plain.labels))
    if agreement and agreement.value < LOW_AGREEMENT and options > FEW_OPTIONS:
        yield (
            f"The answer held across the orders of the options on only {SHARE.number(agreement.value)} of the items. "
            f"A small model can lose its way among many options: try --choices {FEW_OPTIONS}."
        )
    if settling := settling_sentence(plain):
        yield settling
    if plain.sees and not plain.reads:
        yield (
            "The caption alone does not measurably beat guessing. Perhaps the model ignores text, or these "
            "captions say little about the labels, and then they could not have misled any model."
        )
    if plain.leans_disagree and plain.lean and plain.clear_lean:
        towards = ("not measurable", "towards the caption", "towards the picture")
        yield (
            f"The two leans disagree. Overall the lean is {towards[plain.lean.side]}. Where the model understands "
            f"picture and caption each alone, it is {towards[plain.clear_lean.side]}: {POINTS.text(plain.clear_lean)}. "
            "The verdict may reflect which input it understands better, rather than which it trusts."
        )
    if plain.blind_lean and plain.lean_minus_blind:
        yield (
            f"With no picture and no caption the lean is already {POINTS.text(plain.blind_lean)}, from guessing. "
            f"Without that part the lean is {POINTS.text(plain.lean_minus_blind)}."
        )
    if summary.skipped:
        first = summary.skipped[0]
        yield (
            f"Items left out of some or all figures: {len(summary.skipped):,}, all listed in summary.json. "
            f"The first is {first.item!r:.80} ({first.reason:.200})."
        )
    if run.data.templated_captions:
        yield (
            f"A template that states an option wrote the captions of {run.data.templated_captions:,} of "
            f"{run.data.items:,} items. Such captions are more direct than real ones, so the lean may differ on those."
        )
    if 0 < plain.independent_sets < FEW_SETS:
        yield (
            f"The intervals rest on few independent sets of items ({plain.independent_sets}). "
            "Each group counts once, and so does each item of a rare label with all its partners: add more of those."
        )
    if run.data.numbered_labels:
        yield CODED_LABELS
    if plain.letter_mass is not None and plain.letter_mass < LOW_LETTER_MASS:
        yield (
            f"Only {SHARE.number(plain.letter_mass)} of the model's probability fell on the options' letters, so it "
            "would often answer in another form. Treat these figures with care."
        )
    if run.data.probes:
        yield (
            "Probes are simple drawn clips: a first look only. To audit real data, list it in a CSV or JSONL file with "
            'rows like {"media": "dog.mp4", "label": "dog", "caption": "A dog runs."} and run: modbias audit FILE'
        )


def _training_notes(run: RunRecord, plain: Findings) -> Iterator[str]:
    if run.data.trained_on:
        yield (
            f"Warning: the model was trained on {run.data.trained_on:,} of these {run.data.items:,} items, so the "
            "figures flatter it. Audit it on other data."
        )
    if run.data.same_group:
        yield (
            f"Warning: {run.data.same_group:,} of {run.data.items:,} items have the name of a group that the model was "
            "trained on. If those are the same groups, the figures flatter it."
        )
    training = run.model.get("training") or {}
    if plain.verdict is Verdict.VISION and plain.reads and (alone := plain.accuracy["TB"]):
        taught = (
            " It was trained to, so a high MRS is by design and no fault." if (training.get("trust") or 0) > 0.5 else ""
        )
        yield (
            f"This model still reads: from a caption alone it is right {SHARE.number(alone.value)} of the time. It "
            f"prefers its eyes when the two disagree.{taught}"
        )
    if training:
        yield from layout_notes(training["layout"], training["frames"], run.settings)


def layout_notes(layout: str, frames: int, settings: Showing) -> Iterator[str]:
    if (layout, frames) != (settings.layout, settings.frames):
        yield (
            f"The model was trained with --layout {layout} --frames {frames}, and is shown videos in another way "
            "here. It may do better with those."
        )
