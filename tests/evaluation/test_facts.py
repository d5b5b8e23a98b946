"""Changing one fact in a caption."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias.evaluation.facts import FACTS, GAP, change_answer, change_fact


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


@given(st.lists(st.sampled_from(["a", "hat", "Man", "woman", "red", "red-haired", "two", "dogs", "."]), max_size=8))
def test_a_changed_word_is_the_only_change_and_the_question_hides_it(words):
    if not (changed := change_fact(caption := " ".join(words), Random(0))):
        assert not {"two", "dogs"} & {word for word in words if words.count(word) == 1}
        return
    ((old, new),) = [pair for pair in zip(words, changed.caption.split(), strict=True) if len(set(pair)) > 1]
    assert (old.lower(), new.lower(), old.istitle()) == (changed.label, changed.rival, new.istitle())
    assert changed.rival not in caption.lower().split() and {changed.label, changed.rival} <= set(changed.pool)
    assert changed.question.replace(GAP, old).endswith(f'"{caption}"')


def test_no_fact_is_given_away_by_its_article():
    assert all(len({word[0] in "aeiou" for word in words}) == 1 for words in FACTS)
