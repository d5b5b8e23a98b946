"""The processes that train together, and the device and precision of each."""

from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.state import AcceleratorState
from accelerate.utils import broadcast_object_list, gather_object

from modbias.models.hf.loading import choose_device, choose_dtype
from modbias.models.hf.quiet import quiet
from modbias.training.workers import PATIENCE, disconnect_at_exit, portable
from modbias.utils.config import Dtype
from modbias.utils.environment import process_count
from modbias.utils.errors import InputError

T = TypeVar("T")

MIXED_PRECISION = {"float32": "no", "bfloat16": "bf16", "float16": "fp16"}


class Crew:
    def __init__(self, device: str | None, dtype: Dtype | None) -> None:
        wanted = choose_device(device)
        if wanted.index is not None and process_count() > 1:
            raise InputError(
                f"A launcher gives each process its device. Set CUDA_VISIBLE_DEVICES, not --device {device}."
            )
        self.dtype = dtype or (choose_dtype(wanted) if wanted.type == "cuda" else "float32")
        if self.dtype == "float16" and wanted.type != "cuda":
            raise InputError("--dtype float16 needs a CUDA device to train on. Use bfloat16 or float32.")
        # Accelerate keeps one device and precision for the whole process, unless it is told to forget them.
        AcceleratorState._reset_state(reset_partial_state=process_count() < 2)
        with quiet():
            self.accelerator = Accelerator(
                cpu=wanted.type == "cpu",
                mixed_precision=MIXED_PRECISION[self.dtype],
                device_placement=False,
                kwargs_handlers=[InitProcessGroupKwargs(timeout=PATIENCE)],
            )
        disconnect_at_exit(self.accelerator.state)
        self.size: int = self.accelerator.num_processes
        self.rank: int = self.accelerator.process_index
        if self.size != process_count():
            raise InputError(f"{process_count()} processes were launched, but did not connect. Launch with torchrun.")
        self.device: torch.device = wanted if self.size == 1 else self.accelerator.device

    def on_main(self, work: Callable[[], T]) -> T:
        """Only the main process does the work. Every process gets its result, or its error."""
        outcome = self.on_each(lambda: [work() if self.rank == 0 else None])
        return cast(T, broadcast_object_list(outcome)[0] if self.size > 1 else outcome[0])

    def on_each(self, work: Callable[[], T]) -> T:
        """Every process does the work. If it fails on one, it fails on all, and none is left waiting."""
        try:
            result = work()
        except Exception as error:
            gather_object([portable(error)])
            raise
        for failure in filter(None, gather_object([None])):
            raise failure
        return result

    def average(self, value: torch.Tensor) -> float:
        return float(self.accelerator.reduce(value.detach().float(), "mean"))

    def average_gradients(self, parameters: Sequence[torch.nn.Parameter]) -> None:
        """By hand, since DistributedDataParallel takes neither gradients of gradients nor layers that sit out."""
        if self.size == 1:
            return
        pieces = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        used = pieces[0].new_tensor([each.grad is not None for each in parameters])
        whole = self.accelerator.reduce(torch.cat([*(piece.flatten() for piece in pieces), used]), "mean")
        *pieces, used = whole.split([*(each.numel() for each in parameters), len(parameters)])
        for each, piece, is_used in zip(parameters, pieces, used.tolist(), strict=True):
            each.grad = piece.view_as(each) if is_used else None
