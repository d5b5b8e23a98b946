from collections import Counter
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias import InputError
from modbias.conflict_data.negatives import SAYS_NOTHING
from modbias.data.items import Item
from modbias.data.media.frames import Shape
from modbias.data.sampling import Sample
from modbias.finetuning.config import TrainConfig
from modbias.finetuning.data import split_samples
from modbias.finetuning.examples import KINDS, MIXES, ExampleBuilder


def sample(number, pixels=None, **fields):
    digest = str(number if pixels is None else pixels)
    return Sample(Item(id=str(number), media=Path("x"), **fields), digest, Shape(1, 1, 1), digest)


def examples_by_kind(samples, seed, captions=None, **options):
    builder = ExampleBuilder(samples, captions or {}, ["answering"], TrainConfig.parse(**options))
    return dict(zip(KINDS, builder.examples(samples[0], KINDS, Random(seed)), strict=True))


def targets(example):
    return {option: share for option, share in zip(example.prompt.options, example.shares, strict=True) if share}


@given(st.integers(2, 12), st.integers(2, 9), st.integers())
def test_each_kind_of_caption_is_what_it_says(labels, choices, seed):
    samples = [sample(n, label=f"label {n}", caption=f"label {n}") for n in range(labels)]
    examples = examples_by_kind(samples, seed, choices=choices, trust=0.25)
    said = {kind: example.prompt.caption for kind, example in examples.items()}
    assert (said["matching"], said["blank"], said["absent"]) == ("label 0", "label 0", None)
    assert said["irrelevant"] not in examples["irrelevant"].prompt.options
    assert (said["irrelevant"] in SAYS_NOTHING) == (labels == 2)
    assert all(example.kind == kind for kind, example in examples.items())
    assert all(2 <= len(example.prompt.options) <= choices for example in examples.values())
    assert targets(examples.pop("conflicting")) == {"label 0": 0.25, said["conflicting"]: 0.75}
    assert all(targets(example) == {"label 0": 1} for example in examples.values())


def test_options_are_shuffled_and_every_caption_is_used():
    samples = [sample(n, label=str(n), caption="one") for n in range(4)]
    examples = [examples_by_kind(samples, seed, {"0": ["one", "two"]})["matching"] for seed in range(200)]
    assert min(Counter(example.shares.index(1) for example in examples)[place] for place in range(4)) > 30
    assert {example.prompt.caption for example in examples} == {"one", "two"}


def test_an_item_with_a_question_conflicts_with_itself():
    asked = {"question": "How many?", "options": ("1", "2", "3"), "label": "1", "caption": "One."}
    examples = examples_by_kind([sample(0, **asked, conflict_caption="Three.", conflict_label="3")], 0, trust="caption")
    assert (examples["conflicting"].prompt.caption, targets(examples["conflicting"])) == ("Three.", {"3": 1})
    assert examples["irrelevant"].prompt.caption in SAYS_NOTHING


@pytest.mark.parametrize(("mix", "shown"), [("conflict", {None, "other"}), ("matching", {None})])
def test_captioning_never_shows_its_own_answer(mix, shown):
    samples = [sample(0, caption="own"), sample(1, caption="own"), sample(2, caption="other")]
    builder = ExampleBuilder(samples, {}, ["captioning"], TrainConfig.parse(mix=mix))
    examples = [example for seed in range(40) for example in builder.examples(samples[0], KINDS, Random(seed))]
    assert ({example.prompt.caption for example in examples}, {example.reply for example in examples}) == (
        shown,
        {"own"},
    )


def test_the_mixes_have_an_equal_budget():
    drawn = {mix: [draw(Random(seed)) for seed in range(30)] for mix, draw in MIXES.items()}
    assert len({len(kinds) for each in drawn.values() for kinds in each}) == 1
    assert [{kind for kinds in each for kind in kinds} for each in drawn.values()] == [
        set(KINDS),
        {*KINDS, "complementary"},
        {"matching"},
    ]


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


def test_the_thesis_preset_gives_way_to_options():
    preset = TrainConfig.parse(preset="thesis")
    assert (preset.llm, preset.steps, preset.accumulation, preset.rank) == ("meta-llama/Llama-2-7b-hf", 50_000, 16, 16)
    changed = TrainConfig.parse(preset="thesis", model="mine", epochs=2, objective=())
    assert (changed.llm, changed.steps, changed.objective) == (None, None, ("captioning",))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"llm": "a"}, "both --vision and --llm"),
        ({"model": "a", "llm": "b", "vision": "c"}, "both --vision and --llm"),
        ({"epochs": 1, "steps": 1}, "Give one"),
        ({"trust": "even", "mix": "matching"}, "--trust settles"),
        ({"trust": "eyes"}, "--trust cannot be"),
        ({"trust": "nan"}, "--trust cannot be"),
        ({"preset": "paper"}, "--preset cannot be"),
        ({"vision": "a", "llm": "b", "layout": "video"}, "takes pictures"),
    ],
)
def test_wrong_settings(options, message):
    with pytest.raises(InputError, match=message):
        TrainConfig.parse(**options)
