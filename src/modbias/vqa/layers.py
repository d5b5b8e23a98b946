"""Layers and losses that several backbones and methods share."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm


def linear(inputs: int, outputs: int) -> nn.Linear:
    return weight_norm(nn.Linear(inputs, outputs), dim=None)  # type: ignore[arg-type]


def fc(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(linear(inputs, outputs), nn.ReLU())


def mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    layers = nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs)
    return nn.Sequential(*layers)


def masked_softmax(scores: Tensor, kept: Tensor, dim: int = -1) -> Tensor:
    return scores.float().masked_fill(~kept, torch.finfo(torch.float32).min).softmax(dim)


def pooled(weights: Tensor, values: Tensor) -> Tensor:
    """The weighted sum of each question's rows."""
    return torch.einsum("bk,bkd->bd", weights.to(values.dtype), values)


def bce_each(logits: Tensor, target: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits.float(), target.float(), reduction="none").sum(1)


def bce(logits: Tensor, target: Tensor) -> Tensor:
    """Summed over the answers, and averaged over the questions."""
    return bce_each(logits, target).mean()


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return functional.cross_entropy(logits.float(), target.float())


def mean_where(values: Tensor, counted: Tensor) -> Tensor:
    """0 where nothing counts."""
    return (values * counted).sum() / counted.sum().clamp(min=1)
