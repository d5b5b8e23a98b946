"""What flows through a classifier. A prediction is given `Inputs` alone, which hold nothing of the answer."""

from typing import NamedTuple

import torch
from torch import Tensor

from modbias.vqa.layers import pooled

SCORE_PER_VOTE = 0.3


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


class Labels(NamedTuple):
    votes: Tensor  # questions × answers, out of ten
    prior: Tensor  # the mean target of the question's type
    type_votes: Tensor  # all the votes of the question's type
    hints: Tensor  # questions × regions; 0 throughout where there are none
    content: Tensor  # True on the words after the question's type

    @property
    def target(self) -> Tensor:
        return soft_target(self.votes)

    @property
    def shares(self) -> Tensor:
        """The chance of each answer, if one person's is drawn."""
        return self.votes / self.votes.sum(1, keepdim=True).clamp(min=1e-6)

    @property
    def hinted(self) -> Tensor:
        return self.hints.sum(1) > 0


class Encoded(NamedTuple):
    words: Tensor  # the embeddings, for gradients with respect to them
    question: Tensor  # from the question alone
    vision: Tensor  # from the picture, as the question attends to it
    joint: Tensor  # what is classified
    attention: Tensor  # over the regions, summing to 1


def soft_target(votes: Tensor) -> Tensor:
    return torch.clamp(SCORE_PER_VOTE * votes, max=1)
