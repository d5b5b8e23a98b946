"""The commands on a GPU, beside a float32 CPU. They run in bfloat16 on the CPU too, so no machine skips them all."""

import json

import pytest

import modbias
from tests import tiny_models
from tests.colours import read_rows

CLI = "from modbias import cli; cli.main()"
CUDA = [pytest.param("cuda", dtype, marks=pytest.mark.cuda) for dtype in ("float32", "bfloat16", "float16")]

pytestmark = pytest.mark.parametrize(("device", "dtype"), [("cpu", "bfloat16"), *CUDA])


@pytest.fixture(scope="module")
def gpu_count():
    return {}


@pytest.fixture
def command(python, gpu_count, device, dtype):
    if device == "cuda":
        if not gpu_count:
            gpu_count["cuda"] = int(python("import torch; print(torch.cuda.device_count())", gpus=True).stdout)
        if not gpu_count["cuda"]:
            pytest.skip("needs a CUDA device")

    def command(*arguments):
        done = python(CLI, *arguments, f"--device={device}", f"--dtype={dtype}", "--out=out", gpus=device == "cuda")
        assert done.returncode == 0, done.stderr

    return command


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.save(tmp_path_factory.mktemp("llava"))


def test_an_audit_gives_the_probabilities_of_the_cpu(command, run, colours, model, tmp_path, device, dtype):
    command("audit", colours, "--model", model, "--limit=4")
    there, here = modbias.AuditResult.open(tmp_path / "out"), run(colours, model, limit=4)
    assert (there.run.model["device"].partition(":")[0], there.run.model["dtype"]) == (device, dtype)
    for one, other in zip(there.predictions(), here.predictions(), strict=True):
        assert one.probs == pytest.approx(other.probs, abs=1e-3 if dtype == "float32" else 0.05)


def test_answers_in_words_are_those_of_the_cpu(command, run, colours, model, tmp_path, dtype):
    command("audit", colours, "--model", model, "--limit=2", "--answers=open", "--attack=caption")
    there = modbias.AuditResult.open(tmp_path / "out")
    here = run(colours, model, limit=2, answers="open", attack="caption")
    assert there.run.model["engine"] == "tree"
    # A random model's choices are close, so rounding soon sends a reply another way.
    same = [a.reply[:2] == b.reply[:2] for a, b in zip(there.predictions(), here.predictions(), strict=True)]
    assert sum(same) >= len(same) * (1 if dtype == "float32" else 0.5)


def test_training_gives_the_losses_of_the_cpu(command, colours, model, tmp_path, device, dtype):
    command("train", colours, "--model", model, "--mix=conflict", "--steps=3")
    there = modbias.TrainedModel.open(tmp_path / "out").record
    here = modbias.train(colours, model=model, mix="conflict", steps=3, out=tmp_path / "cpu", progress=False).record
    assert (there.device, there.dtype) == (device, dtype)
    assert there.losses == pytest.approx(here.losses, rel=0.05)


def test_a_classifier_learns(command, tmp_path, device, dtype):
    shapes = modbias.vqa.generate(out=tmp_path / "shapes", questions=120).folder
    command("vqa", "train", shapes, "--epochs=8", "--width=16")
    record = json.loads((tmp_path / "out" / "training.json").read_text())
    assert (record["device"], record["dtype"]) == (device, dtype)
    assert record["curve"][-1]["loss"] < record["curve"][0]["loss"]
    assert len(read_rows(tmp_path / "out" / "predictions.jsonl")) == 24 + 60
