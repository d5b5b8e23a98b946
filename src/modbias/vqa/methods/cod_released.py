"""CoD as its authors' later code has it: GGE's targets from two branches, and the rich modality subtracted."""

from torch.nn.functional import normalize

from modbias.vqa.methods.base import LossContext, Method, answer_head, bce
from modbias.vqa.methods.gge import pseudo_labels
from modbias.vqa.model import VqaModel, fc


class CodReleased(Method):
    def __init__(self, model: VqaModel) -> None:
        super().__init__(model)
        backbone = model.backbone
        self.question = answer_head(backbone.question_size, model.config)
        self.vision = answer_head(backbone.vision_size, model.config)
        self.question_side, self.vision_side = backbone.side_maps()
        fits_twice = backbone.question_size == backbone.joint_size
        self.question_map = self.question_side if fits_twice else fc(backbone.joint_size, backbone.joint_size)
        self.vision_map = fc(backbone.joint_size, backbone.joint_size)

    def modify_loss(self, context: LossContext) -> None:
        encoded, labels, classify = context.encoded, context.labels, context.model.classify
        q_logits, v_logits = self.question(encoded.question).float(), self.vision(encoded.vision).float()
        q_loss, v_loss = bce(q_logits, labels.target), bce(v_logits, labels.target)
        if q_loss <= v_loss:
            rich, rich_map = self.question_side(encoded.question), self.question_map
        else:
            rich, rich_map = self.vision_side(encoded.vision), self.vision_map
        mapped = rich_map(rich)
        one, other = (pseudo_labels(labels.target, labels.prior + bias.sigmoid()) for bias in (q_logits, v_logits))
        context.target = (one + other).clamp(max=1).detach()  # above 1, the loss would have no floor
        without_rich = encoded.joint - mapped, normalize(encoded.joint) - normalize(rich)
        context.views += [q_logits, v_logits, *map(classify, without_rich)]
        context.penalties += [q_loss, v_loss]
