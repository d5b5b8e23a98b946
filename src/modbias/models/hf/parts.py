"""The parts of a transformers model that training touches."""

import math
from typing import Any

import torch

from modbias.utils.errors import InputError

PROJECTORS = ("multi_modal_projector", "connector", "projector", "merger")
MASKED_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
WINDOWS = ("sliding_window", "attention_chunk_size")


def projector_name(model: Any) -> str:
    for name, _ in model.named_modules():
        if name.rpartition(".")[2] in PROJECTORS:
            return str(name)
    raise unsupported(model, "it has no projector between its vision tower and its language model")


def language_model_name(model: Any) -> str:
    return next(str(name) for name, module in model.named_modules() if module is model.get_decoder())


def is_visual(model: Any, tokens: torch.Tensor) -> torch.Tensor:
    """Which tokens hold the place of a piece of a picture."""
    named = (getattr(model.config, f"{kind}_token_id", None) for kind in ("image", "video"))
    return torch.isin(tokens, tokens.new_tensor([token for token in named if token is not None]))


def unsupported(model: Any, why: str) -> InputError:
    return InputError(
        f"A {model.config.model_type} model cannot be trained here: {why}. "
        "Use one whose projector's output goes into the prompt, such as SmolVLM, LLaVA, Qwen2.5-VL or Gemma 3."
    )


def fits_window(model: Any, tokens: int) -> bool:
    """Whether a prompt fits inside any sliding window or chunk, which a tree's mask knows nothing of."""
    config = model.config.get_text_config()
    return all(tokens < (getattr(config, name, None) or math.inf) for name in WINDOWS)


def require_tree(model: Any, tokens: int) -> None:
    """Refuse layers that ignore a tree's mask, such as convolutions. In half precision a check could miss the leak."""
    layers = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
    if layers - MASKED_LAYERS or any(isinstance(each, torch.nn.Conv1d) for each in model.get_decoder().modules()):
        raise ValueError("some of the model's layers would carry one branch into the next")
    if not fits_window(model, tokens):
        raise ValueError("a prompt outgrows the model's sliding window")
