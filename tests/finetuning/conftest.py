"""Tiny models, and a short training run."""

import pytest
import torch
import transformers as hf

import modbias
from modbias.finetuning.methods.sft import SFTTask
from tests import tiny_models


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny model, by the name of its family."""
    root = tmp_path_factory.mktemp("models")

    def tiny(family="llava"):
        torch.manual_seed(0)
        folder = root / family
        return folder if folder.exists() else tiny_models.save(folder, getattr(tiny_models, family))

    return tiny


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    """A tiny SigLIP and a tiny Llama, whose chat template takes only text."""
    root, tokenizer = tmp_path_factory.mktemp("parts"), tiny_models.byte_tokenizer()
    text = {name: tiny_models.VISION[name] for name in list(tiny_models.VISION)[:4]}
    hf.SiglipModel(hf.SiglipConfig(vision_config=tiny_models.VISION, text_config=text)).save_pretrained(root / "vision")
    hf.SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(root / "vision")
    hf.LlamaForCausalLM(hf.LlamaConfig(**tiny_models.TEXT | {"vocab_size": len(tokenizer)})).save_pretrained(
        root / "llm"
    )
    tokenizer.chat_template = "{% for m in messages %}{{ '<s>' + m['content'] + '</s>' }}{% endfor %}Reply:\n\n"
    tokenizer.save_pretrained(root / "llm")
    return {"vision": root / "vision", "llm": root / "llm"}


@pytest.fixture
def train(tmp_path, tiny, colours, encoder):
    """Trains a tiny model for three steps on the colours, unless told otherwise."""

    def train(data=colours, out="model", **options):
        start = {} if "llm" in options else {"model": tiny()}
        length = {} if "epochs" in options else {"steps": 3}
        defaults = start | length | {"encoder": encoder, "progress": False}
        return modbias.train(data, out=tmp_path / out, **defaults | options)

    return train


@pytest.fixture
def drawn(monkeypatch):
    """The examples that training draws."""
    examples, draw = [], SFTTask.draw_examples

    def noted(*given):
        made = draw(*given)
        examples.extend(made)
        return made

    monkeypatch.setattr(SFTTask, "draw_examples", noted)
    return examples
