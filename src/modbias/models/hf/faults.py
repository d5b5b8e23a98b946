"""Naming the true cause of a failure: memory, packages, the connection or the number type."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from modbias.utils.errors import InputError, first_line

# Only CUDA's allocator has an error class of its own.
NO_MEMORY = re.compile(r"out of memory|not enough memory|can(no|')t allocate memory|_ALLOC_FAILED", re.IGNORECASE)
SMALLER_MODEL = "Free some, or use a smaller model or another --device."
SMALLER_INPUT = "Free some, or use a smaller model, fewer --frames or no --full-resolution."
SMALLER_BATCH = "Free some, or lower --batch-size and train into another folder."
CONNECT = "Check the connection, and that HF_HUB_OFFLINE is not set."


def is_out_of_memory(error: BaseException) -> bool:
    return any(
        isinstance(cause, MemoryError | torch.OutOfMemoryError) or NO_MEMORY.search(str(cause))
        for cause in _causes(error)
    )


def is_offline(error: BaseException) -> bool:
    """Whether the Hub was out of reach. Its client reports a refusal, too, as a file missing from the cache."""
    causes = list(_causes(error))
    answered = any(isinstance(cause, HfHubHTTPError) for cause in causes)
    return not answered and any(isinstance(cause, LocalEntryNotFoundError | ConnectionError) for cause in causes)


@contextmanager
def explain_out_of_memory(work: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error) and not isinstance(error, InputError):
            raise InputError(f"There is too little memory to {work}. {advice}") from error
        raise


def load_error(name: str, error: Exception, otherwise: str) -> InputError:
    """Name the cause of a failed load, or give the message `otherwise` if the files are at fault."""
    if is_out_of_memory(error):
        return InputError(f"There is too little memory to load {name}. {SMALLER_MODEL}")
    if any(getattr(cause, "errno", None) == errno.ENOSPC for cause in _causes(error)):
        return InputError(f"The disk is too full to download {name}. Free some space, or set HF_HOME to a larger disk.")
    if is_offline(error):
        return InputError(f"Files of {name} are not on this machine, and huggingface.co cannot be reached. {CONNECT}")
    if isinstance(error, ImportError):
        return InputError(f"{name} needs a package that is missing: {first_line(error)}. Install it.")
    return InputError(otherwise)


@contextmanager
def explain_load_error(name: str, problem: str, advice: str, longest_quote: int | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each file format has errors of its own
        raise load_error(name, error, f"{problem}: {first_line(error)[:longest_quote]}. {advice}.") from error


def require_finite(values: torch.Tensor, dtype: torch.dtype) -> None:
    """Refuse NaN and infinity from a model in `dtype`. Minus infinity is allowed, since it rules a token out."""
    if (values < torch.inf).all():
        return
    if dtype == torch.float16:
        raise InputError(
            "The model's output is NaN in float16, whose range is too small. Use --dtype bfloat16 or float32."
        )
    retry = "Download" if dtype == torch.float32 else "Try --dtype float32, or download"
    raise InputError(f"The model's output is NaN, so its weights may be damaged. {retry} or save it again.")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
