"""A study as tables, as the chart of the thesis's Figure 3, and as a page."""

from collections.abc import Iterator

from modbias.evaluation.conditions import AMC_T, BL, CONDITIONS, THESIS_CONDITIONS
from modbias.evaluation.metrics.core import Figures
from modbias.finetuning.study.config import CONTROL, UNTRAINED
from modbias.finetuning.study.metrics import RankedPair, Study
from modbias.reporting.html import renderer
from modbias.reporting.scales import ABSOLUTE_POINTS, INDEX, PERCENT, POINTS, SHARE_CHANGE, counted
from modbias.reporting.tables import Table, TextReport

render = renderer("modbias.finetuning", conditions={name: CONDITIONS[name] for name in THESIS_CONDITIONS})


def study_report(study: Study) -> TextReport:
    seeds = counted(len(study.seeds), "audit seed")
    sentence = f"{study.model} on {study.items:,} items of {study.data}, as the mean over {seeds}."
    accuracies = [
        (row.name, *(PERCENT.value(row.figures[condition]) for condition in THESIS_CONDITIONS), minutes(row.seconds))
        for row in study.rows
    ]
    scales = {
        "harm": ABSOLUTE_POINTS.value,
        "TBI": INDEX.value,
        "VBI": INDEX.value,
        "MRS": ABSOLUTE_POINTS.value,
        "lean": POINTS.text,
    }
    indices = [(row.name, *(write(row.figures[name]) for name, write in scales.items())) for row in study.rows]
    tables = [
        Table("Accuracies in percent, and minutes of training", ("Model", *THESIS_CONDITIONS, "Minutes"), accuracies),
        Table("Indices, with the 95% interval of the lean", ("Model", *scales), indices),
    ]
    for title, changes in _changes(study).items():
        rows = [(name, SHARE_CHANGE.text(each[AMC_T]), SHARE_CHANGE.text(each[BL])) for name, each in changes.items()]
        tables.append(Table(title, ("Model", AMC_T, BL), rows))
    if losses := [(row.name, f"{row.held_out_loss:.3f}") for row in study.rows if row.held_out_loss is not None]:
        tables.append(Table("Loss on held-out training items: choose by this", ("Model", "Loss"), losses))
    return TextReport([sentence], tables, list(_notes(study)))


def study_page(study: Study) -> str:
    return render("study.html", study=study, digest=study_report(study), changes=_changes(study), minutes=minutes)


def study_chart(study: Study) -> str:
    return render("study.svg", study=study)


def minutes(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds / 60:.1f}"


def _changes(study: Study) -> dict[str, dict[str, Figures]]:
    tables = {
        f"Change from {base} in points, with {100 * study.levels[kind]:.4g}% intervals": {
            row.name: getattr(row, kind) for row in study.rows if getattr(row, kind)
        }
        for base, kind in ((UNTRAINED, "from_untrained"), (CONTROL, "from_control"))
    }
    return {title: rows for title, rows in tables.items() if rows}


def _notes(study: Study) -> Iterator[str]:
    if overlap := max(row.trained_on for row in study.rows):
        yield f"Warning: {overlap:,} audited items, or their groups, were trained on. The trained rows are too good."
    for mix, rungs in study.ranking.items():
        yield _ranking_sentence(mix, rungs)


def _ranking_sentence(mix: str, rungs: list[RankedPair]) -> str:
    changes = [rung.change["MRS"] for rung in rungs]
    if all(change and change.side < 0 for change in changes):
        outcome = "holds"
    elif all(change and change.value < 0 for change in changes):
        outcome = "shows in the sample figures, but not measurably"
    else:
        outcome = "does not hold"
    steps = "; ".join(f"{rung.better} minus {rung.worse} is {POINTS.text(rung.change['MRS'])}" for rung in rungs)
    ranking = "the thesis's ranking by a smaller MRS (cross-attention, IVTP, prompting)"
    return f"With the {mix} mix, {ranking} {outcome}: {steps}."
