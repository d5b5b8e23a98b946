"""CoD as its authors' later code has it: GGE's targets from two branches, and the rich modality subtracted."""

from torch.nn.functional import normalize

from modbias.vqa.methods.base import LossContext, Method, bce
from modbias.vqa.methods.gge import pseudo_labels
from modbias.vqa.model import VqaModel, fc, mlp


class CodReleased(Method):
    def __init__(self, model: VqaModel) -> None:
        super().__init__(model)
        backbone, config = model.backbone, model.config
        self.question = mlp(backbone.question_size, config.width, len(config.answers))
        self.vision = mlp(backbone.vision_size, config.width, len(config.answers))
        self.question_side, self.vision_side = backbone.side_maps()
        fits_twice = backbone.question_size == backbone.joint_size
        self.question_map = self.question_side if fits_twice else fc(backbone.joint_size, backbone.joint_size)
        self.vision_map = fc(backbone.joint_size, backbone.joint_size)

    def modify_loss(self, context: LossContext) -> None:
        encoded, labels, classify = context.encoded, context.labels, context.model.classify
        q_out, v_out = self.question(encoded.question).float(), self.vision(encoded.vision).float()
        q_loss, v_loss = bce(q_out, labels.target), bce(v_out, labels.target)
        if q_loss <= v_loss:
            mapped = self.question_map(rich := self.question_side(encoded.question))
        else:
            mapped = self.vision_map(rich := self.vision_side(encoded.vision))
        one, other = (pseudo_labels(labels.target, labels.prior + bias.sigmoid()) for bias in (q_out, v_out))
        context.target = (one + other).clamp(max=1).detach()  # above 1, the loss would have no floor
        without_rich = encoded.joint - mapped, normalize(encoded.joint) - normalize(rich)
        context.views += [q_out, v_out, *map(classify, without_rich)]
        context.penalties += [q_loss, v_loss]
