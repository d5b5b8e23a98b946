"""A backbone with its classifier."""

from typing import Any, Literal, NamedTuple

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

PUBLISHED_WIDTH = 1024

DROPOUT = 0.5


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


class Inputs(NamedTuple):
    tokens: Tensor  # questions × words, padded on the right
    attention_mask: Tensor  # False on padding
    features: Tensor  # questions × regions × size
    boxes: Tensor
    region_mask: Tensor  # False on padding

    @property
    def picture(self) -> Tensor:
        """The mean region: the picture with nothing of the question in it."""
        return pooled(self.region_mask / self.region_mask.sum(1, keepdim=True), self.features)

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(*(tensor.to(device) for tensor in self))


class Encoded(NamedTuple):
    words: Tensor  # the embeddings, for gradients with respect to them
    question: Tensor  # from the question alone
    vision: Tensor  # from the picture, as the question attends to it
    joint: Tensor  # what is classified
    attention: Tensor  # over the regions, summing to 1


class VqaModelConfig(BaseModel, frozen=True):
    format: Literal[1] = 1
    backbone: str
    method: str
    width: int
    word_size: int
    words: int
    unknown_word: int
    feature_size: int
    feature_dropout: float = 0
    answers: list[str]
    vision: str | None = None  # what makes features of a photo; None where they came in files
    vision_revision: str | None = None
    lxmert: dict[str, Any] | None = None  # the configuration of pre-trained weights

    def scaled(self, published: int) -> int:
        """A published size, in proportion to this width."""
        return max(1, round(published * self.width / PUBLISHED_WIDTH))


class Backbone(nn.Module):
    """Maps `Inputs` to `Encoded`."""

    def __init__(self, question_size: int, vision_size: int, joint_size: int) -> None:
        super().__init__()
        self.question_size, self.vision_size, self.joint_size = question_size, vision_size, joint_size

    def side_maps(self) -> tuple[nn.Module, nn.Module]:
        """Layers that take the question and the vision to the joint's size."""
        return fc(self.question_size, self.joint_size), fc(self.vision_size, self.joint_size)

    def word_importance(self, words: Tensor, gradient: Tensor) -> Tensor:
        return gradient.sum(2)


class QuestionEncoder(nn.Module):
    def __init__(self, config: VqaModelConfig, size: int, kind: type[nn.GRU | nn.LSTM] = nn.GRU) -> None:
        super().__init__()
        self.embedding = nn.Embedding(config.words, config.word_size)
        self.recurrence = kind(config.word_size, size, batch_first=True)

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        """The embeddings, the state at each word, and the state at the last. Padding comes after, so has no effect."""
        words = self.embedding(inputs.tokens)
        with torch.autocast(words.device.type, enabled=False):  # not every CPU has an LSTM in half precision
            states = self.recurrence(words)[0]
        return words, states, states[torch.arange(len(states)), inputs.attention_mask.sum(1) - 1]


class VqaModel(nn.Module):
    def __init__(self, config: VqaModelConfig, backbone: Backbone, cosine: bool) -> None:
        super().__init__()
        self.config, self.backbone, self.cosine = config, backbone, cosine
        self.feature_dropout = nn.Dropout(config.feature_dropout)
        self.hidden = nn.Sequential(fc(backbone.joint_size, 2 * backbone.joint_size), nn.Dropout(DROPOUT))
        self.output = linear(2 * backbone.joint_size, len(config.answers))

    def forward(self, inputs: Inputs) -> tuple[Encoded, Tensor]:
        if self.feature_dropout.p and self.feature_dropout.training:  # the same channels in all of a picture's regions
            kept = self.feature_dropout(torch.ones_like(inputs.features[:, :1]))
            inputs = inputs._replace(features=inputs.features * kept)
        encoded = self.backbone(inputs)
        return encoded, self.classify(encoded.joint)

    def classify(self, joint: Tensor) -> Tensor:
        hidden = self.hidden(joint)
        if self.cosine:
            return functional.linear(functional.normalize(hidden), functional.normalize(self.output.weight)).float()
        return self.output(hidden).float()
