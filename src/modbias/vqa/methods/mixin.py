"""LM and LMH (Clark et al. 2019): the prior joins the logits through a learned gate, and leaves after training."""

import torch
from torch import nn
from torch.nn import functional

from modbias.vqa.methods.base import LossContext, Method, bce
from modbias.vqa.model import VqaModel


class LearnedMixin(Method):
    entropy_weight = 0.0

    def __init__(self, model: VqaModel) -> None:
        super().__init__(model)
        self.gate = nn.Linear(model.backbone.joint_size, 1)
        self.smoothing = nn.Parameter(torch.tensor(-1.0))

    def modify_loss(self, context: LossContext) -> None:
        prior, smoothing = context.labels.prior, self.smoothing.sigmoid()
        log_odds = (prior + smoothing).log() - (1 - prior + smoothing).log()
        offset = functional.softplus(self.gate(context.encoded.joint).float()) * log_odds
        entropy = (functional.softplus(offset) - offset * offset.sigmoid()).mean()
        context.criterion = lambda logits, target: bce(logits + offset, target) + self.entropy_weight * entropy


class LearnedMixinEntropy(LearnedMixin):
    """LMH, whose penalty on the prior's entropy stops the gate from closing."""

    entropy_weight = 0.36
