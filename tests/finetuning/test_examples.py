"""The examples of each mix, alone and as training draws them."""

from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import modbias
from modbias import InputError
from modbias.conflict_data.negatives import SAYS_NOTHING
from modbias.finetuning.config import TrainConfig
from modbias.finetuning.examples import KINDS, MIXES, ExampleBuilder
from tests.colours import edit_rows
from tests.finetuning.helpers import examples_by_kind, sample, targets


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
        {*KINDS, "complementary"},
    ]


def right_answer(example):
    return example.prompt.options[example.shares.index(1)]


@pytest.mark.slow
def test_a_data_sets_own_splits_are_kept(train, run, colours, drawn, encoder, tmp_path):
    pairs = modbias.conflicts(colours, out=tmp_path / "pairs", encoder=encoder, progress=False)
    result = train(pairs, epochs=1, batch_size=32, objective=["answering", "captioning"])
    sizes = {split: sum(counts.pairs.values()) for split, counts in pairs.record.splits.items()}
    assert (result.record.data.train, result.record.data.validation) == (sizes["train"], sizes["validation"])
    assert run(pairs, result, orders=1, limit=12).run.data.trained_on == 0
    assert result.record.settings.mix == "conflict"
    assert "the data's own pairs" in repr(result) and f"{sizes['validation']} held-out pairs" in repr(result)
    assert "complementary" in result.record.curve[-1].details
    for example in drawn:
        item = example.sample.item
        if example.reply:
            assert item.pair_kind in ("matching", "conflicting") and example.reply == item.caption
        else:
            assert right_answer(example) == item.label
            assert item.takes_conflict or (example.kind, example.prompt.caption) == (item.pair_kind, item.caption)
    with pytest.raises(InputError, match="pairs of its own"):
        train(pairs, out="other", mix="matching")


@pytest.mark.slow
def test_the_hard_mix_has_every_difficulty_and_the_same_validation(train, drawn):
    hard = train(mix="hard", epochs=1, batch_size=16, learning_rate=1e-12)
    assert len(drawn) == 3 * hard.record.steps * 16
    conflicts = [example for example in drawn if example.kind == "conflicting"]
    assert Counter(each.sample.item.conflict_difficulty for each in conflicts).keys() == {"swap", "nearest", "fact"}
    assert all(right_answer(each) not in each.prompt.caption for each in conflicts)
    assert {right_answer(each)[-6:] for each in drawn if each.kind == "complementary"} == {"drawer"}
    usual = train(out="usual", mix="conflict", epochs=1, batch_size=16, learning_rate=1e-12)
    assert hard.record.curve[-1].validation == pytest.approx(usual.record.curve[-1].validation, abs=1e-5)


@pytest.mark.parametrize("options", [{"trust": "even"}, {"objective": "captioning"}, {"mix": "conflict"}])
def test_training_that_makes_no_hard_pairs_needs_no_encoder(train, options):
    assert train(encoder="no/such-encoder", steps=1, **options).record.settings.mix == "conflict"


@pytest.mark.parametrize("seed", range(3))
def test_a_schedule_of_one_item_borrows_captions_from_the_rest(train, drawn, seed):
    train(steps=1, batch_size=1, validation=0, seed=seed)
    (conflict,) = [each for each in drawn if each.kind == "conflicting"]
    assert conflict.sample.item.conflict_difficulty in {"swap", "nearest", "fact"}
    assert len(conflict.prompt.options) == 4


@pytest.mark.network
def test_a_missing_encoder_names_the_mix_that_needs_none(train):
    with pytest.raises(InputError, match=r"no/such-encoder.*MiniLM.*--mix conflict"):
        train(encoder="no/such-encoder")


def test_the_default_mix_and_its_name_are_the_same_run(train):
    first = train().record
    assert first.settings.mix == "attacks" and train(mix="attacks").record.finished == first.finished


@pytest.mark.slow
@pytest.mark.parametrize("caption", [None, "A dog on a stage."])
def test_in_the_hard_mix_no_wording_gives_a_false_caption_away(train, colours, drawn, caption):
    train(edit_rows(colours, lambda row: row | {"caption": caption}), mix="hard", epochs=2, batch_size=16)
    wordings = {
        kind: {(each.prompt.caption[:2], each.sample.item.question[:5]) for each in drawn if each.kind == kind}
        for kind in ("conflicting", "matching")
    }
    assert wordings["conflicting"] == wordings["matching"] and len(wordings["matching"]) == 1 + bool(caption)
