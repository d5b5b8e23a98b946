"""Loading fetches no code, and makes no weight up."""

import os
from types import SimpleNamespace

import pytest
import torch
import transformers as hf

from modbias import InputError
from modbias.models.hf import weights
from modbias.models.hf.faults import explain_load_error
from modbias.models.hf.weights import load_spread
from tests.models.hf.helpers import configure, exhaust, load
from tests.tiny_models import (
    llava,
)


@pytest.fixture
def kernels_wanted(monkeypatch):
    """For each model that is loaded, whether transformers would put kernels from the Hub into it."""
    wanted = []
    monkeypatch.setattr(os, "environ", {name: value for name, value in os.environ.items() if name != weights.KERNELS})
    monkeypatch.setattr(hf.PreTrainedModel, "set_use_kernels", lambda model, use, *_, **__: wanted.append(use))
    return wanted


def test_no_kernels_are_fetched(loading, kernels_wanted):
    loading()
    assert set(kernels_wanted) == {False}


def test_kernels_are_fetched_for_someone_who_asks(model, kernels_wanted):
    os.environ[weights.KERNELS] = "YES"
    load(model)
    assert kernels_wanted == [True]


def test_neither_a_config_nor_quantisation_brings_kernels_in(model, kernels_wanted, monkeypatch):
    monkeypatch.setattr("transformers.modeling_utils.lazy_import_flash_attention", exhaust)
    monkeypatch.setattr(hf.PreTrainedModel, "is_quantized", True, raising=False)
    assert load(configure(model, attn_implementation="some/kernel")).model.config._attn_implementation == "sdpa"
    assert os.environ[weights.KERNELS] == "NO"


def test_a_quantisation_that_cannot_do_without_kernels_needs_consent(model, kernels_wanted):
    with pytest.raises(InputError, match="Set USE_HUB_KERNELS=YES"):
        load(configure(model, quantization_config={"quant_method": "mxfp4"}))


def test_missing_weights_are_not_filled_in_at_random(run, colours, tmp_path):
    model, processor = llava()
    weights = {name: value for name, value in model.state_dict().items() if "multi_modal_projector" not in name}
    model.save_pretrained(tmp_path / "model", state_dict=weights)
    processor.save_pretrained(tmp_path / "model")
    with pytest.raises(InputError, match="would be random"):
        run(colours, tmp_path / "model")


@pytest.mark.parametrize(
    ("fits", "free", "placed", "expected"),
    [(True, 50, 1, "one"), (True, 5, 1, "all"), (False, 50, 1, "all"), (False, 50, "disk", "too little memory")],
)
def test_a_model_too_large_for_one_gpu_is_spread_over_all(monkeypatch, fits, free, placed, expected):
    def load(device_map, max_memory=None):
        if max_memory:
            assert list(max_memory) == [0, 1]
            return SimpleNamespace(name="all", hf_device_map={"tower": 0, "layers": placed})
        if not fits:
            raise torch.OutOfMemoryError("CUDA")
        return SimpleNamespace(name="one", get_memory_footprint=lambda: 100)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 150))
    try:
        with explain_load_error("it", "", ""):
            found = load_spread(load, torch.device("cuda")).name
    except InputError as error:
        found = str(error)
    assert expected in found
