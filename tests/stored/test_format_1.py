"""What the first release wrote still opens, whole. write.py made the archive with that release."""

import json
import tarfile
from pathlib import Path

import pytest

import modbias
from modbias import vqa
from modbias.evaluation.comparing import Comparison
from modbias.finetuning.study.metrics import Study
from modbias.models.hf.origins import find_origin
from tests.colours import Follows, Weighs, read_rows, seen
from tests.stored.write import ASKED, FUSIONS, QUIET


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format-1.tar.gz")) as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def saved(path):
    return json.loads(Path(path).read_bytes())


def assert_whole(opened, written):
    """A later release may add fields, and must keep every one that was written."""
    opened = opened.model_dump(mode="json") if hasattr(opened, "model_dump") else opened
    if isinstance(written, dict):
        for name, value in written.items():
            assert_whole(opened[name], value)
    elif isinstance(written, list):
        for one, other in zip(opened, written, strict=True):
            assert_whole(one, other)
    else:
        assert opened == written


def test_a_run_folder_opens():
    result = modbias.AuditResult.open("run")
    assert_whole(result.run, saved("run/run.json"))
    assert_whole(result.summary, saved("run/summary.json"))
    assert_whole(list(result.predictions()), read_rows(Path("run/predictions.jsonl")))
    assert (result.plain.harm.value, result.variants["contrast"].change.harm.value) == (100, -100)
    assert "leans on text" in repr(result) and "leans on text" in result._repr_html_()


def test_a_run_folder_takes_a_new_audit_and_keeps_its_results():
    before = saved("run/summary.json")
    modbias.audit("data", model=Follows(seen), out="run", **QUIET)
    assert_whole(modbias.AuditResult.open("run/earlier/1").summary, before)


def test_a_comparison_opens_and_its_runs_pair_with_new_ones():
    written = saved("comparison/comparison.json")
    assert_whole(Comparison.model_validate(written), written)
    assert_whole(modbias.compare("run", "other-run", out="comparison").runs, written["runs"])
    new = modbias.audit("data", model=Weighs(2, 3), out="new", **QUIET)
    assert modbias.compare("run", new, out="comparison").runs[1].change.lean.value == 0


def test_a_conflict_set_opens_and_is_audited():
    pairs = modbias.ConflictSet.open("pairs")
    assert_whole(pairs.record, saved("pairs/modbias-conflicts.json"))
    result = modbias.audit(pairs, model=Follows(seen), out="new", **QUIET)
    assert {row.item for row in result.predictions()} == {row["id"] for row in read_rows(Path("pairs/test.jsonl"))}


@pytest.mark.parametrize("fusion", FUSIONS)
def test_a_trained_model_opens_and_answers_as_it_did(fusion):
    assert_whole(modbias.TrainedModel.open(fusion).record, saved(f"{fusion}/training.json"))
    answer = modbias.ask("data/0.png", model=fusion, device="cpu", **ASKED, **QUIET)
    assert answer.probs == pytest.approx(saved("answers.json")[fusion], abs=1e-4)


def test_a_trained_model_is_exported_and_answers_as_it_did():
    exported = modbias.export("mlp", out="exported", **QUIET)
    answer = modbias.ask("data/0.png", model=exported, device="cpu", **ASKED, **QUIET)
    assert answer.probs == pytest.approx(saved("answers.json")["mlp"], abs=1e-4)


def test_an_audit_goes_on_the_card_of_an_export():
    model, run = "study/models/mlp-conflict", Path("study/audits/mlp-conflict/seed-0")
    record = saved(run / "run.json")
    record["model"]["revision"] = find_origin(model).revision  # write.py edited the adapter's config after the audit
    (run / "run.json").write_text(json.dumps(record))
    exported = modbias.export(model, out="exported", audit=run, **QUIET)
    assert "\n| caption | 4 |" in (exported.folder / "README.md").read_text(encoding="utf-8")


@pytest.mark.network
def test_a_study_opens_and_goes_on_without_training_again():
    written, weights = saved("study/study.json"), Path("study/models/mlp-conflict/adapter_model.safetensors")
    assert_whole(Study.model_validate(written), written)
    changed = weights.stat().st_mtime_ns
    recipe = {"model": "base", "steps": 3, "rank": 2, "learning_rate": 0.01, "device": "cpu"} | QUIET
    again = modbias.study("data", "data", out="study", arm="mlp-conflict", audit_seed=0, audit_limit=4, **recipe)
    newer = ("verify", "drop-and-calibrate")  # fixes that its audit of the untrained model now tries too
    assert [row.name for row in again.study.rows if row.name not in newer] == [row["name"] for row in written["rows"]]
    assert weights.stat().st_mtime_ns == changed


def test_a_vqa_split_and_run_open():
    written = saved("vqa-run/summary.json")
    assert_whole(vqa.train("vqa-split", out="vqa-run", epochs=2, width=8, **QUIET).summary, written)
    answer = vqa.ask("vqa-run", "shapes/images/1.png", "Is there a star?", device="cpu")
    assert answer.ranked == pytest.approx(saved("answers.json")["vqa"], abs=1e-4)
