"""Labels and options are read as they were meant, or not at all."""

import re

import pytest

from modbias import InputError
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from tests.colours import write_manifest


@pytest.fixture
def read(tmp_path):
    def read(*rows, **renamed):
        """Each row is its options, its label and any other fields."""
        shared = {"media": "a.png", "question": "Which?"}
        listed = [shared | {"options": options, "label": label} | dict(*more) for options, label, *more in rows]
        return read_dataset(write_manifest(tmp_path / "items.jsonl", listed), DataConfig(column=renamed))

    return read


def labels(dataset):
    assert not dataset.skipped
    return [item.label for item in dataset.items]


@pytest.mark.parametrize(
    ("rows", "meanings"),
    [
        ([("C|A|B", "A"), ("C|A|B", "(b)")], {"label_text": ["A", "B"], "label_letter": ["C", "A"]}),
        ([([2, 0, 1], 0), ([2, 0, 1], 2)], {"label_text": ["0", "2"], "label_from_0": ["2", "1"]}),
        ([("3|1|2", 1), ("3|1|2", 3)], {"label_text": ["1", "3"], "label_from_1": ["3", "2"]}),
        ([("oak|elm|ash", 1), ("oak|elm|ash", 2.0)], {"label_from_0": ["elm", "ash"], "label_from_1": ["oak", "elm"]}),
        ([("oak|elm", 0), ("oak|elm", 1)], {"label_from_0": ["oak", "elm"]}),
    ],
)
def test_a_label_in_doubt_is_refused_and_each_remedy_works(read, rows, meanings):
    with pytest.raises(InputError, match=r"line 1: .*could name") as refusal:
        read(*rows)
    offered = re.findall(r"--column (\w+)=label", str(refusal.value))
    assert {name: labels(read(*rows, **{name: "label"})) for name in offered} == meanings


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([("x|y|both|neither", "A")], ["x"]),
        ([("B|A", "A"), ("oak|elm", "B")], ["B", "elm"]),
        ([("B|A", "A"), ("oak|elm", "elm")], ["A", "elm"]),
        ([("A|B|C", "B")], ["B"]),
        ([("oak|elm", "A"), ("oak|elm", "elm")], ["oak", "elm"]),
        ([("1|2|3|4", 2), ("1|2|3|4", 3)], ["2", "3"]),
        ([("0|1|2", 1)], ["1"]),
        ([("2|0|1", 1), ("7|1|2", 7)], ["1", "7"]),
        ([("2|0|1", "C")], ["1"]),
        ([("2|0|1", 1, {"pair_kind": "matching", "caption": "One."})], ["1"]),
    ],
)
def test_a_label_that_the_file_settles(read, rows, expected):
    assert labels(read(*rows)) == expected


def test_a_doubt_among_labels_of_both_kinds(read):
    with pytest.raises(InputError, match="line 3: the label 'A' could name 'A' by its text or 'B' by its letter"):
        read(("oak|elm", "A"), ("oak|elm", "elm"), ("B|A", "A"))


def test_the_conflict_label_is_read_as_the_label_is(read):
    (item,) = read(("5|0|1", 0, {"conflict_label": 1}), label_from_0="label").items
    assert (item.label, item.conflict_label) == ("5", "0")


def test_a_label_that_the_chosen_reading_cannot_place(read):
    with pytest.raises(InputError, match="'0' is not among the options; give the option's position from 1"):
        read(("oak|elm", 0), label_from_1="label")
    with pytest.raises(InputError, match="one of label_text and label_letter"):
        read(("oak|elm", "A"), label_text="label", label_letter="label")


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ("A. oak|B. elm", "B"),
        ("(A) oak|(B) elm", "(B) elm"),
        ("a) oak|b) elm", "elm"),
        ("A: oak|B: elm", "b"),
        ("A.oak|B.elm", "B.elm"),
        ("B. elm|A. oak", "B"),
    ],
)
def test_options_lose_their_own_letters(read, options, label):
    (item,) = read((options, label)).items
    assert (set(item.options), item.label) == ({"oak", "elm"}, "elm")


@pytest.mark.parametrize(
    "option",
    [
        *("Both A and B", "A and C", "(a) or (b)", "A, B & C", "Neither A nor B.", "Only B", "Options 1 and 2"),
        *("All of the above", "all the above are correct", "All of these", "The first two options"),
    ],
)
def test_an_item_whose_option_refers_to_others_is_left_out(read, option):
    dataset = read((["oak", "elm", "ash", option], "A"), ("oak|elm", "A"))
    assert ([item.id for item in dataset.items], [entry.item for entry in dataset.skipped]) == (["2"], ["1"])
    assert (repr(option) in dataset.skipped[0].reason, dataset.out_of_scope) == (True, 0)


@pytest.mark.parametrize(
    "options",
    [
        "E. coli|B. subtilis|A. niger",
        "A.D.|B.C.",
        "A dog|A cat|both|neither|none of these",
        "A and B|B and C|A and C",
        "point A|point B|Both A and B",
        "vitamin C|iron|vitamins A and B",
        "2a|3b|a + b",
        "1 and 2|30|40",
        "above|below|all above the line|both above and below",
    ],
)
def test_options_that_only_look_lettered_or_referring_stay(read, options):
    (item,) = read((options, options.split("|")[1])).items
    assert item.options == tuple(options.split("|"))


@pytest.mark.parametrize("label", ["C", "None of the above."])
def test_none_of_the_above_loses_its_place(read, label):
    (item,) = read(("oak|elm|None of the above.", label)).items
    assert (item.options[2], item.label) == ("None of these.",) * 2


@pytest.mark.parametrize(
    ("question", "options", "label"),
    [
        ("Which tree?\nOptions: A: oak, B: elm, C: ash", None, "C"),
        ("Which tree? (A) oak (B) elm", None, "elm"),
        ("Which tree?\nA. oak\nB. elm\nAnswer with a letter.", "oak|elm", "B"),
        ("Which tree? a) oak b) elm", "A|B", "A"),
    ],
)
def test_options_inside_the_question_are_refused(read, question, options, label):
    row = options, label, {"question": question}
    with pytest.raises(InputError, match=r"line 1: the question lists its own options.*--column inline_options="):
        read(row)
    assert len(read(row, inline_options="").items) == 1


@pytest.mark.parametrize(
    ("question", "options", "label"),
    [
        ("Which is taller, (A) or (B)?", None, "A"),
        ("Panel (a) shows a leaf and (b) a fruit. Which tree is it?", "oak|elm", "oak"),
        ("Was it painted by A. Kauffman or B. Morisot?", "yes|no", "no"),
    ],
)
def test_letters_in_a_question_that_are_no_options(read, question, options, label):
    assert labels(read((options, label, {"question": question}))) == [label]
