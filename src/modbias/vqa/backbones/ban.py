"""BAN (Kim et al. 2018): glimpses of attention over every pair of a region and a word."""

import torch
from torch import Tensor, nn

from modbias.vqa.backbones.base import Backbone, Design, Reader
from modbias.vqa.backbones.counter import MOST, Counter
from modbias.vqa.layers import fc, linear, masked_softmax, pooled
from modbias.vqa.tensors import Encoded, Inputs


class Glimpse(nn.Module):
    def __init__(self, feature_size: int, width: int) -> None:
        super().__init__()
        self.regions, self.words = fc(feature_size, width), fc(width, width)
        self.output, self.count = linear(width, width), fc(MOST + 1, width)

    def forward(self, features: Tensor, states: Tensor, attention: Tensor, count: Tensor) -> Tensor:
        regions = self.regions(features)
        pairs = ((attention.mT.to(regions.dtype) @ regions) * self.words(states)).sum(1)
        return self.output(pairs) + self.count(count)


class Ban(Backbone):
    def __init__(self, design: Design) -> None:
        width, glimpses = design.scaled(1280), max(2, design.scaled(8))
        super().__init__(width, design.feature_size, width)
        self.reader = Reader(design, width)
        self.keys, self.queries = fc(design.feature_size, width), fc(width, width)
        self.forms = nn.Parameter(torch.randn(glimpses, width) / width**0.5)
        self.glimpses = nn.ModuleList(Glimpse(design.feature_size, width) for _ in range(glimpses))
        self.counter = Counter()

    def forward(self, inputs: Inputs) -> Encoded:
        words, states, question = self.reader(inputs)
        queries = self.queries(states)[:, None] * self.forms[:, None]
        scores = torch.einsum("bkd,bgld->bgkl", self.keys(inputs.features), queries).float()
        real = inputs.region_mask[:, None, :, None] & inputs.attention_mask[:, None, None]
        on_pairs = masked_softmax(scores.flatten(2), real.flatten(2)).view(scores.shape)
        strongest = scores.masked_fill(~real, -torch.inf).amax(3)
        for n, glimpse in enumerate(self.glimpses):
            count = self.counter(strongest[:, n], inputs.boxes)
            states = states + glimpse(inputs.features, states, on_pairs[:, n], count)[:, None]
        attention = on_pairs.sum(3).mean(1)
        return Encoded(
            words, question, pooled(attention, inputs.features), pooled(inputs.attention_mask, states), attention
        )
