"""A new condition is one transform and one entry in the table."""

from dataclasses import dataclass, replace

import pytest
from PIL import Image

import modbias
from modbias.data.media.transforms import Transform
from modbias.evaluation.conditions import CONDITIONS, Condition
from tests.colours import Follows, read, seen


@dataclass(frozen=True)
class Paint(Transform):
    colour: str

    def __call__(self, media):
        return replace(media, images=tuple(Image.new("RGB", image.size, self.colour) for image in media.images))


class Looks(Follows):
    fingerprint = "looks"

    def __init__(self):
        super().__init__(seen, read)


@pytest.fixture
def add(monkeypatch):
    return lambda colour: monkeypatch.setitem(
        CONDITIONS, "PAINTED", Condition("painted over", transforms=(Paint(colour),))
    )


def answers(result):
    return {row.answer for row in result.predictions() if row.condition == "PAINTED"}


def test_it_is_asked_scored_and_reported(run, colours, add):
    add("red")
    result = run(colours, Looks(), mitigate="contrast")
    assert answers(result) == {"red"}
    assert (result.plain.accuracy["PAINTED"].value, result.plain.accuracy["VB"].value) == (0.25, 1)
    assert result.variants["contrast"].change.accuracy["PAINTED"].value == 0
    assert "painted over" in repr(result) and "Painted over" in result.report.read_text()


def test_only_a_changed_transform_is_asked_again(run, colours, add):
    add("red")
    run(colours, Looks())
    add("blue")
    result = run(colours, scorer := Looks())
    assert answers(result) == {"blue"}
    assert {seen(media, None) for media, _ in scorer.calls} == {"blue"}


def test_runs_without_it_still_open_and_compare(run, colours, add, tmp_path):
    before = run(colours, Looks(), out=tmp_path / "before")
    add("red")
    assert modbias.AuditResult.open(before.folder).summary == before.summary
    assert "PAINTED" not in repr(modbias.AuditResult.open(before.folder))
    comparison = modbias.compare(before, run(colours, Looks()), out=tmp_path / "comparison")
    assert comparison.runs[1].change.accuracy.keys() == before.plain.accuracy.keys()
    assert "PAINTED" in repr(comparison)


def test_a_run_records_its_transforms_and_outlives_their_entry(run, colours, add, tmp_path, monkeypatch):
    add("red")
    red = run(colours, Looks(), out=tmp_path / "red")
    add("blue")
    blue = run(colours, Looks())
    assert red.run.conditions["PAINTED"] == ["Paint(colour='red')"]
    monkeypatch.undo()
    assert "PAINTED" in repr(modbias.AuditResult.open(red.folder))
    compared = repr(modbias.compare(red, blue, out=tmp_path / "comparison"))
    assert "in different ways under PAINTED" in compared and compared.count("PAINTED") == 2


def test_a_gate_wants_letters_under_it_too(run, colours, add):
    class Mumbles(Looks):
        def answer(self, media, prompt):
            share = 0.04 if media.images[0].getpixel((0, 0)) == (0, 0, 0) else 1
            return [share * p for p in super().answer(media, prompt)]

    assert run(colours, Mumbles(), max_harm=30).gate.passed
    add("black")
    assert "as little as 4%" in run(colours, Mumbles(), max_harm=30).gate.failures[0]
