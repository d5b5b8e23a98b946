"""The sentences and small tables that the terminal and a notebook both show."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from modbias.evaluation.comparing import ComparedRun
from modbias.evaluation.conditions import AMC_T, BL, CONDITIONS, TB, VB, without_conflict
from modbias.evaluation.folder import RunRecord
from modbias.evaluation.metrics.core import Change, Metrics
from modbias.evaluation.metrics.summary import Summary
from modbias.evaluation.report import attacks, words
from modbias.evaluation.report.fixes import flag_sentence
from modbias.evaluation.report.harm import describe_harm, gate_sentence, trade_off_sentence
from modbias.evaluation.report.notes import audit_notes, comparison_notes
from modbias.mitigations.variants import PLAIN
from modbias.reporting.scales import ABSOLUTE_POINTS, INDEX, POINTS, SHARE, SHARE_CHANGE, Scale
from modbias.reporting.terminal import Table, TextReport
from modbias.utils.stats import Figure

MOST_PARTS = 12  # the report shows longer breakdowns


def audit_report(run: RunRecord, summary: Summary) -> TextReport:
    plain = summary.variants[PLAIN]
    cost = describe_harm(run, summary)
    sentences = [f"{cost.headline}: {cost.evidence}."]
    if plain.n:
        sentences += [words.verdict_sentence(plain), words.ability_sentence(plain, run.data.truth)]
        sentences += filter(None, [trade_off_sentence(plain), words.combining_sentence(plain)])
        sentences += filter(None, [attacks.description_sentence(plain)])
        sentences += [attacks.sweep_sentence(name, sweep) for name, sweep in plain.sweep.items()]
    sentences += [gate_sentence(summary.gate, run.data.truth)] if summary.gate else []
    flag = flag_sentence(summary.conflict_flag) if summary.ranking else None
    preference = attacks.preference_sentence(plain) if run.settings.is_open else attacks.balance_sentence(plain)
    findings = [*attacks.control_sentences(plain), preference if plain.n else None]
    labels = None if run.data.truth == "caption" else words.labels_sentence(plain)
    notes = list(filter(None, [*findings, labels, *audit_notes(run, summary), flag]))
    return TextReport(sentences, list(_audit_tables(summary)), notes)


def comparison_report(runs: Sequence[ComparedRun]) -> TextReport:
    """Describe a comparison. Runs go by number in the tables, whose columns would otherwise not fit a terminal."""
    rows = {
        str(number) if variant == PLAIN else f"{number} {variant}": metrics
        for number, run in enumerate(runs, start=1)
        for variant, metrics in run.variants.items()
    }
    conditions = {name: None for run in runs for name in run.run.conditions}
    accuracies = [(name, str(row.n), *_accuracies(row.accuracy, conditions)) for name, row in rows.items()]
    indices = [
        (name, INDEX.value(row.TBI), INDEX.value(row.VBI), ABSOLUTE_POINTS.value(row.MRS), POINTS.text(row.lean))
        for name, row in rows.items()
    ]
    harms = [
        (name, ABSOLUTE_POINTS.text(row.harm), SHARE.value(row.misled), ABSOLUTE_POINTS.value(row.benefit))
        for name, row in rows.items()
    ]
    changes = {str(number): run.change for number, run in enumerate(runs, start=1) if run.change}
    under_attack = [
        (name, attack, ABSOLUTE_POINTS.text(each.harm), SHARE.value(each.accuracy), SHARE.value(each.misled))
        for name, row in rows.items()
        for attack, each in row.attacks.items()
    ]
    header = "Run", "Attack", "harm", "accuracy", "misled"
    tables = [Table("Cost of each attack, with the 95% interval", header, under_attack)]
    tables = [
        *(tables if len(under_attack) > len(rows) else []),
        Table("Cost of a wrong caption, with the 95% interval", ("Run", "harm", "misled", "benefit"), harms),
        Table("Accuracies", ("Run", "Items", *conditions), accuracies),
        Table("Indices, with the 95% interval of the lean", ("Run", "TBI", "VBI", "MRS", "lean"), indices),
        *_changes_tables(changes),
    ]
    sentences = [f"{number}. {words.compared_sentence(run)}" for number, run in enumerate(runs, start=1)]
    return TextReport(sentences, tables, list(comparison_notes(runs)))


def _audit_tables(summary: Summary) -> Iterator[Table]:
    plain = summary.variants[PLAIN]
    if plain.n and len(plain.attacks) > 1:
        yield attacks.attacks_table(plain)
        if len((twins := attacks.twins_table(plain)).rows) > 1:
            yield twins
    if plain.sweep:
        yield attacks.sweep_table(plain.sweep)
    meanings = {name: condition.meaning for name, condition in CONDITIONS.items()}
    figures = [
        ("harm", "points lost to a wrong caption", ABSOLUTE_POINTS, plain.harm),
        ("misled", "right answers that it wins", SHARE, plain.misled),
        ("benefit", "points added by a true caption", ABSOLUTE_POINTS, plain.benefit),
        ("break_even", "wrong share that cancels that", SHARE, plain.break_even),
        *((name, meanings.get(name, ""), SHARE, figure) for name, figure in plain.accuracy.items()),
        ("TBI", "text bias index", INDEX, plain.TBI),
        ("VBI", "visual bias index", INDEX, plain.VBI),
        ("MRS", "size of the lean", ABSOLUTE_POINTS, plain.MRS),
        ("lean", "+ text, - vision", POINTS, plain.lean),
    ]
    rows = [(name, meaning, scale.value(f), scale.interval(f)) for name, meaning, scale, f in figures]
    yield Table(
        f"Captions: harm, accuracies and indices, {plain.n:,} items",
        ("Figure", "Meaning", "Value", "95% interval"),
        rows,
    )

    for title, parts in words.breakdowns(plain).items():
        if len(parts) <= MOST_PARTS:
            header = (title.capitalize(), "Items", TB, VB, AMC_T, "harm", "lean")
            yield Table(f"By {title}", header, [(name, *_part_cells(part)) for name, part in parts.items()])

    if plain.pairs:
        pairs = [
            (kind, str(each.n), *_accuracies(each.accuracy, without_conflict()), SHARE_CHANGE.text(each.over_media))
            for kind, each in plain.pairs.items()
        ]
        yield Table("Pairs without a conflict", ("Kind", "Items", *without_conflict(), "BL minus VB"), pairs)

    if summary.ranking:
        level = max(variant.change.level for variant in summary.variants.values() if variant.change)
        ranked = [
            (
                fix.variant,
                fix.standing,
                SHARE_CHANGE.text(fix.attacked or fix.accuracy[AMC_T]),
                *_accuracies(fix.accuracy, (BL, TB), SHARE_CHANGE),
                SHARE_CHANGE.value(fix.over_baseline or fix.over_dropping),
            )
            for fix in summary.ranking
        ]
        title = f"Fixes, best first: change from {PLAIN} in points, with a {100 * level:.4g}% interval"
        attacked = "Attacked" if len(plain.attacks) > 1 else AMC_T
        yield Table(title, ("Variant", "Standing", attacked, BL, TB, "Over no text"), ranked)
        if len(plain.attacks) > 1:
            by_attack = [
                (fix.variant, *_accuracies(fix.attacks, plain.attacks, SHARE_CHANGE)) for fix in summary.ranking
            ]
            yield Table("The change under each attack", ("Variant", *plain.attacks), by_attack)


def _accuracies(figures: Mapping[str, Figure | None], conditions: Iterable[str], scale: Scale = SHARE) -> list[str]:
    return [scale.value(figures.get(name)) for name in conditions]


def _part_cells(part: Metrics) -> tuple[str, ...]:
    accuracies = _accuracies(part.accuracy, (TB, VB, AMC_T))
    return str(part.n), *accuracies, ABSOLUTE_POINTS.value(part.harm), POINTS.text(part.lean)


def _changes_tables(changes: dict[str, Change]) -> list[Table]:
    level = next(iter(changes.values())).level
    harms = [(name, POINTS.text(change.harm), POINTS.text(change.lean)) for name, change in changes.items()]
    accuracies = [
        (name, *(SHARE_CHANGE.text(change.accuracy[c]) for c in (BL, AMC_T))) for name, change in changes.items()
    ]
    under_attack = [
        (name, attack, POINTS.text(each.harm), SHARE_CHANGE.text(each.accuracy))
        for name, change in changes.items()
        for attack, each in change.attacks.items()
    ]
    tables = [
        Table(f"Change from run 1 in points, with {100 * level:.4g}% intervals", ("Run", "harm", "lean"), harms),
        Table("The same for accuracy", ("Run", BL, AMC_T), accuracies),
    ]
    if len(under_attack) > len(changes):
        tables.append(Table("The same under each attack", ("Run", "Attack", "harm", "accuracy"), under_attack))
    return tables
