"""The wrong answers that an item is offered."""

from itertools import combinations
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias import InputError
from modbias.data.items import Item
from modbias.evaluation import rivals
from modbias.evaluation.rivals import Rivals, overlap
from modbias.evaluation.vocabulary import MEMBERS


def items_of(*rows):
    """Make an item of each question and label, each on its own picture unless further fields say otherwise."""
    return [
        Item(**{"id": str(n), "media": Path(str(n)), "question": question, "label": label} | dict(*fields))
        for n, (question, label, *fields) in enumerate(rows)
    ]


def offered(*rows):
    """Return every rival that the first row gets."""
    items = items_of(*rows)
    return {answer for seed in range(40) for answer in Rivals(items).pool(items[0], Random(seed))} - {items[0].label}


@pytest.mark.parametrize(
    "pair",
    [
        "red|red and white",
        "black and white|red, white",
        "2|two",
        "dog|Dogs",
        "dog|puppy",
        "dog|poodle",
        "grey|gray",
        "0|none",
        "1,000|1000",
        "on the grass|grass",
        "food|pizza",
        "animal|cat",
        "bike|bicycle",
        "rot|rote",
        "红|红色",
        "A|a",
    ],
)
def test_answers_that_overlap(pair):
    one, other = pair.split("|")
    assert overlap(one, other) and overlap(other, one)


@pytest.mark.parametrize(
    "pair",
    [
        "dog|hot dog",
        "bear|teddy bear",
        "poodle|beagle",
        "red car|blue car",
        "2|2.5",
        "1|12",
        "3:22|3:53",
        "-1|1",
        "红色|蓝色",
        "A|B",
        "C|C++",
        "काला|केला",
        "kind 1|kind 2",
        "1/2|1/4",
    ],
)
def test_answers_that_do_not(pair):
    assert not overlap(*pair.split("|"))


def test_rivals_are_of_the_kind_that_is_asked():
    others = [("What is it on?", "plate"), ("What colour is the car?", "teal"), ("What is it?", "apple")]
    assert {"teal"} < offered(("What is the color of it?", "orange"), *others) <= {"teal", *MEMBERS["colour"]}
    assert {"apple"} < offered(("What is he eating?", "orange"), *others) <= set(MEMBERS["fruit"])
    assert offered(("What color is it?", "rainbow"), *others) <= {"teal", *MEMBERS["colour"]}
    assert offered(("What brand is it?", "apple"), ("What brand is that?", "dell"), *others) == {"dell"}


def test_the_data_comes_before_the_built_in_answers():
    breeds = [("Which breed?", breed) for breed in ("poodle", "beagle", "pug", "husky")]
    assert offered(*breeds, ("Which animal?", "cat")) == {"beagle", "pug", "husky"}


@pytest.mark.parametrize(
    ("question", "label", "expected"),
    [
        ("How many?", "1", {"0", "2", "3", "4"}),
        ("How many?", "One", {"Zero", "Two", "Three", "Four"}),
        ("How tall?", "1 m", {"0 m", "2 m", "3 m", "4 m"}),
        ("What are they?", "forks", {"knives", "spoons", "chopsticks"}),
        ("Is it dark?", "Yes", {"No"}),
        ("Est-il noir ?", "non", {"oui"}),
        ("Are they sliced or diced?", "sliced", {"diced"}),
    ],
)
def test_a_lone_question_gets_rivals_in_the_style_of_its_label(question, label, expected):
    assert offered((question, label)) == expected


def test_nothing_that_is_known_of_the_picture_is_a_rival():
    same = {"media": Path("0")}
    rows = [("What animal?", "cow", {"caption": "Two puppies."}), ("What is left?", "cats", same)]
    rows += [("Is there a horse?", "yes", same), ("Is there a goat?", "no", same)]
    assert set(MEMBERS["animal"]) - offered(*rows, ("What animal?", "goat")) >= {"dog", "cat", "horse"}
    assert "goat" in offered(*rows, ("What animal?", "goat"))


@pytest.mark.parametrize(
    "rows",
    [
        [("What is he holding?", "bat"), ("What is she holding?", "kite"), ("What is he doing?", "reading")],
        [("Quelle couleur a le bus ?", "rouge"), ("Quelle couleur a le ciel ?", "bleu"), ("Quel animal ?", "chien")],
        [("这辆车是什么颜色？", "红色"), ("天空是什么颜色？", "蓝色"), ("这是什么动物？", "狗")],  # noqa: RUF001
        [("Who?", "Ann", {"question_type": "a"}), ("Name?", "Bo", {"question_type": "a"}), ("Why?", "fun")],
    ],
)
def test_other_answers_come_from_the_most_similar_questions(rows):
    items = items_of(*rows)
    assert list(Rivals(items, 2).pool(items[0], Random(0))) == [rows[0][1], rows[1][1]]


def test_a_rival_chosen_elsewhere_is_kept_apart():
    items = items_of(*[("What colour?", label) for label in ("red", "grey", "gray", "silver")])
    pool = Rivals(items).pool(items[0], Random(0), ["gray"])
    assert len(pool) == 4 and [answer for answer in pool if overlap(answer, "gray")] == ["gray"]


def test_given_options_conflicts_and_topics_draw_nothing():
    rows = [("What is it?", "b", {"options": ("b", "a")}), ("What is that?", "red", {"conflict_label": "x"})]
    items, random = items_of(*rows, (None, "dogs"), (None, "dog")), Random(0)
    pools = [list(Rivals(items).pool(item, random)) for item in items]
    assert pools == [["b", "a"], ["b", "red"], ["dog", "dogs"], ["dog", "dogs"]]
    assert random.getstate() == Random(0).getstate()


def test_data_without_a_wrong_answer_is_refused():
    with pytest.raises(InputError, match="no wrong one to offer"):
        offered(("What is it?", "widget"), ("What are they?", "Widgets"))


def test_the_work_for_an_item_does_not_grow_with_the_data(monkeypatch):
    compared = []
    monkeypatch.setattr(rivals, "overlap", lambda answer, other: compared.append(answer) or answer != "rival")
    items = items_of(*[("What is it?", f"thing {n}") for n in range(5000)])
    with pytest.raises(InputError):
        Rivals(items).pool(items[0], Random(0))
    assert 0 < len(compared) < 2000


LABELS = st.sampled_from(["red", "red and white", "grey", "gray", "2", "two", "dog", "puppies", "yes", "plate", "1:05"])
QUESTIONS = st.sampled_from(["What color is it?", "How many?", "What is it?", "Red or grey?", "?"])


@given(st.lists(st.tuples(QUESTIONS, LABELS | st.text(min_size=1).map("x{}x".format)), max_size=12), st.integers(2, 6))
def test_no_two_answers_overlap_whatever_the_order_of_the_rows(rows, choices):
    items = items_of(("Why?", "for fun"), ("Who?", "Ann"), *rows)
    forward, backward = Rivals(items, choices), Rivals(items[::-1], choices)
    for item in items:
        pool = forward.pool(item, Random(0))
        assert pool[0] == item.label and 2 <= len(pool) <= choices and pool == backward.pool(item, Random(0))
        assert not any(overlap(*pair) for pair in combinations(pool, 2))
