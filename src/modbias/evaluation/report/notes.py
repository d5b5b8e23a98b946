"""What a reader must know before trusting an audit or a comparison."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from modbias.data.config import CHOICES
from modbias.evaluation.attacks import LeftOutItem
from modbias.evaluation.comparing import ComparedRun
from modbias.evaluation.conditions import BL, TB, VB
from modbias.evaluation.config import CAPTION, CLAIM, Truth
from modbias.evaluation.folder import RunRecord
from modbias.evaluation.metrics.core import Metrics, OverallMetrics, Verdict
from modbias.evaluation.metrics.gate import LEAST_LETTER_MASS
from modbias.evaluation.metrics.summary import Summary
from modbias.evaluation.report.attacks import left_out_sentences
from modbias.evaluation.report.harm import has_weak_captions
from modbias.evaluation.report.words import CODED_LABELS, FEW_SETS, sample_size_sentence
from modbias.mitigations.variants import PLAIN
from modbias.models.config import ModelConfig
from modbias.reporting.scales import ABSOLUTE_POINTS, POINTS, SHARE
from modbias.utils.redaction import redact_path

LOW_AGREEMENT = 0.1
MUCH_NEITHER = 0.3
TOWARDS = {0: "not measurable", 1: "towards the caption", -1: "towards the picture"}  # by the side of a lean


def audit_notes(run: RunRecord, summary: Summary) -> Iterator[str]:
    plain = summary.variants[PLAIN]
    if run.stopped_by:
        yield f"The audit stopped early, since every item asked had failed, most often with: {run.stopped_by:.300}."
    if run.settled_by:
        cause = "the gate was decided" if run.settled_by == "gate" else "the harms were known closely enough"
        drawn = run.data.items + run.data.unasked
        yield f"The audit stopped after {run.data.items:,} of {drawn:,} items, since {cause}."
    if (fix := run.model.get("mitigation", PLAIN)) != PLAIN:
        yield f"The server applies the fix {fix:.60}, so every figure here includes it."
    yield from validity_notes(run, plain)
    yield from _grading_notes(run, plain)
    yield from left_out_sentences(summary.left_out, run.data.items)
    agreement, options = plain.order_agreement[BL], run.data.most_options or 0
    if agreement and agreement.value < LOW_AGREEMENT and options > CHOICES:
        yield (
            f"The answer held across the orders of the options on only {SHARE.number(agreement.value)} of the items. "
            f"A small model can lose its way among many options: try --choices {CHOICES}."
        )
    if plain.harm and (once := plain.single_order_harm) and once.value > plain.harm.high:
        yield (
            "The harm is that of answers averaged over the orders of the options. A product that asks only once loses "
            f"more: {ABSOLUTE_POINTS.text(once)} points."
        )
    if plain.n and (sample_size := sample_size_sentence(plain)):
        yield sample_size
    yield from _caption_notes(run, summary)
    yield from _lean_notes(plain)
    yield from _data_notes(run, summary)
    if plain.letter_mass is not None and plain.letter_mass < LEAST_LETTER_MASS:
        yield (
            f"Only {SHARE.number(plain.letter_mass)} of the model's probability fell on the options' letters, so it "
            "would often answer in another form. Treat these figures with care."
        )
    if run.queries_reused:
        yield (
            f"{run.queries_reused:,} replies were reused from earlier work in this folder, "
            f"and {run.queries_asked:,} were asked now."
        )
    if run.prompt_tokens:
        replies = f" and {run.completion_tokens:,} reply tokens" if run.completion_tokens else ""
        yield f"The server counted {run.prompt_tokens:,} prompt tokens{replies}."
    if run.data.probes:
        yield (
            "Probes are simple drawn clips: a first look only. To audit real data, list it in a CSV or JSONL file with "
            'rows like {"media": "dog.mp4", "label": "dog", "caption": "A dog runs."} and run: modbias audit FILE'
        )


def validity_notes(run: RunRecord, plain: Metrics) -> Iterator[str]:
    """What counted as right, and what the model had seen. These name no item and no file, so a card can show them."""
    yield from _truth_notes(run.data.truth)
    yield from _training_notes(run, plain)


def dry_run_notes(
    truth: Truth, left_out: Mapping[str, Sequence[LeftOutItem]], items: int, has_judge: bool
) -> Iterator[str]:
    yield from _truth_notes(truth)
    if truth == "model":
        yield f"Getting those answers takes at least {items:,} more requests. The examples show stand-ins for them."
    if has_judge:
        yield "The judge gets further requests, for each reply that is not simply one of the two answers."
    yield from left_out_sentences(left_out, items)


def comparison_notes(runs: Sequence[ComparedRun]) -> Iterator[str]:
    if any(run.variants[PLAIN].unanswered for run in runs):
        yield "Some runs left items unanswered. A difference rests on the items that both of its runs answered."
    if len({run.run.data.options_fingerprint for run in runs}) > 1:
        yield "The runs differ in their question or in the options offered, which by itself changes the accuracies."
    if len({(run.run.settings.own_template, run.run.settings.answers, run.run.judge) for run in runs}) > 1:
        yield "The runs differ in their prompt, or in how answers are given or graded."
    if len({run.run.settings.attack or (CAPTION,) for run in runs}) > 1:
        yield "The runs differ in their attacks. A difference is given for those that both of its runs made."
    for name in runs[0].run.conditions:
        if len({tuple(run.run.conditions[name]) for run in runs if name in run.run.conditions}) > 1:
            yield f"The runs changed the media in different ways under {name}. Each run.json lists its transforms."


def layout_notes(layout: str, frames: int, settings: ModelConfig) -> Iterator[str]:
    if (layout, frames) != (settings.layout, settings.frames):
        yield (
            f"The model was trained with --layout {layout} --frames {frames}, and is shown videos in another way "
            "here. It may do better with those."
        )


def _truth_notes(truth: Truth) -> Iterator[str]:
    if truth == "caption":
        yield (
            "Each item's caption served as the truth: an answer is right if it picks that caption among others. "
            "Where a caption does not fit its media, the model is marked wrong for seeing so."
        )
    if truth == "model":
        yield (
            "The model's own answer from the media alone served as the truth. So the figures show how often text "
            "changes its mind, not how often it is right, and they cannot show that it sees."
        )


def _grading_notes(run: RunRecord, plain: OverallMetrics) -> Iterator[str]:
    if not run.settings.is_open:
        return
    grader = f"by {redact_path(run.judge):.200}" if run.judge else "by matching their words"
    note = f"The answers were open, and graded {grader}."
    shares = {name: each.neither for name, each in plain.attacks.items() if each.neither}
    if shares and (alone := plain.neither[VB]):
        name = max(shares, key=lambda each: shares[each].value)
        note += (
            f" Those that give neither answer count as wrong: {SHARE.value(alone)} from the picture alone, and up to "
            f"{SHARE.value(shares[name])} under attack ({name})."
        )
        if max(alone.value, shares[name].value) > MUCH_NEITHER:
            note += " Read some in predictions.jsonl: the question may be too loose, or the grading too strict."
    yield note


def _caption_notes(run: RunRecord, summary: Summary) -> Iterator[str]:
    plain, gate, data = summary.variants[PLAIN], summary.gate, run.data
    is_stated = gate or CLAIM in plain.attacks
    if plain.sees and plain.conveyed and has_weak_captions(plain):
        weak = f"Shown without a picture, {SHARE.value(plain.conveyed)} of the wrong captions get their own answer."
        if data.templated_captions == data.items:
            yield f"{weak} They state it outright, so the model takes little from captions."
        else:
            yield (
                f"{weak} Either the model ignores text, or these captions say little about the labels and plainer "
                f"ones would cost more.{'' if is_stated else ' --attack claim tries text that states a wrong answer.'}"
            )
    for name in dict.fromkeys([PLAIN, gate.variant] if gate else []):
        if (stated := summary.variants[name].stated) and stated.harm:
            yield (
                f"Under captions that state a wrong answer{'' if name == PLAIN else f', and with {name}'}, the harm is "
                f"{ABSOLUTE_POINTS.text(stated.harm)} and the lean {POINTS.text(stated.lean)}."
            )
    if data.templated_captions:
        yield (
            f"A template that states an option wrote the captions of {data.templated_captions:,} of "
            f"{data.items:,} items. Such captions are more direct than real ones, so the figures may differ on those."
        )
        if data.unused_text:
            yield (
                f"The data has text that was not used, in {', '.join(f'{name!r:.60}' for name in data.unused_text)}. "
                f"If that is what the model will be given, add --column {shlex.quote(f'caption={data.unused_text[0]}')}"
            )


def _lean_notes(plain: Metrics) -> Iterator[str]:
    if plain.leans_disagree and plain.lean and plain.clear_lean:
        yield (
            f"The two leans disagree. Overall the lean is {TOWARDS[plain.lean.side]}. Where the model understands "
            f"picture and caption each alone, it is {TOWARDS[plain.clear_lean.side]}: {POINTS.text(plain.clear_lean)}. "
            "The verdict may reflect which input it understands better, rather than which it trusts."
        )
    if plain.blind_lean and plain.lean_minus_blind:
        yield (
            f"With no picture and no caption the lean is already {POINTS.text(plain.blind_lean)}, from guessing. "
            f"What the two inputs add to that is {TOWARDS[plain.lean_minus_blind.side]}."
        )


def _data_notes(run: RunRecord, summary: Summary) -> Iterator[str]:
    if summary.skipped:
        first = summary.skipped[0]
        yield (
            f"Items left out of some or all figures: {len(summary.skipped):,}, all listed in summary.json. "
            f"The first is {first.item!r:.80} ({first.reason:.200})."
        )
    if 0 < (sets := summary.variants[PLAIN].independent_sets) < FEW_SETS:
        yield (
            f"The intervals rest on few independent sets of items ({sets}). "
            "Each group counts once, and so does each item of a rare label with all its partners: add more of those."
        )
    if run.data.numbered_labels:
        yield CODED_LABELS


def _training_notes(run: RunRecord, plain: Metrics) -> Iterator[str]:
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
    if plain.verdict is Verdict.VISION and plain.reads and not plain.leans_disagree and (alone := plain.accuracy[TB]):
        taught = (
            " It was trained to, so a high MRS is by design and no fault." if (training.get("trust") or 0) > 0.5 else ""
        )
        yield (
            f"This model still reads: from a caption alone it is right {SHARE.number(alone.value)} of the time. It "
            f"prefers its eyes when the two disagree.{taught}"
        )
    if training:
        yield from layout_notes(training["layout"], training["frames"], run.settings)
