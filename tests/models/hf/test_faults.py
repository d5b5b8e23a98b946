"""A failure is put down to its true cause."""

from functools import partial

import pytest
import torch
import transformers as hf
from huggingface_hub import constants

import modbias
from modbias import InputError
from modbias.finetuning.methods.sft import SFTTask
from modbias.models.hf import engines
from modbias.training.trainer import Diverged
from tests import tiny_models
from tests.models.hf.helpers import CLIPS, PROMPTS, configure, exhaust, load, tiny_model
from tests.responses import letter_probs, say


def exhaust_cuda(*_, **__):
    raise torch.OutOfMemoryError("CUDA")


@pytest.fixture
def train(colours, model, tmp_path):
    options = {"steps": 2, "limit": 8, "mix": "conflict", "progress": False}
    return partial(modbias.train, colours, model=model, out=tmp_path / "trained", **options)


def test_too_little_memory_at_load_is_no_damaged_download(loading, monkeypatch):
    monkeypatch.setattr(hf.PreTrainedModel, "_load_pretrained_model", exhaust)
    with pytest.raises(InputError, match=r"^There is too little memory to load"):
        loading()


@pytest.mark.parametrize("fail", [exhaust, exhaust_cuda])
def test_too_little_memory_to_answer_is_no_fault_of_an_engine(fail):
    vlm = tiny_model(tiny_models.llava)
    vlm.model.lm_head.register_forward_hook(fail)
    with pytest.raises(InputError, match="too little memory to answer"):
        letter_probs(vlm, CLIPS[0], PROMPTS)
    with pytest.raises(InputError, match="too little memory to answer"):
        say(vlm, CLIPS[0], PROMPTS[0], 0)
    assert (vlm.details["engine"], vlm.rejected) == ("tree", {})


@pytest.mark.parametrize(
    ("place", "advice"),
    [
        ("modbias.models.hf.fused.FusedModel.logits", "smaller model"),
        ("modbias.finetuning.methods.sft.SFTTask.losses", "batch-size"),
    ],
)
def test_too_little_memory_to_train(train, monkeypatch, place, advice):
    monkeypatch.setattr(place, exhaust)
    with pytest.raises(InputError, match=f"too little memory to train.*{advice}"):
        train()


def test_a_missing_quantisation_package_is_named(model):
    with pytest.raises(InputError, match=r"needs a package that is missing.*pip install gptqmodel"):
        load(configure(model, quantization_config={"quant_method": "awq", "bits": 4}))


def test_offline_a_model_that_is_not_whole_in_the_cache_is_put_down_to_that(model, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    with pytest.raises(InputError, match=r"not found on this machine.*cannot be reached"):
        load("some/model")
    (refs := tmp_path / "hub/models--some--model/refs").mkdir(parents=True)
    (refs / "main").write_text("0" * 40)
    (refs.parent / "snapshots").mkdir()
    snapshot = model.rename(refs.parent / "snapshots" / ("0" * 40))
    assert letter_probs(load("some/model"), CLIPS[0], PROMPTS[:1])
    (snapshot / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"^Files of some/model are not on this machine"):
        load("some/model")


def overflowing():
    """Sound in every number type but float16."""
    model, processor = tiny_models.llava()
    model.model.language_model.layers[0].mlp.down_proj.weight.data *= 1e6
    return model, processor


def test_an_overflow_in_float16_is_named(run, colours, tmp_path):
    folder = tiny_models.save(tmp_path / "model", overflowing)
    advice = "NaN in float16.*--dtype bfloat16 or float32"
    with pytest.raises(InputError, match=advice):
        run(colours, folder, limit=2, dtype="float16")
    with pytest.raises(InputError, match=advice):
        say(load(folder, dtype="float16"), CLIPS[0], PROMPTS[0], 0)
    assert run(colours, folder, limit=2, dtype="bfloat16").plain.n == 2


@pytest.mark.parametrize("part", ["lm_head", "model.multi_modal_projector.linear_2"])
def test_weights_that_are_nan_are_not_put_down_to_the_architecture(train, model, part):
    broken = hf.AutoModelForImageTextToText.from_pretrained(model)
    torch.nn.init.constant_(broken.get_submodule(part).weight, torch.nan)
    broken.save_pretrained(model)
    with pytest.raises(InputError, match=r"^The model's output is NaN, so its weights may be damaged"):
        train()


def test_nan_from_a_shortcut_alone_rejects_the_shortcut(monkeypatch):
    vlm = tiny_model(tiny_models.llava)
    letter_probs(vlm, CLIPS[0], PROMPTS)
    monkeypatch.setitem(engines.ENGINES, "tree", lambda *given: [row * torch.nan for row in engines.tree(*given)])
    assert torch.tensor(letter_probs(vlm, CLIPS[1], PROMPTS)).isfinite().all()
    assert vlm.rejected == {"tree": "its logits are NaN"}


def test_the_learning_rate_is_blamed_only_when_it_can_be_the_cause(train, monkeypatch):
    losses = SFTTask.losses
    monkeypatch.setattr(SFTTask, "losses", lambda *given: (loss / 0 for loss in losses(*given)))
    with pytest.raises(InputError, match=r"at step 1\. Check that the inputs and the starting weights"):
        train()
    assert "--dtype bfloat16" in str(Diverged(9, "float16", True))
    assert "--learning-rate" in str(Diverged(9, "bfloat16", True))
