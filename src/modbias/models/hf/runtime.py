"""Running transformers quietly and quickly. Nothing here changes a value."""

import ctypes
import logging
import platform
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from transformers.utils.logging import set_tqdm_hook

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


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """cuDNN plans anew for each length of input, which takes longer than it saves."""
    before = torch.backends.cuda.cudnn_sdp_enabled()  # type: ignore[no-untyped-call]
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(before)


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Keep threads that process pictures side by side from each starting as many more as there are cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def quiet() -> Iterator[None]:
    levels = {logger: logger.level for logger in map(logging.getLogger, ("transformers", "huggingface_hub"))}
    hook = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        set_tqdm_hook(hook)
        for logger, level in levels.items():
            logger.setLevel(level)
