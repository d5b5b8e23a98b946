"""Loading fetches no code, and makes no weight up."""

import os

import pytest
import transformers as hf

from modbias import InputError
from modbias.models.hf import weights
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
