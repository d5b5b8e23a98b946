"""BAN (Kim et al. 2018): glimpses of attention over every pair of a region and a word."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_area

from modbias.vqa.model import Backbone, Encoded, Inputs, QuestionRNN, VqaModelConfig, fc, linear, masked_softmax, pooled

MAX_COUNT = 10
PIECES = 16


class PiecewiseLinear(nn.Module):
    """A learned rising function from [0, 1] onto itself, which starts as the identity."""

    def __init__(self) -> None:
        super().__init__()
        self.slopes = nn.Parameter(torch.ones(PIECES))

    def forward(self, values: Tensor) -> Tensor:
        rises = self.slopes.abs() / self.slopes.abs().sum()
        piece = (values * PIECES).detach().long().clamp(0, PIECES - 1)
        return (rises.cumsum(0) - rises)[piece] + rises[piece] * (values * PIECES - piece)


class CountingModule(nn.Module):
    """Turns attention on overlapping boxes into a count of distinct objects (Zhang et al. 2018)."""

    def __init__(self) -> None:
        super().__init__()
        self.curves = nn.ModuleList(PiecewiseLinear() for _ in range(8))

    def forward(self, scores: Tensor, boxes: Tensor) -> Tensor:
        """Return a soft one-hot of the count, from 0 to ten, scaled by how sure it is."""
        f = self.curves
        scores, top = scores.float().topk(min(MAX_COUNT, scores.shape[1]))
        weights = scores.sigmoid()
        both = weights[:, :, None] * weights[:, None]
        apart = 1 - _overlaps(boxes.gather(1, top[..., None].expand(-1, -1, 4)))

        # Two boxes show one object if they weigh the same and have the same edges to all the others.
        edges = f[3](both) * f[4](apart)
        alike = f[2](1 - (edges[:, :, None] - edges[:, None]).abs()).prod(-1)
        copies = (alike * f[2](1 - (weights[:, :, None] - weights[:, None]).abs())).sum(2)
        between = f[0](both) * f[1](apart) / (copies[:, :, None] * copies[:, None])
        count = (between.sum((1, 2)) + (f[0](weights**2) / copies).sum(1) + 1e-6).sqrt().clamp(max=MAX_COUNT)

        confidence = f[7]((f[5](weights) - 0.5).abs().mean(1) + (f[6](apart) - 0.5).abs().mean((1, 2)))
        return confidence[:, None] * functional.relu(1 - (count[:, None] - torch.arange(MAX_COUNT + 1).to(count)).abs())


def _overlaps(boxes: Tensor) -> Tensor:
    """Intersection over union, for every two boxes of a picture."""
    one, other, areas = boxes[:, :, None], boxes[:, None], box_area(boxes)
    shared = (one[..., 2:].minimum(other[..., 2:]) - one[..., :2].maximum(other[..., :2])).clamp(min=0).prod(-1)
    return ((shared + 1e-9) / (areas[:, :, None] + areas[:, None] - shared + 1e-9)).clamp(0, 1)


class Glimpse(nn.Module):
    def __init__(self, feature_size: int, width: int) -> None:
        super().__init__()
        self.regions, self.words = fc(feature_size, width), fc(width, width)
        self.output, self.count = linear(width, width), fc(MAX_COUNT + 1, width)

    def forward(self, features: Tensor, states: Tensor, attention: Tensor, count: Tensor) -> Tensor:
        regions = self.regions(features)
        pairs = ((attention.mT.to(regions.dtype) @ regions) * self.words(states)).sum(1)
        return self.output(pairs) + self.count(count)


class Ban(Backbone):
    def __init__(self, config: VqaModelConfig) -> None:
        width, glimpses = config.scaled(1280), max(2, config.scaled(8))
        super().__init__(width, config.feature_size, width)
        self.reader = QuestionRNN(config, width)
        self.keys, self.queries = fc(config.feature_size, width), fc(width, width)
        self.forms = nn.Parameter(torch.randn(glimpses, width) / width**0.5)
        self.glimpses = nn.ModuleList(Glimpse(config.feature_size, width) for _ in range(glimpses))
        self.counter = CountingModule()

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
        vision, joint = pooled(attention, inputs.features), pooled(inputs.attention_mask, states)
        return Encoded(words, question, vision, joint, attention)
