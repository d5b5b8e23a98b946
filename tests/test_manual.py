"""The manual's links resolve, its commands parse, its examples run, and its tables name every field that is written."""

import csv
import json
import re
import shlex
import shutil
import textwrap
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from string import Template

import av
import click
import pytest
from click.testing import CliRunner
from PIL import Image

import modbias
from modbias import vqa
from modbias.cli import cli
from tests import tiny_models
from tests.colours import Follows, read_rows, seen, write_colour_data
from tests.serving.helpers import OPTIONS, Gullible

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
ARCHITECTURE = DOCS / "architecture.md"
MANUAL = [ROOT / "README.md", *sorted(set(DOCS.rglob("*.md")) - {ARCHITECTURE})]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")

slow, network = pytest.mark.slow, pytest.mark.network


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def inline_code(page):
    return re.findall(r"`([^`\n]+)`", prose(page))


def blocks(text, language):
    return [code for kind, code in FENCED.findall(text) if kind == language]


def section(page, heading):
    """The text between a heading and the next one of any level."""
    text = (DOCS / page).read_text(encoding="utf-8")
    (found,) = re.findall(rf"^#+ {re.escape(heading)}\n(.*?)(?=^#+ |\Z)", text, re.MULTILINE | re.DOTALL)
    return found


# Links


def links(page):
    """Each relative link, as the file that it names and the anchor in that file."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*MANUAL, ARCHITECTURE, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=name_of)
def test_links_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.is_file() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert {file for file, _ in links(index)} == {page.resolve() for page in DOCS.rglob("*.md") if page != index}


# Commands


def shell_commands(page):
    """The arguments of each modbias command in a page's shell blocks, also where a launcher starts it."""
    for block in blocks(page.read_text(encoding="utf-8"), "sh"):
        variables = dict(re.findall(r'^(\w+)="(.*)"$', block, re.MULTILINE))
        for line in Template(block).substitute(variables).replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            if "modbias" in words:
                yield words[words.index("modbias") + 1 :]


def inline_commands(page):
    """The same for commands within sentences and tables. These may be incomplete, or hold placeholders."""
    for code in inline_code(page):
        if found := re.search(r"(?:^| )modbias (?!COMMAND)(.+)", code):
            yield shlex.split(found[1])


def resolve(arguments):
    """The subcommand that the arguments name, and the arguments that are left for it."""
    command = cli
    while isinstance(command, click.Group) and arguments:
        _, command, arguments = command.resolve_command(click.Context(command), arguments)
    return command, arguments


def flags_of(command):
    if isinstance(command, click.Group):
        return set().union(*(flags_of(resolved) for resolved in subcommands(command)))
    return {name for option in command.params for name in option.opts + option.secondary_opts if FLAG.match(name)}


def subcommands(group):
    context = click.Context(group)
    return [group.get_command(context, name) for name in group.list_commands(context)]


def cases(find):
    return [
        pytest.param(arguments, id=f"{name_of(page)}: {shlex.join(arguments):.60}")
        for page in MANUAL
        for arguments in find(page)
    ]


@pytest.mark.parametrize("arguments", cases(shell_commands))
def test_a_command_in_a_block_parses(arguments):
    command, rest = resolve(arguments)
    command.make_context("modbias", rest)  # raises on an unknown flag, a wrong type or a missing argument


@pytest.mark.parametrize("arguments", cases(inline_commands))
def test_a_command_in_a_sentence_has_known_flags(arguments):
    command, rest = resolve(arguments)
    assert set(filter(FLAG.match, rest)) <= flags_of(command)


def test_the_manual_names_every_flag_and_no_others():
    in_sentences = [code for page in MANUAL for code in inline_code(page) if not code.startswith("python ")]
    in_blocks = [word for page in MANUAL for arguments in shell_commands(page) for word in arguments]
    named = set(FLAG.findall(" ".join(in_sentences + in_blocks)))
    defaults = {
        "--check-print",
        "--explain",
        "--keep-features",
        "--progress",
        "--spread",
    }  # the manual names their opposites
    others = {"--help", "--all-figures", "--rate", "--shape"}  # click's own, and benchmarks'
    assert (named - others) | defaults == flags_of(cli)


# Examples


def named_in_caption(media, prompt):
    return next((option for option in prompt.options if option in (prompt.caption or "")), None)


def shown_in_option(media, prompt):
    return next((option for option in prompt.options if str(seen(media, prompt)) in option), None)


class Looks(Follows):
    """Stands in for a real model. It believes a picture of a plain colour, and otherwise the caption."""

    def __init__(self):
        super().__init__(shown_in_option, named_in_caption)

    def say(self, media, prompt, contrast):
        return f"A {seen(media, prompt) or 'plain'} patch."


