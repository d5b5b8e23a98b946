"""The cross-attention projector (thesis, section 3.2.3): after the MLP, attention to the prompt and a feed-forward."""

import math

import torch
from torch import nn
from torch.nn.functional import rms_norm

from modbias.models.fusions.base import Fusion

HEAD_SIZE = 64
WIDENING = 2


class CrossAttention(Fusion):
    """Two residual layers on the visual tokens. They start at zero, so a retrofitted model starts as it was."""

    reads_prompt = True

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.attention = nn.MultiheadAttention(width, width // math.gcd(width, HEAD_SIZE), bias=False)
        self.widen = nn.Linear(width, WIDENING * width)
        self.narrow = nn.Linear(WIDENING * width, width, bias=False)
        nn.init.zeros_(self.attention.out_proj.weight)
        nn.init.zeros_(self.narrow.weight)

    def forward(self, visual: torch.Tensor, text: torch.Tensor) -> torch.Tensor:
        # Embeddings differ a hundredfold in size, so each addition is in units of the token that it is added to.
        size = (visual.detach().float().norm(dim=-1, keepdim=True) / math.sqrt(visual.shape[-1])).to(visual.dtype)
        words = _normed(text)
        visual = visual + size * self.attention(_normed(visual), words, words, need_weights=False)[0]
        return visual + size * self.narrow(nn.functional.gelu(self.widen(_normed(visual))))


def _normed(tokens: torch.Tensor) -> torch.Tensor:
    return rms_norm(tokens.float(), tokens.shape[-1:], eps=1e-12).to(tokens.dtype)
