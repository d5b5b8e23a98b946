"""Which items are trained on, and which are held out."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias import InputError
from modbias.finetuning.config import TrainConfig
from modbias.finetuning.data import split_samples
from tests.colours import edit_rows
from tests.finetuning.helpers import sample


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 200)), min_size=2, max_size=60), st.integers(0, 9))
def test_no_group_and_no_picture_is_on_both_sides(items, seed):
    samples = [sample(n, pixels, label="x", group=str(group)) for n, (group, pixels) in enumerate(items)]
    try:
        parts = split_samples(samples, TrainConfig.parse(seed=seed))
    except InputError:
        assert len({group for group, _ in items}) == 1 or len({pixels for _, pixels in items}) < len(items)
        return
    assert 0 < len(parts.validation) <= len(parts.train)
    for field in ("source", "digest"):
        assert not {getattr(s, field) for s in parts.train} & {getattr(s, field) for s in parts.validation}
    assert parts == split_samples(samples[::-1], TrainConfig.parse(seed=seed))


def test_a_short_schedule_leaves_out_what_it_never_reaches():
    parts = split_samples(
        [sample(n, label="x") for n in range(1000)], TrainConfig.parse(steps=5, batch_size=2, accumulation=2)
    )
    assert (len(parts.train), len(parts.validation), parts.steps) == (20, 2, 5)


def test_labels_under_another_name_are_not_passed_over(train, colours):
    renamed = edit_rows(colours, lambda row: {"media": row["media"], "caption": "A.", "category": row["label"]})
    with pytest.raises(InputError, match="--column label=category"):
        train(renamed)
    assert train(renamed, column={"label": ""}).record.objectives == ("captioning",)


@pytest.mark.slow
def test_what_the_start_was_trained_on_is_never_held_out(train):
    with pytest.raises(InputError, match="trained on them before"):
        train(model=train(epochs=1, validation=0, batch_size=24), out="second")


def test_held_out_questions_may_be_of_types_that_training_lacks(train, colours):
    asked = edit_rows(colours, lambda row: row | {"question": f"Which {row['id']} is it?"})
    assert len(train(asked, validation=0.5).record.curve[-1].details) == 5


@pytest.mark.slow
def test_items_that_a_large_held_out_group_wastes_are_counted(train, colours, monkeypatch):
    monkeypatch.setattr("modbias.finetuning.data.MOST_VALIDATION_ITEMS", 4)
    result = train(edit_rows(colours, lambda row: row | {"group": str(int(row["id"][1:]) < 20)}), epochs=1)
    assert result.record.data.model_dump(include={"train", "validation", "skipped"}) == {
        "train": 28,
        "validation": 4,
        "skipped": 16,
    }


def test_matching_only_with_nothing_held_out(train, monkeypatch, tmp_path):
    monkeypatch.setenv("MODBIAS_CACHE", str(tmp_path / "cache"))
    assert len(train(mix="matching", validation=0).record.losses) == 3
