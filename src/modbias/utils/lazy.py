"""Names that are imported on first use, so that `modbias --help` need not wait for them."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(module: str, **places: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`."""

    def find(name: str) -> Any:
        if name not in places:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(f"modbias.{places[name]}"), name)

    return find, lambda: list(places)
