"""The report of a run or a study."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from modbias.data.media.decoding import UnreadableMedia, read_photo
from modbias.reporting.html import data_url, renderer
from modbias.vqa.data.corpus import Corpus
from modbias.vqa.data.photos import draw_attention
from modbias.vqa.data.priors import answers_by_type, commonest_types
from modbias.vqa.data.records import VqaQuestion
from modbias.vqa.folder import FinishedRun
from modbias.vqa.metrics import RunsByModel, VqaMetrics
from modbias.vqa.report import tables

TYPES, ANSWERS = 6, 5
MODELS_PICTURED, PICTURE_SIDE = 4, 240
CURVE_POINTS = 100

render = renderer("modbias.vqa.report")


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
    runs = {tables.name(row, metrics): entries[str(row.backbone), row.method] for row in metrics.rows}
    records = [run.record for each in runs.values() for run in each]
    accuracies = [point.validation for record in records for point in record.curve]
    return render(
        "vqa.html",
        metrics=metrics,
        record=records[0],
        rows={tables.name(row, metrics): row for row in metrics.rows},
        controls={row.method: row for row in metrics.controls},
        sentences=tables.sentences(metrics),
        notes=tables.notes(metrics, records),
        shifted=tables.SHIFTED[metrics.data.shift],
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
