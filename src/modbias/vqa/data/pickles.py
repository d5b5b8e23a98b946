"""Published mappings, as JSON or as pickles. No code that a pickle names is run, not even NumPy's."""

import pickle
import re
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modbias.data.formats.json_files import load
from modbias.data.table import MAX_TEXT_FILE
from modbias.utils.errors import InputError, first_line


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch("[biuf][1248]", code):
            raise ValueError(f"it holds arrays of {code!r:.20}, not of numbers")
        self.code, self.order = code, "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = ">" if state[1] == ">" else "<"


class _Array:
    def __init__(self, *_: object) -> None:
        self.values = np.zeros(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.values = _numbers(state[-1], state[2])


def _numbers(data: str | bytes, dtype: _Dtype, *_: object) -> NDArray[Any]:
    return np.frombuffer(_bytes(data), dtype.order + dtype.code)


def _bytes(data: str | bytes, *_: object) -> bytes:
    return data.encode("latin-1") if isinstance(data, str) else data


STAND_INS = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, data: _numbers(data, dtype).item(),
    "numpy.core.numeric._frombuffer": _numbers,
    "_codecs.encode": _bytes,
    "collections.OrderedDict": OrderedDict,
}


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (found := STAND_INS.get(f"{module.replace('._core', '.core')}.{name}")) is None:
            raise ValueError(f"it would run {module}.{name}")
        # In a wrapper of its own, so that the pickle cannot set attributes on the stand-in itself.
        return lambda *arguments: found(*arguments)  # type: ignore[operator]


def read_mapping(path: Path) -> dict[str, Any]:
    """Read a dictionary from JSON or a pickle. Keys become text, and arrays flat."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    mapping = load(path) if path.suffix.lower() == ".json" else _unpickle(path)
    if not isinstance(mapping, dict) or not all(isinstance(name, str | int) for name in mapping):
        raise InputError(f"{path} does not map ids to values. Give a dictionary, as a pickle or as JSON.")
    return {str(name): value.values if isinstance(value, _Array) else value for name, value in mapping.items()}


def _unpickle(path: Path) -> Any:
    if path.stat().st_size > MAX_TEXT_FILE:
        raise InputError(f"{path} is over {MAX_TEXT_FILE // 2**30} GiB. Give a file of hints or ids, not of features.")
    with path.open("rb") as file:
        try:
            return _DataOnly(file, encoding="latin-1").load()  # the published ones come from Python 2
        except Exception as error:  # a damaged pickle can fail in any way
            raise InputError(
                f"{path} is not a pickle of plain data ({first_line(error):.100}). Save numbers only, or use JSON."
            ) from None
