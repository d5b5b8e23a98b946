"""Merging an adapter into its base, and saving that so that transformers runs it as it was trained."""

import json
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path, PureWindowsPath
from typing import Any, get_args

import torch
from peft.tuners.lora import LoraLayer
from peft.utils import ModulesToSaveWrapper

from modbias.models.config import Dtype
from modbias.models.hf.chat import ChatProcessor
from modbias.models.hf.weights import share_weights

DRAWING = ("temperature", "top_k", "top_p", "min_p", "typical_p", "num_beams")


@torch.no_grad()
def kept_shares(adapted: Any) -> dict[str, float]:
    """For each number type, how much of the update is left once the weights are rounded to it.

    A weight that the type holds exactly returns to its old value unless it moved by half a step. So what rounding
    leaves of the update is projected on the update, which tells that loss from noise.
    """
    sums = Counter[str]()
    for before, after in _changed_weights(adapted):
        for name in get_args(Dtype):
            left = after.to(getattr(torch, name)).float() - before.to(getattr(torch, name)).float()
            sums[name] += (left * (after - before)).nan_to_num(0, 0, 0).sum().item()  # type: ignore[assignment]
    return {name: min(1, sums[name] / sums["float32"]) if sums["float32"] else 1 for name in get_args(Dtype)}


def _changed_weights(adapted: Any) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    name = adapted.active_adapter
    for module in adapted.modules():
        if isinstance(module, LoraLayer):
            layer: Any = module
            yield layer.weight, layer.weight + layer.get_delta_weight(name)
        elif isinstance(module, ModulesToSaveWrapper):
            yield from zip(module.original_module.parameters(), module.modules_to_save[name].parameters(), strict=True)


def save_merged(adapted: Any, chat: ChatProcessor, dtype: Dtype, folder: Path) -> None:
    """Merge a float32 adapter in place, and round only the sums to `dtype`."""
    model = adapted.merge_and_unload().to(getattr(torch, dtype))
    for part in model.config.sub_configs:
        if config := getattr(model.config, part, None):
            config.dtype = model.dtype
    # Audits decode greedily, and their figures hold only for that.
    model.generation_config.update(do_sample=False, **dict.fromkeys(DRAWING))
    model.save_pretrained(folder)
    share_weights(folder)
    _as_in_training(chat).save_pretrained(folder)
    for file in folder.glob("*config.json"):
        settings = json.loads(file.read_bytes(), object_hook=_without_paths)
        file.write_text(json.dumps(settings, indent=2) + "\n")


def _as_in_training(chat: ChatProcessor) -> Any:
    """Copy the processor, with what modbias passes on each call as its defaults."""
    processor = deepcopy(chat.processor)
    for name, value in chat.options.items():
        setattr(processor.image_processor, name, value)
    if chat.template:
        own = processor.chat_template
        processor.chat_template = own | {"default": chat.template} if isinstance(own, dict) else chat.template
    return processor


def _without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Drop the entries in which transformers notes where it found a model or its files."""
    return {name: value for name, value in settings.items() if not _is_path(name, value)}


def _is_path(name: str, value: object) -> bool:
    if name.endswith("name_or_path"):
        return True
    return name.endswith(("_file", "_path", "_dir")) and isinstance(value, str) and bool(PureWindowsPath(value).root)
