"""The sentences and tables of a split, a score, a run and a study."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from modbias.data.media.decoding import UnreadableMedia, read_photo
from modbias.reporting.html import data_url, renderer
from modbias.reporting.scales import ACCURACY, GAIN
from modbias.reporting.tables import Table, TextReport
from modbias.utils.stats import Figure
from modbias.vqa.data.corpus import Corpus
from modbias.vqa.data.photos import draw_attention
from modbias.vqa.data.priors import answers_by_type, commonest_types
from modbias.vqa.data.records import ANSWER_TYPES, OOD_SETS, VqaQuestion
from modbias.vqa.folder import FinishedRun, VqaRunRecord
from modbias.vqa.metrics import MethodMetrics, RunsByModel, VqaMetrics
from modbias.vqa.registry import implied_base

FEW_QUESTIONS = 100
MOSTLY, FEW_HITS = 85, 10  # percent
SHIFTED = {
    "changing-prior": "Shifted test",
    "generated": "Shifted test",
    "shortcuts": "Mean of the sets",
    "none": "Test",
}

TYPES, ANSWERS = 6, 5
MODELS_PICTURED, PICTURE_SIDE = 4, 240
CURVE_POINTS = 100

render = renderer("modbias.vqa")


def metrics_report(metrics: VqaMetrics, records: Sequence[VqaRunRecord]) -> TextReport:
    return TextReport(list(sentences(metrics)), list(_tables(metrics)), list(notes(metrics, records)))


def name(row: MethodMetrics, metrics: VqaMetrics) -> str:
    several = len({each.backbone for each in metrics.rows}) > 1
    return f"{row.backbone} {row.method}" if several and row.backbone else row.method


def sentences(metrics: VqaMetrics) -> Iterator[str]:
    shifted, first = SHIFTED[metrics.data.shift].lower(), metrics.rows[0]
    if len(metrics.rows) == 1:
        yield (
            f"{first.method} on {first.backbone} scores {ACCURACY.text(first.shifted)} on the {shifted}, "
            f"and {ACCURACY.text(first.in_distribution)} in distribution."
        )
        return
    compared = [row for row in metrics.rows if row.change]
    yield f"{len(metrics.rows)} models on {metrics.data.name}, with {_seeds(first)} each."
    if compared:
        gains = [row for row in compared if _side(row.change["shifted"]) > 0]
        yield (
            f"Of {len(compared)} compared with {compared[0].baseline}, {len(gains)} measurably gain on the {shifted}, "
            f"and {sum(_side(row.change['other']) > 0 for row in compared)} on its 'other' answers. "
            f"{sum(_side(row.change['in_distribution']) < 0 for row in compared)} measurably lose in distribution."
        )


def notes(metrics: VqaMetrics, records: Sequence[VqaRunRecord]) -> Iterator[str]:
    data = metrics.data
    yield (
        "The controls see only a question's type. prior-only gives its commonest training answer, runner-up its "
        "second, and inverted-prior draws one, favouring the rarer. A score that a control matches needs no picture."
    )
    if data.split_here:
        yield "DATA did not give both a training and a test file, so its questions got a changing-prior split."
    if (least := min(each.known_words or 100 for each in records)) < MOSTLY or (records[0].ceiling or 100) < MOSTLY:
        yield (
            f"The vocabulary is that of a small training set: {least:.0f}% of the test's words are known, "
            f"and the best known answers would score {records[0].ceiling or 100:.0f}."
        )
    if implied := sorted({row.method for row in metrics.rows if implied_base(row.method)}):
        yield f"As in the authors' code, lmh is part of {', '.join(implied)}. Add +plain to leave it out."
    if blurred := [name(row, metrics) for row in metrics.rows if _value(row.grounding.get("hits")) < FEW_HITS]:
        yield (
            f"CGD says little for {', '.join(blurred)}: on over {100 - FEW_HITS}% of the questions no hinted region "
            "gets a fifth of the attention."
        )
    if len(metrics.rows[0].seeds) == 1:
        yield "With one seed, intervals cover the choice of questions only. 'modbias vqa study' adds seeds."
    if records[0].settings.select == "validation":
        yield "Each model is from its best epoch on validation, so validation figures are a little high."
    if metrics.metric != "official":
        yield "Accuracy is VQA-VS's min(1, votes / 3), which is about a point above the official one."
    if data.hints_from == "boxes" and data.hinted_in_test:
        yield (
            f"Grounding is on {data.hinted_in_test:,} test questions, from the boxes of objects that the question or "
            "answer names. These are not the published hints, so do not compare it with published figures."
        )
    for weights in {record.recipe.lxmert for record in records if record.settings.backbone == "lxmert"}:
        yield (
            "LXMERT's published weights were pre-trained on VQA v2, which may include these test questions."
            if weights
            else "LXMERT here is small and starts from random weights. Its figures say nothing of the pre-trained one."
        )
    yield from ood_notes(metrics.ood_sizes)


def _tables(metrics: VqaMetrics) -> Iterator[Table]:
    everyone = {name(row, metrics): row for row in metrics.rows + metrics.controls}
    shifted = SHIFTED[metrics.data.shift]
    yield Table(
        "Accuracy",
        ("", shifted, "In distribution"),
        [(label, ACCURACY.text(row.shifted), ACCURACY.text(row.in_distribution)) for label, row in everyone.items()],
    )
    yield Table(
        "The test, by type of answer",
        ("", *ANSWER_TYPES),
        [(label, *(ACCURACY.value(row.test[kind]) for kind in ANSWER_TYPES)) for label, row in everyone.items()],
    )
    if changes := [(label, *map(GAIN.text, row.change.values())) for label, row in everyone.items() if row.change]:
        baseline = next(row.baseline for row in metrics.rows if row.baseline)
        title = f"Change from {baseline}, with {100 * metrics.level:.4g}% intervals"
        yield Table(title, ("", shifted, "Its other answers", "In distribution"), changes)
    if sets := list(metrics.ood_sizes):
        rows = [(label, *(ACCURACY.value(row.ood[each]) for each in sets)) for label, row in everyone.items()]
        yield Table("Out of distribution", ("", *sets), rows)
    if metrics.rows[0].grounding:
        rows = [
            (name(row, metrics), *map(ACCURACY.value, row.grounding.values()), ACCURACY.interval(row.grounding["CGD"]))
            for row in metrics.rows
        ]
        source = "object boxes" if metrics.data.hints_from == "boxes" else "hint files"
        yield Table(f"Grounding, from {source}", ("", "CGR", "CGW", "CGD", "Hits, %", "CGD's interval"), rows)


def ood_notes(sizes: dict[str, int]) -> Iterator[str]:
    if sizes and (absent := [each for each in OOD_SETS if not sizes.get(each)]):
        yield f"The mean leaves out {', '.join(absent)}, which have no questions."
    if sizes and "KO" not in sizes:
        yield "Sets with KO need objects, from images.jsonl or COCO's instances files."
    if small := [each for each, size in sizes.items() if 0 < size < FEW_QUESTIONS]:
        yield f"Under {FEW_QUESTIONS} questions, and so rough: {', '.join(small)}."


def _seeds(row: MethodMetrics) -> str:
    return f"{len(row.seeds)} seeds" if row.seeds[1:] else "one seed"


def _side(figure: Figure | None) -> int:
    return figure.side if figure else 0


def _value(figure: Figure | None) -> float:
    return figure.value if figure else math.inf


class Example(NamedTuple):
    question: VqaQuestion
    photo: Path
    boxes: ArrayLike


class Look(NamedTuple):
    model: str
    answer: str
    score: float
    strongest: float
    picture: str


class LineChart(NamedTuple):
    lines: list[str]  # SVG points, one line for each seed
    low: float
    high: float


def vqa_page(metrics: VqaMetrics, corpus: Corpus, entries: RunsByModel, examples: Sequence[Example]) -> str:
    runs = {name(row, metrics): entries[str(row.backbone), row.method] for row in metrics.rows}
    records = [run.record for each in runs.values() for run in each]
    accuracies = [point.validation for record in records for point in record.curve]
    return render(
        "vqa.html",
        metrics=metrics,
        record=records[0],
        rows={name(row, metrics): row for row in metrics.rows},
        controls={row.method: row for row in metrics.controls},
        sentences=sentences(metrics),
        notes=notes(metrics, records),
        shifted=SHIFTED[metrics.data.shift],
        curves={
            name: (_curve(each, "loss", []), _curve(each, "validation", accuracies)) for name, each in runs.items()
        },
        distributions=dict(_distributions(corpus, runs)),
        gallery=list(_gallery(corpus, runs, examples)),
    )


def _curve(runs: Sequence[FinishedRun], measure: str, others: list[float]) -> LineChart:
    """Its axis also holds `others`, so that small charts can share one."""
    series = np.array([[getattr(point, measure) for point in run.record.curve] for run in runs])
    low, high = min([series.min(), *others]), max([series.max(), *others])
    across = np.linspace(0, 100, min(CURVE_POINTS, max(2, series.shape[1])))
    heights = (np.interp(across, np.linspace(0, 100, len(line)), (line - low) / (high - low or 1)) for line in series)
    lines = [" ".join(f"{x:.1f},{40 - 40 * y:.1f}" for x, y in zip(across, line, strict=True)) for line in heights]
    return LineChart(lines, low, high)


def _distributions(
    corpus: Corpus, runs: Mapping[str, Sequence[FinishedRun]]
) -> Iterator[tuple[str, tuple[list[str], dict[str, list[float]]]]]:
    """For the commonest types: their commonest answers, and the share of each in the data and in the predictions."""
    train, test = answers_by_type(corpus.train), answers_by_type(corpus.test)
    for kind in commonest_types(train, test)[:TYPES]:
        places = [n for n, question in enumerate(corpus.test, len(corpus.validation)) if question.type == kind]
        given = {name: Counter(run.answers[n] for run in each for n in places) for name, each in runs.items()}
        shown = [answer for answer, _ in (train[kind] + test[kind]).most_common(ANSWERS)]
        counts = {"Training answers": train[kind], "Test answers": test[kind]} | given
        yield kind, (shown, {name: [each[answer] / each.total() for answer in shown] for name, each in counts.items()})


def _gallery(
    corpus: Corpus, runs: Mapping[str, Sequence[FinishedRun]], examples: Sequence[Example]
) -> Iterator[tuple[VqaQuestion, list[Look]]]:
    places = {question.id: n for n, question in enumerate(corpus.test, len(corpus.validation))}
    for question, file, boxes in examples:
        try:
            photo, n, looks = read_photo(file, PICTURE_SIDE), places[question.id], []
        except UnreadableMedia:  # the features were there, and a lost photo must not cost the report
            continue
        for name, (run, *_) in list(runs.items())[:MODELS_PICTURED]:
            if attention := run.attention.get(question.id):
                picture = data_url(draw_attention(photo, boxes, attention))
                looks.append(Look(name, run.answers[n], run.scores[n], max(attention), picture))
        if looks:
            yield question, looks