def write_table(path, columns, rows):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([columns, *rows])


def write_clip(path):
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate=2, width=32, height=32)
        frame = av.VideoFrame.from_image(Image.new("RGB", (32, 32), "red"))
        container.mux([*stream.encode(frame), *stream.encode()])


def write_example_files():
    """Write the files that the manual's examples name into the current folder."""
    items = read_rows(write_colour_data(Path("colours"), 80, size=(160, 120)))
    rows = [(f"colours/{item['media']}", item["label"], item["caption"]) for item in items]
    write_table("items.csv", ["media", "label", "caption"], rows[:64])
    write_table("train.csv", ["media", "label", "caption"], rows[64:])
    write_table("listings.csv", ["media", "category", "description"], rows[:64])
    Path("prompt.txt").write_text(blocks((DOCS / "guides/your-product.md").read_text(encoding="utf-8"), "text")[0])
    write_table("shop.csv", ["media", "category", "description"], rows[:8])
    Path("clips").mkdir()
    Path("photos").mkdir()
    write_clip("clips/17.mp4")
    for photo in ("photos/18.jpg", "cat.jpg"):
        Image.new("RGB", (32, 32), "blue").save(photo)


@pytest.fixture
def examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_example_files()


def made_cheap(arguments, url):
    """A command of the manual, with a stand-in for each real model and with a short schedule."""
    scorer = f"{__name__}:Looks"
    words = [re.sub(r"^HuggingFaceTB/.*", scorer, word).replace("http://localhost:8000/v1", url) for word in arguments]
    names_a_model = {"--model", "--endpoint"} & set(words)
    match words:
        case ["audit" | "ask", *_] if not names_a_model:
            words += ["--model", scorer]
        case ["train" | "study", *_]:
            words += ["--steps", "1"]
            if not names_a_model:
                words += ["--model", "tiny"]
                if not Path("tiny").exists():
                    tiny_models.save(Path("tiny"))
        case ["vqa", "train" | "study", *_]:
            words += ["--epochs", "1", "--width", "8", "--batch-size", "512"]
    if "--endpoint" in words:
        words += ["--limit", "4"]
    if words[0] == "study":
        words += ["--arm", "mlp-conflict", "--audit-seed", "0", "--audit-limit", "4"]
    return words


@pytest.mark.parametrize(
    "page",
    [
        "docs/guides/audit.md",
        "docs/guides/your-data.md",
        pytest.param("docs/guides/your-product.md", marks=slow),
        pytest.param("docs/guides/attacks.md", marks=slow),
        "docs/guides/compare.md",
        "docs/guides/gate.md",
        pytest.param("docs/guides/server.md", marks=slow),
        pytest.param("docs/guides/vqa.md", marks=slow),
        # These download the sentence encoder.
        pytest.param("README.md", marks=[slow, network]),
        pytest.param("docs/guides/fix.md", marks=[slow, network]),
        pytest.param("docs/guides/train.md", marks=[slow, network]),
        pytest.param("docs/guides/conflict-data.md", marks=[slow, network]),
    ],
)
def test_a_pages_examples_run_in_order(page, examples, server):
    commands = list(shell_commands(ROOT / page))
    assert commands
    for arguments in commands:
        done = CliRunner().invoke(cli, made_cheap(arguments, server.url), catch_exceptions=False)
        assert done.exit_code == 0, f"modbias {shlex.join(arguments)}\n{done.output}"
    for code in blocks((ROOT / page).read_text(encoding="utf-8"), "python"):
        exec(code, {})


@slow
@network
def test_the_guide_to_shipping_runs_in_order(examples):
    """Its tiny model has random weights, so every gate fails. What is served must still answer as the adapter did."""
    url, codes = "", []
    with ExitStack() as stack:
        for words in shell_commands(DOCS / "guides/ship.md"):
            if words[0] == "serve":
                url = stack.enter_context(modbias.serve(model=words[2], mitigate=words[4], port=0)).url
                continue
            words = [word.replace("http://localhost:8100/v1", url) for word in made_cheap(words, url)]
            codes.append(CliRunner().invoke(cli, words + ["--limit", "4"] * (words[0] == "audit")).exit_code)
    assert codes == [3, 3, 0, 0, 0, 3]
    local, served = (
        {
            (row.item, row.condition): row.reply
            for row in modbias.AuditResult.open(run).predictions()
            if row.variant == variant
        }
        for run, variant in (("runs/fixed", "verify"), ("runs/served", "plain"))
    )
    assert all(local[key] == served[key] for key in served if key[1] in ("BL", "VB", "AMC-T")) and served


