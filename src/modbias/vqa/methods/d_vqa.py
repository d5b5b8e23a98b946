"""D-VQA (Wen et al. 2021): the joint is drawn away from unimodal bias features, and mismatched pairs are penalised."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, softplus

from modbias.vqa.methods.base import LossContext, Method, bce
from modbias.vqa.methods.ssl import PICTURE, QUESTION, WEIGHT, still_answered
from modbias.vqa.model import VqaModel, fc

STARTS = 12 / 25
QUESTION_WEIGHT = 0.7


class Bias(nn.Module):
    def __init__(self, size: int, width: int, answers: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(fc(size, width), fc(width, width))
        self.head, self.gate = nn.Linear(width, answers), nn.Linear(width, 1)

    def forward(self, modality: Tensor) -> tuple[Tensor, Tensor]:
        """Return one modality's gated bias feature, and its logits."""
        feature = self.encoder(modality.detach())
        return self.gate(feature).sigmoid() * feature, self.head(feature)


class DVqa(Method):
    def __init__(self, model: VqaModel) -> None:
        super().__init__(model)
        backbone, answers = model.backbone, len(model.config.answers)
        self.question = Bias(backbone.question_size, backbone.joint_size, answers)
        self.vision = Bias(backbone.vision_size, backbone.joint_size, answers)
        self.mixture = nn.Parameter(torch.zeros(2))
        self.cleaner = fc(backbone.joint_size, backbone.joint_size)
        self.head = nn.Linear(backbone.joint_size, answers)

    def modify_loss(self, context: LossContext) -> None:
        joint = context.encoded.joint
        q_bias, q_logits = self.question(context.encoded.question)
        v_bias, v_logits = self.vision(context.encoded.vision)
        bias = torch.stack([q_bias, v_bias], dim=-1).float().mul(self.mixture.softmax(0)).sum(-1)
        clean = self.cleaner(joint.detach() - bias)
        context.penalties += [bce(each, context.labels.target) for each in (q_logits, v_logits, self.head(clean))]
        context.penalties.append(softplus(cosine_similarity(joint, bias) - cosine_similarity(joint, clean)).mean())
        if context.done >= STARTS:
            left = still_answered(context, PICTURE) + QUESTION_WEIGHT * still_answered(context, QUESTION)
            context.penalties.append(WEIGHT * left)
