"""Changing one fact in a caption."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias.evaluation.facts import change_answer, change_fact
from modbias.evaluation.rivals import overlap
from modbias.evaluation.swaps import ATTRIBUTES, QUESTIONS, SWAPS
from modbias.evaluation.vocabulary import MEMBERS, SENSES, meanings


def changes(caption):
    return [change for seed in range(150) if (change := change_fact(caption, Random(seed)))]


@pytest.mark.parametrize(
    ("caption", "label", "rival", "changed"),
    [
        ("A Dog runs.", "dog", "owl", "An owl runs."),
        ("She eats an apple", "apple", r"pear \1", r"She eats a pear \1"),
        ("It shows 2 cats.", "2", "3", "It shows 3 cats."),
        ("It is 2.5 m long.", "2", "3", None),
        ("A hot-dog stand.", "dog", "cat", None),
        ("Dogs run.", "dog", "cat", None),
        ("A dog chases a cat.", "dog", "cat", None),
        ("A dog meets a dog.", "dog", "cat", None),
        ("There is no snow.", "no", "yes", None),
    ],
)
def test_changing_a_stated_answer(caption, label, rival, changed):
    assert change_answer(caption, label, rival) == changed


@pytest.mark.parametrize(
    ("caption", "false", "question", "label", "rival"),
    [
        ("An orange bus", "A green bus", "What colour is the bus?", "orange", "green"),
        ("A BLUE CAR", "AN ORANGE CAR", "What colour is the car?", "blue", "orange"),
        ("The shoes are light grey.", "The shoes are red.", "What colour are the shoes?", "grey", "red"),
        ("A zebra grazes.", "An elephant grazes.", "What animal is shown?", "zebra", "elephant"),
        ("Some puppies sleep", "Some cats sleep", "What animal is shown?", "puppies", "cats"),
        ("a man riding a horse", "a man riding a camel", "What animal is shown?", "horse", "camel"),
        ("Two giraffes eat.", "Three giraffes eat.", "How many giraffes are there?", "two", "three"),
        ("Set of 4 mugs", "Set of 2 mugs", "How many mugs are there?", "4", "2"),
        ("Metal Dining Chair", "Wooden Dining Chair", "What material is the chair made of?", "metal", "wood"),
        ("Headphones - Black", "Headphones - White", "What colour are the headphones?", "black", "white"),
        ("Boots in brown", "Boots in green", "What colour are the boots?", "brown", "green"),
        ("people are walking", "people are dancing", "What are the people doing?", "walking", "dancing"),
        (
            "Grinder with a box\nColor: red",
            "Grinder with a box\nColor: blue",
            "What colour is the product?",
            "red",
            "blue",
        ),
    ],
)
def test_a_fact_is_changed_and_asked_about(caption, false, question, label, rival):
    assert (false, question, label, rival) in {change[:4] for change in changes(caption)}


@pytest.mark.parametrize(
    "caption",
    [
        "",
        "Orange juice for sale",
        "A black and white photo",
        "A red, white and blue kite",
        "The White House",
        "A teddy bear",
        "A black man talks to a white woman",
        "A boy and a girl",
        "A bus stop",
        "Some dog food",
        "There is no dog",
        "A dog and a poodle",
        "A dog chases a cat",
        "A dog and the dog's bowl",
        "A red kite and a blue kite",
        "An orange and white kite",
        "Dolphins are swimming in the ocean",
        "A man is cooking in the kitchen",
        "Watch\nStrap color: red",
        "Un chien court sur la plage",
    ],
)
def test_what_has_no_safe_change_is_left(caption):
    assert not changes(caption)


def test_a_hot_dog_is_food():
    assert {change.question for change in changes("He eats a hot dog")} == {"What food is shown?"}


@pytest.mark.parametrize("line_break", ["\n", " "])
def test_a_long_listing_is_changed_wherever_it_states_the_fact(line_break):
    lines = [
        "Red Travel Mug",
        "Color: Red",
        "Size: 12 oz.",
        *["Keeps it warm all day."] * 2000,
        "Also sold in blue too",
    ]
    listing = line_break.join(lines)
    change = change_fact(listing, Random(0))
    assert change.caption == listing.replace("Red", change.rival.title())
    assert change.question == "What colour is the mug?" and "blue" not in change.pool


WORDS = ["a", "an", "the", "and", "is", "on", "of", "playing", "color", ":", ".", "\n", "mug", "men", "İ", "red-haired"]


@given(st.lists(st.sampled_from(WORDS) | st.sampled_from(sorted(SENSES)), max_size=10), st.integers())
def test_one_meaning_changes_and_nothing_gives_it_away(words, seed):
    caption = " ".join(["A", "red", "kite", ".", *words])
    if not (change := change_fact(caption, Random(seed))):
        assert len(meanings(" ".join(words)) & {*MEMBERS["colour"]}) > 0
        return
    true, false = meanings(caption), meanings(change.caption)
    assert change == change_fact(caption, Random(seed))
    assert true - false <= meanings(change.label) <= true and false - true == meanings(change.rival)
    assert {change.label, change.rival} <= set(change.pool) and not meanings(change.label) <= meanings(change.question)
    assert [answer for answer in change.pool if meanings(answer) <= true] == [change.label]
    assert sum(overlap(one, other) for one in change.pool for other in change.pool) == len(change.pool)


def test_every_swap_has_a_question_and_known_members():
    for swap in SWAPS:
        assert swap.kind in QUESTIONS | ATTRIBUTES and set(swap.members.split(", ")) <= set(MEMBERS[swap.kind])
