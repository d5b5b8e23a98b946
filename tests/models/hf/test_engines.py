"""The shortcuts give the plain pass's answers, or give way to it."""

from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

from modbias.mitigations.variants import VARIANTS
from modbias.models.hf import checks, engines, prefix_tree
from modbias.models.hf.passes import Pass, choose_pass
from modbias.models.hf.prefix_tree import Pack
from modbias.models.hf.runner import TOLERANCES
from modbias.models.prompts import write_prompt
from tests.models.hf.helpers import BUILDS, CLIPS, PROMPTS, TAKES_VIDEO, VIDEOS, tiny_model
from tests.responses import letter_probs, responses
from tests.tiny_models import (
    blip,
    gemma,
    lfm,
    llava,
    qwen,
    qwen_hybrid,
)


def leaking(pack):
    slots = len(pack.kept) + len(pack.tokens)
    return np.full(slots, slots)


def log_probs(vlm, clips=(*CLIPS, *CLIPS[::-1])):
    return np.log([letter_probs(vlm, media, PROMPTS) for media in clips])


@pytest.mark.slow
@pytest.mark.parametrize("build", BUILDS)
def test_every_engine_equals_the_plain_pass(build, monkeypatch):
    monkeypatch.setattr(prefix_tree, "CPU_PACK_TOKENS", 150)
    clips = [*CLIPS, *VIDEOS] if build in TAKES_VIDEO else CLIPS
    exact = log_probs(tiny_model(build, "plain"), clips)
    for first in range(0, len(clips), 3):
        assert np.abs(exact[first] - exact[first + 1]).max() > 1e-3, "the pixels must matter"
    for engine in engines.ENGINES.keys() - {"plain", "fused-tree"}:
        vlm = tiny_model(build, engine)
        found = log_probs(vlm, [*clips, *clips[::-1]])  # the way back meets what the caches hold
        assert (vlm.details["engine"], vlm.rejected) == (engine, {})
        np.testing.assert_allclose(found, [*exact, *exact[::-1]], atol=1e-4)


@pytest.mark.parametrize("engine", ["tree", "copied-prefix", "whole-prompts", "generate"])
def test_an_engine_equals_the_plain_pass_on_two_clips(engine):
    vlm = tiny_model(llava, engine)
    np.testing.assert_allclose(log_probs(vlm, CLIPS[1:]), log_probs(tiny_model(llava, "plain"), CLIPS[1:]), atol=1e-4)
    assert vlm.details["engine"] == engine


def test_an_encoder_decoder_without_a_template_falls_back_to_generate():
    vlm = tiny_model(blip)
    red, blue = log_probs(vlm, CLIPS[:2])
    assert (vlm.details["engine"], vlm.details["chat_template"]) == ("generate", "USER/ASSISTANT")
    assert np.abs(red - blue).max() > 1e-3


@pytest.mark.slow
def test_prompts_past_a_sliding_window_fall_back():
    vlm = tiny_model(partial(gemma, window=120))
    np.testing.assert_allclose(log_probs(vlm), log_probs(tiny_model(partial(gemma, window=120), "plain")), atol=1e-4)
    assert (vlm.details["engine"], list(vlm.rejected)) == ("copied-prefix", ["tree"])


@pytest.mark.parametrize("build", [lfm, qwen_hybrid])
@pytest.mark.slow
def test_layers_that_ignore_the_mask_get_no_tree_even_if_the_check_would_pass(build, monkeypatch):
    monkeypatch.setitem(TOLERANCES, torch.float32, np.inf)
    vlm = tiny_model(build)
    exact = log_probs(tiny_model(build, "plain"), CLIPS[:2])
    np.testing.assert_allclose(log_probs(vlm, CLIPS[:2]), exact, atol=1e-4)
    assert (vlm.details["engine"], list(vlm.rejected)) == ("copied-prefix", ["tree"])
    assert "carry one branch" in vlm.rejected["tree"]


@pytest.mark.slow
def test_the_check_catches_a_mask_that_lets_branches_see_each_other(monkeypatch):
    monkeypatch.setattr(Pack, "reach", leaking)
    vlm = tiny_model(llava)
    np.testing.assert_allclose(log_probs(vlm), log_probs(tiny_model(llava, "plain")), atol=1e-4)
    assert "differ from the plain pass" in vlm.details["engines_rejected"]["tree"]


def test_half_precision_catches_a_leak_that_is_smaller_than_its_rounding(monkeypatch):
    monkeypatch.setitem(TOLERANCES, torch.bfloat16, np.inf)
    sound, faulty = tiny_model(llava), tiny_model(llava)
    sound.model.bfloat16()
    faulty.model.bfloat16()
    letter_probs(sound, CLIPS[0], PROMPTS[:1])
    monkeypatch.setattr(Pack, "reach", leaking)
    letter_probs(faulty, CLIPS[0], PROMPTS[:1])
    assert (sound.rejected, list(faulty.rejected)) == ({}, ["tree"])
    assert "must not see" in faulty.rejected["tree"]


@pytest.mark.parametrize(("gaps", "rejected"), [([0.8, 0, 0, 0], []), ([0.8] * 4, ["tree"])])
def test_half_precision_forgives_one_badly_rounded_prompt_but_not_all(gaps, rejected, monkeypatch):
    vlm, left = tiny_model(llava), iter(gaps)
    vlm.model.bfloat16()
    monkeypatch.setattr(checks, "letter_gap", lambda *_: next(left, 0))
    letter_probs(vlm, CLIPS[0], PROMPTS[:1])
    assert list(vlm.rejected) == rejected


@pytest.mark.slow
def test_each_clip_and_the_grey_are_encoded_once(run, colours, encoder):
    model, processor = llava()
    encoded = []
    model.model.vision_tower.register_forward_hook(lambda module, given, output: encoded.extend(given[0]))
    result = run(colours, model, processor=processor, limit=4, mitigate="all", choices=2, encoder=encoder)
    assert result.run.model["engine"] == "tree"
    assert len(encoded) == 4 + 1 + 1  # the plain pass of the check reuses nothing


def test_a_loaded_model_is_scored_without_dropout_and_left_as_it_was():
    vlm = tiny_model(llava, "plain")
    model = vlm.runner.model.train()
    model.model.language_model.layers[0].self_attn.attention_dropout = 0.5
    assert letter_probs(vlm, CLIPS[0], PROMPTS) == letter_probs(vlm, CLIPS[0], PROMPTS)
    assert all(module.training for module in model.modules())


def test_a_prompt_past_the_context_is_a_failed_request():
    vlm = tiny_model(llava)
    (response,) = responses(vlm, CLIPS[0], [write_prompt("x" * 3000, "Which?", ("a", "b"), VARIANTS["plain"])])
    assert "past the model's limit of 2,048" in response.failure.message


@pytest.mark.slow
def test_a_very_thin_picture_is_answered(run, colours):
    Image.new("RGB", (1000, 1)).save(colours.parent / "0.png")
    model, processor = qwen()
    result = run(colours, model, processor=processor, choices=2, orders=1)
    assert (result.plain.n, result.run.model["engine"]) == (48, "tree")


def test_half_precision_keeps_a_leaking_tree_out_of_training(monkeypatch):
    monkeypatch.setitem(TOLERANCES, torch.bfloat16, np.inf)
    runner = tiny_model(llava).runner
    runner.model.bfloat16()
    assert choose_pass(runner, CLIPS[0]) is Pass.PACKED
    monkeypatch.setattr(Pack, "reach", leaking)
    assert choose_pass(runner, CLIPS[0]) is Pass.UNPACKED
