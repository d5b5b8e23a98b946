"""CoD as its paper has it (Lu et al. 2024): each question's scarce modality is mapped, and multiplied into the joint.

Choosing that modality takes the label, so the fusion is a second view for training, and predictions use the joint.
"""

from torch import Tensor, nn

from modbias.vqa.methods.base import LossContext, Method, answer_head, bce, bce_each
from modbias.vqa.model import VqaModel, fc

STAGE_TWO = 0.25


class ScarceFusion(Method):
    """Adds a view in which the scarce modality is fused with the joint (equation 5), from stage two on."""

    def __init__(self, model: VqaModel) -> None:
        super().__init__(model)
        self.question_map = fc(model.backbone.question_size, model.backbone.joint_size)
        self.vision_map = fc(model.backbone.vision_size, model.backbone.joint_size)

    def modify_loss(self, context: LossContext) -> None:
        vision_is_scarce, encoded = self.choose(context), context.encoded
        if context.done >= STAGE_TWO:
            scarce = self.vision_map(encoded.vision).where(vision_is_scarce, self.question_map(encoded.question))
            context.views.append(context.model.classify(scarce * encoded.joint))

    def choose(self, context: LossContext) -> Tensor:
        """Return a column that tells whether vision is each question's scarce modality. Here it never is."""
        return context.logits.new_zeros(len(context.logits), 1).bool()


class ScarceVision(ScarceFusion):
    def choose(self, context: LossContext) -> Tensor:
        return ~super().choose(context)


class WithoutDetector(ScarceFusion):
    """Takes the modality whose bias branch does better for the rich one (equations 2 to 4)."""

    def __init__(self, model: VqaModel) -> None:
        super().__init__(model)
        self.question = answer_head(model.backbone.question_size, model.config)
        self.vision = answer_head(model.config.feature_size, model.config)

    def choose(self, context: LossContext) -> Tensor:
        q_logits = self.question(context.encoded.question.detach())
        v_logits = self.vision(context.inputs.picture.detach())
        return (self._cost(context, q_logits) <= self._cost(context, v_logits))[:, None]

    def detect(self, context: LossContext, bias: Tensor) -> Tensor | float:
        return 1.0

    def _cost(self, context: LossContext, bias: Tensor) -> Tensor:
        losses = bce_each(bias, context.labels.target)
        context.penalties.append(losses.mean())
        return self.detect(context, bias.detach()) * losses.detach()


class Cod(WithoutDetector):
    """The full method. A detector gives the chance that a branch is wrong, which scales that branch's cost."""

    def __init__(self, model: VqaModel) -> None:
        super().__init__(model)
        config = model.config
        self.detector = nn.Sequential(fc(len(config.answers), config.width), nn.Linear(config.width, 1))

    def detect(self, context: LossContext, bias: Tensor) -> Tensor:
        doubt = self.detector(bias.sigmoid()).float()
        if context.done < STAGE_TWO:
            context.penalties.append(bce(doubt, 1 - context.labels.target.gather(1, bias.argmax(1, keepdim=True))))
        return doubt.detach().sigmoid()[:, 0]
