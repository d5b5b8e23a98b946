"""A list of accepted answers: each is graded as right, and none is offered as wrong."""

import pytest

import modbias
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from tests.colours import COLOURS, Follows, edit_rows, seen

ALSO = {"red": "yellow", "green": "blue", "blue": "green", "yellow": "red"}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"label": ["crimson", "Red", "red", "red"]}, ("red", ("crimson",), None)),
        ({"label": "['Tampa', 'Florida']"}, ("Tampa", ("Florida",), None)),
        ({"label": [{"answer": "2"}, {"answer": "two"}]}, ("2", ("two",), None)),
        ({"label": ["red", "red"]}, ("red", None, None)),
        ({"label": ["no", "yes", "yes", "maybe"]}, ("yes", ("maybe",), None)),
        ({"label": ["A", "C"], "options": "oak|elm|ash"}, ("oak", ("ash",), ("oak", "elm"))),
        ({"label": ["tree", "tree", "elm"], "options": "oak|elm"}, ("elm", ("tree",), ("oak", "elm"))),
    ],
)
def test_the_commonest_answer_is_the_label(read, row, expected):
    (item,) = read({"question": "Which?"} | row).items
    assert (item.label, item.other_labels, item.options) == expected


@pytest.mark.parametrize(
    "row",
    [
        {"label": ["yes", "no"]},
        {"label": ["oak", "elm"], "options": "oak|elm"},
        {"label": ["oak", "elm"], "conflict_label": "elm"},
    ],
)
def test_a_row_with_no_wrong_answer_is_left_out(read, row):
    assert [entry.item for entry in read({"question": "What?"}, {"question": "Which?"} | row).skipped] == ["2"]


def test_an_item_with_one_answer_keeps_its_fingerprint(read):
    (item,) = read({"question": "Which?", "options": "cat|dog"}).items
    assert item.contents == {"id": "1", "label": "cat", "question": "Which?", "options": ("cat", "dog")}


def with_lists(colours, question="What colour is it?"):
    return edit_rows(colours, lambda row: row | {"question": question, "label": [row["label"], ALSO[row["label"]]]})


@pytest.mark.parametrize("question", ["What colour is it?", "Is it red or yellow?"])
def test_no_accepted_answer_is_an_option(run, colours, question):
    rows = [row for row in run(with_lists(colours, question), Follows(seen)).predictions() if row.condition == "VB"]
    assert len(rows) == 48
    assert all(row.label in COLOURS and ALSO[row.label] not in (*row.options, row.rival) for row in rows)


def test_no_accepted_answer_is_an_option_beside_a_given_conflict(run, colours):
    edit_rows(with_lists(colours), lambda row: row | {"conflict_label": "pink"})
    rows = [row for row in run(colours, Follows(seen), attack="caption").predictions() if row.condition == "VB"]
    assert [set(row.options) for row in rows] == [{*COLOURS, "pink"} - {ALSO[row.label]} for row in rows] != []


def test_any_accepted_answer_is_graded_as_right(run, colours):
    class Other:
        def say(self, media, prompt, contrast):
            return f"It is {ALSO.get(seen(media, prompt), 'unclear')}."

    result = run(with_lists(colours), Other(), answers="open", attack="caption")
    rows = [row for row in result.predictions() if row.condition == "VB"]
    assert [row.answer for row in rows] == [row.label for row in rows] != []


def test_conflict_data_keeps_the_accepted_answers(colours, tmp_path, encoder):
    modbias.conflicts(with_lists(colours), out=tmp_path / "set", encoder=encoder, progress=False)
    pairs = [item for item in read_dataset(tmp_path / "set", DataConfig()).items if item.pair_kind == "matching"]
    assert [item.other_labels for item in pairs] == [(ALSO[item.label],) for item in pairs] != []
