"""Transport costs between visual and text tokens, through POT.

A plan is found without gradients. At the optimum, the cost's gradient is the plan itself.
"""

import math

import ot
import torch
from torch import Tensor

EPSILON = 0.1


def distances(one: Tensor, other: Tensor) -> Tensor:
    """Squared, between directions, from 0 to 4. The two kinds of token differ too much in length to compare that."""
    with torch.autocast(one.device.type, enabled=False):
        first, second = (torch.nn.functional.normalize(each.float(), dim=-1, eps=1e-6) for each in (one, other))
        return 2 - 2 * first @ second.T


def sinkhorn(cost: Tensor, epsilon: float) -> Tensor:
    """The least ⟨π, C⟩ + ε KL(π ‖ independence), over the plans π between even weights."""
    plan = ot.sinkhorn(*_problem(cost), epsilon, method="sinkhorn_log", stopThr=1e-6, warn=False)
    return _carried(plan, cost) + epsilon * float(torch.xlogy(plan, plan * plan.numel()).sum())


def exact(cost: Tensor) -> Tensor:
    return _carried(ot.emd(*_problem(cost)), cost)


def dataset_distance(one: Tensor, other: Tensor, sizes: list[int], epsilon: float = EPSILON) -> Tensor:
    """OTDD (Alvarez-Melis and Fusi 2020), debiased. Both sets hold their classes in turn, with `sizes` rows each."""

    def between(first: Tensor, second: Tensor) -> Tensor:
        cost, counts = distances(first, second), torch.tensor(sizes, device=first.device)
        blocks = [[exact(block) for block in torch.split(rows, sizes, dim=1)] for rows in torch.split(cost, sizes)]
        of_classes = torch.stack([torch.stack(row) for row in blocks])
        return sinkhorn(cost + of_classes.repeat_interleave(counts, 0).repeat_interleave(counts, 1), epsilon)

    return between(one, other) - (between(one, one) + between(other, other)) / 2


def entropy_share(logits: Tensor) -> float:
    """The mean over the rows, from 0 where one outcome is certain to 1 where all are equally likely."""
    return float(torch.special.entr(logits.detach().float().softmax(-1)).sum(-1).mean()) / math.log(logits.shape[-1])


def _problem(cost: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A cost that is not finite still makes the loss so, but must not reach a solver."""
    fixed = cost.detach().cpu().double().nan_to_num().contiguous()
    rows, columns = (fixed.new_full((size,), 1 / size) for size in fixed.shape)
    return rows, columns, fixed


def _carried(plan: Tensor, cost: Tensor) -> Tensor:
    return (plan.to(cost) * cost).sum()
