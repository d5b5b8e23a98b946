"""The report of a run or a study, as text and as a page."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from modbias.data.media.decoding import UnreadableMedia, read_photo
from modbias.reporting.html import data_url, renderer
from modbias.reporting.scales import ACCURACY, GAIN
from modbias.reporting.terminal import Table, TextReport
from modbias.utils.stats import Figure
from modbias.vqa.data.corpus import Corpus
from modbias.vqa.data.photos import draw_attention
from modbias.vqa.data.records import ANSWER_TYPES, VqaQuestion
from modbias.vqa.data.splits import answers_by_type, commonest_types, ood_notes
from modbias.vqa.folder import FinishedRun, VqaRunRecord
from modbias.vqa.metrics import MethodMetrics, VqaMetrics
from modbias.vqa.prepared import VqaData
from modbias.vqa.registry import implied_base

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


def text_report(metrics: VqaMetrics, records: Sequence[VqaRunRecord]) -> TextReport:
    return TextReport(list(_sentences(metrics)), list(_tables(metrics)), list(_notes(metrics, records)))


def html_report(metrics: VqaMetrics, text: TextReport, data: VqaData, runs: Sequence[Sequence[FinishedRun]]) -> str:
    """Render the page. `runs` holds the runs behind each of the metrics' rows."""
    rows = _labelled(metrics)
    by_label = dict(zip(rows, runs, strict=True))
    accuracies = [point.validation for each in runs for run in each for point in run.record.curve]
    return renderer("modbias.vqa")(
        "vqa.html",
        metrics=metrics,
        text=text,
        record=runs[0][0].record,
        rows=rows,
        controls={row.method: row for row in metrics.controls},
        shifted=SHIFTED[metrics.data.shift],
        losses={label: _chart(each, "loss") for label, each in by_label.items()},
        accuracies={label: _chart(each, "validation", accuracies) for label, each in by_label.items()},
        distributions=_distributions(data.corpus, by_label),
        gallery=list(_gallery(data, by_label)),
    )


def _labelled(metrics: VqaMetrics) -> dict[str, MethodMetrics]:
    """Label each row with its method, and its backbone if there are several."""
    several = len({row.backbone for row in metrics.rows}) > 1
    return {f"{row.backbone} {row.method}" if several else row.method: row for row in metrics.rows}


def _sentences(metrics: VqaMetrics) -> Iterator[str]:
    shifted, first = SHIFTED[metrics.data.shift].lower(), metrics.rows[0]
    if len(metrics.rows) == 1:
        yield (
            f"{first.method} on {first.backbone} scores {ACCURACY.text(first.shifted)} on the {shifted}, "
            f"and {ACCURACY.text(first.in_distribution)} in distribution."
        )
        return
    compared = [row for row in metrics.rows if row.change]
    seeds = f"{len(first.seeds)} seeds" if len(first.seeds) > 1 else "one seed"
    yield f"{len(metrics.rows)} models on {metrics.data.name}, with {seeds} each."
    if compared:
        gains = [row for row in compared if _side(row.change["shifted"]) > 0]
        yield (
            f"Of {len(compared)} compared with {compared[0].baseline}, {len(gains)} measurably gain on the {shifted}, "
            f"and {sum(_side(row.change['other']) > 0 for row in compared)} on its 'other' answers. "
            f"{sum(_side(row.change['in_distribution']) < 0 for row in compared)} measurably lose in distribution."
        )


