"""The processes of one launch: connecting them, and sharing work among them."""

import atexit
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
import torch.distributed.nn  # imported once connected, it would hold the connection and keep its threads alive at exit
from accelerate import Accelerator, InitProcessGroupKwargs, PartialState
from accelerate.state import AcceleratorState
from accelerate.utils import broadcast_object_list, gather_object

from modbias.models.config import Dtype
from modbias.models.hf.loading import choose_device, choose_dtype
from modbias.models.hf.quiet import quiet
from modbias.utils.environment import process_count
from modbias.utils.errors import InputError, ModelError

TIMEOUT = timedelta(days=7)  # the others wait while the main process checks every file

T = TypeVar("T")

MIXED_PRECISION = {"float32": "no", "bfloat16": "bf16", "float16": "fp16"}


@dataclass(frozen=True)
class _End:
    outcome: Any


class WorkerPool:
    def __init__(self) -> None:
        with quiet():
            state = PartialState(cpu=not torch.cuda.is_available(), timeout=TIMEOUT)
        disconnect_at_exit(state)
        self.size: int = state.num_processes
        self.is_main: bool = state.is_main_process
        self._in_step = True

    def map(self, work: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
        """On the main process: one piece for each process at most. A piece that fails gives its exception."""
        self._in_step = False
        own = self._scatter([*pieces, *[None] * (self.size - len(pieces))])
        try:
            result = work(own)
        except Exception as error:
            result = error
        results = [result, *gather_object([None])[1 : len(pieces)]]
        self._in_step = True
        return results

    def serve(self, work: Callable[[Any], Any]) -> Any:
        """On the others: work until the main process ends, and end as it did."""
        while not isinstance(piece := self._scatter(None), _End):
            try:
                result = None if piece is None else work(piece)
            except Exception as error:
                result = picklable(error)
            gather_object([result])
        if isinstance(piece.outcome, Exception):
            raise piece.outcome
        return piece.outcome

    def end(self, outcome: Any) -> None:
        if self._in_step:  # otherwise a process has died, and the launcher stops the rest
            self._scatter([_End(picklable(outcome) if isinstance(outcome, Exception) else outcome)] * self.size)

    def _scatter(self, pieces: list[Any] | None) -> Any:
        received = [None]
        torch.distributed.scatter_object_list(received, pieces, src=0)
        return received[0]


def disconnect_at_exit(state: PartialState) -> None:
    """A connection's thread that frees a tensor while Python shuts down aborts the process, after all its work."""
    if state.num_processes > 1:
        atexit.register(_disconnect)


def _disconnect() -> None:
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def picklable(error: Exception) -> Exception:
    """Not every exception can be sent to another process."""
    if isinstance(error, InputError | ModelError):
        return error
    return ModelError(f"Another process failed: {''.join(traceback.format_exception_only(error)).strip()}.")


class DistributedContext:
    def __init__(self, device: str | None, dtype: Dtype | None) -> None:
        wanted = choose_device(device)
        if wanted.index is not None and process_count() > 1:
            raise InputError(
                f"A launcher gives each process its device. Set CUDA_VISIBLE_DEVICES, not --device {device}."
            )
        self.dtype: Dtype = dtype or (choose_dtype(wanted) if wanted.type == "cuda" else "float32")
        if self.dtype == "float16" and wanted.type != "cuda":
            raise InputError("--dtype float16 needs a CUDA device to train on. Use bfloat16 or float32.")
        # Accelerate keeps one device and precision for the whole process, unless it is told to forget them.
        AcceleratorState._reset_state(reset_partial_state=process_count() < 2)
        with quiet():
            self.accelerator = Accelerator(
                cpu=wanted.type == "cpu",
                mixed_precision=MIXED_PRECISION[self.dtype],
                device_placement=False,
                kwargs_handlers=[InitProcessGroupKwargs(timeout=TIMEOUT)],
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
            gather_object([picklable(error)])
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
