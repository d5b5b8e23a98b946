"""The processes of one launch: connecting them, and sharing work among them."""

import atexit
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import torch
import torch.distributed.nn  # imported once connected, it would hold the connection and keep its threads alive at exit
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object, parse_flag_from_env, reduce

from modbias.models.config import Dtype
from modbias.models.hf.devices import choose_device, choose_dtype
from modbias.models.hf.runtime import quiet, without_cudnn_attention
from modbias.utils.environment import process_count
from modbias.utils.errors import InputError, ModelError

if TYPE_CHECKING:  # it imports transformers, which VQA does without
    from modbias.models.hf.loading import Checkpoint

T = TypeVar("T")

TIMEOUT = timedelta(days=7)  # the others wait while the main process checks every file


def connect(cpu: bool) -> PartialState:
    """Join the other processes of this launch. Calling it again changes nothing."""
    with quiet():
        state = PartialState(cpu=cpu, timeout=TIMEOUT)
    if state.num_processes != process_count():
        raise InputError(f"{process_count()} processes were launched, but did not connect. Launch with torchrun.")
    atexit.register(_disconnect)
    return state


class DistributedContext:
    """The processes that train together, and the device and precision of each. A lone process connects to nothing."""

    def __init__(self, device: str | None, dtype: Dtype | None) -> None:
        self.device, self.size, self.rank = choose_device(device), process_count(), 0
        is_cuda = self.device.type == "cuda"
        if self.device.index is not None and self.size > 1:
            raise InputError(
                f"A launcher gives each process its device. Set CUDA_VISIBLE_DEVICES, not --device {device}."
            )
        self.dtype: Dtype = dtype or (choose_dtype(self.device) if is_cuda else "float32")
        if self.dtype == "float16" and not is_cuda:
            raise InputError("--dtype float16 needs a CUDA device to train on. Use bfloat16 or float32.")
        self.shards = None
        if self.size > 1:
            state = connect(cpu=self.device.type == "cpu")
            self.rank = state.process_index
            self.device = state.device if is_cuda else self.device
            if parse_flag_from_env("ACCELERATE_USE_FSDP"):  # from `accelerate launch`
                from modbias.training.sharding import Shards

                self.shards = Shards(self.device, self.size)

    @contextmanager
    def autocast(self) -> Iterator[None]:
        mixed = torch.autocast(self.device.type, getattr(torch, self.dtype), enabled=self.dtype != "float32")
        with mixed, without_cudnn_attention():
            yield

    def sharded(self, checkpoint: "Checkpoint") -> "Checkpoint":
        """Under FSDP, make a checkpoint load as shards. Every process must then load it, and let go of any other."""
        if not (shards := self.shards):
            return checkpoint

        def shard(load: Callable[[], Any]) -> Any:
            model = self.on_each(load)
            self.on_each(lambda: shards.divide(model))  # none may run it before all have their shards
            return model

        return replace(checkpoint, shard=shard)

    def on_main(self, work: Callable[[], T]) -> T:
        """Do the work on the main process alone. Every process gets its result, or its error."""
        outcome = self.on_each(lambda: [work() if self.rank == 0 else None])
        return cast(T, broadcast_object_list(outcome)[0] if self.size > 1 else outcome[0])

    def on_each(self, work: Callable[[], T]) -> T:
        """Do the work on every process. If it fails on one, it fails on all, and none is left waiting."""
        if self.size == 1:
            return work()
        try:
            result = work()
        except Exception as error:
            self._meet()
            gather_object([picklable(error)])
            raise
        self._meet()
        for failure in filter(None, gather_object([None])):
            raise failure
        return result

    @contextmanager
    def held_on_main(self, resource: AbstractContextManager[None]) -> Iterator[None]:
        """Enter a context, such as a folder's lock, on the main process alone."""
        with ExitStack() as held:
            self.on_main(lambda: held.enter_context(resource))
            yield

    def average(self, value: torch.Tensor) -> float:
        value = value.detach().float()
        self._meet()
        return float(reduce(value, "mean") if self.size > 1 else value)

    def average_gradients(self, parameters: Sequence[torch.nn.Parameter]) -> None:
        """Average over the processes. DistributedDataParallel takes neither second derivatives nor unused layers."""
        if self.size == 1:
            return
        self._meet()
        pieces = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        used = pieces[0].new_tensor([each.grad is not None for each in parameters])
        whole = reduce(torch.cat([*(piece.flatten() for piece in pieces), used]), "mean")
        *pieces, used = whole.split([*(each.numel() for each in parameters), len(parameters)])
        for each, piece, is_used in zip(parameters, pieces, used.tolist(), strict=True):
            each.grad = piece.view_as(each) if is_used else None

    def _meet(self) -> None:
        """Before an exchange, let the others finish with a sharded model, which they cannot run alone."""
        if self.shards:
            self.shards.lend()


class _End(NamedTuple):
    outcome: Any


class WorkerPool:
    """The processes of a launch as workers, to which the main one hands a piece of work at a time."""

    def __init__(self) -> None:
        state = connect(cpu=not torch.cuda.is_available())
        self.size: int = state.num_processes
        self.is_main: bool = state.is_main_process
        self._in_step = True

    def map(self, work: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
        """On the main process, give each process one piece at most. A piece that fails gives its exception."""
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
        """On the other processes, work until the main process ends, and end as it did."""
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
        """On the main process, make `serve` return this outcome, or raise it."""
        if self._in_step:  # otherwise a process has died, and the launcher stops the rest
            self._scatter([_End(picklable(outcome) if isinstance(outcome, Exception) else outcome)] * self.size)

    def _scatter(self, pieces: list[Any] | None) -> Any:
        received = [None]
        torch.distributed.scatter_object_list(received, pieces, src=0)
        return received[0]


def picklable(error: Exception) -> Exception:
    """Return an error that can be sent to another process, which not every exception can."""
    if isinstance(error, InputError | ModelError):
        return error
    return ModelError(f"Another process failed: {''.join(traceback.format_exception_only(error)).strip()}.")


def _disconnect() -> None:
    """Close the connection. Its thread would abort the process if it freed a tensor while Python shuts down."""
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
