"""HINT (Selvaraju et al. 2019): regions should matter to the right answer in the order of their hints."""

from modbias.vqa.methods.base import LossContext, Method

STARTS = 0.75  # it fine-tunes a trained model
FINE_TUNING_RATE = 0.02  # which gives the authors' 2e-5 under the paper preset
WEIGHT = 2.0


class Hint(Method):
    def wants_importance(self, done: float) -> bool:
        return done >= STARTS

    def rate_limit(self, done: float) -> float:
        return FINE_TUNING_RATE if done >= STARTS else 1.0

    def modify_loss(self, context: LossContext) -> None:
        if self.wants_importance(context.done):
            hints, region_mask = context.labels.hints, context.inputs.region_mask
            importance = context.importance(context.labels.votes > 0)
            should_lead = (hints[:, :, None] > hints[:, None]) & region_mask[:, :, None] & region_mask[:, None]
            behind = (importance[:, None] - importance[:, :, None]).relu()
            context.penalties.append(WEIGHT * ((behind * should_lead).sum((1, 2)) / region_mask.sum(1)).mean())
