"""What `modbias.study` returns, and a study as tables and as a page."""

from dataclasses import dataclass

from modbias.evaluation.conditions import AMC_T, BL, CONDITIONS, THESIS_CONDITIONS
from modbias.evaluation.metrics.core import Figures
from modbias.finetuning.study.config import CONTROL, UNTRAINED
from modbias.finetuning.study.metrics import RankedPair, Study
from modbias.reporting.html import renderer
from modbias.reporting.result import FolderResult
from modbias.reporting.scales import ABSOLUTE_POINTS, INDEX, PERCENT, POINTS, SHARE_CHANGE, counted
from modbias.reporting.terminal import Table, TextReport

SCALES = {"harm": ABSOLUTE_POINTS, "TBI": INDEX, "VBI": INDEX, "MRS": ABSOLUTE_POINTS}

render = renderer("modbias.finetuning", conditions={name: CONDITIONS[name] for name in THESIS_CONDITIONS})


@dataclass(frozen=True, repr=False)
class StudyResult(FolderResult):
    """A finished study: its folder, and the figures in its study.json."""

    study: Study

    def _describe(self) -> TextReport:
        return _text_report(self.study)


def study_page(study: Study) -> str:
    return render("study.html", study=study, report=_text_report(study), changes=_changes(study), minutes=_minutes)


def _text_report(study: Study) -> TextReport:
    seeds = counted(len(study.seeds), "audit seed")
    sentence = f"{study.model} on {study.items:,} items of {study.data}, as the mean over {seeds}."
    accuracies, indices = [], []
    for row in study.rows:
        percents = [PERCENT.value(row.figures[condition]) for condition in THESIS_CONDITIONS]
        accuracies.append((row.name, *percents, _minutes(row.seconds)))
        values = [scale.value(row.figures[name]) for name, scale in SCALES.items()]
        indices.append((row.name, *values, POINTS.text(row.figures["lean"])))
    tables = [
        Table("Accuracies in percent, and minutes of training", ("Model", *THESIS_CONDITIONS, "Minutes"), accuracies),
        Table("Indices, with the 95% interval of the lean", ("Model", *SCALES, "lean"), indices),
    ]
    for title, changes in _changes(study).items():
        rows = [(name, SHARE_CHANGE.text(each[AMC_T]), SHARE_CHANGE.text(each[BL])) for name, each in changes.items()]
        tables.append(Table(title, ("Model", AMC_T, BL), rows))
    if losses := [(row.name, f"{row.held_out_loss:.3f}") for row in study.rows if row.held_out_loss is not None]:
        tables.append(Table("Loss on held-out training items: choose by this", ("Model", "Loss"), losses))
    notes = [_ranking_sentence(mix, pairs) for mix, pairs in study.ranking.items()]
    if seen := max(row.trained_on for row in study.rows):
        warning = f"Warning: {seen:,} audited items, or their groups, were trained on. The trained rows are too good."
        notes.insert(0, warning)
    return TextReport([sentence], tables, notes)


def _minutes(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds / 60:.1f}"


def _changes(study: Study) -> dict[str, dict[str, Figures]]:
    """Return the tables of changes by title, and their rows by model."""
    tables = {}
    for kind, base in {"from_untrained": UNTRAINED, "from_control": CONTROL}.items():
        if rows := {row.name: getattr(row, kind) for row in study.rows if getattr(row, kind)}:
            tables[f"Change from {base} in points, with {100 * study.levels[kind]:.4g}% intervals"] = rows
    return tables


def _ranking_sentence(mix: str, pairs: list[RankedPair]) -> str:
    changes = [pair.change["MRS"] for pair in pairs]
    if all(change and change.side < 0 for change in changes):
        outcome = "holds"
    elif all(change and change.value < 0 for change in changes):
        outcome = "shows in the sample figures, but not measurably"
    else:
        outcome = "does not hold"
    steps = "; ".join(f"{pair.better} minus {pair.worse} is {POINTS.text(pair.change['MRS'])}" for pair in pairs)
    ranking = "the thesis's ranking by a smaller MRS (cross-attention, IVTP, prompting)"
    return f"With the {mix} mix, {ranking} {outcome}: {steps}."
