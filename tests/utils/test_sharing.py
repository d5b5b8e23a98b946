"""What modbias writes can be handed on: others can read the files, and the cards are plain text."""

import os
import shutil
import stat

import pytest

import modbias
from modbias import vqa
from modbias.finetuning.record import TrainingFolder
from tests import tiny_models
from tests.colours import write_colour_data

pytestmark = pytest.mark.slow  # each trains a model

QUICK = {"steps": 1, "limit": 8, "mix": "conflict", "progress": False}
ODD = "a\x1b[31m\x07\x9b\u202e\nb"


@pytest.fixture
def umask():
    before = os.umask(0o027)
    yield
    os.umask(before)


def test_every_file_gets_the_mode_that_the_umask_gives(colours, parts, tmp_path, monkeypatch, umask):
    monkeypatch.setenv("MODBIAS_CACHE", str((out := tmp_path / "out") / "cache"))
    write = TrainingFolder.write_record

    def keep_state(folder, record):
        write(folder, record)
        shutil.copytree(folder.path, out / "unfinished", dirs_exist_ok=True)

    monkeypatch.setattr(TrainingFolder, "write_record", keep_state)
    modbias.train(colours, out=out / "model", fusion="cross-attention", **parts, **QUICK)
    shapes = vqa.generate(out=out / "shapes", questions=120).folder
    vqa.train(shapes, out=out / "vqa", epochs=1, width=16, progress=False)
    files = [path for path in out.rglob("*") if path.is_file()]
    names = {f"{name}.safetensors" for name in ("adapter_model", "fusion", "model", "state")} | {"features.f32"}
    assert names <= {path.name for path in files}
    assert [path for path in files if stat.S_IMODE(path.stat().st_mode) != 0o640] == []


def test_no_control_character_reaches_a_card(tmp_path, encoder):
    data = write_colour_data(tmp_path / ODD, 48)
    data = data.rename(data.with_stem(ODD))
    model = tiny_models.save(tmp_path / f"model {ODD}")
    modbias.conflicts(data, out=tmp_path / "pairs", encoder=encoder, progress=False)
    modbias.train(data, model=model, out=tmp_path / "trained", **QUICK)
    for folder in ("pairs", "trained"):
        card = (tmp_path / folder / "README.md").read_text()
        assert "a [31m b" in card
        assert card.replace("\n", "").isprintable()
