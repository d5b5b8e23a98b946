"""The pages of an audit and of a comparison."""

from collections.abc import Sequence

from modbias.evaluation.comparing import ComparedRun
from modbias.evaluation.conditions import CONDITIONS
from modbias.evaluation.folder import RunRecord
from modbias.evaluation.metrics.core import Metrics
from modbias.evaluation.metrics.summary import Summary
from modbias.evaluation.report import attacks, harm, words
from modbias.evaluation.report.fixes import flag_sentence, next_step
from modbias.evaluation.report.gallery import Gallery
from modbias.evaluation.report.notes import audit_notes, comparison_notes
from modbias.mitigations.variants import PLAIN, with_own
from modbias.reporting.html import renderer

# With the gallery's limits, these keep the page under 5 MB for any run. summary.json holds the rest.
MAX_LABELS = 60
MAX_SKIPPED = 50

render = renderer("modbias.evaluation.report", attacks=attacks, harm=harm, words=words, conditions=CONDITIONS)


def report_page(run: RunRecord, summary: Summary, gallery: Gallery) -> str:
    plain = summary.variants[PLAIN]
    breakdowns = words.breakdowns(plain) | ({} if run.data.truth == "caption" else {"label": plain.labels})
    return render(
        "report.html",
        run=run,
        summary=summary,
        plain=plain,
        notes=list(audit_notes(run, summary)),
        changes={name: metrics.change for name, metrics in summary.variants.items() if name != PLAIN},
        wording=with_own(run.settings.mitigate),
        breakdowns={title: (_commonest(parts), len(parts)) for title, parts in breakdowns.items()},
        skipped=summary.skipped[:MAX_SKIPPED],
        gallery=gallery,
        flag=flag_sentence(summary.conflict_flag),
        next_step=next_step(run, summary, is_shared=True),
    )


def comparison_page(runs: Sequence[ComparedRun]) -> str:
    entries = {
        run.name if variant == PLAIN else f"{run.name} + {variant}": metrics
        for run in runs
        for variant, metrics in run.variants.items()
    }
    changes = {run.name: run.change for run in runs[1:]}
    tried = {name: attack for run in runs for name, attack in run.run.protocol.attacks.items()}
    notes = list(comparison_notes(runs))
    return render("comparison.html", runs=runs, entries=entries, changes=changes, tried=tried, notes=notes)


def _commonest(parts: dict[str, Metrics]) -> dict[str, Metrics]:
    return dict(sorted(sorted(parts.items(), key=lambda entry: -entry[1].n)[:MAX_LABELS]))
