"""Choosing a device and a number type. This needs only torch, and transformers takes seconds to import."""

import torch

from modbias.models.config import Dtype
from modbias.models.hf.faults import explain_out_of_memory
from modbias.utils.errors import InputError


def choose_device(name: str | None) -> torch.device:
    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        with explain_out_of_memory(f"use {name or best}", "Free some, or give another --device."):
            torch.zeros(1, device=name or best).item()
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f"--device cannot be {name or best!r}: torch cannot use it here. Try cpu.") from None
    return torch.device(name or best)


def choose_dtype(device: torch.device) -> Dtype:
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    # Half precision is three times slower on a CPU that has to emulate it.
    return "float16" if device.type == "mps" else "float32"
