"""Whole runs: the protocol, the files, resuming, and several processes."""

import json
import shutil
import signal

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from modbias import InputError, vqa
from modbias.vqa.data.corpus import QuestionFiles
from modbias.vqa.folder import STATE, VqaRunFolder
from modbias.vqa.task import VqaTask
from tests.processes import WATCHED_CLI
from tests.vqa.made_up import records, tsv_row, write, write_pair


def weights(folder):
    return (folder / "model/model.safetensors").read_bytes()


def answers(run, part="test"):
    return json.loads((run.folder / f"{part}_results.json").read_text())


@pytest.mark.slow
def test_without_a_shortcut_a_model_learns_to_look(tmp_path, train):
    data = vqa.generate(out=tmp_path / "data", questions=1200, strength=0).folder
    run = train(data, epochs=12, width=48, batch_size=32)
    assert run.summary["test"]["other"] > run.summary["controls"]["prior-only"]["test"]["other"] + 20


def test_the_files_of_a_run_agree_with_each_other(shapes, train):
    run = train(shapes, method="cf-vqa")
    for part in ("test", "validation"):
        scores = vqa.score(run.folder / f"{part}_results.json", annotations=shapes / f"{part}_annotations.json")
        assert list(run.summary[part]) == ["all", "yes/no", "number", "other"]
        assert run.summary[part] == pytest.approx(scores)
    assert {path.suffix for path in run.folder.rglob("*.*") if path.name[0] != "."} == {
        ".json",
        ".jsonl",
        ".safetensors",
        ".html",
    }
    classifier = vqa.Classifier(run.folder)
    asked = [
        classifier.ask(shapes / f"images/{each.image}.png", each.text) for each in QuestionFiles(shapes).corpus().test
    ]
    assert [each.answer for each in asked] == [row["answer"] for row in answers(run)]


@pytest.mark.parametrize("method", ["cod", "cod-released", "lmh+gge+css+cod"])
def test_no_label_outside_training_reaches_a_weight_or_a_prediction(shapes, tmp_path, train, method):
    data = shutil.copytree(shapes, tmp_path / "data")
    for part in ("validation", "test"):
        notes = json.loads((data / f"{part}_annotations.json").read_text())["annotations"]
        wrong = {"answers": ["star"], "multiple_choice_answer": "star", "question_type": "what", "answer_type": "other"}
        write(data / f"{part}_annotations.json", [note | wrong for note in notes])
    true, false = train(shapes, "true", method=method), train(data, "false", method=method)
    assert weights(true.folder) == weights(false.folder)
    assert answers(true) == answers(false)
    assert false.summary["test"] == {"all": 0, "yes/no": None, "number": None, "other": 0}


def test_a_finished_run_is_measured_again_without_training(tmp_path, train, monkeypatch):
    data = write_pair(tmp_path / "data", records(80))
    (data / "features.tsv").write_text("".join(tsv_row(image, np.eye(2)) for image in range(40)))
    first = train(data).summary
    monkeypatch.delattr(VqaTask, "losses")
    again = train(
        data, metric="vqa-vs", hints=write(tmp_path / "hints.json", {n: [0.5, 0.5] for n in range(80)})
    ).summary
    assert (first["grounding"], again["grounding"]["hits"], again["metric"]) == (None, 100, "vqa-vs")
    assert again["test"] == first["test"]


def test_mixed_precision_and_full_precision_can_follow_each_other(shapes, train):
    state = torch.get_rng_state()
    runs = [train(shapes, f"run-{n}", dtype=dtype) for n, dtype in enumerate([None, "bfloat16", None])]
    assert weights(runs[0].folder) == weights(runs[2].folder) != weights(runs[1].folder)
    assert torch.equal(torch.get_rng_state(), state)


def test_another_runs_folder_is_left_alone(shapes, tmp_path, train):
    before = weights(train(shapes).folder)
    for options, message in (
        ({"method": "rubi"}, "its method"),
        ({"epochs": 3}, "its epochs"),
        ({"out": "."}, "not a VQA run"),
    ):
        with pytest.raises(InputError, match=message):
            train(shapes, **options)
    with pytest.raises(InputError, match="its questions"):
        train(vqa.split(shapes, out=tmp_path / "other").folder)
    with VqaRunFolder(tmp_path / "run").claim(), pytest.raises(InputError, match="Another VQA run is writing"):
        train(shapes)
    assert weights(tmp_path / "run") == before
    shutil.rmtree(tmp_path / "run/model")
    with pytest.raises(InputError, match="its seed"):
        train(shapes, seed=1)


def test_a_loss_that_is_not_finite_ends_the_run_and_keeps_the_last_state(shapes, tmp_path, train, monkeypatch):
    losses = VqaTask.losses
    monkeypatch.setattr(
        VqaTask, "losses", lambda self, batch, done: (each / (done < 0.5) for each in losses(self, batch, done))
    )
    with pytest.raises(InputError, match="stopped being finite at step 3"):
        train(shapes)
    assert all(each.isfinite().all() for each in load_file(tmp_path / "run" / STATE).values())


def test_a_killed_run_resumes_to_the_same_weights(shapes, tmp_path, python):
    command = (
        WATCHED_CLI,
        "vqa",
        "train",
        shapes,
        "--method=gge-iter+css+cod",
        "--epochs=3",
        "--batch-size=30",
        "--select=validation",
    )
    assert python(*command, "--out=run", die_at=6).returncode == -signal.SIGKILL
    assert python(*command, "--out=run").returncode == 0
    assert (tmp_path / "steps-0").read_text().split() == list(map(str, [*range(6), *range(5, 12)]))
    python(*command, "--out=whole")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")
    assert VqaRunFolder(tmp_path / "run").read_record().curve == VqaRunFolder(tmp_path / "whole").read_record().curve


def test_two_processes_share_each_batch_and_resume(shapes, tmp_path, python):
    command = (
        WATCHED_CLI,
        "vqa",
        "train",
        shapes,
        "--method=hint+cod-released",
        "--epochs=2",
        "--batch-size=30",
        "--out=run",
    )
    assert python(*command, processes=2, die_at=5).returncode != 0
    done = python(*command, processes=2)
    assert (done.returncode, done.stdout.count("Report:")) == (0, 1), done.stderr
    assert set((tmp_path / "sizes-1").read_text().split()) == {"15"}
    assert (tmp_path / "steps-0").read_text().split().count("0") == 1
    assert (tmp_path / "weights-0").read_text() == (tmp_path / "weights-1").read_text()
    assert VqaRunFolder(tmp_path / "run").read_record().processes == 2
    rescored = python(*command, "--metric=vqa-vs", processes=2)
    assert (rescored.returncode, rescored.stdout.count("VQA-VS's min")) == (0, 1), rescored.stderr
    refused = python(*command, "--seed=1", processes=2)
    assert (refused.returncode != 0, refused.stderr.count("differs in its seed")) == (True, 1)
