import pytest
import torch
import transformers as hf
from safetensors.torch import load_file

import modbias
from tests import tiny_models


def weights(folder):
    files = [path for path in sorted(folder.rglob("*.safetensors")) if path.parent.name != "base"]
    return {name: tensor for path in files for name, tensor in load_file(path).items()}


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny model, by the name of its family."""
    root = tmp_path_factory.mktemp("models")

    def tiny(family="llava"):
        torch.manual_seed(0)
        return (
            root / family if (root / family).exists() else tiny_models.save(root / family, getattr(tiny_models, family))
        )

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
def train(tmp_path, tiny, colours):
    def train(data=colours, out="model", **options):
        start = {} if "llm" in options else {"model": tiny()}
        length = {} if "epochs" in options else {"steps": 3}
        return modbias.train(data, out=tmp_path / out, **start | length | {"progress": False} | options)

    return train
