"""SCR (Wu and Mooney 2019): a hinted region should matter most, and more to the truth than to answers that beat it."""

import torch
from torch.nn.functional import one_hot

from modbias.vqa.methods.base import LossContext, mean_where
from modbias.vqa.methods.hint import Hint

PROPOSALS, RIVALS = 5, 5
INFLUENCE_WEIGHT, CRITIC_WEIGHT = 3.0, 1000.0


class Scr(Hint):
    def modify_loss(self, context: LossContext) -> None:
        if not self.wants_importance(context.done):
            return
        labels, region_mask = context.labels, context.inputs.region_mask
        counted, hints = labels.hinted & (labels.votes.sum(1) > 0), labels.hints * region_mask
        top = hints.topk(min(PROPOSALS, hints.shape[1])).indices
        proposed = torch.zeros_like(region_mask).scatter(1, top, True) & (hints > 0)

        importance = context.importance(labels.votes > 0)
        outranked = ((importance[:, None] - importance[:, :, None]).relu() * (region_mask & ~proposed)[:, None]).sum(2)
        shortfall, influential = outranked.masked_fill(~proposed & proposed.any(1, keepdim=True), torch.inf).min(1)
        context.penalties.append(INFLUENCE_WEIGHT * mean_where(shortfall, counted & (shortfall > 0)))

        chances = context.logits.detach().sigmoid()
        ahead = (chances - chances.gather(1, labels.votes.argmax(1, keepdim=True))).relu()
        leads, rivals = (ahead * (labels.votes == 0) * counted[:, None]).topk(min(RIVALS, ahead.shape[1]))
        # A gradient is linear in the logits, so one pass serves for the weighted sum over all rivals.
        weights = (one_hot(rivals, ahead.shape[1]) * leads[..., None]).sum(1)
        excess = context.importance(weights) - leads.sum(1, keepdim=True) * importance
        criticism = excess.gather(1, influential[:, None]).sum() / (leads > 0).sum().clamp(min=1)
        context.penalties.append(CRITIC_WEIGHT * criticism)
