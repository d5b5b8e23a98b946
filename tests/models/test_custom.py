import sys

import pytest

from modbias import Verdict

OWN_SCORER = """
from pathlib import Path
from tests import colours

def build():
    return colours.Follows(getattr(colours, Path("weights").read_text()))
"""


@pytest.mark.parametrize("name", ["mine:build", "./mine.py:build"])
def test_a_scorer_from_a_module_is_asked_afresh_unless_told_to_reuse(run, colours, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    sys.modules.pop("mine", None)
    (tmp_path / "mine.py").write_text(OWN_SCORER)

    def audit(weights, reuse=False):
        (tmp_path / "weights").write_text(weights)
        result = run(colours, name, reuse=reuse)
        return result.verdict, result.run.queries_asked > 0

    assert [audit("read"), audit("read", reuse=True), audit("seen")] == [
        (Verdict.TEXT, True),
        (Verdict.TEXT, False),
        (Verdict.VISION, True),
    ]


def test_two_files_of_one_name_are_two_scorers(run, colours, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    verdicts = []
    for sense in ("seen", "read"):
        (tmp_path / sense).mkdir()
        (tmp_path / sense / "select.py").write_text(f"from tests.colours import *\nscorer = Follows({sense})")
        verdicts.append(run(colours, f"{tmp_path / sense}/select.py:scorer").verdict)
    assert verdicts == [Verdict.VISION, Verdict.TEXT]
