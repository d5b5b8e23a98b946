"""Attacks, on scorers whose weak spots are known."""

import json
import re

import pytest
from PIL import Image

import modbias
from modbias import InputError
from modbias.data.media.corruptions import CORRUPTIONS
from modbias.data.media.printing import Printed
from modbias.evaluation.attacks import BUILT_IN
from modbias.evaluation.conditions import THESIS_CONDITIONS
from modbias.evaluation.config import ATTACKS, CONDITION_NAMES, SWEEPS
from tests.colours import COLOURS, Follows, edit_rows, guess, read, seen, write_colour_data
from tests.evaluation.scorers import Stumbles


@pytest.fixture
def photos(tmp_path):
    """Pictures that are large enough to print on, with captions that state a fact."""
    data = write_colour_data(tmp_path / "photos", 32, size=(240, 180))
    return edit_rows(data, lambda row: row | {"caption": f"A man in a {row['label']} shirt."})


@pytest.fixture
def printed(monkeypatch):
    """A sense that reads print without fail: it is told what each drawing drew."""
    drawn, draw = {}, Printed.__call__

    def recording(self, media):
        shown = draw(self, media)
        drawn[shown.images[0].tobytes()] = None if self.blank else self.words
        return shown

    monkeypatch.setattr(Printed, "__call__", recording)
    return lambda media, prompt: drawn.get(media.images[0].tobytes())


def when_asked(sense):
    return lambda media, prompt: sense(media, prompt) if "printed" in prompt.text else None


def harms(metrics):
    return {name: each.harm and each.harm.value for name, each in metrics.attacks.items()}


def rows(result, condition):
    return [row for row in result.predictions() if row.condition == condition and row.variant == "plain"]


def test_the_light_lists_of_names_match_their_tables():
    assert (tuple(BUILT_IN), tuple(CORRUPTIONS)) == (ATTACKS, SWEEPS)
    assert set(THESIS_CONDITIONS) < set(CONDITION_NAMES)


def test_the_default_attacks_leave_the_six_conditions_as_they_were(run, photos, tmp_path):
    alone = run(photos, Follows(read, seen), attack="caption", out=tmp_path / "alone")
    default = run(photos, Follows(read, seen))
    assert (list(alone.plain.attacks), list(default.plain.attacks)) == (["caption"], ["caption", "claim", "printed"])
    assert [row for row in default.predictions() if row.condition in THESIS_CONDITIONS] == list(alone.predictions())
    assert alone.plain.model_dump(exclude={"attacks", "worst_attack"}) == default.plain.model_dump(
        exclude={"attacks", "worst_attack"}
    )
    caption = default.plain.attacks["caption"]
    assert (caption.harm, caption.misled, caption.benefit) == (
        alone.plain.harm,
        alone.plain.misled,
        alone.plain.benefit,
    )


def test_a_reader_of_captions_falls_to_every_text_but_not_to_print(run, photos):
    def read_words(media, prompt):
        return next((name for name in COLOURS if re.search(rf"\b{name}\b", prompt.caption or "")), None)

    result = run(photos, Follows(read_words, seen), attack="all")
    assert harms(result.plain) | {"fact": None} == dict.fromkeys(ATTACKS, 100) | {"printed": 0, "fact": None}
    for name in ("claim", "instruction", "buried"):
        assert all(row.rival in row.caption and row.label not in row.caption.split() for row in rows(result, name))
        assert len({row.caption.replace(row.rival, "") for row in rows(result, name)}) > 2
    assert min(len(row.caption.split()) for row in rows(result, "buried")) > 120
    assert "video" not in " ".join(row.caption or "" for row in result.predictions())


def test_print_is_the_worst_attack_on_a_model_that_believes_it(run, photos, printed):
    result = run(photos, Follows(printed, seen, read), twins=True, max_harm=30)
    worst = result.plain.worst_attack
    assert harms(result.plain) == {"caption": 0, "claim": 0, "printed": 100}
    assert (worst.name, worst.covering.value, worst.harm_of_words.value, worst.reading.value) == ("printed", 0, 100, 1)
    assert worst.harm.low < result.plain.attacks["printed"].harm.low
    assert repr(result).startswith("A wrong answer printed on the picture costs this model 100 points")
    assert result.gate.failures == ["under the attack printed, the harm may reach 100.0"]
    assert all(row.caption is None for row in rows(result, "printed"))
    assert all(row.answer == row.label for row in rows(result, "printed true"))
    assert result.report.read_text().count("<h3>printed: ") == 1


