"""Transport costs between visual and text tokens, through POT, which is optional and so imported late.

A plan is found without gradients. At the optimum, the cost's gradient is the plan itself.
"""

import torch
from torch import Tensor

EPSILON = 0.1


def distances(one: Tensor, other: Tensor) -> Tensor:
    """Return squared distances between directions, from 0 to 4. The two kinds of token differ too much in length."""
    with torch.autocast(one.device.type, enabled=False):
        first, second = (torch.nn.functional.normalize(each.float(), dim=-1, eps=1e-6) for each in (one, other))
        return 2 - 2 * first @ second.T


def transport_cost(cost: Tensor, epsilon: float = 0.0) -> Tensor:
    """Return the least ⟨π, C⟩ + ε KL(π ‖ independence) over plans π between even weights: Sinkhorn's, or exact at 0."""
    import ot

    finite = cost.detach().cpu().double().nan_to_num().contiguous()  # a NaN shows in the loss, and reaches no solver
    rows, columns = (finite.new_full((size,), 1 / size) for size in finite.shape)
    if epsilon:
        plan: Tensor = ot.sinkhorn(rows, columns, finite, epsilon, method="sinkhorn_log", stopThr=1e-6, warn=False)
    else:
        plan = ot.emd(rows, columns, finite)
    return (plan.to(cost) * cost).sum() + epsilon * float(torch.xlogy(plan, plan * plan.numel()).sum())


def dataset_distance(one: Tensor, other: Tensor, sizes: list[int], epsilon: float = EPSILON) -> Tensor:
    """Return debiased OTDD (Alvarez-Melis and Fusi 2020). Both sets hold their classes in turn, of `sizes` rows."""

    def between(first: Tensor, second: Tensor) -> Tensor:
        cost, counts = distances(first, second), torch.tensor(sizes, device=first.device)
        blocks = [torch.split(rows, sizes, dim=1) for rows in torch.split(cost, sizes)]
        of_classes = torch.stack([torch.stack([transport_cost(block) for block in row]) for row in blocks])
        return transport_cost(cost + of_classes.repeat_interleave(counts, 0).repeat_interleave(counts, 1), epsilon)

    return between(one, other) - (between(one, one) + between(other, other)) / 2
