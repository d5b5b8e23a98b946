"""The table: every figure of every method and control, with its interval."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from pydantic import BaseModel

from modbias.utils.stats import ALPHA, Figure, Floats, Statistic, difference, mean, over_seeds
from modbias.vqa.config import Metric
from modbias.vqa.data.accuracy import by_answer_type, by_ood_set
from modbias.vqa.data.corpus import Corpus
from modbias.vqa.data.hints import RIGHT_FROM
from modbias.vqa.data.priors import control_scores
from modbias.vqa.folder import FinishedRun, VqaDataRecord

Figures = dict[str, Figure | None]
RunsByModel = Mapping[tuple[str, str], Sequence[FinishedRun]]  # the runs of each backbone and method, one for each seed


class MethodMetrics(BaseModel, frozen=True):
    method: str
    backbone: str | None = None  # None for a control
    seeds: list[int] = []
    seconds: float | None = None
    test: Figures
    validation: Figures
    ood: Figures
    grounding: Figures = {}
    baseline: str | None = None
    change: Figures = {}  # from the baseline, on the same questions and seeds

    @property
    def shifted(self) -> Figure | None:
        return self.ood["mean"] if self.ood else self.test["all"]

    @property
    def in_distribution(self) -> Figure | None:
        return (self.test if self.ood else self.validation)["all"]

    def values(self) -> dict[str, Any]:
        groups = {"test": self.test, "validation": self.validation, "ood": self.ood, "grounding": self.grounding}
        return {
            group: {name: figure and figure.value for name, figure in figures.items()} or None
            for group, figures in groups.items()
        }


class VqaMetrics(BaseModel, frozen=True):
    format: int = 1
    data: VqaDataRecord
    metric: Metric
    ood_sizes: dict[str, int]
    level: float  # of the changes' intervals
    rows: list[MethodMetrics]
    controls: list[MethodMetrics]


def compute_metrics(corpus: Corpus, entries: RunsByModel) -> VqaMetrics:
    measures, record = Estimator(corpus), next(iter(entries.values()))[0].record
    baselines: dict[str, str] = {}
    for backbone, method in entries:
        baselines.setdefault(backbone, "plain" if (backbone, "plain") in entries else method)
    alpha = ALPHA / max(1, len(entries) - len(baselines))
    rows = []
    for (backbone, method), runs in entries.items():
        baseline = None if method == baselines[backbone] else baselines[backbone]
        row = MethodMetrics(
            method=method,
            backbone=backbone,
            seeds=[run.record.settings.seed for run in runs],
            seconds=fmean(run.record.seconds for run in runs),
            grounding=measures.grounding(runs),
            baseline=baseline,
            change=measures.change(runs, entries[backbone, baseline], alpha) if baseline else {},
            **measures.accuracies([run.scores for run in runs]),
        )
        rows.append(row)
    guesses = control_scores(corpus.train, corpus.validation + corpus.test, record.settings.metric)
    return VqaMetrics(
        data=record.data,
        metric=record.settings.metric,
        ood_sizes={name: len(ids) for name, ids in corpus.ood.items()},
        level=1 - alpha,
        rows=rows,
        controls=[
            MethodMetrics(method=name, **measures.accuracies([np.array(scores)])) for name, scores in guesses.items()
        ],
    )


class Estimator:
    """Each figure weighs the validation and test questions in its own way. Questions on one photo vary together."""

    def __init__(self, corpus: Corpus) -> None:
        asked = corpus.validation + corpus.test
        self.photos = np.unique([question.image for question in asked], return_inverse=True)[1]
        self.in_test = np.arange(len(asked)) >= len(corpus.validation)
        types = by_answer_type([question.answer_type for question in asked])
        test = {name: weights * self.in_test for name, weights in types.items()}
        validation = {name: weights * ~self.in_test for name, weights in types.items()}
        ood = by_ood_set([question.id for question in asked], corpus.ood)
        self.groups = {"test": test, "validation": validation, "ood": ood}
        shifted, usual = (ood["mean"], test["all"]) if ood else (test["all"], validation["all"])
        self.compared = {"shifted": shifted, "other": shifted * types["other"], "in_distribution": usual}

    def accuracies(self, scores: Sequence[Floats]) -> dict[str, Any]:
        return {
            group: {
                name: over_seeds([_accuracy(each, weights) for each in scores], self.photos)
                for name, weights in members.items()
            }
            for group, members in self.groups.items()
        }

    def change(self, runs: Sequence[FinishedRun], baseline: Sequence[FinishedRun], alpha: float) -> Figures:
        gains = [100 * (run.scores - other.scores) for run, other in zip(runs, baseline, strict=True)]
        return {
            name: over_seeds([mean(gain, -100, 100, weights) for gain in gains], self.photos, alpha)
            for name, weights in self.compared.items()
        }

    def grounding(self, runs: Sequence[FinishedRun]) -> Figures:
        if not (counted := self.in_test & ~np.isnan(runs[0].grounding)).any():
            return {}
        most = 100 * max(1, *(run.grounding[counted].max() for run in runs))
        right = [_grounding_where(run, run.scores >= RIGHT_FROM, counted, most) for run in runs]
        wrong = [_grounding_where(run, run.scores < RIGHT_FROM, counted, most) for run in runs]
        statistics = {"CGR": right, "CGW": wrong, "CGD": list(map(difference, right, wrong))}
        statistics["hits"] = [_accuracy((run.grounding > 0).astype(float), counted.astype(float)) for run in runs]
        return {name: over_seeds(each, self.photos) for name, each in statistics.items()}


def _accuracy(scores: Floats, weights: Floats) -> Statistic:
    return mean(100 * scores, 0, 100, weights)


def _grounding_where(run: FinishedRun, chosen: Any, counted: Any, most: float) -> Statistic:
    columns = np.column_stack([100 * np.nan_to_num(run.grounding) * chosen, chosen])
    return Statistic(columns, counted.astype(float), np.array([[0, 1], [most, 1]], float), lambda m: m[0] / m[1])
