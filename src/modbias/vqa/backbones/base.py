"""What every backbone offers, and the recurrent question reader of those that are not transformers."""

from typing import Any, Literal

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from modbias.vqa.layers import fc
from modbias.vqa.tensors import Inputs

PUBLISHED_WIDTH = 1024


class Design(BaseModel, frozen=True):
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


class Reader(nn.Module):
    def __init__(self, design: Design, size: int, kind: type[nn.GRU | nn.LSTM] = nn.GRU) -> None:
        super().__init__()
        self.embedding = nn.Embedding(design.words, design.word_size)
        self.recurrence = kind(design.word_size, size, batch_first=True)

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        """The embeddings, the state at each word, and the state at the last. Padding comes after, so has no effect."""
        words = self.embedding(inputs.tokens)
        with torch.autocast(words.device.type, enabled=False):  # not every CPU has an LSTM in half precision
            states = self.recurrence(words)[0]
        return words, states, states[torch.arange(len(states)), inputs.attention_mask.sum(1) - 1]
