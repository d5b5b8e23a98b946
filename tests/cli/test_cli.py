import inspect
import subprocess
import sys

import pytest
from transformers import GPT2Config

import modbias
from modbias import cli
from tests.tiny_models import llava


def python(*arguments, cwd=None):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)


@pytest.mark.network
def test_a_first_run_says_the_harm_then_the_table_then_the_report(tmp_path):
    done = python("-m", "modbias", "audit", "--limit", 2, cwd=tmp_path)
    lines = done.stdout.splitlines()
    assert done.returncode == 0
    assert "a wrong caption costs" in lines[0].lower()
    assert {"harm", "BL", "TB", "VB", "AMC-T", "AMC-V", "BLIND", "TBI", "VBI", "MRS", "lean"} <= {
        x.split(" ")[0] for x in lines
    }
    assert "a first look" in done.stdout
    assert (tmp_path / lines[-1].removeprefix("Report: ")).is_file()
    assert all(
        line.startswith(("Loading", "Requests to make", "Asking")) for line in done.stderr.splitlines() if line.strip()
    )


def test_help_loads_nothing_heavy():
    imports = python("-X", "importtime", "-m", "modbias", "audit", "--help").stderr
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "click" in loaded
    assert loaded.isdisjoint({"torch", "transformers", "numpy", "av", "PIL", "jinja2"})


COMMANDS = [(modbias, cli.cli, name) for name in ("audit", "ask", "conflicts", "train", "study")]
COMMANDS += [(modbias.vqa, cli.cli.commands["vqa"], name) for name in cli.cli.commands["vqa"].commands]


@pytest.mark.parametrize(("package", "group", "name"), COMMANDS)
def test_the_command_and_the_function_have_the_same_documented_options(package, group, name):
    function = getattr(package, name)
    parameters = inspect.signature(function).parameters
    assert {each.name for each in group.commands[name].params} - {"as_json"} == set(parameters) - {
        "processor",
        "template",
    }
    assert all(f"\n    {each}: " in function.__doc__ for each in parameters)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "nowhere does not exist"),
        ("data --column caption=text", "has no column 'text'"),
        ("data --column caption", "FIELD=NAME"),
        ("--limt 3", "'--limit'"),
        ("--limit many", "not a valid integer"),
        ("--limit 1", "--limit cannot be 1"),
        ("--frames 1000", "less than or equal to 64"),
        ("--layout movie", "'frames' or 'video'"),
        ("--choices 4 --orders 5", "only 4 rotations"),
        ("--mitigate pray", "Choose from prompt-equal"),
        ("--model ./nowhere", "is not a folder"),
        ("--model data", "holds no config.json"),
        ("--model text-only", "does not answer questions about images"),
        ("--model no-weights --out data", "not a run folder"),
        ("data --task questions", "--task applies to MMWorld"),
        ("data --media-dir nowhere", "is not a folder"),
        ("--max-text-lean 500", "less than or equal to 100"),
        ("--model no-weights --layout video", "takes no videos"),
        ("--model nowhere:Scorer", "Cannot import nowhere"),
        ("--model json:nothing", "json has no 'nothing'"),
        ("--model json:loads", "needs arguments"),
        ("--model json:JSONDecoder", "needs a score(media, prompts) method"),
        ("--endpoint localhost:8000", "not a web address"),
        ("--api-key-env KEY", "goes with --endpoint"),
        ("--model no-weights", "weights of no-weights did not load"),
    ],
)
def test_wrong_input_gives_one_line(colours, tmp_path, monkeypatch, capfd, arguments, message):
    monkeypatch.chdir(tmp_path)
    GPT2Config().save_pretrained("text-only")
    model, processor = llava()
    model.config.save_pretrained("no-weights")
    processor.save_pretrained("no-weights")
    monkeypatch.setattr(sys, "argv", ["modbias", "audit", "--no-progress", *arguments.split()])
    capfd.readouterr()
    with pytest.raises(SystemExit) as stop:
        cli.main()
    output, error = capfd.readouterr()
    assert (stop.value.code, output, error.count("\n")) == (2, "", 1)
    assert message in error
