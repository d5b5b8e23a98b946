"""Changed facts, nearest captions and splits."""

from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias import InputError
from modbias.conflict_data import negatives
from modbias.conflict_data.conflicts import split_by_group
from modbias.conflict_data.facts import FACTS, GAP, change_answer, change_word
from modbias.data.items import Item
from modbias.data.media.frames import Shape
from modbias.data.sampling import Sample
from modbias.models.config import ENCODER, MODEL
from modbias.models.hf.text_encoder import load_encoder


def sample(number, label="a", digest=None, **fields):
    item = Item(id=str(number), media=Path("x"), label=label, **fields)
    return Sample(item, digest or str(number), Shape(1, 1, 1), f"pixels {digest or number}")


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
    if not (changed := change_word(caption := " ".join(words), Random(0))):
        assert not {"two", "dogs"} & {word for word in words if words.count(word) == 1}
        return
    ((old, new),) = [pair for pair in zip(words, changed.caption.split(), strict=True) if len(set(pair)) > 1]
    assert (old.lower(), new.lower(), old.istitle()) == (changed.label, changed.rival, new.istitle())
    assert changed.rival not in caption.lower().split() and {changed.label, changed.rival} <= set(changed.pool)
    assert changed.question.replace(GAP, old).endswith(f'"{caption}"')


def test_no_fact_is_given_away_by_its_article():
    assert all(len({word[0] in "aeiou" for word in words}) == 1 for words in FACTS)


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 2, st.integers(0, 30)), max_size=12))
def test_the_nearest_caption_of_another_label_and_group(rows):
    samples = [sample(n, str(label), group=str(group), caption=str(at)) for n, (label, group, at) in enumerate(rows)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(negatives, "BLOCK", 5)
        found = negatives.nearest_captions(
            samples, lambda texts: np.array([[np.cos(int(t) / 10), np.sin(int(t) / 10)] for t in texts]), 0
        )
    for number, row in enumerate(rows):
        gaps = [abs(other[2] - row[2]) for other in rows if all(map(int.__ne__, row, other))]
        chosen = rows[int(found[str(number)].id)] if gaps else None
        assert (str(number) in found) == bool(gaps)
        assert not chosen or (all(map(int.__ne__, row, chosen)) and abs(chosen[2] - row[2]) == min(gaps))


@pytest.mark.parametrize("name", [ENCODER, "google/siglip-base-patch16-224"])
def test_real_encoders_find_like_meanings_whatever_shares_the_batch(name):
    embed, texts = load_encoder(name, "cpu"), ["a puppy plays", "a young dog is playing", "stock prices fell " * 200]
    vectors = embed(texts)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.1
    assert embed(texts[:1])[0] == pytest.approx(vectors[0], abs=1e-5) and np.linalg.norm(vectors[0]) == pytest.approx(1)


def test_a_model_that_encodes_no_text_is_refused():
    with pytest.raises(InputError, match="Give --encoder"):
        load_encoder(MODEL, "cpu")


@given(st.lists(st.tuples(st.none() | st.sampled_from("abcdefgh"), st.integers(0, 40)), min_size=1, max_size=40))
def test_no_group_or_media_is_in_two_splits(rows):
    samples = [sample(n, digest=f"file {file}", group=group) for n, (group, file) in enumerate(rows)]
    try:
        splits = split_by_group(samples, {"train": 0.7, "validation": 0.1, "test": 0.2}, 0)
    except InputError:
        assert len(split_by_group(samples, {"test": 1}, 0)["test"]) == len(rows)
        return
    assert all(splits.values()) and sum(map(len, splits.values())) == len(rows)
    names = [{name for each in members for name in (each.source, each.content)} for members in splits.values()]
    assert sum(map(len, names)) == len(set.union(*names))


def test_splits_have_their_shares():
    splits = split_by_group([sample(n) for n in range(100)], {"train": 0.7, "validation": 0.1, "test": 0.2}, 0)
    assert [len(members) for members in splits.values()] == [70, 10, 20]
    grouped = [sample(n, group=str(sum(n >= end for end in (40, 70))) if n < 90 else None) for n in range(100)]
    splits = split_by_group(grouped, {"train": 0.7, "validation": 0.1, "test": 0.2}, 0)
    assert [len(members) for members in splits.values()] == [70, 10, 20]
