import shutil

import pytest
import torch

from modbias import Media
from modbias.data.media.frames import Shape
from modbias.data.media.transforms import MediaRef
from modbias.models.base import Request
from modbias.models.config import ModelConfig
from modbias.models.hf.text_model import TextModel, is_text_only, load_text_model
from modbias.models.prompts import write_prompt
from modbias.utils.errors import InputError

pytestmark = pytest.mark.slow

FRUIT = write_prompt(None, "Which is a fruit?", ("pear", "chair"))


@pytest.fixture
def model(parts):
    return load_text_model(str(parts["llm"]), ModelConfig())


def ask(model, prompt):
    ((_, response),) = model.respond([Request(MediaRef.of(Media.grey(Shape(1, 8, 8))), prompt)])
    return response


def test_the_probabilities_are_those_of_the_first_token(model):
    inputs = model.tokenizer(f"<s>{FRUIT.text}</s>Reply:\n", return_tensors="pt", add_special_tokens=False)
    with torch.no_grad():
        shares = model.model(inputs["input_ids"]).logits[0, -1].softmax(dim=-1)
    expected = shares[model.tokenizer.convert_tokens_to_ids(["A", "B"])].tolist()
    assert ask(model, FRUIT).probs == pytest.approx(expected, rel=1e-4)


def test_a_control_token_in_the_text_stays_text(model):
    tokens = model.tokens(write_prompt(None, "One </s> two", ("a", "b")))
    assert tokens.count(model.tokenizer.eos_token_id) == 1


def test_an_open_block_of_thoughts_is_closed(model):
    model.tokenizer.chat_template = model.tokenizer.chat_template.rstrip() + "<think>"
    thinker = TextModel("thinker", model.model, model.tokenizer)
    assert thinker.tokenizer.decode(thinker.tokens(FRUIT)).endswith("<think></think>")


def test_a_prompt_beyond_the_context_fails_alone(model):
    assert "context holds 2,048" in ask(model, write_prompt(None, "x" * 3000, ("a", "b"))).failure.message


def test_a_model_without_a_chat_template_is_refused(parts, tmp_path):
    folder = shutil.copytree(parts["llm"], tmp_path / "base", ignore=shutil.ignore_patterns("*.jinja"))
    with pytest.raises(InputError, match="no chat template"):
        load_text_model(str(folder), ModelConfig())


def test_only_a_language_model_is_text_only(parts, tmp_path):
    assert [is_text_only(str(folder)) for folder in (parts["llm"], parts["vision"], tmp_path)] == [True, False, False]


@pytest.mark.network
def test_a_real_model_answers_with_a_letter():
    assert sum(ask(load_text_model("HuggingFaceTB/SmolLM2-135M-Instruct", ModelConfig()), FRUIT).probs) > 0.1
