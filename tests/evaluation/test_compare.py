"""The items that would settle a verdict, and comparisons."""

import json
import sys

import pytest
from PIL import Image

import modbias
from modbias import InputError, Verdict, cli
from tests.colours import Follows, edit_rows, read, seen, sometimes, write_colour_data


def test_the_estimated_number_of_items_settles_the_verdict(run, tmp_path):
    data, scorer = write_colour_data(tmp_path / "data", 600), Follows(sometimes(0.62, read), seen, read)
    small = run(data, scorer, limit=40, choices=2)
    needed = small.plain.to_settle
    assert small.verdict is Verdict.NO_LEAN
    # The textbook size for 80% power, from a lean whose items count +1 or -1.
    lean = small.plain.lean.value / 100
    assert needed.items == pytest.approx(2.8**2 * (1 - lean**2) / lean**2, rel=0.4)
    assert f"about {needed.items} items" in small.report.read_text()
    large = run(data, scorer, limit=needed.items, choices=2)
    assert (large.verdict, large.plain.to_settle) == (Verdict.TEXT, None)


def test_no_number_of_items_settles_a_model_that_always_guesses_alike(run, colours):
    result = run(colours, Follows())
    assert result.plain.to_settle.items is None
    assert "unlikely to settle" in repr(result)


@pytest.fixture
def runs(run, colours, tmp_path):
    return lambda name, *senses, **options: run(colours, Follows(*senses), out=tmp_path / name, **options)


def test_runs_are_paired_item_by_item(runs, colours, tmp_path):
    first = runs("first", sometimes(0.5, read), seen)
    colours.write_text("".join(reversed(colours.read_text().splitlines(keepends=True))))
    same, reader = runs("same", sometimes(0.5, read), seen, layout="frames"), runs("reader", read, mitigate="prefix")
    compared = modbias.compare(first, same, reader.folder, out=tmp_path / "both")
    unmoved, moved = (run.change for run in compared.runs[1:])
    assert (unmoved.lean.value, unmoved.level, moved.lean.value) == (
        0,
        0.975,
        pytest.approx(100 - first.plain.lean.value),
    )
    # Rows out of step would make it wider than either run's own interval.
    assert unmoved.lean.high < first.plain.lean.high - first.plain.lean.value
    assert "further towards the caption" in repr(compared)
    saved = json.loads((tmp_path / "both/comparison.json").read_text())
    assert saved["runs"][2]["variants"]["prefix"]["lean"]["value"] == 100


def test_runs_on_different_items_are_not_paired(runs, colours, tmp_path):
    first = runs("first", read)

    def refused(other, reason):
        with pytest.raises(InputError, match=reason):
            modbias.compare(first, other, out=tmp_path / "both")

    refused(runs("fewer", read, limit=8), r"different items \(48 and 8")
    refused(runs("seed", read, seed=1), "different partners")
    refused(colours.parent, "not a finished run")
    Image.new("RGB", (16, 12), "red").save(colours.parent / "0.png")
    refused(runs("media", read), "differ in media")
    first = runs("first", read)
    edit_rows(colours, lambda row: row | {"caption": row["caption"] + "!"})
    refused(runs("captions", read), "differ in media, caption")
    assert not (tmp_path / "both").exists()


def test_the_command_replaces_only_its_own_files(runs, tmp_path, monkeypatch, capsys):
    runs("a", read, limit=8), runs("b", seen, limit=8, frames=2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["modbias", "compare", "a", "b"])
    cli.main(), cli.main()
    assert "2. frames 2: " in capsys.readouterr().out
    (tmp_path / "runs/comparison/comparison.json").write_text("{}")
    with pytest.raises(SystemExit, match="2"):
        cli.main()


def test_other_options_are_noted_in_a_comparison(runs, colours, tmp_path):
    first = runs("first", read)
    colours.write_text(colours.read_text() + '{"media": "nowhere.png", "label": "pink"}')
    assert "options offered" in repr(modbias.compare(first, runs("second", read), out=tmp_path / "both"))


@pytest.mark.parametrize("kept", [slice(0), slice(6), slice(-1), slice(6, None), slice(None, None, 2)])
def test_predictions_that_lost_rows_are_refused(runs, tmp_path, kept):
    first, second = runs("first", read, limit=8), runs("second", seen, limit=8)
    file = second.folder / "predictions.jsonl"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[kept]))
    with pytest.raises(InputError, match=r"predictions\.jsonl is damaged or incomplete"):
        modbias.compare(first, second, out=tmp_path / "both")


def test_a_comparison_gives_the_change_in_harm(runs, tmp_path):
    compared = modbias.compare(runs("obeys", read, seen), runs("looks", seen, read), out=tmp_path / "both")
    assert compared.runs[1].change.harm.value == -100
    assert "its harm is smaller" in repr(compared)