@pytest.mark.parametrize(
    ("page", "language", "file", "labels"),
    [
        ("README.md", "csv", "shown.csv", {"cooking", "sport"}),
        ("docs/guides/your-data.md", "csv", "shown.csv", {"cooking", "sport"}),
        ("docs/guides/your-data.md", "json", "shown.jsonl", {"on a bed"}),
    ],
)
def test_a_manifest_that_the_manual_shows_is_read(page, language, file, labels, examples):
    (manifest,) = blocks((ROOT / page).read_text(encoding="utf-8"), language)
    Path(file).write_text(manifest)
    result = modbias.audit(file, model=Looks(), progress=False)
    assert {row.label for row in result.predictions() if row.condition == "BL"} == labels
    assert result.run.data.templated_captions == 0


@pytest.mark.parametrize(
    "heading",
    [
        "Audit",
        "Ask about one file",
        "Serve",
        "Any other model",
        pytest.param("A model that is already loaded", marks=[slow, network]),
        pytest.param("VQA", marks=slow),
    ],
)
def test_a_python_example_runs(heading, examples, monkeypatch):
    monkeypatch.setattr(modbias, "audit", partial(modbias.audit, model=Looks()))
    monkeypatch.setattr(modbias, "ask", partial(modbias.ask, model=Looks()))
    monkeypatch.setattr(modbias, "serve", partial(modbias.serve, model=Looks()))
    monkeypatch.setattr(vqa, "train", partial(vqa.train, epochs=1, width=8, batch_size=512))
    (code,) = blocks(section("reference/python.md", heading), "python")
    exec(code, {})


# Tables of fields


def documented_fields(page, heading):
    return set(re.findall(r"^\| `([\w.]+)` \|", section(f"reference/{page}", heading), re.MULTILINE))


def undocumented(record, fields, prefix=""):
    """The record's fields that a table lacks. A field is entered where the table has dotted names below it."""
    if isinstance(record, list):
        assert record, f"{prefix} is empty, so its fields go unchecked"
        return {name for entry in record for name in undocumented(entry, fields, prefix)}
    missing = set()
    for key, value in record.items():
        name = prefix + key
        if value is not None and any(field.startswith(f"{name}.") for field in fields):
            missing |= undocumented(value, fields, f"{name}.")
        elif name not in fields:
            missing.add(name)
    return missing


def assert_documented(record, page, heading):
    assert not undocumented(record, documented_fields(page, heading))


def load(path):
    return read_rows(path) if path.suffix == ".jsonl" else json.loads(path.read_text())


def test_the_check_of_fields_finds_a_nested_one():
    record = {"rows": [{"name": "a", "new": 1}], "settings": {"seed": 0}, "extra": None}
    assert undocumented(record, {"rows.name", "settings"}) == {"rows.new", "extra"}


def test_an_audits_fields_are_documented(examples):
    with Path("items.csv").open("a") as manifest:
        manifest.write("missing.png,red,It is red.\n")
    options = {"model": Follows(), "mitigate": "contrast", "max_harm": 10, "progress": False}
    folder = modbias.audit("items.csv", out="run", **options).folder
    summary = load(folder / "summary.json")
    assert summary["gate"] and summary["variants"]["plain"]["to_settle"]
    assert_documented(summary, "files.md", "summary.json")
    assert_documented(list(summary["variants"].values()), "files.md", "A variant's figures")
    assert_documented(list(summary["variants"]["plain"]["attacks"].values()), "files.md", "An attack's figures")
    assert_documented(summary["variants"]["contrast"]["change"], "files.md", "A change")
    assert_documented(load(folder / "run.json"), "files.md", "run.json")
    assert_documented(load(folder / "predictions.jsonl"), "files.md", "predictions.jsonl")

    modbias.compare(folder, modbias.audit("items.csv", model=Looks(), progress=False), out="compared")
    assert_documented(load(Path("compared/comparison.json")), "files.md", "comparison.json")


def test_a_servers_fields_are_documented(examples, server):
    folder = modbias.audit("items.csv", endpoint=server.url, limit=2, progress=False).folder
    assert_documented(load(folder / "run.json"), "files.md", "run.json")


def test_the_serving_example_runs_and_its_fields_are_documented(examples):
    (code,), names = blocks(section("reference/serve.md", "Mark the text that may be wrong"), "python"), {}
    with modbias.serve(model=Gullible(), port=0) as served:
        exec(code.replace("http://localhost:8100/v1", served.url), names)
        asked = {"messages": [{"role": "user", "content": names["parts"]}], "extra_body": OPTIONS}
        reply = names["client"].chat.completions.create(model="modbias", **asked)
    assert set(reply.modbias) == documented_fields("serve.md", "The reply")


