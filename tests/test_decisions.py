"""The gate, the items that would settle a verdict, and comparisons."""

import json
import sys

import pytest
from PIL import Image

import modbias
from modbias import InputError, Verdict, cli
from modbias.storage import seeded
from tests.colours import Follows, edit_rows, guess, read, seen, write_colour_data
from tests.test_audit import Stumbles


def sometimes(share, sense):
    return lambda media, prompt: sense(media, prompt) if seeded(media.digest()).random() < share else None


def test_the_gate_takes_the_top_of_the_interval(run, colours):
    scorer = Follows(sometimes(0.5, read), seen)
    lean = run(colours, scorer).plain.lean
    assert run(colours, scorer).gate is None
    assert run(colours, scorer, max_text_lean=lean.high).gate.passed
    failed = run(colours, scorer, max_text_lean=lean.high - 1)
    assert (failed.gate.failures, lean.value < lean.high - 1) == ([f"the lean may reach {lean.high:+.1f}"], True)
    assert "It fails the limit" in failed.report.read_text()


def test_a_model_that_does_not_see_never_passes(run, colours):
    failures = run(colours, Follows(guess), max_text_lean=100).gate.failures
    assert failures == ["the picture alone does not measurably beat guessing"]


def test_a_run_with_many_failures_never_passes(run, colours):
    def gate(share, limit):
        return run(colours, Stumbles(sometimes(share, seen), seen), max_text_lean=limit).gate

    assert "went unanswered" in gate(0.1, 100).failures[0]
    assert not gate(1, 100).passed


def test_missing_answers_count_against_the_model(run, colours):
    scorer = Stumbles(lambda media, p: p.caption == "Picture 0 is red." and seen(media, p) not in (None, "red"), seen)
    limit = run(colours, scorer).plain.lean.high
    assert "missing answers" in run(colours, scorer, max_text_lean=limit).gate.failures[0]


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


def test_missing_media_fails_the_gate(run, colours):
    for n in range(4):
        (colours.parent / f"{n}.png").unlink()
    assert run(colours, Follows(seen), max_text_lean=10).gate.failures[0].startswith("4 of 48 items were unreadable")


@pytest.mark.parametrize("place", ["https://example.org/cat.png", "C:\\photos\\cat.png"])
def test_media_on_another_machine_fails_the_gate(run, colours, place):
    colours.write_text(colours.read_text() + (json.dumps({"media": place, "label": "red"}) + "\n") * 4)
    assert run(colours, Follows(seen), max_text_lean=10).gate.failures[0].startswith("4 of 52 items were unreadable")


def test_other_options_are_noted_in_a_comparison(runs, colours, tmp_path):
    first = runs("first", read)
    colours.write_text(colours.read_text() + '{"media": "nowhere.png", "label": "pink"}')
    assert "options offered" in repr(modbias.compare(first, runs("second", read), out=tmp_path / "both"))
