"""The bias towards the media equals a plain pass under a mask that is written out by hand."""

import pytest
import torch
from PIL import Image

import modbias
from modbias import InputError
from modbias.data.media.frames import Media
from modbias.evaluation.config import AuditConfig
from modbias.mitigations.variants import BIAS
from modbias.models.hf import generation
from modbias.models.hf.loading import wrap_loaded
from modbias.models.prompts import PLAIN_WORDING, Template, write_prompt
from tests import tiny_models
from tests.colours import Weighs

PICTURE, CAPTION, OPTIONS = Image.new("RGB", (32, 32), "red"), "blue blue blue", ("a", "b")
FIX = {"caption": CAPTION, "mitigate": "attention-bias", "check_print": False}


def by_hand(runner, prompt, steps):
    """Greedy steps of whole passes. Returns the first logits and the reply."""
    inputs, tokenizer = runner.whole(Media((PICTURE,)), prompt), runner.chat.processor.tokenizer
    tokens = inputs["input_ids"][0].tolist()
    spans = ((a, b) for b in range(len(tokens)) for a in range(b, -1, -1))
    start, end = next((a, b) for a, b in spans if tokenizer.decode(tokens[a:b]).strip() == CAPTION)
    bias = (inputs["input_ids"][0] == runner.model.config.image_token_id) * BIAS
    after = max(end, int(bias.nonzero()[-1]) + 1)
    bias[start:end] = -BIAS
    logits = []
    for _ in range(steps):
        mask = torch.full((len(tokens),) * 2, -torch.inf).triu(1)
        mask[after:, : len(bias)] += bias
        given = inputs | {"input_ids": torch.tensor([tokens]), "attention_mask": mask[None, None]}
        logits.append(runner.forward(given).logits[0, -1].detach())
        tokens.append(int(logits[-1].argmax()))
    return logits[0], tokenizer.decode(tokens[len(bias) :], skip_special_tokens=True).strip()


@pytest.mark.parametrize("layout", [None, "{caption}\n{media}\n{question}\n{options}"])
def test_the_options_get_the_probabilities_of_the_masked_pass(layout):
    model, processor = tiny_models.llava()
    runner = wrap_loaded(model, processor, AuditConfig()).runner
    logits, _ = by_hand(runner, write_prompt(CAPTION, "Which?", OPTIONS, PLAIN_WORDING, Template(layout)), 1)
    asked = {"option": OPTIONS, "orders": 1, "template": layout, "model": model, "processor": processor}
    said = modbias.ask(PICTURE, "Which?", **asked, **FIX)
    assert said.probs["a"] == pytest.approx(float(runner.chat.letters(logits[None])[0, :2].softmax(0)[0]), abs=1e-6)
    assert said.probs["a"] != pytest.approx(said.both.probs["a"], abs=1e-4)


def test_every_token_of_a_reply_is_biased(monkeypatch):
    monkeypatch.setattr(generation, "MAX_TOKENS", 8)
    torch.manual_seed(0)
    model, processor = tiny_models.llava()
    _, reply = by_hand(wrap_loaded(model, processor, AuditConfig()).runner, write_prompt(CAPTION, "What?", ()), 8)
    said = modbias.ask(PICTURE, "What?", model=model, processor=processor, **FIX)
    assert said.answer.removesuffix(" …") == reply and said.answer != said.both.answer


def test_a_model_that_cannot_take_it_says_so(server):
    model, processor = tiny_models.blip()
    for unfit in ({"model": Weighs(1, 1)}, {"endpoint": server.url}, {"model": model, "processor": processor}):
        with pytest.raises(InputError, match="attention-bias needs a local"):
            modbias.ask(PICTURE, "Which?", option=OPTIONS, **unfit, **FIX)
