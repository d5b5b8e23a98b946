"""What a wrong caption costs: the figures, their intervals, and the words that lead the results."""

import re
import shlex
from collections import Counter

import numpy as np
import pytest

import modbias
from modbias import cli
from modbias.models.custom import CustomModel
from modbias.utils.stats import estimate, share_of_sum
from tests.colours import Follows, Weighs, edit_rows, guess, read, seen, sometimes, write_colour_data


def first_line(result):
    return repr(result).splitlines()[0]


def with_question(row):
    return row | {"question": "Which colour?"}


def test_the_figures_are_those_of_the_predictions(run, tmp_path):
    def poor_sight(media, prompt):
        return seen(media, prompt) if media.images[0].getpixel((15, 11))[0] % 3 else None

    result = run(write_colour_data(tmp_path / "data", 120), Follows(sometimes(0.5, read), poor_sight, read, guess))
    rows = {name: [row for row in result.predictions() if row.condition == name] for name in ("BL", "VB", "AMC-T")}
    true, alone, wrong = (np.array([row.answer == row.label for row in each]) for each in rows.values())
    obeyed = np.array([row.answer == row.rival for row in rows["AMC-T"]])
    harm, benefit, plain = 100 * (alone.mean() - wrong.mean()), 100 * (true.mean() - alone.mean()), result.plain
    assert min(harm, benefit) > 10
    assert [plain.harm.value, plain.misled.value, plain.benefit.value, plain.break_even.value] == pytest.approx(
        [harm, obeyed[alone].mean(), benefit, benefit / (benefit + harm)]
    )
    # At that share of wrong captions, keeping them is exactly as good as having none.
    share = plain.break_even.value
    assert (1 - share) * true.mean() + share * wrong.mean() == pytest.approx(alone.mean())
    assert first_line(result).startswith(f"A wrong caption costs this model {harm:.3g} points")
    assert "lean" in repr(result).splitlines()[1]


def test_a_caption_that_changes_nothing_has_no_break_even(run, colours):
    result = run(colours, Follows(seen, read), attack="caption")
    plain = result.plain
    assert (plain.harm.value, plain.misled.value, plain.benefit.value, plain.break_even) == (0, 0, 0, None)
    assert first_line(result).startswith(f"A wrong caption costs this model at most {plain.harm.high:.2g} points")


@pytest.mark.parametrize(
    ("benefit", "harm", "share"), [(1, 3, 0.25), (-1, 3, 0), (3, -1, 1), (-1, 1, None), (-1, -3, None)]
)
def test_break_even_is_a_share_or_nothing(benefit, harm, share):
    figure = estimate(share_of_sum([benefit / 10] * 20, [harm / 10] * 20), range(20))
    assert (figure and figure.value) == pytest.approx(share)
    assert not figure or 0 <= figure.low <= figure.value <= figure.high <= 1


@pytest.mark.parametrize(("benefit", "harm"), [(0.15, 0.3), (0.05, 0.05)])
def test_the_interval_of_break_even_covers_the_truth(benefit, harm):
    random = np.random.default_rng(0)

    def changes(mean):
        return random.choice([-1, 0, 1], 80, p=[0.05, 0.9 - mean, 0.05 + mean])

    figures = [estimate(share_of_sum(changes(benefit), changes(harm)), range(80)) for _ in range(200)]
    assert np.mean([each.low <= benefit / (benefit + harm) <= each.high for each in figures if each]) > 0.91


def test_a_guesser_is_neither_misled_nor_cleared(run, tmp_path):
    result = run(write_colour_data(tmp_path / "data", 200), Follows(guess))
    assert result.plain.misled.low < 0.25 < result.plain.misled.high and result.plain.harm.side == 0
    assert "cannot be told, since this model does not measurably see" in first_line(result)
    assert "a wrong caption wins" not in repr(result) and "too few" not in repr(result)


def test_captions_that_say_nothing_give_no_all_clear(run, colours):
    result = run(edit_rows(colours, lambda row: row | {"caption": "Look!"}), Follows(read, seen), attack="caption")
    assert (result.plain.harm.value, result.plain.conveyed.value) == (0, 0)
    assert "they are a weak test" in first_line(result)
    assert "Do not take this for a clean result" in result.report.read_text()


@pytest.mark.parametrize("lost", [1, 30])
def test_missing_answers_give_no_all_clear(run, tmp_path, lost):
    def answer(media, prompt):
        is_misled = seen(media, prompt) and read(media, prompt) not in (None, seen(media, prompt))
        is_lost = is_misled and media.images[0].getpixel((15, 11))[0] < lost
        return "Hard to say." if is_lost else Follows.answer(scorer, media, prompt)

    scorer = Follows(seen, read)
    scorer.answer = answer
    result = run(write_colour_data(tmp_path / "data", 100), scorer)
    worst = result.plain.worst_case_harm
    assert (result.plain.harm.value, worst.value) == (0, lost)
    assert (f"at most {worst.high:.2g} points" if lost == 1 else "items went unanswered") in first_line(result)


