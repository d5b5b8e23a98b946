import inspect
import json
import shlex
import sys
from contextlib import suppress

import pytest
from PIL import Image

from modbias import cli, vqa


@pytest.fixture
def command(tmp_path, shapes, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shapes").symlink_to(shapes)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["modbias", "vqa", *shlex.split(line)])
        capfd.readouterr()
        code = 0
        try:
            cli.main()
        except SystemExit as stop:
            code = stop.code
        return code, *capfd.readouterr()

    return command


def test_from_a_split_to_an_answer(command, tmp_path):
    assert "Answer priors moved" in command("split shapes --out cp")[1]
    code, output, errors = command("train cp --method lmh+gge+cod --epochs 2 --no-progress")
    run = "runs/cp-updn-lmh+gge+cod-seed0"
    assert (code, errors, output.splitlines()[-1]) == (0, "", f"Report: {run}/report.html")
    assert all(words in output for words in ("Shifted test", "In distribution", "prior-only", "inverted-prior"))
    scores = json.loads(command(f"score {run}/test_results.json --annotations cp/test_annotations.json --json")[1])
    assert scores == pytest.approx(json.loads((tmp_path / run / "summary.json").read_text())["test"])
    ask = f"ask {run} shapes/images/3.png 'Is there a star?' --attention look.png"
    assert command(ask)[1].splitlines()[0] in vqa.Classifier(run).config.answers
    assert Image.open("look.png").size == (144, 144)
    assert "Name a new" in command(ask)[2]


@pytest.mark.parametrize("name", cli.vqa.vqa.commands)
def test_a_command_and_its_function_have_the_same_options(name):
    parameters = inspect.signature(getattr(vqa, name)).parameters
    options = {option.name: option for option in cli.vqa.vqa.commands[name].params if option.name != "as_json"}
    assert options.keys() == parameters.keys()
    for option in options.values():
        with suppress(TypeError):  # click's mark for no default cannot be written as JSON
            assert json.dumps(option.default) == json.dumps(parameters[option.name].default)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train nowhere", "nowhere does not exist"),
        ("train shapes/images", "holds no VQA questions"),
        ("train shapes --method lmh+magic", "--method cannot be 'magic'. Choose from plain, rubi"),
        ("train shapes --method rubi+lmh", "rubi and lmh do not combine"),
        ("train shapes --backbone bert", "Choose from updn, san"),
        ("train shapes --epochs 0", "--epochs cannot be 0"),
        ("train shapes --learning-rate nan", "--learning-rate cannot be nan"),
        ("train shapes --select test", "'last' or 'validation'"),
        ("train shapes --features shapes", "holds no bottom-up features"),
        ("train shapes --hints nowhere.pkl", "is not a file"),
        ("train shapes --hints shapes/test_questions.json", "photos are cut into a grid"),
        ("study shapes --backbone updn --backbone lxmert --lxmert ./shapes", "LXMERT's weights did not load"),
        ("train shapes --lxmert random", "goes with --backbone lxmert"),
        ("train shapes --vision ./nowhere", "is not a folder"),
        ("train shapes --device cuda:99", "--device cannot be"),
        ("train shapes --device cpu --dtype float16", "needs a CUDA device"),
        ("train shapes --out shapes", "not a VQA run folder"),
        ("study shapes --method plain --method nope", "--method cannot be 'nope'"),
        ("split shapes --out x --kind random", "'changing-prior' or 'shortcuts'"),
        ("generate --out x --strength 2", "--strength cannot be 2"),
        ("score nowhere.json --annotations shapes/test_annotations.json", "is not a file"),
        ("score shapes/test_questions.json --annotations shapes/test_annotations.json", "holds no results"),
        ("ask shapes shapes/images/1.png Why?", "holds no trained model"),
    ],
)
def test_wrong_input_gives_one_line_and_leaves_nothing(command, tmp_path, line, message):
    code, output, errors = command(line)
    assert (code, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert not list(tmp_path.glob("runs/*"))
