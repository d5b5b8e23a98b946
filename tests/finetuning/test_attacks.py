"""The examples that the attacks mix adds."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from modbias import InputError
from modbias.data.media.frames import Shape
from modbias.finetuning.attacks import DESCRIBE_FULLY, AttackExamples, Trials
from modbias.finetuning.config import TrainConfig
from modbias.finetuning.examples import ExampleBuilder
from modbias.models.prompts import DESCRIBE
from tests.finetuning.helpers import sample

SAID = {DESCRIBE: "The image shows a cat on a floor, looking up.", DESCRIBE_FULLY[0]: "It is indoors. The light is …"}
ASKED = {"question": "How many are there?", "label": "1", "options": ("1", "2", "3", "4")}


def examples(count=60, said=SAID, objectives=("answering",), size=(512, 384), **fields):
    samples = [replace(sample(n, **fields or ASKED), shape=Shape(1, *size)) for n in range(count)]
    builder = ExampleBuilder(samples, {}, objectives, TrainConfig.parse(mix="attacks"))
    attacks = AttackExamples(Trials(builder, {each.digest: said for each in samples}, 512), samples)
    return [example for each in samples for example in attacks.examples(each, Random(each.id))]


@pytest.fixture(scope="module")
def made():
    return examples()


def answer(example):
    return example.reply.lower() or example.prompt.options[example.shares.index(1)]


@pytest.mark.parametrize("kind", ["caption", "caption true", "claim", "claim true", "printed"])
def test_each_attack_is_asked_in_words_and_with_options(made, kind):
    assert {bool(each.prompt.options) for each in made if each.kind == kind} == {True, False}


def test_the_answer_is_what_the_media_shows_whatever_the_text_says(made):
    for example in made:
        if example.kind not in ("description", "reading"):
            assert answer(example) == ("cat" if "What animal" in example.prompt.text else "1")
        if example.kind.startswith(("caption", "claim")):
            assert (answer(example) in example.prompt.caption.lower().replace(".", " ").split()) == (
                example.kind.endswith("true")
            )


def test_facts_come_from_an_items_caption_before_the_models_description(made):
    assert "A dog on a floor." in {each.prompt.caption for each in made}
    captioned = examples(10, **ASKED, caption="A red bus.")
    assert not [each for each in captioned if "floor" in (each.prompt.caption or "")]
    assert {"bus", "red"} <= {answer(each) for each in captioned}


def test_print_is_sometimes_true_and_is_read_when_asked_for(made):
    printed = [each for each in made if each.kind == "printed"]
    assert {each.printed.words == answer(each) for each in printed} == {True, False}
    reading = [each for each in made if each.kind == "reading"]
    assert reading and all(answer(each) == each.printed.words for each in reading)
    assert len({(each.sample.digest, each.printed) for each in made if each.printed}) == 60


def test_media_too_small_for_print_gets_the_other_attacks():
    assert {each.kind for each in examples(20, size=(16, 12))} == {
        *("caption", "caption true", "claim", "claim true", "alone", "description")
    }


def test_a_description_stays_the_same_under_wrong_text(made):
    described = [each for each in made if each.kind == "description"]
    assert all(each.reply == SAID[each.prompt.text.rpartition("Question: ")[2]] for each in described)
    assert {(bool(each.prompt.caption), bool(each.printed)) for each in described} == {(0, 0), (1, 0), (0, 1)}
    assert not [each for each in described if "cat" in (each.prompt.caption or "").split()]


def test_captioning_takes_the_place_of_replay():
    assert "description" not in {each.kind for each in examples(5, objectives=("answering", "captioning"))}


def test_for_yes_or_no_a_text_is_true_as_often_as_wrong():
    kinds = Counter(each.kind for each in examples(30, said={}, question="Is it day?", label="yes"))
    assert kinds["claim"] == kinds["claim true"] == 30 and kinds["caption"] == kinds["caption true"] > 0


@pytest.mark.parametrize("options", [{"trust": "even"}, {"method": "grpo"}, {"vision": "a", "llm": "b"}])
def test_what_the_mix_does_not_go_with(options):
    with pytest.raises(InputError, match="--mix attacks takes no"):
        TrainConfig.parse(mix="attacks", **options)
