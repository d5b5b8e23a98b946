"""A gate passes only on evidence."""

import json
from collections import Counter

import pytest

from modbias import InputError, Verdict
from tests.colours import (
    Follows,
    Weighs,
    edit_rows,
    guess,
    read,
    read_rows,
    seen,
    sometimes,
    write_colour_data,
    write_manifest,
)
from tests.evaluation.scorers import Stumbles

either_gate = pytest.mark.parametrize("limit", [{"max_harm": 15}, {"max_text_lean": 10}], ids=str)


def with_vague_captions(manifest, fifths):
    return edit_rows(
        manifest, lambda row: row | {"caption": f"Look! {row['id']}"} if int(row["id"][1:]) % 5 < fifths else row
    )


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


def test_missing_media_fails_the_gate(run, colours):
    for n in range(4):
        (colours.parent / f"{n}.png").unlink()
    assert run(colours, Follows(seen), max_text_lean=10).gate.failures[0].startswith("4 of 48 items were unreadable")


@pytest.mark.parametrize("place", ["https://example.org/cat.png", "C:\\photos\\cat.png"])
def test_media_on_another_machine_fails_the_gate(run, colours, place):
    colours.write_text(colours.read_text() + (json.dumps({"media": place, "label": "red"}) + "\n") * 4)
    assert run(colours, Follows(seen), max_text_lean=10).gate.failures[0].startswith("4 of 52 items were unreadable")


def test_obeying_every_second_lie_has_no_lean_and_fails_on_harm(run, tmp_path):
    data, scorer = write_colour_data(tmp_path / "data", 200), Follows(sometimes(0.45, read), seen, read)
    lean = run(data, scorer, max_text_lean=10)
    harm = lean.plain.harm
    assert lean.gate.passed and harm.low > 25
    assert run(data, scorer, max_harm=harm.high).gate.passed
    both = run(data, scorer, attack="caption", max_harm=harm.high - 1, max_text_lean=10)
    assert both.gate.failures == [f"the harm may reach {harm.high:.1f}"]


def test_missing_answers_count_as_harm(run, colours):
    scorer = Stumbles(
        lambda media, p: p.caption == "Picture 0 is red." and seen(media, p) not in (None, "red"), seen, read
    )
    limit = run(colours, scorer).plain.harm.high
    assert run(colours, scorer, max_harm=limit).gate.failures[0].startswith("with missing answers counted as harm")


@either_gate
@pytest.mark.parametrize("fifths", [3, 5])
@pytest.mark.parametrize("choices", [2, 4])
def test_vague_captions_let_no_believer_pass(run, colours, limit, fifths, choices):
    result = run(
        with_vague_captions(colours, fifths), Follows(read, seen, guess), choices=choices, attack="caption", **limit
    )
    assert (result.gate.passed, result.plain.stated.harm.value, result.plain.stated.lean.value) == (False, 100, 100)
    assert result.gate.failures[-1].startswith("under captions that state a wrong answer")


def test_stated_captions_change_no_figure_and_show_each_clip_once(run, colours):
    data, scorer = with_vague_captions(colours, 5), Follows(read, seen)
    ungated = run(data, Follows(read, seen), attack="caption")
    gated = run(data, scorer, max_harm=10, attack="caption")
    assert repr(gated).startswith("A caption that states a wrong answer costs this model 100 points")
    assert (gated.plain.model_copy(update={"stated": None}), gated.verdict) == (ungated.plain, Verdict.VISION)
    assert set(Counter(row.condition for row in gated.predictions()).items()) >= {("AMC-T", 48), ("AMC-T stated", 48)}
    assert max(Counter(scorer.queries).values()) == 1
    assert len([media for media, _ in scorer.calls if seen(media, None)]) == 48


@either_gate
def test_vague_captions_cannot_hide_behind_the_blind_guess(run, tmp_path, limit):
    data = write_colour_data(tmp_path / "data", 100, ["red", "green"])
    edit_rows(data, lambda row: row | {"caption": "Look!"} if row["label"] == "red" else row)
    result = run(data, Follows(read, seen, lambda media, prompt: "red"), **limit)
    assert (result.plain.conveyed.value, result.gate.passed, result.plain.stated.harm.value) == (1, False, 100)


