"""Spreading work over the processes of one launch, on one machine or several.

The main process hands each of the others a piece at a time, so only it needs the data and the run folder.
"""

import atexit
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed.nn  # imported once connected, it would hold the connection and keep its threads alive at exit
from accelerate import PartialState
from accelerate.utils import gather_object

from modbias.models.hf.quiet import quiet
from modbias.utils.errors import InputError, ModelError

PATIENCE = timedelta(days=7)  # the others wait while the main process checks every file


@dataclass(frozen=True)
class _End:
    outcome: Any


class Processes:
    def __init__(self) -> None:
        with quiet():
            state = PartialState(cpu=not torch.cuda.is_available(), timeout=PATIENCE)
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
                result = portable(error)
            gather_object([result])
        if isinstance(piece.outcome, Exception):
            raise piece.outcome
        return piece.outcome

    def end(self, outcome: Any) -> None:
        if self._in_step:  # otherwise a process has died, and the launcher stops the rest
            self._scatter([_End(portable(outcome) if isinstance(outcome, Exception) else outcome)] * self.size)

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


def portable(error: Exception) -> Exception:
    """Not every exception can be sent to another process."""
    if isinstance(error, InputError | ModelError):
        return error
    return ModelError(f"Another process failed: {''.join(traceback.format_exception_only(error)).strip()}.")
