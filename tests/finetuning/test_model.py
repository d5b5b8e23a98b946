"""Training sees the logits that the model's own pass gives, whichever way it takes to them."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers as hf
from peft import LoraConfig, get_peft_model

from modbias import InputError
from modbias.evaluation.config import AuditConfig
from modbias.finetuning.methods import grpo
from modbias.models.hf import features, fused, passes
from modbias.models.hf.loading import wrap_loaded
from modbias.models.hf.prefix_tree import Pack
from modbias.models.hf.runner import TOLERANCES, Runner
from tests import tiny_models
from tests.finetuning.helpers import PROMPTS, loaded, noise, weights
from tests.responses import letter_probs


def own_logits(task, example, answer):
    """After the prompt and after each token of the answer, from pixels."""
    runner = task.model.runner
    media = task.encodings.load_media(example.sample.shape if example.kind == "blank" else example.sample)
    inputs = runner.whole(media, example.prompt)
    tokens = torch.cat([inputs["input_ids"], torch.tensor([answer], dtype=torch.long)], dim=1)
    padded = {name: torch.nn.functional.pad(inputs[name], (0, len(answer))) for name in inputs if "token_type" in name}
    inputs |= padded | {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    return runner.model(**inputs).logits[0, -1 - len(answer) :]


@pytest.mark.parametrize(("family", "packs"), [("llava", True), ("lfm", False), ("qwen_hybrid", False)])
@torch.no_grad()
def test_training_and_grpo_get_the_logits_of_the_plain_pass(prepared, tiny, family, packs):
    task = prepared(model=tiny(family), objective=("answering", "captioning"))
    model, (examples, prompts) = task.model, task.load(np.arange(2))
    assert model.packs == packs
    for example, prompt, logits in zip(examples, prompts, model(prompts), strict=True):
        torch.testing.assert_close(logits, own_logits(task, example, prompt.tokenized.answer), atol=1e-4, rtol=0)

    torch.manual_seed(0)
    sampled = grpo.sample_rollouts(model, (examples[:1], prompts[:1]))
    chosen = grpo.log_probabilities(model, sampled)
    for rollout, row in zip(sampled[:3], chosen[:3], strict=True):
        exact = own_logits(task, rollout.example, rollout.tokens).log_softmax(-1)
        wanted = exact[rollout.sampled, [rollout.tokens[place] for place in rollout.sampled]]
        torch.testing.assert_close(row, wanted, atol=1e-4, rtol=0)


def can_pack(build):
    torch.manual_seed(0)
    model, processor = build()
    runner = Runner(model.eval(), wrap_loaded(model, processor, AuditConfig()).runner.chat)
    return passes.choose_pass(runner, noise("grid")) is passes.Pass.PACKED


def test_the_check_alone_catches_a_convolution(monkeypatch):
    monkeypatch.setattr(fused, "require_tree", lambda *_: None)
    assert not can_pack(tiny_models.lfm)


def test_the_kind_of_layer_alone_rules_a_tree_out(monkeypatch):
    monkeypatch.setitem(TOLERANCES, torch.float32, np.inf)
    assert not can_pack(tiny_models.lfm)
    monkeypatch.setattr(features, "MASKED_LAYERS", {"conv", "full_attention"})  # as if the config did not say
    assert not can_pack(tiny_models.lfm)


@pytest.mark.parametrize("reach", [lambda pack: np.full(len(pack.tokens), 10**6), None], ids=["leak", "error"])
def test_a_tree_that_leaks_or_fails_gives_way(monkeypatch, reach):
    assert can_pack(tiny_models.llava)
    monkeypatch.setattr(Pack, "reach", reach)
    assert not can_pack(tiny_models.llava)


@pytest.mark.parametrize("fusion", ["mlp", "ivtp"])
def test_a_model_that_was_packed_by_mistake_still_answers_as_its_own_pass_does(train, tiny, monkeypatch, fusion):
    with monkeypatch.context() as mistake:
        mistake.setattr(fused, "require_tree", lambda *_: None)
        mistake.setattr("modbias.finetuning.loading.choose_pass", lambda *_: passes.Pass.PACKED)
        folder = train(model=tiny("lfm"), fusion=fusion, steps=1, limit=8, mix="conflict").folder
    assert json.loads((folder / "modbias.json").read_text())["packs"]
    monkeypatch.setitem(TOLERANCES, torch.float32, np.inf)
    model, media = loaded(folder), noise("grid")
    found = np.log(letter_probs(model, media, PROMPTS))
    model.engines = ["plain"]
    np.testing.assert_allclose(found, np.log(letter_probs(model, media, PROMPTS)), atol=1e-4)


def test_an_adapter_or_a_loaded_model_is_not_called_trainable(tiny, tmp_path):
    base = hf.AutoModelForImageTextToText.from_pretrained(tiny())
    get_peft_model(base, LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path / "adapter")
    assert loaded(tiny()).trainable
    assert not loaded(tmp_path / "adapter").trainable
    assert not wrap_loaded(*tiny_models.llava(), AuditConfig()).trainable


@pytest.mark.slow
def test_a_sliding_window_that_prompts_outgrow(train, parts, tmp_path):
    llm = shutil.copytree(parts["llm"], tmp_path / "llm")
    hf.MistralForCausalLM(hf.MistralConfig(**tiny_models.TEXT, sliding_window=100)).save_pretrained(llm)
    assert len(train(**parts | {"llm": llm}).record.losses) == 3
    with pytest.raises(InputError, match="Use --fusion mlp"):
        train(**parts | {"llm": llm}, fusion="cross-attention", out="other")


@pytest.mark.slow
def test_half_precision_keeps_the_trained_weights_whole(train, run, colours):
    result = train(dtype="bfloat16", fusion="cross-attention")
    assert {each.dtype for each in weights(result.folder).values()} == {torch.float32}
    assert run(colours, result, limit=2, dtype="bfloat16").plain.n == 2