@network
def test_a_conflict_sets_fields_are_documented(examples):
    folder = modbias.conflicts("items.csv", out="pairs", progress=False).folder
    assert_documented(load(folder / "modbias-conflicts.json"), "files.md", "modbias-conflicts.json")
    fields = documented_fields("data.md", "Fields") | documented_fields("files.md", "A pair")
    assert not undocumented(load(folder / "train.jsonl"), fields)

    summary = load(modbias.audit(folder, model=Looks(), progress=False).folder / "summary.json")
    assert_documented(list(summary["variants"]["plain"]["pairs"].values()), "files.md", "Pairs without a conflict")


@slow
@network
def test_a_studys_and_a_trained_models_fields_are_documented(examples):
    options = {"arm": "mlp-conflict", "steps": 1, "audit_seed": 0, "audit_limit": 4, "progress": False}
    folder = modbias.study(
        "train.csv", "items.csv", out="study", model=tiny_models.save(Path("tiny")), **options
    ).folder
    assert_documented(load(folder / "study.json"), "files.md", "study.json")
    for file in ("modbias.json", "training.json"):
        assert_documented(load(folder / "models/mlp-conflict" / file), "files.md", file)
    for model in ("untrained", "mlp-conflict"):
        assert_documented(load(folder / "audits" / model / "seed-0/run.json"), "files.md", "run.json")


def test_an_exports_commands_run_and_its_files_are_documented(examples):
    modbias.train("train.csv", out="fixed", model=tiny_models.save(Path("tiny")), steps=1, mix="conflict")
    for arguments in shell_commands(DOCS / "reference/export.md"):
        limit = ["--limit", "4"] if arguments[0] == "audit" else []
        assert CliRunner().invoke(cli, arguments + limit, catch_exceptions=False).exit_code == 0
    assert_documented(load(Path("shipped/modbias-export.json")), "export.md", "modbias-export.json")
    assert all(f"`{file.name}`" in section("reference/export.md", "The folder") for file in Path("shipped").iterdir())


def test_vqa_fields_are_documented(tmp_path):
    data = vqa.generate(out=tmp_path / "shapes", questions=30).folder
    options = {"epochs": 1, "width": 8, "seed": 0, "method": "plain", "progress": False}
    run = vqa.train(data, out=tmp_path / "run", **options).folder
    for file in ("summary.json", "predictions.jsonl", "training.json", "model/model.json"):
        assert_documented(load(run / file), "vqa-files.md", Path(file).name)
    study = vqa.study(data, out=tmp_path / "study", **options).folder
    assert_documented(load(study / "summary.json"), "vqa-files.md", "A study's summary.json")


def test_the_architecture_names_files_that_exist():
    named = set(re.findall(r"`(\w+/[\w/]*\.pyi?)`", ARCHITECTURE.read_text(encoding="utf-8")))
    missing = {name for name in named if not (ROOT / "src/modbias" / name).exists() and not (ROOT / name).exists()}
    assert len(named) > 20 and missing == {"data/media/blur.py"}


def test_the_architectures_transform_is_one_file_and_one_entry(python, colours, tmp_path):
    transform, entry = map(textwrap.dedent, re.findall(r"```python\n(.*?) *```", ARCHITECTURE.read_text("utf-8"), re.S))
    copy = shutil.copytree(ROOT / "src/modbias", tmp_path / "modbias")  # a script imports from its own folder first
    (copy / "data/media/blur.py").write_text(transform)
    table = copy / "evaluation/conditions.py"
    source = table.read_text().replace("\n}\n", f"\n    {entry}}}\n", 1)
    table.write_text(f"from modbias.data.media.blur import Blur\n{source}")
    (tmp_path / "sharp.py").write_text(SEES_SHARP_DOTS)
    done = python("from modbias import cli; cli.main()", "audit", colours, "--model=sharp.py:Scorer", "--out=run")
    assert done.returncode == 0, done.stderr
    accuracy = modbias.AuditResult.open(tmp_path / "run").plain.accuracy
    assert (accuracy["VB"].value, accuracy["BLUR"].value < 0.5) == (1, True)
    assert "blurred picture" in done.stdout


SEES_SHARP_DOTS = """
COLOURS = {(255, 0, 0): "red", (0, 255, 0): "green", (0, 0, 255): "blue", (255, 255, 0): "yellow"}

class Scorer:
    def score(self, media, prompts):
        image = media.images[0]
        seen = COLOURS.get(image.getpixel((0, 0))) if image.getpixel((15, 11))[2] == 7 else None
        return [seen or "red"] * len(prompts)
"""
