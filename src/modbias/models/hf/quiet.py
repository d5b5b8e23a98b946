"""Silencing the libraries' warnings and progress bars."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from transformers.utils.logging import set_tqdm_hook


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
