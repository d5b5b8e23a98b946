"""Makes a model follow the media in the share of conflicts that `--trust` names.

A fixed target does not: of two sides that are wanted equally, a model picks the one that it understands better. So the
target moves against whichever side has been winning too often.
"""

from dataclasses import replace

import torch

from modbias.finetuning.examples import TrainingExample
from modbias.training.distributed import DistributedContext

GAIN = 0.04  # for each step; small, since a model follows its target with a lag, and a quicker one could swing


class Steering(torch.nn.Module):
    target: torch.Tensor  # the media's share; a buffer, so that a resumed run has it

    def __init__(self, trust: float, items_per_step: int) -> None:
        super().__init__()
        self.trust, self.items_per_step, self.excess = trust, items_per_step, 0.0
        self.register_buffer("target", torch.tensor(trust))

    def aimed(self, example: TrainingExample) -> TrainingExample:
        if not _is_split(example):
            return example
        target, options = float(self.target), zip(example.prompt.options, example.shares, strict=True)
        shares = [target if option == example.sample.label else (1 - target) * (share > 0) for option, share in options]
        return replace(example, shares=tuple(shares))

    def observe(self, example: TrainingExample, chosen: int) -> None:
        """An answer that follows neither side says nothing about trust."""
        if _is_split(example) and example.shares[chosen]:
            self.excess += (example.prompt.options[chosen] == example.sample.label) - self.trust

    def settle(self, distributed: DistributedContext) -> None:
        """Once a step, on every process."""
        excess = (
            distributed.average(torch.tensor(self.excess, device=distributed.device))
            * distributed.size
            / self.items_per_step
        )
        self.target.sub_(GAIN * excess).clamp_(0, 1)
        self.excess = 0.0


def _is_split(example: TrainingExample) -> bool:
    return any(0 < share < 1 for share in example.shares)
