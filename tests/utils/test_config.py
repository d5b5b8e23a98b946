"""An option is declared once, and that gives its validation, its flag, its signature and its docs."""

import inspect
import os
import re
import subprocess
import sys
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest

import modbias
from modbias import InputError
from modbias.utils.config import Config, Names, OptionalPath, UserPath, as_flags, command, option


class Drawing(Config):
    line_width: int = option("The width of lines.", "N", default=2, ge=1)
    colours: Names = option("The colours to use.", "NAME", default=("red",))


class DrawOptions(Drawing):
    out: OptionalPath = option("Where to write.", "DIR", default=None)
    data: UserPath = option("What to draw.", kw_only=False)

    def __post_init__(self):
        if self.out == self.data:
            raise InputError("--out is the data. Give another folder.")


@command(DrawOptions)
def draw(options: DrawOptions) -> DrawOptions:
    """Draw the data."""
    return options


def test_none_means_the_default():
    assert draw("a", line_width=None, colours=None, out=None) == draw("a")
    assert (draw("a").line_width, draw("a").colours) == (2, ("red",))


def test_values_are_parsed_and_then_frozen():
    options = draw("~/a", colours="blue", out=Path("b"))
    assert (options.data, options.colours, options.out) == (Path.home() / "a", ("blue",), Path("b"))
    with pytest.raises(FrozenInstanceError):
        options.line_width = 3


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"line_width": 0}, "--line-width cannot be 0. Input should be greater than or equal to 1."),
        ({"line_width": "wide"}, "--line-width cannot be 'wide'."),
        ({"data": None}, "--data cannot be None."),
        ({"out": "a"}, "--out is the data. Give another folder."),
    ],
)
def test_messages_spell_options_as_flags(given, message):
    with pytest.raises(InputError, match=f"^{re.escape(message)}"):
        draw(**{"data": "a"} | given)


@pytest.mark.parametrize(("arguments", "keywords"), [((), {}), (("a", "b"), {}), (("a",), {"line_wdith": 1})])
def test_a_call_that_does_not_fit_the_signature_is_a_type_error(arguments, keywords):
    with pytest.raises(TypeError):
        draw(*arguments, **keywords)


def test_a_command_takes_positional_options_then_its_own_then_inherited_ones():
    signature = inspect.signature(draw)
    assert [(name, each.kind.name, each.default) for name, each in signature.parameters.items()] == [
        ("data", "POSITIONAL_OR_KEYWORD", inspect.Parameter.empty),
        ("out", "KEYWORD_ONLY", None),
        ("line_width", "KEYWORD_ONLY", 2),
        ("colours", "KEYWORD_ONLY", ("red",)),
    ]
    assert signature.parameters["data"].annotation == str | os.PathLike[str]
    assert (draw.__name__, signature.return_annotation) == ("draw", DrawOptions)


def test_a_commands_docstring_lists_its_options():
    assert inspect.getdoc(draw).splitlines() == [
        "Draw the data.",
        "",
        "Args:",
        "    data: What to draw.",
        "    out: Where to write.",
        "    line_width: The width of lines.",
        "    colours: The colours to use.",
    ]


def test_narrowing_and_finding_what_was_changed():
    options = draw("a", line_width=3, colours=["red"])
    assert options.narrow(Drawing) == Drawing(line_width=3)
    assert options.changed("line_width", "colours", "out") == {"line_width": 3}


def test_options_are_spelt_as_flags():
    options = {"seed": 0, "fast": True, "slow": False, "out": None, "column": {"label": "a"}, "extra_body": {"k": 1}}
    assert as_flags(options) == ["--seed", "0", "--fast", "--column", "label=a", "--extra-body", '{"k": 1}']


SNIPPET = """\
from pathlib import Path
import modbias
modbias.audit("x", mitigate="all", out=Path("y"))
modbias.audit(frames="6")
modbias.audit(frmes=6)
"""


@pytest.mark.slow
def test_type_checkers_see_a_commands_options(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "use.py").write_text(SNIPPET)
    # These libraries take minutes to check, and no option that is used here has one of their types.
    skipped = "[mypy-torch.*,transformers.*,peft.*,accelerate.*,datasets.*]\nfollow_imports = skip\n"
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nfollow_imports = silent\n{skipped}")
    environment = os.environ | {"MYPYPATH": str(Path(modbias.__file__).parents[1])}
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "use.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    errors = re.findall(r"^use\.py:(\d+): error: .*\[([a-z-]+)\]$", checked.stdout, re.MULTILINE)
    assert errors == [("4", "call-overload"), ("5", "call-overload")], checked.stdout + checked.stderr


def test_a_wrong_keyword_is_reported_with_the_functions_name():
    with pytest.raises(TypeError, match=r"audit\(\) got an unexpected keyword argument 'limt'"):
        modbias.audit(limt=3)
