"""A thinking model is scored on its answer, and not on the first token of its thoughts."""

import numpy as np
import pytest
import torch

from modbias.evaluation.config import AuditConfig
from modbias.models.hf import engines
from modbias.models.hf.loading import find_checkpoint, wrap_loaded
from tests import tiny_models
from tests.models.hf.helpers import CLIPS, PROMPTS
from tests.responses import letter_probs, say

PLAIN = tiny_models.template("<image>")
TURNS = (
    "{# reasoning #}{% for m in messages %}<s>{{ m.role }}{{ 'HEADER' if m.role == 'assistant' }}"
    "{% for part in m.content %}{{ part.text or '<image>' }}{% endfor %}</s>{% endfor %}"
    "{{ '<s>assistant' if add_generation_prompt }}"
)


def model_with(template):
    torch.manual_seed(0)
    model, processor = tiny_models.llava()
    processor.chat_template = template
    return wrap_loaded(model, processor, AuditConfig())


def text_of(chat):
    return chat.processor.decode(chat.inputs(CLIPS[0], "", "Which?")["input_ids"][0])


@pytest.mark.parametrize(
    ("template", "ending", "how"),
    [
        (PLAIN + "<think>{{ '</think>' if enable_thinking is false }}", ":<think></think>", "switched off"),
        (PLAIN + "{{ '<no>' if enable_thinking is false }}", ":<no>", "switched off"),
        (PLAIN + "{{ '<think>\\n' }}\n", ":<think>\n\n</think>\n\n", "closed"),
        (PLAIN + "{# enable_thinking is ignored #}<think>", ":<think></think>", "closed"),
        (PLAIN + "◁think▷", ":◁think▷◁/think▷", "closed"),
        (TURNS.replace("HEADER", " to=user<s>"), "assistant to=user<s>", "answer channel"),
    ],
)
def test_the_block_is_closed_in_each_turn(template, ending, how):
    vlm = model_with(template)
    chat = vlm.runner.chat
    assert (vlm.details["thinking"], vlm.details["chat_template"]) == (how, "its own")
    assert text_of(chat).endswith(ending)
    assert chat.processor.decode(chat.follow_up("Sure?")).endswith(ending)
    assert chat.processor.decode(chat.reply("A cat.")) == "A cat.</s>"


@pytest.mark.parametrize(
    "template",
    [
        PLAIN,
        PLAIN + "{{ '<think>' if enable_thinking }}",
        PLAIN + "<think></think>",
        TURNS.replace("HEADER", "<think></think><s>"),  # only in the replies that it repeats
        TURNS.replace("'HEADER'", "raise_exception('no replies')"),
    ],
)
def test_any_other_model_gets_its_processors_tokens(template):
    vlm = model_with(template)
    chat = vlm.runner.chat
    content = [{"type": "image", "image": CLIPS[0].images[0]}, {"type": "text", "text": "Which?"}]
    own = chat.processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=True, return_tensors="pt"
    )
    assert chat.inputs(CLIPS[0], "", "Which?")["input_ids"].equal(own)
    assert vlm.details["thinking"] is None


def test_every_engine_and_words_start_after_the_block():
    closed = model_with(PLAIN + "<think></think>")
    exact = np.log(letter_probs(closed, CLIPS[0], PROMPTS[:4]))
    for engine in engines.ENGINES.keys() - {"fused-tree"}:
        vlm = model_with(PLAIN + "<think>")
        vlm.engines = [engine]
        np.testing.assert_allclose(np.log(letter_probs(vlm, CLIPS[0], PROMPTS[:4])), exact, atol=1e-4)
    assert say(vlm, CLIPS[0], PROMPTS[0], 0) == say(closed, CLIPS[0], PROMPTS[0], 0)


def test_a_model_that_opens_the_block_by_itself_is_given_an_empty_one(tmp_path):
    model, processor = tiny_models.llava()
    processor.tokenizer.add_tokens(["<think>"])
    model.generation_config.sequence_bias = [[processor.tokenizer.encode("<think>"), 100.0]]
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    for vlm in wrap_loaded(model, processor, AuditConfig()), find_checkpoint(str(tmp_path), AuditConfig()).load():
        assert vlm.details["thinking"] == "closed"
        assert text_of(vlm.runner.chat).endswith("Assistant:<think></think>")
