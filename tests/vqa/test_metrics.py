import json
import pickle

import numpy as np
import pytest

from modbias import InputError, vqa
from modbias.vqa.data.corpus import QuestionFiles
from modbias.vqa.metrics import control_scores
from modbias.vqa.task import VqaTask
from tests.vqa.made_up import question, records, write, write_pair, write_tsv


def test_a_study_pairs_its_rows_and_reuses_its_runs(shapes, tmp_path, train, monkeypatch):
    options = {"out": tmp_path / "study", "epochs": 2, "width": 16, "progress": False, "seed": [0, 1]}
    study = vqa.study(shapes, method=["gge+lmh", "plain"], backbone=["updn", "san"], **options)
    singles = [train(shapes, f"single-{seed}", method="lmh+gge", seed=seed).summary for seed in (0, 1)]
    debiased, plain, *_ = study.findings.rows
    assert (debiased.method, debiased.baseline, plain.change, study.findings.level) == ("lmh+gge", "plain", {}, 0.975)
    assert debiased.shifted.value == pytest.approx(np.mean([each["test"]["all"] for each in singles]))
    assert debiased.change["shifted"].value == pytest.approx(debiased.shifted.value - plain.shifted.value)
    assert [row["method"] for row in study.summary["controls"]] == ["prior-only", "inverted-prior", "runner-up"]
    monkeypatch.delattr(VqaTask, "losses")
    smaller = vqa.study(shapes, method="plain", **options)
    assert (smaller.findings.rows, "6 more runs in this folder" in repr(smaller)) == ([plain], True)


def test_the_mean_of_the_shortcut_sets_is_unweighted(shapes, tmp_path, train):
    data = vqa.split(shapes, out=tmp_path / "vs", kind="shortcuts").folder
    run = train(data)
    scores = vqa.score(run.folder / "test_results.json", annotations=data / "test_annotations.json")
    *sets, mean = run.summary["ood"].values()
    assert run.summary["ood"] == pytest.approx(scores["ood"])
    assert mean == pytest.approx(np.mean([each for each in sets if each is not None]))
    assert run.findings.rows[0].in_distribution.value == run.summary["test"]["all"]


def test_grounding_from_hint_files(tmp_path, train):
    data = write_pair(tmp_path / "data", records(200))
    rows = write_tsv(data / "features.tsv", range(100)).read_text().splitlines()
    hints = {
        int(each.id): np.linspace(0, 1, int(rows[int(each.image)].split("\t")[3]))
        for each in QuestionFiles(data).pooled()
    }
    with pytest.raises(InputError, match="hint needs hints"):
        train(data, method="hint")
    (tmp_path / "hints.pkl").write_bytes(pickle.dumps(hints))
    run = train(data, method="hint", hints=tmp_path / "hints.pkl")
    rows = [json.loads(line) for line in (run.folder / "predictions.jsonl").read_text().splitlines()]
    right, wrong = (
        100 * np.mean([row["grounding"] for row in rows if row["part"] == "test" and (row["score"] >= 0.6) == side])
        for side in (True, False)
    )
    assert right > 0
    assert 0 < (grounding := run.summary["grounding"]).pop("hits") <= 100
    assert grounding == pytest.approx({"CGR": right, "CGW": wrong, "CGD": right - wrong})
    assert "Grounding, from hint files" in repr(run)
    with pytest.raises(InputError, match="a number for each of its"):
        train(data, "other", hints=write(tmp_path / "hints.json", {"0": [1] * 36}))


def test_the_controls_follow_and_invert_the_training_prior():
    train = [question("yes")] * 80 + [question("no")] * 20 + [question("left")]
    scores = control_scores(train, [question("yes"), question("no"), question("yes", kind="new")], "official")
    assert scores["prior-only"] == [1, 0, 1]
    assert scores["inverted-prior"] == pytest.approx([0.2, 0.8, 0.2])
    assert scores["runner-up"] == [0, 1, 0]
    skewed = [question("yes")] * 99 + [question("no")]
    assert control_scores(skewed, [question("no")], "official")["inverted-prior"] == pytest.approx([0.99])
