"""Training on a conflict data set, and on its kinds of pair made on the way."""

from collections import Counter

import pytest

import modbias
from modbias import InputError
from tests.colours import edit_rows


def right_answer(example):
    return example.prompt.options[example.shares.index(1)]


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


def test_the_default_mix_has_every_difficulty_and_the_same_validation(train, drawn):
    hard = train(epochs=1, batch_size=16, learning_rate=1e-12)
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


def test_a_missing_encoder_names_the_mix_that_needs_none(train):
    with pytest.raises(InputError, match=r"no/such-encoder.*MiniLM.*--mix conflict"):
        train(encoder="no/such-encoder")


def test_the_default_mix_and_its_name_are_the_same_run(train):
    first = train().record
    assert first.settings.mix == "hard" and train(mix="hard").record.finished == first.finished


@pytest.mark.parametrize("caption", [None, "A dog on a stage."])
def test_in_the_hard_mix_no_wording_gives_a_false_caption_away(train, colours, drawn, caption):
    train(edit_rows(colours, lambda row: row | {"caption": caption}), mix="hard", epochs=2, batch_size=16)
    wordings = {
        kind: {(each.prompt.caption[:2], each.sample.item.question[:5]) for each in drawn if each.kind == kind}
        for kind in ("conflicting", "matching")
    }
    assert wordings["conflicting"] == wordings["matching"] and len(wordings["matching"]) == 1 + bool(caption)


def test_a_study_names_an_arm_that_cannot_take_a_data_set(colours, tiny, encoder, tmp_path):
    pairs = modbias.conflicts(colours, out=tmp_path / "pairs", test=0, encoder=encoder, progress=False)
    with pytest.raises(InputError, match="The arm hard-conflicts"):
        modbias.study(pairs, colours, out=tmp_path / "study", model=tiny(), arm=["ot", "hard-conflicts"])
