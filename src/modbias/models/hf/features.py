"""The parts of a model that training touches, and the vision features that go into its projector."""

import math
import re
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from transformers.pytorch_utils import Conv1D

from modbias.models.hf.chat import Inputs
from modbias.models.hf.faults import require_finite
from modbias.models.hf.runtime import contiguous_patches

PROJECTORS = ("multi_modal_projector", "connector", "projector", "merger")
LINEAR = (torch.nn.Linear, Conv1D)
MASKED_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
WINDOWS = ("sliding_window", "attention_chunk_size")


def projector_name(model: Any) -> str:
    for name, _ in model.named_modules():
        if name.rpartition(".")[2] in PROJECTORS:
            return str(name)
    raise ValueError("it has no projector between its vision tower and its language model")


def language_model_name(model: Any) -> str:
    return next(str(name) for name, module in model.named_modules() if module is model.get_decoder())


def lora_targets(model: Any) -> str:
    """A pattern for the names of the linear layers in the blocks of the language model."""
    modules = model.get_decoder().named_modules()
    layers = {name.rpartition(".")[2] for name, each in modules if "." in name and isinstance(each, LINEAR)}
    if not layers:
        raise ValueError("its language model has no linear layer for LoRA to adapt")
    inside = rf"{re.escape(name)}\." if (name := language_model_name(model)) else ""
    return rf"{inside}.*\.({'|'.join(sorted(layers))})"


def visual_tokens(model: Any) -> list[int]:
    named = (getattr(model.config, f"{kind}_token_id", None) for kind in ("image", "video"))
    return [token for token in named if token is not None]


def is_visual(model: Any, tokens: torch.Tensor) -> torch.Tensor:
    """Which tokens hold the place of a piece of a picture."""
    return torch.isin(tokens, tokens.new_tensor(visual_tokens(model)))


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


@dataclass(frozen=True, eq=False)
class VisionFeatures:
    features: torch.Tensor  # the projector's input
    rows: torch.Tensor  # for each visual token, its row in the projector's output: models reorder and drop them

    def projected(self, model: Any) -> torch.Tensor:
        output = model.get_submodule(projector_name(model))(self.features.to(model.device))
        visual: torch.Tensor = output.flatten(0, -2)[self.rows.to(model.device)].to(model.dtype)
        return visual


NO_FEATURES = VisionFeatures(torch.empty(0), torch.empty(0))  # of an example that is run from its pixels


class _StopForward(Exception):
    """Ends a forward pass before the language model."""


def extract_features(model: Any, inputs: Inputs) -> list[VisionFeatures]:
    """Run a batch as far as the language model, and watch what the projector takes and where its output goes."""
    seen: dict[str, torch.Tensor] = {}

    def at_projector(module: object, arguments: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
        if seen or len(arguments) != 1:
            raise ValueError("its projector takes more than the vision tower's output")
        seen.update(features=arguments[0], projected=output)

    def at_language_model(module: object, arguments: object, options: dict[str, Any]) -> None:
        # In half precision, a comparison of logits could miss what later layers are given.
        others = tree_leaves(options | {"inputs_embeds": None, "attention_mask": None})
        if any(isinstance(each, torch.Tensor) and each.is_floating_point() for each in others):
            raise ValueError("it sees pictures by more ways than its projector")
        seen["embedded"] = options["inputs_embeds"]
        raise _StopForward

    with ExitStack() as hooks, torch.no_grad(), contiguous_patches(model), suppress(_StopForward):
        hooks.enter_context(model.get_submodule(projector_name(model)).register_forward_hook(at_projector))
        register = model.get_decoder().register_forward_pre_hook
        hooks.enter_context(register(at_language_model, with_kwargs=True, prepend=True))  # ahead of any fusion
        model(**inputs)
    require_finite(seen["projected"].abs(), model.dtype)
    visual = is_visual(model, inputs["input_ids"])
    parts = (seen[name].tensor_split(len(visual)) for name in ("features", "projected"))
    return [
        VisionFeatures(features.to("cpu", copy=True).contiguous(), _rows(projected, embedded[places]))
        for features, projected, embedded, places in zip(*parts, seen["embedded"], visual, strict=True)
    ]


def _rows(projected: torch.Tensor, visual: torch.Tensor) -> torch.Tensor:
    places = {row.tobytes(): place for place, row in enumerate(projected.flatten(0, -2).float().cpu().numpy())}
    rows = [places.get(row.tobytes()) for row in visual.float().cpu().numpy()]
    if not rows or None in rows:
        raise ValueError("its visual tokens are not simply its projector's output")
    return torch.tensor(rows)
