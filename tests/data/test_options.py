"""Labels and options are read as they were meant, or not at all."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias import InputError
from modbias.data import options
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.data.inline_options import split_question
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
        ([("oak|elm", 0), ("oak|elm", 1)], ["oak", "elm"]),
        ([("oak|elm", 1), ("oak|elm", "2.0")], ["oak", "elm"]),
        ([(["2", "0", "1"], 0), (["2", "0", "1"], 2)], ["2", "1"]),  # numbers among texts are positions
        ([({"A": "B", "B": "A"}, "A")], ["B"]),  # a letter among lettered options is their letter
        ([("A. B|B. A", "A")], ["B"]),
        ([("oak|elm", "ELM."), ("oak|elm", "The answer is A.")], ["elm", "oak"]),
        ([("oak|oak|elm", "C"), ("oak|elm|oak", "C"), ("A. oak|B. oak|C. elm", "B")], ["elm", "oak", "oak"]),
        ([("2|0|1", 1, {"pair_kind": "matching", "caption": "One."})], ["1"]),
    ],
)
def test_a_label_that_the_file_settles(read, rows, expected):
    assert labels(read(*rows)) == expected


def test_a_doubt_among_labels_of_both_kinds(read):
    (left_out,) = read(("oak|elm", "A"), ("oak|elm", "elm"), ("B|A", "A")).skipped
    assert left_out.reason.startswith("line 3: the label 'A' could name 'A' by its text or 'B' by its letter")


def test_an_odd_label_neither_stops_positions_nor_decides_where_they_start(read):
    dataset = read(*[("oak|elm", n % 2) for n in range(40)], ("oak|elm", 2), ("oak|elm", "?"))
    assert [item.label for item in dataset.items] == ["oak", "elm"] * 20
    assert [entry.item for entry in dataset.skipped] == ["41", "42"]
    with pytest.raises(InputError, match="--column label_from_0=label or --column label_from_1=label"):
        read(*[("oak|elm|ash", 1 + n % 2) for n in range(40)], ("oak|elm|ash", 0))


def test_labels_are_read_on_until_the_file_settles_them(read, monkeypatch):
    monkeypatch.setattr(options, "ENOUGH", 2)
    dataset = read(*[("B|A", "A")] * 4, ("oak|elm", "A"), ("B|A", "A"), ("oak|elm", "B"))
    assert labels(dataset) == [*"BBBB", "oak", "B", "elm"]


def test_the_conflict_label_is_read_as_the_label_is(read):
    (item,) = read(("5|0|1", 0, {"conflict_label": 1}), label_from_0="label").items
    assert (item.label, item.conflict_label) == ("5", "0")


def test_a_label_that_the_chosen_reading_cannot_place(read):
    with pytest.raises(InputError, match="'3' is not among the options; give the option's position from 1"):
        read(("oak|elm", 3), label_from_1="label")
    with pytest.raises(InputError, match=r"3 of 3 labels are an option's position from 0.*label_from_0=label"):
        read(("oak|elm", 0), ("oak|elm", 1), ("oak|elm", 1), label_from_1="label")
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
    ("option", "spelt_out"),
    [
        ("Both A and B", "Both oak and elm"),
        ("A and C", 'oak and "ash, or yew"'),
        ("(a) or (b)", "oak or elm"),
        ("A, B & C", 'oak, elm & "ash, or yew"'),
        ("Neither A nor B.", "Neither oak nor elm."),
        ("Only B", "Only elm"),
        ("Options 1 and 2", "oak and elm"),
        ("All of the above", 'All of oak, elm and "ash, or yew"'),
        ("all the above are correct", 'all of oak, elm and "ash, or yew" are correct'),
        ("Any of these.", 'Any of oak, elm or "ash, or yew".'),
    ],
)
def test_an_option_that_refers_to_others_is_spelt_out(read, option, spelt_out):
    (item,) = read((["oak", "elm", "ash, or yew.", option, "None of the above"], "D")).items
    assert (item.options, item.label) == (("oak", "elm", "ash, or yew.", spelt_out, "None of these"), spelt_out)


def test_above_means_the_options_before_it(read):
    (item,) = read(("oak|elm|Both of the above|ash", "C")).items
    assert item.label == "Both oak and elm"


@pytest.mark.parametrize(
    ("first", "option", "question"),
    [
        ("oak", "The first two options", "Which?"),
        ("oak", "Some of the above", "Which?"),
        ("oak", "Both of these", "Which?"),
        ("vitamin B", "Both A and B", "Which?"),
        ("oak", "A and B", "What grows at the points A and B?"),
    ],
)
def test_an_item_is_left_out_if_it_is_unclear_what_an_option_refers_to(read, first, option, question):
    dataset = read(([first, "elm", "ash", option], "A", {"question": question}), ("oak|elm", "A"))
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
        "point B|point C|point A|A and B",
        "a|c|b|a and b",
        "vitamin C|iron|vitamins A and B",
        "2a|3b|a + b",
        "1 and 2|30|40",
        "above|below|all above the line|both above and below",
    ],
)
def test_options_that_only_look_lettered_or_referring_stay(read, options):
    (item,) = read((options, options.split("|")[1]), label_text="label").items
    assert item.options == tuple(options.split("|"))


@pytest.mark.parametrize("label", ["C", "None of the above."])
def test_none_of_the_above_loses_its_place(read, label):
    (item,) = read(("oak|elm|None of the above.", label)).items
    assert (item.options[2], item.label) == ("None of these.",) * 2


@pytest.mark.parametrize(
    ("question", "options", "label"),
    [
        ("Which tree?\nOptions: A: oak, B: elm", None, "B"),
        ("Which tree? (A) oak or (B) elm", None, "elm"),
        ("Which tree? A. oak B. elm Please answer with the option's letter.", None, "B. elm"),
        ("Which tree?\nA. oak\nB. elm\nAnswer with a letter.", "oak|elm", "B"),
        ("Which tree? a) oak b) elm", "A|B", "B"),
        ("Hint: Please answer with a letter.\nQuestion: Which tree?\nChoices:\n(A) oak\n(B) elm", None, "B"),
    ],
)
def test_options_inside_the_question_are_taken_out(read, question, options, label):
    row = options, label, {"question": question}
    (item,) = read(row).items
    assert (item.question, item.options, item.label) == ("Which tree?", ("oak", "elm"), "elm")
    assert read(row, inline_options="").items[0].question == question


def test_letters_before_and_within_inline_options(read):
    asked = "Panel (a) is a leaf and (b) a fruit. Which tree?"
    (item,) = read((None, "C", {"question": f"{asked}\nA. plan B. of oak\nB. elm, ash\nC. yew\nLook closely."})).items
    assert (item.question, item.options) == (f"{asked}\n\nLook closely.", ("plan B. of oak", "elm, ash", "yew"))


texts = st.lists(st.text("xyz", min_size=2, max_size=3), min_size=1, max_size=3).map(", ".join)


@given(
    st.lists(texts, min_size=2, max_size=6, unique=True),
    st.sampled_from(["{}: ", "({}) ", "{}. ", "{}) "]),
    st.sampled_from([", ", "; ", " ", "\n"]),
    st.sampled_from([" ", "\n", "\nOptions: ", "\nChoices:\n"]),
)
def test_any_written_list_is_read_back(listed, mark, separator, heading):
    given = dict(zip("ABCDEF", listed, strict=False))
    question = "Which?" + heading + separator.join(mark.format(letter) + text for letter, text in given.items())
    assert split_question(question, {}, ["B"]) == ("Which?", {key.lower(): text for key, text in given.items()})


@pytest.mark.parametrize(
    ("question", "options"),
    [("Panel (a) shows a leaf and (b) a fruit. Which is green?", None), ("Which tree? A. oak B. elm", "elm|oak")],
)
def test_an_inline_list_that_cannot_be_taken_out_is_refused(read, question, options):
    with pytest.raises(InputError, match=r"line 1: the question lists its own options.*--column inline_options="):
        read((options, "A", {"question": question}))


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


@pytest.mark.parametrize(
    ("listed", "options", "label"),
    [
        ("\n1. oak\n2. elm", None, 1),
        ("\n0. oak\n1. elm", None, 0),
        ("\n1. oak\n2. elm", None, 0),
        (" (1) oak (2) elm", None, "oak"),
        (" Options: 1) oak, 2) elm", "1|2", "1.0"),
        ("\n1. oak\n2. elm", "oak|elm", "A"),
    ],
)
def test_numbered_options_inside_the_question_are_taken_out(read, listed, options, label):
    (item,) = read((options, label, {"question": f"Which tree?{listed}"})).items
    assert (item.question, item.options, item.label) == ("Which tree?", ("oak", "elm"), "oak")


@pytest.mark.parametrize(
    ("question", "options"),
    [
        ("How many of these are there?\n1. oak\n2. elm", None),
        ("Do this:\n1. Look\n2. Read\nWhich digit is it?", None),
        ("Which is true?\n1. It is an oak\n2. It is tall", "1|2|both"),
    ],
)
def test_numbered_lists_that_are_no_options_stay(read, question, options):
    (item,) = read((options, "2", {"question": question})).items
    assert (item.question, item.label) == (question, "2")


def test_numbered_options_in_doubt_are_refused(read):
    with pytest.raises(InputError, match="label_text=label or --column label_from_1=label"):
        read((None, "2", {"question": "How many?\n1. 2\n2. 3"}))
    with pytest.raises(InputError, match="--column inline_options="):
        read((None, "3", {"question": "Which?\n1. oak\n2. elm\n3. Both 1 and 2"}))
