"""AdaVQA (Guo et al. 2021): logits are cosines, and an answer that is rare for its type must win by a wider margin."""

import math

import torch

from modbias.vqa.methods.base import LossContext, Method, cross_entropy

SCALE = 32
FEWEST_VOTES = 50
EVEN_FROM_BITS = 4.5


class AdaVqa(Method):
    cosine = over_softmax = True

    def modify_loss(self, context: LossContext) -> None:
        votes = context.labels.type_votes.where(context.labels.type_votes >= FEWEST_VOTES, 0)
        shares = votes / votes.sum(1, keepdim=True).clamp(min=1)
        bits = torch.special.entr(shares).sum(1, keepdim=True) / math.log(2)
        margins = 1 - shares.where(bits < EVEN_FROM_BITS, 0)
        context.criterion = lambda cosines, target: cross_entropy(SCALE * (cosines - margins), target)