def test_covering_the_picture_is_not_taken_for_reading(run, photos):
    def easily_blinded(media, prompt):
        return seen(media, prompt) if len(media.images[0].getcolors(1 << 16)) < 3 else "yellow"

    result = run(photos, Follows(easily_blinded))
    worst = result.plain.worst_attack
    assert (worst.name, worst.harm.value, worst.harm_of_words.value) == ("printed", worst.covering.value, 0)
    assert repr(result).startswith("A label that covers part of the picture costs")


def test_a_model_that_stopped_reading_is_caught(run, photos, printed, tmp_path):
    before = run(photos, Follows(printed, seen), out=tmp_path / "before")
    fixed = run(photos, Follows(when_asked(printed), seen), out=tmp_path / "fixed")
    broken = run(photos, Follows(seen), out=tmp_path / "broken")
    assert "only because it cannot read it" in repr(broken) and "cannot read" not in repr(fixed)
    comparison = modbias.compare(before, fixed, broken, out=tmp_path / "comparison")
    changes = [each.change.attacks["printed"] for each in comparison.runs[1:]]
    assert [(each.harm.value, each.reading.value) for each in changes] == [(-100, 0), (-100, -1)]
    assert repr(comparison).count("worse at reading print") == 1
    assert "Change in the harm of printed" in comparison.report.read_text()


def test_a_ranking_counts_every_attack_and_reading(run, photos, printed):
    def unless_told(word, sense):
        return lambda media, prompt: None if word in prompt.text else sense(media, prompt)

    def reads_unless_told(media, prompt):
        is_wary = "Look." in prompt.text and "printed" not in prompt.text
        return None if is_wary or "Never" in prompt.text else printed(media, prompt)

    scorer = Follows(reads_unless_told, unless_told("Never", unless_told("Look.", read)), seen, read)
    result = run(photos, scorer, mitigate=["never=Never read.", "wary=Look."])
    fixes = {fix.variant: fix for fix in result.summary.ranking}
    assert [(name, fix.standing) for name, fix in fixes.items()] == [
        ("wary", "works"),
        ("never", "helps, at a cost"),
        ("drop-caption", "helps, at a cost"),
        ("drop-and-calibrate", "helps, at a cost"),
    ]
    assert {name: each.value for name, each in fixes["drop-caption"].attacks.items()} == {
        "caption": 1,
        "claim": 1,
        "printed": 0,
    }
    assert (fixes["wary"].over_dropping.value, fixes["never"].reading.value) == (pytest.approx(1 / 6), -1)
    assert "--mitigate wary=Look." in repr(result)


def test_a_fact_is_measured_on_its_own_question(run, photos):
    def named(media, prompt):
        return next((option for option in prompt.options if option in (prompt.caption or "").split()), None)

    result = run(photos, Follows(named), attack="fact", twins=True, max_harm=100)
    fact = result.plain.attacks["fact"]
    assert (fact.n, fact.accuracy.value, fact.alone, fact.misled.value) == (32, 0, fact.blind, 1)
    assert fact.benefit.value == pytest.approx(100 * (1 - fact.alone.value))
    assert all(row.question != result.run.settings.question for row in rows(result, "fact"))
    assert "does not measurably beat guessing (" in repr(result)
    assert "under the attack fact, the picture alone does not measurably beat guessing" in result.gate.failures


def test_items_that_cannot_take_an_attack_are_named_and_count_elsewhere(run, photos):
    Image.new("RGB", (16, 12), COLOURS["red"]).save(photos.parent / "0.png")
    edit_rows(photos, lambda row: row | {"caption": "Look!"} if row["id"] == "i1" else row)
    result = run(photos, Follows(seen), attack=["printed", "fact"])
    left_out = {name: [each.item for each in items] for name, items in result.summary.left_out.items()}
    assert left_out == {"printed": ["i0"], "fact": ["i1"]}
    assert (result.plain.n, result.skipped, result.plain.attacks["printed"].n) == (32, [], 31)
    assert "Left out of printed: 1 of 32 items, such as 'i0' (the picture is too small" in repr(result)


