"""No command takes a folder for its own because of a file's name."""

import json

import pytest

import modbias
from modbias import InputError, vqa
from tests import tiny_models
from tests.colours import Follows


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return vqa.generate(out=tmp_path_factory.mktemp("data") / "shapes", questions=120).folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.save(tmp_path_factory.mktemp("models") / "llava", tiny_models.llava)


@pytest.mark.parametrize("command", ["audit", "conflicts", "train", "study", "vqa train", "vqa study", "vqa split"])
def test_files_with_a_commands_names_are_left_alone(command, colours, shapes, model, encoder, tmp_path):
    (out := tmp_path / "theirs").mkdir()
    text = json.dumps({"format": 1, "rows": []})
    files = {out / name: text for name in ("run.json", "study.json", "summary.json", "training.json", "report.html")}
    for file in files:
        file.write_text(text)
    small = {"epochs": 1, "width": 16}
    start = {
        "audit": lambda: modbias.audit(colours, model=Follows(), out=out),
        "conflicts": lambda: modbias.conflicts(colours, encoder=encoder, out=out),
        "train": lambda: modbias.train(colours, model=model, steps=1, out=out),
        "study": lambda: modbias.study(colours, colours, model=model, arm="mlp-conflict", steps=1, out=out),
        "vqa train": lambda: vqa.train(shapes, out=out, **small),
        "vqa study": lambda: vqa.study(shapes, out=out, **small),
        "vqa split": lambda: vqa.split(shapes, out=out),
    }
    with pytest.raises(InputError, match="exists and is not a"):
        start[command]()
    assert {file: file.read_text() for file in out.iterdir()} == files
