"""Data sets on the Hugging Face Hub. A prefix names them, so that a mistyped path is never looked up there."""

import re
from typing import Any

from modbias.utils.errors import InputError, first_line

NAME = re.compile(r"hf:(?://datasets/)?(.+)")


def load(name: str, subset: str | None) -> Any:
    """Return the splits of a data set, from the Hub or its cache. A revision may follow the name, after an @."""
    try:
        import datasets
    except ImportError:
        raise InputError("Reading from the Hub needs the datasets library. Run: pip install datasets") from None
    repository, _, revision = name.partition("@")
    try:
        return datasets.load_dataset(repository, subset, revision=revision or None)
    except Exception as error:  # the network, the Hub and each format's reader have errors of their own
        cause = " ".join(str(error).split("Example of usage")[0].split())[:600] or first_line(error)
        raise InputError(
            f"hf:{name} cannot be loaded: {cause.rstrip('.')}. Check the name, and give any config with --subset."
        ) from None
