"""`modbias compare`."""

from dataclasses import dataclass
from pathlib import Path

from modbias.evaluation.comparing import ComparedRun, Comparison, compare_runs
from modbias.evaluation.config import COMPARISON
from modbias.evaluation.report.page import comparison_page
from modbias.evaluation.report.text import comparison_report
from modbias.evaluation.result import AuditResult
from modbias.reporting.result import Result
from modbias.reporting.terminal import TextReport
from modbias.utils.config import user_path
from modbias.utils.errors import InputError
from modbias.utils.folders import find_stored
from modbias.utils.storage import write_atomically

PAGE = "comparison.html"
FIGURES = "comparison.json"

Run = str | Path | AuditResult


@dataclass(frozen=True, repr=False)
class ComparisonResult(Result):
    """Runs side by side: `runs` as in comparison.json, and the path of the page."""

    runs: list[ComparedRun]
    report: Path

    def _footer(self) -> str:
        return f"Report: {self.report}"

    def _describe(self) -> TextReport:
        return comparison_report(self.runs)


def compare(*runs: Run | list[Run], out: str | Path | None = None) -> ComparisonResult:
    """Put runs on the same items side by side, and pair each with the first.

    Args:
        runs: Results of `audit` or their folders, one by one or in a list.
        out: Where to write the page and its figures. By default, runs/comparison.
    """
    listed = [run for given in runs for run in (given if isinstance(given, list | tuple) else [given])]
    comparison = compare_runs([run.folder if isinstance(run, AuditResult) else user_path(run) for run in listed])
    folder = user_path(out or COMPARISON)
    if not _is_free(folder):
        raise InputError(
            f"{folder} is a file, or holds a {PAGE} or {FIGURES} of another kind. Give --out another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / FIGURES, comparison.model_dump_json(indent=1))
    write_atomically(folder / PAGE, comparison_page(comparison.runs))
    return ComparisonResult(comparison.runs, folder / PAGE)


def _is_free(folder: Path) -> bool:
    """Tell whether the folder can be written to. An earlier comparison may be replaced: its runs make it again."""
    if not (folder / FIGURES).exists():
        return not folder.is_file() and not (folder / PAGE).exists()
    return bool(find_stored(Comparison, folder / FIGURES))
