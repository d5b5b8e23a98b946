"""SSL (Zhu et al. 2020): with another question's picture, the model should no longer give the answer."""

from torch import Tensor

from modbias.vqa.methods.base import LossContext, Method, mean_where

STARTS = 12 / 40
WEIGHT, WEIGHT_OVER_SOFTMAX = 3.0, 1.2

PICTURE, QUESTION = ("features", "boxes", "region_mask"), ("tokens", "attention_mask")


def still_answered(context: LossContext, swapped: tuple[str, ...]) -> Tensor:
    """Return the top answer's probability when the `swapped` inputs are a neighbour's. Batches come shuffled."""
    inputs = context.inputs._replace(**{name: getattr(context.inputs, name).roll(1, 0) for name in swapped})
    votes, top = context.labels.votes.max(1)
    return mean_where(context.model(inputs)[1].softmax(1).gather(1, top[:, None])[:, 0], votes > 0)


class Ssl(Method):
    def modify_loss(self, context: LossContext) -> None:
        if context.done >= STARTS:
            weight = WEIGHT_OVER_SOFTMAX if context.over_softmax else WEIGHT
            context.penalties.append(weight * still_answered(context, PICTURE))
