"""The shortcuts, on tiny models and on the packing itself."""

import re
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from modbias import InputError, Media, RequestFailed
from modbias.evaluation.config import AuditConfig
from modbias.mitigations.variants import VARIANTS
from modbias.models.hf import engines, prefix_tree
from modbias.models.hf.loading import wrap_loaded
from modbias.models.hf.prefix_tree import Pack, pack_tree
from modbias.models.prompts import rotations, write_prompt
from tests.tiny_models import (
    blip,
    gemma,
    lfm,
    llama_vision,
    llava,
    qwen,
    qwen_hybrid,
    smolvlm,
    video_llama,
    video_llava,
)

PROMPTS = [
    write_prompt(caption, "Which?", options, VARIANTS[variant])
    for variant in ("plain", "prefix")
    for caption in (None, "A cat.", "A cat <image> <|image_pad|> <boi> </s>.")
    for options in rotations(("cat", "cow", "dog"), None)
]
CLIPS = [
    Media((Image.new("RGB", (64, 48), "red"),)),
    Media((Image.new("RGB", (64, 48), "blue"),)),
    Media((Image.new("RGB", (40, 90), "blue"), Image.new("RGB", (40, 90), "green"))),
]
VIDEOS = [
    Media(tuple(Image.new("RGB", (64, 48), colour) for colour in colours), seconds)
    for colours, seconds in [
        (["red", "red", "white", "red"], 4),
        (["blue", "green", "blue", "red"], 4),
        (["red"] * 4, 70),
    ]
]
TAKES_VIDEO = [smolvlm, qwen, video_llava, video_llama]
BUILDS = [*TAKES_VIDEO, gemma, llama_vision, llava]


def scorer_for(build, engine=None):
    torch.manual_seed(0)
    scorer = wrap_loaded(*build(), AuditConfig())
    if engine:
        scorer.engines = list(dict.fromkeys([engine, "plain"]))
    return scorer


def log_probs(scorer, clips=(*CLIPS, *CLIPS[::-1])):
    return np.log([scorer.score(media, PROMPTS) for media in clips])


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=8), min_size=1, max_size=12), st.integers(1, 30))
def test_each_token_sees_exactly_its_own_prefix(sequences, budget):
    slots, ended, total = [], {}, 0
    for pack in pack_tree(sequences, budget):
        slots = np.array([slots[slot] for slot in pack.kept] + list(zip(pack.positions, pack.tokens, strict=True)))
        slots = slots.tolist()
        contexts = [np.array(slots)[visible].tolist() for visible in pack.visible()]
        assert all([position for position, _ in context] == list(range(len(context))) for context in contexts)
        ended |= {
            index: [token for _, token in contexts[end]] for index, end in zip(pack.paths, pack.ends, strict=True)
        }
        total += len(pack.tokens)
    assert ended == dict(enumerate(sequences))
    prefixes = {tuple(sequence[:end]) for sequence in sequences for end in range(1, len(sequence) + 1)}
    assert total == len(prefixes) + len(sequences) - len(set(map(tuple, sequences)))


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


@pytest.mark.parametrize(
    ("build", "expected"),
    [(smolvlm, r"0:01:10.*00:08.*00:26.*00:43.*01:01"), (video_llama, r"8.8s.*26.2s.*43.8s.*61.2s")],
)
def test_a_video_prompt_states_the_true_times(build, expected):
    chat = scorer_for(build).runner.chat
    assert re.search(expected, chat.processor.decode(chat.inputs(VIDEOS[2], "", "A")["input_ids"][0]), re.DOTALL)


def test_qwen_is_told_the_true_rate():
    inputs = scorer_for(qwen).runner.chat.inputs(VIDEOS[2], "", "A")
    assert inputs["second_per_grid_ts"].tolist() == [2 * 70 / 4]


def test_a_template_that_drops_the_video_is_refused():
    model, processor = qwen()
    processor.chat_template = processor.chat_template.replace("<|vision_start|><|video_pad|>\n", "")
    with pytest.raises(InputError, match="leaves videos out"):
        wrap_loaded(model, processor, AuditConfig(layout="video"))


def test_an_encoder_decoder_without_a_template_falls_back_to_generate():
    scorer = scorer_for(blip)
    red, blue = log_probs(scorer, CLIPS[:2])
    assert (scorer.details["engine"], scorer.details["chat_template"]) == ("generate", "USER/ASSISTANT")
    assert np.abs(red - blue).max() > 1e-3


@pytest.mark.parametrize("build", BUILDS)
def test_special_tokens_in_a_caption_stay_text(build):
    chat = scorer_for(build).runner.chat
    special = chat.processor.tokenizer.get_added_vocab()

    def special_tokens(text):
        return [
            token for token in chat.inputs(CLIPS[0], "", text)["input_ids"][0].tolist() if token in special.values()
        ]

    assert special_tokens("".join(special) * 2) == special_tokens("A cat.")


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
