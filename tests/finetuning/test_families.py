"""The contract: plain LoRA trains any model that an audit runs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from modbias import InputError
from modbias.finetuning.model import TrainableModel
from modbias.models.hf import passes
from modbias.models.hf.passes import EncodedExample, Pass
from modbias.models.hf.runner import TOLERANCES
from modbias.models.hf.vision import Encoding, VisionEncoder
from tests.finetuning.helpers import PROMPTS, loaded, noise, weights
from tests.responses import letter_probs

FROM_PIXELS = ["qwen_deep", "gemma4", "mistral", "onevision", "llama_vision", "paligemma", "blip"]
TAKES_ENCODINGS = FROM_PIXELS[:4]


def choose(folder, media=None):
    runner = loaded(folder).runner
    return passes.choose_pass(runner, media or noise("grid")), runner


@pytest.mark.slow
@pytest.mark.parametrize("family", FROM_PIXELS)
def test_a_family_learns_and_its_folder_answers_as_it_did_in_memory(train, run, colours, tiny, monkeypatch, family):
    kept, save = [], TrainableModel.save
    monkeypatch.setattr(TrainableModel, "save", lambda model, *given: kept.append(model) or save(model, *given))
    result = train(model=tiny(family), steps=6, limit=12, learning_rate=0.01)
    (model,), losses = kept, result.record.losses
    assert model.way is Pass.PIXELS
    assert np.mean(losses[-2:]) < 0.9 * losses[0]
    assert "with the projector" not in (result.folder / "README.md").read_text()
    assert all("lora_" in name and "vis" not in name for name in weights(result.folder))

    runner, media, prompts = model.runner, noise("grid"), PROMPTS[::3]
    with torch.no_grad():
        logits = model.eval()([EncodedExample.whole(runner, runner.picture(media), each, []) for each in prompts])
    in_memory, base = runner.chat.letters(torch.cat(logits))[:, :3], loaded(tiny(family))
    np.testing.assert_allclose(np.log(letter_probs(loaded(result.folder), media, prompts)), in_memory, atol=1e-3)
    assert np.abs(np.log(letter_probs(base, media, prompts)) - in_memory.numpy()).min() > 0.01
    assert base.trainable
    assert run(colours, result, limit=2, choices=2, orders=1, attack="caption").plain.n == 2


@pytest.mark.parametrize("family", TAKES_ENCODINGS)
def test_a_model_that_takes_encodings_keeps_them(tiny, family):
    way, runner = choose(tiny(family))
    assert (way, bool(runner.encoder)) == (Pass.PIXELS, True)


def test_encodings_that_change_the_logits_give_way_to_pixels(tiny, monkeypatch):
    run = VisionEncoder._run
    monkeypatch.setattr(VisionEncoder, "_run", lambda *given: Encoding("image", run(*given).levels[:1]))
    way, runner = choose(tiny("qwen_deep"))
    assert (way, runner.encoder) == (Pass.PIXELS, None)


def test_features_for_deeper_layers_rule_stored_ones_out_even_if_the_logits_would_pass(tiny, monkeypatch):
    monkeypatch.setitem(TOLERANCES, torch.float32, np.inf)
    assert choose(tiny("qwen_deep"))[0] is Pass.PIXELS


@pytest.mark.parametrize("family", ["paligemma", "llama_vision", "blip"])
@torch.no_grad()
def test_no_token_sees_the_answer_that_follows_it(tiny, family):
    _, runner = choose(tiny(family))
    example = EncodedExample.whole(runner, runner.picture(noise("grid")), PROMPTS[0], [5, 6])
    with_placeholder = replace(example.tokenized, answer=[5, runner.model.config.image_token_id])
    one, other = passes.from_pixels(runner, [example, example._replace(tokenized=with_placeholder)])
    assert one[:2].equal(other[:2])
    assert not one[2].equal(other[2])


@pytest.mark.slow
def test_pictures_are_encoded_once_for_training_and_audits(train, run, colours, tiny, monkeypatch, tmp_path):
    monkeypatch.setenv("MODBIAS_CACHE", str(tmp_path / "cache"))
    options = {"limit": 4, "choices": 2, "orders": 1, "attack": "caption"}
    run(colours, tiny("mistral"), **options | {"limit": None, "keep_features": True})
    stored = set((tmp_path / "cache").rglob("*.safetensors"))
    encoded, encode = [], VisionEncoder._run
    monkeypatch.setattr(VisionEncoder, "_run", lambda self, rows: encoded.extend(rows) or encode(self, rows))
    train(model=tiny("mistral"), limit=8, epochs=2, mix="conflict")
    added = set((tmp_path / "cache").rglob("*.safetensors")) - stored
    assert len(encoded) == 2 + len(added)  # those of the check
    assert len(added) < 8


@pytest.mark.parametrize(
    ("options", "advice"), [({"fusion": "ivtp"}, "Use --fusion mlp"), ({"method": "ot"}, "Leave out --method")]
)
def test_what_needs_stored_features_is_refused(train, tiny, tmp_path, options, advice):
    with pytest.raises(InputError, match=advice):
        train(model=tiny("llama_vision"), **options)
    assert not (tmp_path / "model").exists()


def test_a_model_that_no_pass_suits_is_refused_and_not_called_trainable(train, run, colours, tiny, monkeypatch):
    from_pixels, options = passes.from_pixels, {"limit": 2, "choices": 2, "orders": 1, "attack": "caption"}
    assert run(colours, tiny("llama_vision"), mitigate="contrast", **options).run.model["trainable"]
    monkeypatch.setattr(passes, "from_pixels", lambda *given: [each.flip(0) for each in from_pixels(*given)])
    assert not loaded(tiny("llama_vision")).trainable
    with pytest.raises(InputError, match="cannot be trained here: a pass with gradients differs"):
        train(model=tiny("llama_vision"))


@pytest.mark.slow
def test_grpo_goes_on_from_a_model_that_was_trained_from_pixels(train, tiny):
    options = {"steps": 1, "limit": 8, "mix": "conflict"}
    first = train(model=tiny("mistral"), **options)
    second = train(model=first.folder, method="grpo", out="second", **options)
    assert weights(second.folder).keys() == weights(first.folder).keys()
    assert np.isfinite(second.record.losses).all()
