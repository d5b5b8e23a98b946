"""A study's figures: every fix on the same items, as the mean over audit seeds.

An interval is the mean of the seeds' own. The seeds share their items, so it is a little too wide, never too narrow.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Literal, NamedTuple

from pydantic import BaseModel

from modbias.evaluation.conditions import THESIS_CONDITIONS
from modbias.evaluation.folder import read_predictions, read_results
from modbias.evaluation.metrics.core import Change, Figures, Metrics, Verdict, paired_change
from modbias.evaluation.metrics.outcomes import Outcomes, tally
from modbias.finetuning.record import TrainingRecord
from modbias.finetuning.study.config import CONTROL, UNTRAINED
from modbias.mitigations.variants import PLAIN
from modbias.utils.stats import ALPHA, Figure

INDICES = ("harm", "TBI", "VBI", "MRS", "lean")
THESIS_PROMPT = "prefix"  # the one in its Figure 3


class StudyRow(BaseModel, frozen=True):
    """One model's results. Each set of figures holds the six accuracies, the harm and the four indices."""

    name: str  # a variant of the untrained model, or an arm
    seconds: float | None  # of training, with that of the arm that it goes on from
    held_out_loss: float | None  # on the training data, where the questions and targets are the control's
    trained_on: int  # audited items that it saw in training, or whose group it saw
    verdicts: list[Verdict]
    figures: Figures
    conflict_flag: Figure | None  # its AUROC
    from_untrained: Figures | None
    from_control: Figures | None


class RankedPair(BaseModel, frozen=True):
    """Two fixes and their difference. The thesis ranks `better` above `worse`, by a smaller MRS."""

    better: str
    worse: str
    change: Figures


class Study(BaseModel, frozen=True):
    """The contents of study.json."""

    format: Literal[1] = 1
    model: str
    data: str
    items: int
    seeds: list[int]
    levels: dict[str, float]  # of the intervals of each kind of change, which allow for their number
    rows: list[StudyRow]
    ranking: dict[str, list[RankedPair]]  # by mix


class _Audited(NamedTuple):
    metrics: Metrics
    outcomes: Outcomes
    flag: Figure | None
    trained_on: int


def pool_audits(audits: Mapping[str, Sequence[Path]], trainings: Mapping[str, TrainingRecord]) -> Study:
    """Compare the models, given each one's run folders in the order of the seeds, and the arms' records."""
    entries: dict[str, list[_Audited]] = {}
    for model, folders in audits.items():
        for folder in folders:
            run, summary = read_results(folder)
            counts = tally(read_predictions(folder, run), run.conditions)
            for variant, metrics in summary.variants.items():
                flag = summary.conflict_flag.AUROC if variant == PLAIN else None
                audited = _Audited(metrics, counts.variants[variant], flag, run.data.trained_on + run.data.same_group)
                entries.setdefault(model if variant == PLAIN else variant, []).append(audited)
    rankings = {mix: [f"cross-attention-{mix}", f"ivtp-{mix}", THESIS_PROMPT] for mix in ("matching", "conflict")}
    rankings = {mix: names for mix, names in rankings.items() if set(names) <= entries.keys()}
    tried = {"from_untrained": len(entries) - 1, "from_control": len(trainings) - 1, "ranking": 2 * len(rankings)}
    alphas = {kind: ALPHA / max(1, count) for kind, count in tried.items()}

    def change(name: str, base: str, kind: str) -> Figures:
        pairs = zip(entries[name], entries[base], strict=True)
        return _means([paired_change(one.outcomes, other.outcomes, alphas[kind]) for one, other in pairs])

    def ranked(better: str, worse: str) -> RankedPair:
        return RankedPair(better=better, worse=worse, change=change(better, worse, "ranking"))

    rivals = trainings.keys() - {CONTROL} if CONTROL in trainings else set()
    rows = [
        StudyRow(
            name=name,
            seconds=trainings[name].earlier_seconds + trainings[name].seconds if name in trainings else None,
            held_out_loss=_held_out_loss(trainings[name], trainings.get(CONTROL)) if name in trainings else None,
            trained_on=max(each.trained_on for each in seeds),
            verdicts=[each.metrics.verdict for each in seeds],
            figures=_means([each.metrics for each in seeds]),
            conflict_flag=_mean([each.flag for each in seeds]),
            from_untrained=None if name == UNTRAINED else change(name, UNTRAINED, "from_untrained"),
            from_control=change(name, CONTROL, "from_control") if name in rivals else None,
        )
        for name, seeds in entries.items()
    ]
    runs = [read_results(folder)[0] for folder in audits[UNTRAINED]]
    return Study(
        model=runs[0].model["name"],
        data=runs[0].data.name,
        items=runs[0].data.items,
        seeds=[run.settings.seed for run in runs],
        levels={kind: 1 - alpha for kind, alpha in alphas.items()},
        rows=rows,
        ranking={mix: [ranked(*pair) for pair in pairwise(names)] for mix, names in rankings.items()},
    )


def _held_out_loss(record: TrainingRecord, control: TrainingRecord | None) -> float | None:
    """Return the last validation loss, if the questions and targets were the control's."""
    if not control or not record.data.validation:
        return None
    ours, its = ((r.objectives, r.settings.trust, r.data.fingerprint, r.data.validation) for r in (record, control))
    return -record.curve[-1].validation if ours == its else None


def _means(seeds: Sequence[Metrics | Change]) -> Figures:
    accuracies = {condition: _mean([each.accuracy[condition] for each in seeds]) for condition in THESIS_CONDITIONS}
    return accuracies | {index: _mean([getattr(each, index) for each in seeds]) for index in INDICES}


def _mean(figures: Sequence[Figure | None]) -> Figure | None:
    if None in figures:
        return None
    return Figure(**{end: fmean(getattr(figure, end) for figure in figures) for end in Figure.model_fields})
