import re
from pathlib import Path

from click.testing import CliRunner

from benchmarks.grader import main

PAGE = Path(__file__).parents[3] / "docs" / "results" / "grader.md"


def test_the_docs_hold_the_figures_that_the_benchmark_prints(shared_data):
    printed = CliRunner().invoke(main, [str(shared_data / "words_or_vision")], catch_exceptions=False).output
    rows = re.findall(r"^\|[^|]+(\|.*\d.*)$", printed, re.MULTILINE)
    page = PAGE.read_text(encoding="utf-8").replace("**", "").replace("| |", "|  |")
    assert len(rows) == 12
    assert [row for row in rows if row not in page] == []
