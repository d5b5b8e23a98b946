"""The shortcuts give the plain pass's answers, or give way to it."""

from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

from modbias import RequestFailed
from modbias.mitigations.variants import VARIANTS
from modbias.models.hf import engines, prefix_tree
from modbias.models.hf.prefix_tree import Pack
from modbias.models.prompts import write_prompt
from tests.models.hf.helpers import BUILDS, CLIPS, PROMPTS, TAKES_VIDEO, VIDEOS, scorer_for
from tests.tiny_models import (
    blip,
    gemma,
    lfm,
    llava,
    qwen,
    qwen_hybrid,
)


def log_probs(scorer, clips=(*CLIPS, *CLIPS[::-1])):
    return np.log([scorer.score(media, PROMPTS) for media in clips])


@pytest.mark.parametrize("build", BUILDS)
def test_every_engine_equals_the_plain_pass(build, monkeypatch):
    monkeypatch.setattr(prefix_tree, "CPU_PACK_TOKENS", 150)
    clips = [*CLIPS, *VIDEOS] if build in TAKES_VIDEO else CLIPS
    exact = log_probs(scorer_for(build, "plain"), clips)
    for first in range(0, len(clips), 3):
        assert np.abs(exact[first] - exact[first + 1]).max() > 1e-3, "the pixels must matter"
    for engine in engines.ENGINES.keys() - {"plain", "fused-tree"}:
        scorer = scorer_for(build, engine)
        found = log_probs(scorer, [*clips, *clips[::-1]])  # the way back meets what the caches hold
        assert (scorer.details["engine"], scorer.rejected) == (engine, {})
        np.testing.assert_allclose(found, [*exact, *exact[::-1]], atol=1e-4)


def test_an_encoder_decoder_without_a_template_falls_back_to_generate():
    scorer = scorer_for(blip)
    red, blue = log_probs(scorer, CLIPS[:2])
    assert (scorer.details["engine"], scorer.details["chat_template"]) == ("generate", "USER/ASSISTANT")
    assert np.abs(red - blue).max() > 1e-3


def test_prompts_past_a_sliding_window_fall_back():
    scorer = scorer_for(partial(gemma, window=120))
    np.testing.assert_allclose(log_probs(scorer), log_probs(scorer_for(partial(gemma, window=120), "plain")), atol=1e-4)
    assert (scorer.details["engine"], list(scorer.rejected)) == ("copied-prefix", ["tree"])


@pytest.mark.parametrize("build", [lfm, qwen_hybrid])
def test_layers_that_ignore_the_mask_get_no_tree_even_if_the_check_would_pass(build, monkeypatch):
    monkeypatch.setitem(engines.TOLERANCES, torch.float32, np.inf)
    scorer = scorer_for(build)
    exact = log_probs(scorer_for(build, "plain"), CLIPS[:2])
    np.testing.assert_allclose(log_probs(scorer, CLIPS[:2]), exact, atol=1e-4)
    assert (scorer.details["engine"], list(scorer.rejected)) == ("copied-prefix", ["tree"])
    assert "carry one branch" in scorer.rejected["tree"]


def test_the_check_catches_a_mask_that_lets_branches_see_each_other(monkeypatch):
    monkeypatch.setattr(
        Pack, "visible", lambda pack: np.tri(len(pack.kept) + len(pack.tokens), dtype=bool)[len(pack.kept) :]
    )
    scorer = scorer_for(llava)
    np.testing.assert_allclose(log_probs(scorer), log_probs(scorer_for(llava, "plain")), atol=1e-4)
    assert "differ from the plain pass" in scorer.details["engines_rejected"]["tree"]


def test_each_clip_and_the_grey_are_encoded_once(run, colours):
    model, processor = llava()
    encoded = []
    model.model.vision_tower.register_forward_hook(lambda *_: encoded.append(1))
    result = run(colours, model, processor=processor, limit=4, mitigate="all", choices=2)
    assert result.run.model["engine"] == "tree"
    assert len(encoded) == 4 + 1


def test_a_loaded_model_is_scored_without_dropout_and_left_as_it_was():
    scorer = scorer_for(llava, "plain")
    model = scorer.runner.model.train()
    model.model.language_model.layers[0].self_attn.attention_dropout = 0.5
    assert scorer.score(CLIPS[0], PROMPTS) == scorer.score(CLIPS[0], PROMPTS)
    assert all(module.training for module in model.modules())


def test_a_prompt_past_the_context_is_a_failed_request():
    scorer = scorer_for(llava)
    with pytest.raises(RequestFailed, match="past the model's limit of 2,048"):
        scorer.score(CLIPS[0], [write_prompt("x" * 3000, "Which?", ("a", "b"), VARIANTS["plain"])])


def test_a_very_thin_picture_is_answered(run, colours):
    Image.new("RGB", (1000, 1)).save(colours.parent / "0.png")
    model, processor = qwen()
    result = run(colours, model, processor=processor, choices=2, orders=1)
    assert (result.plain.n, result.run.model["engine"]) == (48, "tree")
