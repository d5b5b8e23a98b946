"""Saving and loading the state of a training run."""

from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from modbias.training.record import Point
from modbias.utils.errors import InputError

Weights = dict[str, torch.Tensor]


class TrainerState(BaseModel):
    """How far a run has come."""

    format: Literal[1] = 1
    step: int = 0
    seconds: float = 0.0
    losses: list[float] = []  # of each step
    curve: list[Point] = []
    scaler: dict[str, Any] = {}


def dump_checkpoint(state: TrainerState, groups: dict[str, Weights]) -> bytes:
    """Put the state and named groups of tensors in one safetensors file, so that a kill leaves all or nothing."""
    tensors = {f"{group}/{name}": tensor for group, members in groups.items() for name, tensor in members.items()}
    return save(copied(tensors), {"progress": state.model_dump_json()})


def load_checkpoint(path: Path) -> tuple[TrainerState, dict[str, Weights]]:
    groups: dict[str, Weights] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            for full_name in file.keys():  # noqa: SIM118 (it cannot be iterated)
                group, name = full_name.split("/", 1)
                groups[group][name] = file.get_tensor(full_name).clone()
            return TrainerState.model_validate_json(file.metadata()["progress"]), groups
    except (SafetensorError, ValidationError):
        raise InputError(f"{path} is damaged, or from a later version. Delete it to train from the start.") from None


def copied(weights: Weights) -> Weights:
    """Copy tensors to the CPU so that they share no memory, as safetensors requires."""
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in weights.items()}
