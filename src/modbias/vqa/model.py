"""A VQA model: a backbone and an answer classifier, the tensors that pass through them, and shared layers."""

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


def masked_softmax(scores: Tensor, kept: Tensor) -> Tensor:
    return scores.float().masked_fill(~kept, torch.finfo(torch.float32).min).softmax(-1)


def pooled(weights: Tensor, values: Tensor) -> Tensor:
    """The weighted sum of each question's rows."""
    return torch.einsum("bk,bkd->bd", weights.to(values.dtype), values)


class Inputs(NamedTuple):
    """A batch as a model sees it, with nothing of the answers."""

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
    """model.json: all that it takes to build a model again."""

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
        """Scale a published size in proportion to this width."""
        return max(1, round(published * self.width / PUBLISHED_WIDTH))


class Backbone(nn.Module):
    """Joins a question and a picture. Its `forward` maps `Inputs` to `Encoded`, whose sizes it declares."""

    def __init__(self, question_size: int, vision_size: int, joint_size: int) -> None:
        super().__init__()
        self.question_size, self.vision_size, self.joint_size = question_size, vision_size, joint_size

    def side_maps(self) -> tuple[nn.Module, nn.Module]:
        """Return layers that take the question and the vision to the joint's size."""
        return fc(self.question_size, self.joint_size), fc(self.vision_size, self.joint_size)

    def word_importance(self, words: Tensor, gradient: Tensor) -> Tensor:
        return gradient.sum(2)


class QuestionRNN(nn.Module):
    def __init__(self, config: VqaModelConfig, size: int, kind: type[nn.GRU | nn.LSTM] = nn.GRU) -> None:
        super().__init__()
        self.embedding = nn.Embedding(config.words, config.word_size)
        self.recurrence = kind(config.word_size, size, batch_first=True)

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        """Return the embeddings, the state at each word, and the state at the last, which padding does not affect."""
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
