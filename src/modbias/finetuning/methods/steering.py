"""Makes a model follow the media in the share of conflicts that `--trust` names.

A fixed target does not: of two sides that are wanted equally, a model picks the one that it understands better. So the
target moves against whichever side has been winning too often.
"""

import torch

from modbias.finetuning.examples import TrainingExample
from modbias.training.distributed import DistributedContext

GAIN = 0.04  # for each step; small, since a model follows its target with a lag, and a quicker one could swing


class Steering(torch.nn.Module):
    """A feedback controller for the media's share in the targets of conflicting examples."""

    def __init__(self, trust: float, items_per_step: int) -> None:
        super().__init__()
        self.trust, self.items_per_step, self.excess = trust, items_per_step, 0.0
        self.target = torch.nn.Buffer(torch.tensor(trust))  # so that a resumed run has it

    def retarget(self, example: TrainingExample) -> TrainingExample:
        """Divide the example's target between its two sides by the present share."""
        if not _is_divided(example):
            return example
        shares = [1 - float(self.target) if share else 0.0 for share in example.shares]
        shares[example.prompt.options.index(example.sample.label)] = float(self.target)
        return example._replace(shares=tuple(shares))

    def observe(self, example: TrainingExample, chosen: int) -> None:
        """Count the side that the model followed. An answer that follows neither says nothing about trust."""
        if _is_divided(example) and example.shares[chosen]:
            self.excess += float(example.prompt.options[chosen] == example.sample.label) - self.trust

    def update(self, distributed: DistributedContext) -> None:
        """Move the target. Every process must call this once a step."""
        total = distributed.average(torch.tensor(self.excess, device=distributed.device)) * distributed.size
        self.target.sub_(GAIN * (total / self.items_per_step)).clamp_(0, 1)
        self.excess = 0.0


def _is_divided(example: TrainingExample) -> bool:
    return any(0 < share < 1 for share in example.shares)
