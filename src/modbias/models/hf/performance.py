"""Two speed-ups outside the matrix work. Neither changes a value."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MEBIBYTE = 2**20


def keep_freed_memory() -> None:
    """Stop glibc from handing each layer's activations back to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 * MEBIBYTE)
        mallopt(M_TRIM_THRESHOLD, 256 * MEBIBYTE)


@contextmanager
def contiguous_patches(model: torch.nn.Module) -> Iterator[None]:
    """Lay patch embeddings out by token. Otherwise every layer of a vision tower copies a transposed tensor twice."""
    with ExitStack() as hooks:
        for module in model.modules():
            if isinstance(module, torch.nn.Conv2d):
                hooks.enter_context(module.register_forward_hook(_channels_last))
        yield


def _channels_last(module: torch.nn.Module, inputs: object, output: torch.Tensor) -> torch.Tensor:
    return output.contiguous(memory_format=torch.channels_last)
