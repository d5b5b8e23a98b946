"""A backbone with its classifier."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from modbias.vqa.backbones.base import Backbone, Design
from modbias.vqa.layers import fc, linear
from modbias.vqa.tensors import Encoded, Inputs

DROPOUT = 0.5


class Model(nn.Module):
    def __init__(self, design: Design, backbone: Backbone, cosine: bool) -> None:
        super().__init__()
        self.design, self.backbone, self.cosine = design, backbone, cosine
        self.feature_dropout = nn.Dropout(design.feature_dropout)
        self.hidden = nn.Sequential(fc(backbone.joint_size, 2 * backbone.joint_size), nn.Dropout(DROPOUT))
        self.output = linear(2 * backbone.joint_size, len(design.answers))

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
