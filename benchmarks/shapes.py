"""Models of real shapes with random weights. Their speed is that of the real ones, and nothing large is downloaded."""

from typing import Any

import torch
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

from modbias.models.hf.devices import choose_device, choose_dtype
from modbias.models.hf.runtime import keep_freed_memory

SO400M = {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27, "num_attention_heads": 16}
SO400M |= {"image_size": 384, "patch_size": 14}
LLAMA_7B = {"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32, "num_attention_heads": 32}
LLAMA_7B |= {"num_key_value_heads": 32, "head_dim": 128}
THIN = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}

# What each changes in a SmolVLM's vision tower and language model.
SHAPES: dict[str, tuple[dict[str, int], dict[str, int]]] = {
    "own": ({}, {}),
    "7b": (SO400M, LLAMA_7B),
    "one-layer": (THIN, THIN | {"num_key_value_heads": 1, "head_dim": 32}),
}


def build_model(name: str, shape: str | None) -> tuple[Any, Any]:
    """Return a model and its processor on the best device. Without a shape, it has its real weights."""
    keep_freed_memory()  # as loading by name does
    device, processor = choose_device(None), AutoProcessor.from_pretrained(name)
    dtype = getattr(torch, choose_dtype(device))
    if shape is None:
        return AutoModelForImageTextToText.from_pretrained(name, dtype=dtype, device_map=device), processor
    config = AutoConfig.from_pretrained(name)
    for part, changes in zip((config.vision_config, config.text_config), SHAPES[shape], strict=True):
        part.update(changes)
    if shape == "7b":  # as in SmolVLM2-2.2B: 27 by 27 patches, merged by nines
        config.scale_factor, processor.image_seq_len = 3, 81
        processor.image_processor.max_image_size = {"longest_edge": SO400M["image_size"]}
    torch.manual_seed(0)
    with device:
        return AutoModelForImageTextToText.from_config(config, dtype=dtype).eval(), processor
