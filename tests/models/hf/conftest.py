import pytest
import torch
import transformers as hf

from modbias.models.hf.assembling import assemble
from modbias.models.hf.text_encoder import load_encoder
from modbias.vqa.backbones.lxmert import load_pretrained
from modbias.vqa.features.siglip import Siglip
from tests import tiny_models
from tests.models.hf.helpers import CLIPS, configure, load


@pytest.fixture
def model(tmp_path):
    return tiny_models.save(tmp_path / "model")


@pytest.fixture(params=["vlm", "encoder", "siglip", "lxmert", "assembled"])
def loading(request, model, parts, tmp_path):
    """Each way in which modbias loads weights."""
    sizes = {"vocab_size": 300, "hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
    other = tmp_path / "other"
    if request.param == "lxmert":
        hf.LxmertModel(hf.LxmertConfig(**sizes, l_layers=1, r_layers=0, x_layers=1)).save_pretrained(other)
    else:
        hf.BertModel(hf.BertConfig(**sizes, num_hidden_layers=1)).save_pretrained(other)
    tiny_models.byte_tokenizer().save_pretrained(other)
    configure(other, name=str(other))  # encoders are kept by their files' digest
    return {
        "vlm": lambda: load(model),
        "encoder": lambda: load_encoder(str(other), "cpu"),
        "siglip": lambda: Siglip(str(parts["vision"]), torch.device("cpu"), 2, None).encode(CLIPS[0].images),
        "lxmert": lambda: load_pretrained(str(other), 2048),
        "assembled": lambda: assemble(str(parts["vision"]), str(parts["llm"]), tmp_path / "base", 0),
    }[request.param]
