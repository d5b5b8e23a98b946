"""A training run's state in one safetensors file, so that a kill leaves the old one or the new one."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from modbias.training.curve import Point
from modbias.utils.errors import InputError

Weights = dict[str, torch.Tensor]


class TrainerState(BaseModel):
    format: Literal[1] = 1
    step: int = 0
    seconds: float = 0.0
    losses: list[float] = []  # of each step
    curve: list[Point] = []
    scaler: dict[str, Any] = {}


@dataclass
class TrainingCheckpoint:
    progress: TrainerState
    weights: Weights
    best: Weights
    moments: dict[int, Weights]  # the optimiser's, by parameter


def as_bytes(state: TrainingCheckpoint) -> bytes:
    groups = {"weights": state.weights, "best": state.best} | {str(n): group for n, group in state.moments.items()}
    tensors = {f"{group}/{name}": tensor for group, members in groups.items() for name, tensor in members.items()}
    return save(copied(tensors), {"progress": state.progress.model_dump_json()})


def load_state(path: Path) -> TrainingCheckpoint | None:
    if not path.exists():
        return None
    groups: dict[str, Weights] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            progress = TrainerState.model_validate_json(file.metadata()["progress"])
            for full_name in file.keys():  # noqa: SIM118 (it cannot be iterated)
                group, name = full_name.split("/", 1)
                groups[group][name] = file.get_tensor(full_name).clone()
    except (SafetensorError, ValidationError):
        raise InputError(f"{path} is damaged, or from a later version. Delete it to train from the start.") from None
    weights, best = groups.pop("weights"), groups.pop("best", {})
    return TrainingCheckpoint(progress, weights, best, {int(n): group for n, group in groups.items()})


def copied(weights: Weights) -> Weights:
    """On the CPU, and sharing no memory, as safetensors wants them."""
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in weights.items()}
