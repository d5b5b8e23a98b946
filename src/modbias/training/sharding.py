"""Dividing a frozen model's layers among the processes of a launch, with FSDP.

FSDP expects every process to run the same layers equally often. Here they do not: examples differ in how many passes
they take, and one process validates alone. So the processes agree on each layer before they gather it, and one
that has finished its own work goes on lending its shards until all have.
"""

import gc
from functools import partial
from typing import Any

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils._pytree import tree_leaves
from transformers.modeling_layers import GradientCheckpointingLayer

from modbias.utils.errors import InputError


class Shards:
    """The sharded layers of a model. Weights that are added later, such as LoRA's, stay whole in each process."""

    def __init__(self, device: torch.device, processes: int) -> None:
        self.device, self.mesh = device, init_device_mesh(device.type, (processes,))
        self.layers: list[Any] = []

    def divide(self, model: Any) -> None:
        """Freeze a model that lies in main memory, shard its language model's layers, and move it to the device."""
        blocks = [each for each in model.get_decoder().modules() if isinstance(each, GradientCheckpointingLayer)]
        inner = {each for block in blocks for child in block.children() for each in child.modules()}
        if not blocks or getattr(model, "is_quantized", False):
            kind = "quantised" if blocks else model.config.model_type
            raise InputError(f"The layers of a {kind} model cannot be sharded. Launch without FSDP.")
        model.requires_grad_(False)
        self.layers = [block for block in blocks if block not in inner]
        gc.collect()  # frees the shards of any earlier model
        for place, layer in enumerate(self.layers):
            layer.register_forward_hook(partial(self._after_forward, place))  # so that it is ahead of FSDP's
            fully_shard(layer, mesh=self.mesh, reshard_after_forward=True)
            layer.register_forward_pre_hook(partial(self._gather, place), prepend=True)
        model.to(self.device)

    def lend(self) -> None:
        """Take part in the others' gathers until none wants a layer. Call it before any other exchange."""
        if self.layers:
            self._gather(2 * len(self.layers))

    def _after_forward(self, place: int, layer: object, arguments: object, output: object) -> None:
        gather = partial(self._gather, 2 * len(self.layers) - 1 - place)
        for each in tree_leaves(output):
            if isinstance(each, torch.Tensor) and each.requires_grad:
                each.register_hook(gather)  # type: ignore[no-untyped-call]

    def _gather(self, wanted: int, *_: object) -> None:
        """Wait for a turn. Turns count up through the layers and back down, and the earliest that is wanted is next."""
        order = self.layers + self.layers[::-1]
        while (turn := self._earliest(wanted)) < len(order):
            order[turn].reshard()  # a process that still held it would skip the gather
            order[turn].unshard()
            if turn == wanted:
                return
            order[turn].reshard()

    def _earliest(self, wanted: int) -> int:
        turn = torch.tensor(wanted, device=self.device)
        torch.distributed.all_reduce(turn, torch.distributed.ReduceOp.MIN)
        return int(turn)
