"""What surrounds this process: its launcher, its cache folder and the libraries that are installed."""

import os
import platform
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

LIBRARIES = ("modbias", "torch", "transformers", "av", "pillow", "numpy")


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE") or 1)


def is_main_process() -> bool:
    return process_count() < 2 or os.environ.get("RANK", "0") == "0"


def missing_pot(feature: str) -> str | None:
    """Say how to install the optional library for optimal transport, or return None if it is there."""
    return None if find_spec("ot") else f"{feature} needs POT. Install it with: pip install 'modbias[ot]'"


def cache_folder() -> Path:
    return Path(os.path.expanduser(os.environ.get("MODBIAS_CACHE") or "~/.cache/modbias")).absolute()


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
