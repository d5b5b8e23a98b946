"""What a request is batched with makes no difference to its response."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

from modbias import Media
from modbias.data.media.transforms import MediaRef
from modbias.models.base import Request
from modbias.models.hf import generation
from modbias.models.hf.groups import padded_batches
from modbias.models.hf.prefix_tree import ACCELERATOR_BATCH_TOKENS
from modbias.models.prompts import write_prompt
from tests.models.hf.helpers import BUILDS, CLIPS, PROMPTS, TAKES_VIDEO, VIDEOS, tiny_model
from tests.tiny_models import blip, gemma, lfm, llava, qwen, qwen_deep, qwen_hybrid, smolvlm

NO_TREE = [lfm, qwen_hybrid, partial(gemma, window=120)]
QUESTIONS = [write_prompt(caption, "What?", ()) for caption in (None, "A cat.", "A long grey cat on a mat.")]
QUESTIONS += [replace(QUESTIONS[0], system="It is a dog.")]


def noise(seed, size=(64, 48)):
    return Media((Image.fromarray(np.random.default_rng(seed).integers(0, 255, (*size, 3), np.uint8)),))


MEDIA = [noise(0), noise(1), noise(2, (40, 110)), CLIPS[2]]


def requests(clips, prompts, contrast=0.0):
    shown = map(MediaRef.of, clips)
    return [Request(view, prompt, contrast) for x in shown for view in (x, x.blank()) for prompt in prompts]


def answers(vlm, asked, budget=ACCELERATOR_BATCH_TOKENS):
    vlm.runner.budget = budget
    found = {id(request): response for request, response in vlm.respond(asked)}
    return [found[id(request)] for request in asked]


def log_probs(*given):
    return np.log([response.probs for response in answers(*given)])


def count_passes(module):
    rows = []
    module.register_forward_hook(lambda module, given, output: rows.append(len(output[0])))
    return rows


@pytest.fixture(autouse=True)
def short_replies(monkeypatch):
    monkeypatch.setattr(generation, "MAX_TOKENS", 6)


def talkative(build, engine=None):
    """A model whose replies end at different lengths, and which is kept from repeating itself."""
    vlm = tiny_model(build, engine)
    vlm.model.generation_config.update(eos_token_id=list(range(0, 250, 5)), pad_token_id=1, repetition_penalty=1.3)
    return vlm


@pytest.mark.slow
@pytest.mark.parametrize("build", [*BUILDS, qwen_deep, *NO_TREE])
def test_a_batch_of_clips_gives_the_probabilities_of_the_plain_pass(build):
    asked = requests([*MEDIA, *(VIDEOS if build in TAKES_VIDEO else ())], PROMPTS[::3])
    exact = log_probs(tiny_model(build, "plain"), asked)
    for engine in ["copied-prefix"] if build in NO_TREE else ["tree", "copied-prefix"]:
        vlm = tiny_model(build, engine)
        encoder = vlm.runner.encoder
        np.testing.assert_allclose(log_probs(vlm, asked), exact, atol=1e-4)
        assert (vlm.details["engine"], vlm.runner.encoder) == (engine, encoder)


@pytest.mark.slow
@pytest.mark.parametrize("build", [*BUILDS, qwen_deep, *NO_TREE, blip])
@pytest.mark.parametrize("contrast", [0.0, 0.7])
def test_replies_in_a_batch_equal_those_of_generate_one_at_a_time(build, contrast):
    asked = requests([*MEDIA[1:3], *(VIDEOS[:1] if build in TAKES_VIDEO else ())], QUESTIONS, contrast)
    alone = answers(talkative(build, "generate"), asked)
    assert len({response.text for response in alone}) > 1
    vlm = talkative(build)
    assert answers(vlm, asked) == alone
    assert build in (*NO_TREE, blip) or not vlm.rejected


def test_replies_of_several_lengths_share_their_passes():
    asked, vlm = requests(MEDIA[:3], QUESTIONS), talkative(llava)
    alone = answers(talkative(llava, "generate"), asked)
    answers(vlm, asked[:1])
    rows = count_passes(vlm.model.get_decoder())
    assert answers(vlm, asked) == alone
    lengths = [response.usage.completion_tokens for response in alone]
    assert len(set(lengths)) > 2
    assert rows[2:] == [sum(length > step for length in lengths) for step in range(1, max(lengths))]


def test_a_generation_setting_that_trees_do_not_know_is_still_followed():
    asked, vlm, reference = requests(MEDIA[:1], QUESTIONS), tiny_model(llava), tiny_model(llava, "generate")
    free = answers(vlm, asked)
    for each in (vlm, reference):
        each.model.generation_config.suppress_tokens = list(range(100, 300))
    assert answers(vlm, asked) == answers(reference, asked) != free


def test_many_clips_take_few_passes_and_grey_of_any_shape_is_encoded_once():
    vlm, clips = tiny_model(smolvlm), [noise(seed, (48, 64 + seed % 3)) for seed in range(20)]
    answers(vlm, requests([noise(99)], PROMPTS[:1])[:1])
    pictures, rows = count_passes(vlm.model.model.vision_model), count_passes(vlm.model.get_decoder())
    answers(vlm, requests(clips, PROMPTS[:9]))
    assert (pictures, len(rows)) == ([20 + 1], 1 + 2)  # the prefixes, the clips' trees and the greys'


@pytest.mark.parametrize("prompts", [PROMPTS[:6], QUESTIONS])
def test_batches_are_halved_until_they_fit_in_memory(prompts):
    def limit(module, given):
        if given[0].shape[:2].numel() > 400:
            raise torch.OutOfMemoryError("CUDA")

    vlm, asked = tiny_model(qwen), requests(MEDIA[:3], prompts)
    roomy = answers(vlm, asked)
    vlm.model.get_decoder().norm.register_forward_pre_hook(limit)
    for found, expected in zip(answers(vlm, asked), roomy, strict=True):
        assert (found.text, found.probs or []) == (expected.text, pytest.approx(expected.probs or [], rel=1e-4))
    assert (vlm.runner.budget < ACCELERATOR_BATCH_TOKENS, vlm.rejected) == (True, {})


@pytest.mark.parametrize("engine", ["tree", "plain"])
def test_a_prompt_that_is_too_long_fails_alone(engine):
    asked = requests(MEDIA[:1], [PROMPTS[0], write_prompt("x" * 3000, "Which?", ("a", "b"))])
    assert [bool(each.failure) for each in answers(tiny_model(llava, engine), asked)] == [False, True] * 2


def test_a_model_that_needs_more_than_its_projectors_output_is_given_pixels():
    def needs_more(module, given, options):
        if (encoded := options.get("mm_encoder_outputs")) and encoded["image"].last_hidden_state is None:
            raise AttributeError("last_hidden_state")

    vlm, asked = tiny_model(llava), requests(MEDIA[:2], PROMPTS[:3])
    vlm.model.register_forward_pre_hook(needs_more, with_kwargs=True)
    np.testing.assert_allclose(log_probs(vlm, asked), log_probs(tiny_model(llava, "plain"), asked), atol=1e-4)
    assert (vlm.details["engine"], vlm.runner.encoder) == ("tree", None)


@pytest.mark.parametrize("seed", range(20))
def test_padded_batches_hold_every_row_within_the_budget(seed):
    lengths = np.random.default_rng(seed).integers(1, 300, 40).tolist()
    batches = list(padded_batches(lengths, int, 256))
    assert sorted(length for batch in batches for length in batch) == sorted(lengths)
    assert all(len(batch) == 1 or len(batch) * max(batch) <= 256 for batch in batches)


@pytest.mark.parametrize("engine", ["tree", "whole-prompts"])
def test_each_reply_of_a_batch_keeps_to_its_own_limit(engine):
    vlm = tiny_model(llava, engine)
    vlm.model.generation_config.update(eos_token_id=None)
    (unlimited, _) = requests(MEDIA[:1], QUESTIONS[:1])
    asked = [replace(unlimited, max_tokens=limit) for limit in (None, 2, 9)]
    found = answers(vlm, asked)
    assert [(each.usage.completion_tokens, each.was_cut) for each in found] == [(6, True), (2, True), (9, True)]
    assert found == [answers(vlm, [request])[0] for request in asked]
    assert len({request.key for request in asked}) == 3