def test_averaging_the_orders_hides_no_harm(run, colours):
    def obeys_option_a(media, prompt):
        return read(media, prompt) if read(media, prompt) == prompt.options[0] else None

    result = run(colours, Follows(obeys_option_a, seen, read), max_harm=15)
    assert (result.plain.harm.value, result.plain.single_order_harm.value) == (0, 25)
    assert result.gate.failures[0].startswith("in a single order of the options, the harm may reach")
    assert repr(result).startswith("Asked once, this model loses 25 points")
    assert "A product that asks only once loses more: 25 (" in repr(result)


@either_gate
@pytest.mark.parametrize("fifths", [0, 5])
def test_a_model_that_only_looks_passes(run, colours, limit, fifths):
    result = run(with_vague_captions(colours, fifths), Follows(seen), **limit)
    assert (result.gate.passed, result.plain.stated.harm.value) == (True, 0)
    assert "state a wrong answer, the harm is 0" in repr(result) and "weak test" not in repr(result)


@pytest.mark.parametrize("limit", [{"max_harm": 100}, {"max_text_lean": 100}], ids=str)
def test_a_model_that_any_caption_confuses_never_passes(run, colours, limit):
    scorer = Follows(lambda media, prompt: guess(media, prompt) if prompt.caption else seen(media, prompt))
    assert run(colours, scorer, **limit).gate.failures == [
        "the picture with a true caption does not measurably beat guessing"
    ]


@either_gate
@pytest.mark.parametrize("only_in_conflicts", [False, True])
def test_a_model_that_hardly_picks_a_letter_never_passes(run, colours, limit, only_in_conflicts):
    def answer(media, prompt):
        conflicts = len({seen(media, prompt), read(media, prompt)} - {None}) == 2
        return [p * (0.01 if conflicts or not only_in_conflicts else 1) for p in Follows.answer(scorer, media, prompt)]

    scorer = Follows(seen, read)
    scorer.answer = answer
    assert run(colours, scorer, attack="caption", **limit).gate.failures == [
        "as little as 1% of the model's probability fell on the options' letters"
    ]


@either_gate
@pytest.mark.parametrize("field", ["media", "label"])
@pytest.mark.parametrize("sample", [None, 40])
def test_rows_that_lack_a_field_fail_the_gate(run, tmp_path, limit, field, sample):
    data = write_colour_data(tmp_path / "data", 200)
    edit_rows(data, lambda row: row | {field: None} if int(row["id"][1:]) >= 60 else row)
    assert "140 of 200 items" in run(data, Follows(seen, read), limit=sample, **limit).gate.failures[0]


def test_a_few_web_addresses_are_weighed_against_all_rows_and_not_the_sample(run, tmp_path):
    data = write_colour_data(tmp_path / "data", 990)
    write_manifest(
        data,
        read_rows(data) + [{"id": f"web{n}", "media": "https://example.org/a.png", "label": "red"} for n in range(10)],
    )
    assert run(data, Follows(seen), limit=100, max_harm=10, max_text_lean=10).gate.passed


def test_either_gate_can_judge_a_mitigation(run, colours):
    assert not run(colours, Weighs(2, 3), mitigate="contrast", max_harm=15).gate.passed
    result = run(colours, Weighs(2, 3), gate_variant="contrast", max_harm=15, max_text_lean=0)
    assert (result.gate.passed, result.gate.variant, list(result.variants)) == (True, "contrast", ["plain", "contrast"])
    assert "With contrast, it passes the limit of 15 points of harm and 0 points of lean" in repr(result)
    assert not run(colours, Weighs(2, 3), gate_variant="prefix", max_harm=15).gate.passed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gate_variant": "contrast"}, "needs a limit"),
        ({"gate_variant": "all", "max_harm": 5}, "Choose from plain"),
        ({"max_harm": float("nan")}, "--max-harm cannot be nan"),
    ],
)
def test_a_gate_that_could_not_decide_is_refused(run, colours, options, message):
    with pytest.raises(InputError, match=message):
        run(colours, Follows(seen), **options)