def _notes(metrics: VqaMetrics, records: Sequence[VqaRunRecord]) -> Iterator[str]:
    data = metrics.data
    yield (
        "The controls see only a question's type. prior-only gives its commonest training answer, runner-up its "
        "second, and inverted-prior draws one, favouring the rarer. A score that a control matches needs no picture."
    )
    if data.split_here:
        yield "DATA did not give both a training and a test file, so its questions got a changing-prior split."
    known_words, ceiling = min(each.known_words or 100 for each in records), records[0].ceiling or 100
    if min(known_words, ceiling) < MOSTLY:
        yield (
            f"The vocabulary is that of a small training set: {known_words:.0f}% of the test's words are known, "
            f"and the best known answers would score {ceiling:.0f}."
        )
    if implied := sorted({row.method for row in metrics.rows if implied_base(row.method)}):
        yield f"As in the authors' code, lmh is part of {', '.join(implied)}. Add +plain to leave it out."
    hits = {label: row.grounding.get("hits") for label, row in _labelled(metrics).items()}
    if blurred := [label for label, figure in hits.items() if figure and figure.value < FEW_HITS]:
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
    everyone = _labelled(metrics) | {row.method: row for row in metrics.controls}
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
            (label, *map(ACCURACY.value, row.grounding.values()), ACCURACY.interval(row.grounding["CGD"]))
            for label, row in _labelled(metrics).items()
        ]
        source = "object boxes" if metrics.data.hints_from == "boxes" else "hint files"
        yield Table(f"Grounding, from {source}", ("", "CGR", "CGW", "CGD", "Hits, %", "CGD's interval"), rows)


def _side(figure: Figure | None) -> int:
    return figure.side if figure else 0


def _chart(runs: Sequence[FinishedRun], measure: str, others: Sequence[float] = ()) -> dict[str, Any]:
    """Draw a line of SVG points for each seed. The axis also holds `others`, so that charts can share one."""
    series = np.array([[getattr(point, measure) for point in run.record.curve] for run in runs])
    low, high = min([series.min(), *others]), max([series.max(), *others])
    across = np.linspace(0, 100, min(CURVE_POINTS, max(2, series.shape[1])))
    heights = (np.interp(across, np.linspace(0, 100, len(line)), (line - low) / (high - low or 1)) for line in series)
    lines = [" ".join(f"{x:.1f},{40 - 40 * y:.1f}" for x, y in zip(across, line, strict=True)) for line in heights]
    return {"lines": lines, "low": low, "high": high}


def _distributions(corpus: Corpus, runs: Mapping[str, Sequence[FinishedRun]]) -> Iterator[tuple[str, list[str], Any]]:
    """Yield the commonest types, each with its commonest answers and their shares in the data and the predictions."""
    train, test = answers_by_type(corpus.train), answers_by_type(corpus.test)
    for kind in commonest_types(train, test)[:TYPES]:
        rows = [n for n, question in enumerate(corpus.test, len(corpus.validation)) if question.type == kind]
        predicted = {label: Counter(run.answers[n] for run in each for n in rows) for label, each in runs.items()}
        shown = [answer for answer, _ in (train[kind] + test[kind]).most_common(ANSWERS)]
        counts = {"Training answers": train[kind], "Test answers": test[kind]} | predicted
        yield kind, shown, {label: [each[answer] / each.total() for answer in shown] for label, each in counts.items()}


def _gallery(data: VqaData, runs: Mapping[str, Sequence[FinishedRun]]) -> Iterator[tuple[VqaQuestion, dict[str, Any]]]:
    """Yield the example questions, each with the first models' answers and pictures of their attention."""
    rows = {question.id: n for n, question in enumerate(data.corpus.test, len(data.corpus.validation))}
    for question in data.examples:
        try:
            photo = read_photo(data.photos[question.image][0], PICTURE_SIDE)
        except UnreadableMedia:  # the features were there, and a lost photo must not cost the report
            continue
        n, pictures = rows[question.id], {}
        for label, (run, *_) in list(runs.items())[:MODELS_PICTURED]:
            if attention := run.attention.get(question.id):
                url = data_url(draw_attention(photo, data.features.regions[question.image].boxes, attention))
                pictures[label] = {"url": url, "answer": run.answers[n], "score": run.scores[n], "peak": max(attention)}
        if pictures:
            yield question, pictures
