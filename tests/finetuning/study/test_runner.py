"""`modbias study`, from its arms to its report."""

import json
from xml.etree import ElementTree

import pytest

import modbias
from modbias import InputError
from modbias.finetuning.study.config import ARMS
from modbias.training.trainer import Trainer
from tests.colours import read_rows, write_manifest


@pytest.mark.slow
def test_a_study_is_the_mean_of_its_audits_and_resumes(colours, tiny, parts, encoder, tmp_path, monkeypatch):
    rows = read_rows(colours)
    test_data = write_manifest(colours.with_name("test.jsonl"), rows[40:44])
    options = {"model": tiny(), "steps": 2, "audit_seed": (0, 1), "audit_choices": 2, "progress": False, **parts}
    options["encoder"] = encoder
    result = modbias.study(write_manifest(colours, rows[:40]), test_data, out=tmp_path / "study", **options)
    found = {row.name: row for row in result.study.rows}
    assert len(found) == 1 + 11 + 13
    assert list(result.study.ranking) == ["matching", "conflict"]
    audits = [modbias.AuditResult.open(tmp_path / f"study/audits/ivtp-matching/seed-{seed}") for seed in (0, 1)]
    row, control = found["ivtp-matching"], found["mlp-conflict"]
    assert row.figures["lean"].high == pytest.approx(sum(audit.plain.lean.high for audit in audits) / 2)
    assert row.from_control["BL"].value == pytest.approx(row.figures["BL"].value - control.figures["BL"].value)
    assert (row.trained_on, row.seconds > 0, found["contrast"].seconds, control.from_control) == (0, True, None, None)
    assert len(ElementTree.parse(result.folder / "figure3.svg").findall("{*}rect")) == 1 + 3 + 3 * len(found)
    grpo = modbias.TrainedModel.open(tmp_path / "study/models/grpo").record
    assert (grpo.steps, found["grpo"].seconds) == (1, control.seconds + grpo.seconds)
    assert -grpo.curve[0].validation == pytest.approx(control.held_out_loss, abs=1e-5)
    assert {name for name in ARMS if found[name].held_out_loss is None} == {"mlp-even", "assembled"}
    assert "thesis's ranking" in repr(result)
    assert json.loads((result.folder / "study.json").read_text())["format"] == 1

    monkeypatch.setattr(Trainer, "step", None)
    again = modbias.study(colours, test_data, out=tmp_path / "study", arm="mlp-even", **options)
    assert again.study == result.study
    with pytest.raises(InputError, match="does not exist"):
        modbias.study(colours, tmp_path / "absent", out=tmp_path / "other", **options)


def test_a_study_names_an_arm_that_cannot_take_a_data_set(colours, tiny, encoder, tmp_path):
    pairs = modbias.conflicts(colours, out=tmp_path / "pairs", test=0, encoder=encoder, progress=False)
    with pytest.raises(InputError, match="The arm hard-conflicts"):
        modbias.study(pairs, colours, out=tmp_path / "study", model=tiny(), arm=["ot", "hard-conflicts"])


def test_asking_for_grpo_trains_the_control_first(colours, tiny, encoder, tmp_path):
    options = {"model": tiny(), "encoder": encoder, "steps": 1, "limit": 8, "progress": False}
    audits = {"audit_seed": 0, "audit_limit": 2, "audit_choices": 2}
    result = modbias.study(colours, colours, out=tmp_path / "study", arm="grpo", **options, **audits)
    control, grpo = result.study.rows[-2:]
    assert (control.name, grpo.name, control.from_control) == ("mlp-conflict", "grpo", None)
    assert grpo.seconds > control.seconds
    assert "Change from mlp-conflict" in repr(result) and "Change from mlp-conflict" in result.report.read_text()
