"""The accuracy, change and grounding of every method and control, with intervals."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from modbias.utils.stats import ALPHA, Figure, Statistic, difference, mean, over_seeds
from modbias.vqa.config import Metric
from modbias.vqa.data.accuracy import METRICS, by_answer_type, by_ood_set
from modbias.vqa.data.corpus import Corpus
from modbias.vqa.data.records import VqaQuestion
from modbias.vqa.data.splits import commonest_first
from modbias.vqa.folder import FinishedRun, VqaDataRecord

Figures = dict[str, Figure | None]

RIGHT_FROM = 0.6  # the score at which an answer counts as right, for grounding
GROUPS = ("test", "validation", "ood", "grounding")
USUAL_SHARE = 0.05


class MethodMetrics(BaseModel, frozen=True):
    """One row of the table: a method on a backbone, over its seeds, or a control."""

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
        """Return the figures without their intervals. An empty group is None."""
        return {
            group: {name: figure.value if figure else None for name, figure in getattr(self, group).items()} or None
            for group in GROUPS
        }


class VqaMetrics(BaseModel, frozen=True):
    """The table of a run or a study. It is a study's summary.json."""

    format: int = 1
    data: VqaDataRecord
    metric: Metric
    ood_sizes: dict[str, int]
    level: float  # of the changes' intervals
    rows: list[MethodMetrics]
    controls: list[MethodMetrics]

    def run_summary(self) -> dict[str, Any]:
        """Return the summary.json of a single run."""
        (row,) = self.rows
        return row.values() | {
            "controls": {control.method: control.values() for control in self.controls},
            "intervals": row.model_dump(include=set(GROUPS)),
            "hints_from": self.data.hints_from,
            "metric": self.metric,
        }


def compute_metrics(corpus: Corpus, by_model: Mapping[tuple[str, str], Sequence[FinishedRun]]) -> VqaMetrics:
    """Make a row of each backbone and method's runs. Its baseline is plain, or else the backbone's first method."""
    estimator, record = Estimator(corpus), next(iter(by_model.values()))[0].record
    baselines: dict[str, str] = {}
    for backbone, method in by_model:
        baselines.setdefault(backbone, "plain" if (backbone, "plain") in by_model else method)
    alpha = ALPHA / max(1, len(by_model) - len(baselines))
    rows = []
    for (backbone, method), runs in by_model.items():
        baseline = None if method == baselines[backbone] else baselines[backbone]
        row = MethodMetrics(
            method=method,
            backbone=backbone,
            seeds=[run.record.settings.seed for run in runs],
            seconds=fmean(run.record.seconds for run in runs),
            grounding=estimator.grounding(runs),
            baseline=baseline,
            change=estimator.change(runs, by_model[backbone, baseline], alpha) if baseline else {},
            **estimator.accuracies([run.scores for run in runs]),
        )
        rows.append(row)
    guesses = control_scores(corpus.train, corpus.validation + corpus.test, record.settings.metric)
    return VqaMetrics(
        data=record.data,
        metric=record.settings.metric,
        ood_sizes={name: len(ids) for name, ids in corpus.ood.items()},
        level=1 - alpha,
        rows=rows,
        controls=[MethodMetrics(method=name, **estimator.accuracies([each])) for name, each in guesses.items()],
    )


class Estimator:
    """Estimates figures as weighted means over validation and the test. Questions on one photo vary together."""

    def __init__(self, corpus: Corpus) -> None:
        held_out = corpus.validation + corpus.test
        self.photos = np.unique([question.image for question in held_out], return_inverse=True)[1]
        self.in_test = np.arange(len(held_out)) >= len(corpus.validation)
        types = by_answer_type([question.answer_type for question in held_out])
        test = {name: weights * self.in_test for name, weights in types.items()}
        validation = {name: weights * ~self.in_test for name, weights in types.items()}
        ood = by_ood_set([question.id for question in held_out], corpus.ood)
        self.groups = {"test": test, "validation": validation, "ood": ood}
        shifted, usual = (ood["mean"], test["all"]) if ood else (test["all"], validation["all"])
        self.compared = {"shifted": shifted, "other": shifted * types["other"], "in_distribution": usual}

    def accuracies(self, scores: Sequence[ArrayLike]) -> dict[str, Any]:
        return {
            group: {name: self._percentage(scores, weights) for name, weights in members.items()}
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
        hits = self._percentage([run.grounding > 0 for run in runs], counted)
        return {name: over_seeds(each, self.photos) for name, each in statistics.items()} | {"hits": hits}

    def _percentage(self, scores: Sequence[ArrayLike], weights: ArrayLike) -> Figure | None:
        return over_seeds([mean(np.multiply(100, each), 0, 100, weights) for each in scores], self.photos)


def _grounding_where(run: FinishedRun, chosen: Any, counted: Any, most: float) -> Statistic:
    columns = np.column_stack([100 * np.nan_to_num(run.grounding) * chosen, chosen])
    return Statistic(columns, counted.astype(float), np.array([[0, 1], [most, 1]], float), lambda m: m[0] / m[1])


def control_scores(train: Sequence[VqaQuestion], asked: Sequence[VqaQuestion], metric: str) -> dict[str, list[float]]:
    """Return each control's expected score on each question. A control sees only the question's type."""
    votes: dict[str | None, Counter[str]] = defaultdict(Counter)
    for question in train:
        votes[question.type].update(question.answers)
    votes[None] = Counter(question.answer for question in train)  # for a type that training lacks
    score, scores = METRICS[metric], {}
    for name, control in CONTROLS.items():
        chances = {kind: control(counts) for kind, counts in votes.items()}
        scores[name] = [
            sum(chance * score(guess, each.answers) for guess, chance in chances.get(each.type, chances[None]).items())
            for each in asked
        ]
    return scores


def _inverted(votes: Counter[str]) -> dict[str, float]:
    """Return chances in proportion to 1 / prior. Strays beyond the first two would take nearly all, so are left out."""
    total = votes.total()
    shares = {answer: votes[answer] / total for answer in commonest_first(votes)}
    weights = {answer: 1 / share for n, (answer, share) in enumerate(shares.items()) if n < 2 or share >= USUAL_SHARE}
    return {answer: weight / sum(weights.values()) for answer, weight in weights.items()}


# Each maps a type's training votes to its chance of giving each answer.
CONTROLS: dict[str, Callable[[Counter[str]], dict[str, float]]] = {
    "prior-only": lambda votes: {commonest_first(votes)[0]: 1.0},
    "inverted-prior": _inverted,
    "runner-up": lambda votes: {commonest_first(votes)[:2][-1]: 1.0},
}