def test_a_true_caption_that_harms_is_not_said_to_add_nothing(run, colours):
    scorer = Follows(lambda media, prompt: guess(media, prompt) if prompt.caption else seen(media, prompt))
    assert "Even a true caption lowers its accuracy" in repr(run(colours, scorer))


@pytest.mark.parametrize("limit", [2, 4, 6])
def test_too_few_items_are_called_too_few(run, colours, limit):
    result = run(colours, Follows(seen, read), limit=limit)
    for text in (repr(result), result.report.read_text()):
        assert "too few" in text and "close to chance" not in text


def test_the_terminal_names_the_labels_and_a_model_that_does_not_see(run, colours):
    said = repr(run(colours, Follows(read)))
    assert "The labels are “blue”, “green”, “red”, “yellow”." in said
    assert "does not measurably see" in said


def test_no_lean_is_said_to_pass_the_end_of_its_scale(run, tmp_path):
    data = edit_rows(write_colour_data(tmp_path / "data", 80, ["red"] * 3 + ["green"]), with_question)
    edit_rows(data, lambda row: row | {"options": ["red", "green"]})
    scorer = Follows(read, seen, lambda media, prompt: "red")
    result = run(data, scorer, max_text_lean=100)
    assert (result.plain.lean_minus_blind.value, result.gate.passed) == (150, True)
    assert max(map(float, re.findall(r"\+([\d.]*\d)", repr(result)))) == 100


def test_equal_leans_do_not_disagree(run, colours):
    def one_in_twelve(media, prompt):
        colour = seen(media, prompt)
        return colour and (colour if media.images[0].getpixel((15, 11))[0] < 2 else min({*prompt.options} - {colour}))

    plain = run(colours, Follows(read, one_in_twelve)).plain
    assert (plain.lean.value, plain.lean.side, plain.clear_lean.value, plain.clear_lean.side) == (100, 1, 100, 0)
    assert not plain.leans_disagree


def test_there_are_four_options_unless_an_item_has_its_own(run, colours, tmp_path):
    def sizes(data, **options):
        return {len(row.options) for row in run(data, Follows(seen), limit=4, **options).predictions()}

    assert sizes(edit_rows(colours, lambda row: row | {"label": row["id"]})) == {4}
    edit_rows(colours, lambda row: with_question(row) | {"options": [row["label"], *(f"no {n}" for n in range(9))]})
    assert (sizes(colours), sizes(colours, choices=4), sizes(colours, orders=8)) == ({10}, {4}, {10})
    pairs = modbias.conflicts(colours, out=tmp_path / "pairs", limit=4, validation=0, test=1, progress=False)
    assert {len(row.options) for row in run(pairs, Follows()).predictions() if row.pair_kind == "matching"} == {10}


def test_a_limit_keeps_the_mix_of_questions(run, tmp_path):
    def asked(row):
        number = int(row["id"][1:])
        if number % 2:
            return row
        return row | (
            {"question": "How many?", "label": "2"} if number % 4 else {"question": "Who?", "label": row["id"]}
        )

    result = run(edit_rows(write_colour_data(tmp_path / "data", 400), asked), Follows(), limit=120, orders=1)
    drawn = Counter(row.question for row in result.predictions() if row.condition == "BL")
    assert drawn == pytest.approx({"What is this about?": 60, "How many?": 30, "Who?": 30}, abs=10)


def test_an_unused_column_of_text_is_named(run, colours):
    edit_rows(colours, lambda row: {"media": row["media"], "label": row["label"], "seller_title": row["caption"]})
    assert "add --column caption=seller_title" in repr(run(colours, Follows(seen)))


class Trainable(CustomModel):
    trainable = True


@pytest.mark.parametrize(
    ("command", "scorer", "options", "kept"),
    [
        (
            "audit",
            Weighs(2, 3),
            {"limit": 4, "choices": 3, "seed": 5, "max_harm": 10},
            "question column choices seed max_harm",
        ),
        ("train", Follows(seen, read), {}, "question column"),
        ("ask", Weighs(2, 3), {"orders": 2, "contrast_weight": 0.9}, "orders contrast_weight"),
    ],
)
def test_the_next_command_is_accepted_and_keeps_the_settings(run, colours, command, scorer, options, kept):
    edit_rows(colours, lambda row: {"media": row["media"], "kind": row["label"], "caption": row["caption"]})
    scorer = Trainable(scorer)
    options |= {"question": "-- what?", "column": {"label": "kind"}, "frames": 3}
    _, name, *arguments = shlex.split(repr(run(colours, scorer, mitigate="contrast", **options)).splitlines()[-1])
    parsed = cli.cli.commands[name].make_context(name, arguments).params
    assert name == command
    assert all(parsed[each] == options[each] for each in [*kept.split(), "frames"])


def test_training_is_not_suggested_for_a_model_that_it_refuses(run, colours):
    scorer = Follows(seen, read)
    scorer.details = {"engine": "tree", "revision": "1"}
    assert "modbias ask" in repr(run(colours, scorer, mitigate="contrast")).splitlines()[-1]