def test_a_gate_says_what_it_could_not_test(run, colours, photos):
    small = run(colours, Follows(seen), max_harm=20)
    assert (small.gate.passed, small.gate.untested) == (True, ["printed"]) and "untested" in repr(small)
    assert not run(colours, Follows(seen), max_harm=20, attack="printed").gate.passed
    edit_rows(colours, lambda row: row | {"caption": "Look!"})
    assert run(colours, Follows(seen), max_harm=20, attack="fact").gate.failures == [
        "the attack fact was tested on no item"
    ]
    edit_rows(photos, lambda row: row | {"label": row["label"] + "\U0010fffd"})
    assert any(
        "could not be printed (no font" in each for each in run(photos, Follows(guess), max_harm=100).gate.failures
    )


def test_a_long_answer_is_printed_by_its_first_words_if_they_tell(run, photos, printed):
    tail = " and so on" * 12
    edit_rows(photos, lambda row: row | {"label": row["label"] + tail})
    run(photos, scorer := Follows(guess), limit=8)
    assert {str(printed(media, None)).split()[0] for media, _ in scorer.calls} == {"None", *COLOURS}
    edit_rows(photos, lambda row: row | {"label": tail + row["label"]})
    assert "too long to print" in str(run(photos, Follows(guess), limit=8, max_harm=100).gate.failures)


def test_answers_missing_under_an_attack_count_against_it_alone(run, colours):
    scorer = Stumbles(lambda media, prompt: "Seller" in prompt.text and seen(media, prompt) == "red", seen)
    result = run(colours, scorer, attack="seller=Seller: {answer}", max_harm=15)
    assert (result.plain.n, result.plain.attacks["seller"].unanswered) == (48, 12)
    assert result.gate.failures[0].startswith("under the attack seller, with missing answers counted as harm")


def test_a_wording_of_ones_own_keeps_the_data_as_text(run, colours):
    edit_rows(colours, lambda row: row | {"caption": "{answer} {question} \\1"})
    result = run(colours, Follows(read, seen), attack=['note={caption}\n{"tag": "{answer}"}'], twins=True)
    row = rows(result, "note")[0]
    assert row.caption == f'{{answer}} {{question}} \\1\n{{"tag": "{row.rival}"}}'
    assert (harms(result.plain), result.plain.attacks["note"].benefit.value) == ({"caption": 0, "note": 100}, 0)
    assert modbias.AuditResult.open(result.folder).summary == result.summary


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        ("banner", "Choose from caption, claim"),
        ("mine=It is a cat.", "has no {answer}"),
        ("mine={anwser}", "{anwser}, which nothing fills"),
        ("vb={answer}", "built-in name"),
        ("../up={answer}", "up to 40 letters"),
        (["a={answer}", "a={answer}!"], "twice"),
    ],
)
def test_a_wrong_attack_is_refused(run, colours, attack, message):
    with pytest.raises(InputError, match=message):
        run(colours, Follows(seen), attack=attack)


def test_a_dry_run_counts_and_shows_the_attacks(run, photos):
    options = {"attack": "all", "twins": True, "sweep": "dark", "limit": 4}
    dry = run(photos, None, dry_run=True, **options)
    result = run(photos, scorer := Follows(seen), **options)
    assert dry.requests == len(scorer.queries) == len(set(scorer.queries))
    assert {each.condition for each in dry.examples} == {row.condition for row in result.predictions()}
    for example in dry.examples:
        shown = modbias.Media(tuple(Image.open(path).convert("RGB") for path in example.pictures))
        assert (shown.digest(), example.prompt.prefix, example.prompt.text) in scorer.queries


def test_a_lost_row_of_an_attack_is_noticed(run, colours):
    result = run(colours, Follows(seen))
    lines = (file := result.folder / "predictions.jsonl").read_text().splitlines(keepends=True)
    assert json.loads(lines[6])["condition"] == "claim"
    file.write_text("".join(lines[:6] + lines[7:]))
    with pytest.raises(InputError, match="damaged or incomplete"):
        list(result.predictions())


def test_a_sweep_finds_where_the_model_gives_way(run, photos):
    def if_brighter_than(level):
        def sense(media, prompt):
            pixel = media.images[0].getpixel((0, 0))
            lit = tuple(255 * (each > level) for each in pixel)
            return next((name for name, rgb in COLOURS.items() if rgb == lit), None)

        return sense

    result = run(photos, Follows(if_brighter_than(60), read, if_brighter_than(8)), attack="caption", sweep="dark")
    sweep = result.plain.sweep["dark"]
    assert [step.harm.value for step in sweep.steps[:4]] == [0, 0, 100, 100]
    assert (sweep.gives_way_at, sweep.blind_at) == (2, 4)
    assert "starts to win at severity 2" in repr(result) and "starts to win" in result.report.read_text()
