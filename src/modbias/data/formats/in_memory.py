"""Rows that Python holds: a list of dicts, or a pandas DataFrame."""

import os
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from modbias.data.media.given import media_file
from modbias.data.table import RawRows, RawTable, column_name
from modbias.utils.errors import InputError

PATH = Path("data")  # so that paths start from the current folder


def records_table(records: Sequence[Any]) -> RawTable:
    def rows() -> RawRows:
        for number, record in enumerate(records, start=1):
            if not isinstance(record, Mapping):
                raise InputError(f"Row {number} is a {type(record).__name__}. Pass a list with a dict for each item.")
            row = {column_name(str(name)): _cell(value) for name, value in record.items()}
            if len(row) < len(record):
                raise InputError(f"Row {number} has two keys that differ only in case or spacing. Remove one.")
            yield f"row {number}", row

    return RawTable(PATH, rows)


def frame_table(frame: Any) -> RawTable:
    if not frame.columns.is_unique:
        raise InputError("The DataFrame has two columns of one name. Rename or remove one.")
    if any(frame.index.names) and frame.columns.intersection(frame.index.names).empty:
        frame = frame.reset_index()
    # One empty cell turns whole numbers into floats, and the label 1 is not 1.0.
    whole = frame.convert_dtypes(convert_string=False).astype(object)
    return records_table(whole.where(frame.notna(), None).to_dict("records"))


def _cell(value: Any) -> Any:
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim < 2):
        value = value.tolist()
    match value:
        case list() | tuple():
            return list(map(_cell, value))
        case {"bytes": content, "path": path}:  # how `datasets` stores media
            return _cell(content or path)
        case Mapping():
            return {str(name): _cell(each) for name, each in value.items()}
        case bytes() | bytearray() | Image.Image():
            return media_file(value)
        case os.PathLike():
            return os.fspath(value)
        case date() | time() | timedelta():
            return str(value)
    return value
