"""The folder that `modbias conflicts` writes."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from modbias.utils.config import user_path
from modbias.utils.errors import InputError
from modbias.utils.folders import read_stored

RECORD = "modbias-conflicts.json"


class FormatVersion(BaseModel, frozen=True):
    """The format's version, as the record states it."""

    format: Literal[1] = 1


def is_conflict_set(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) and (user_path(data) / RECORD).is_file()


def manifests(data: str | Path, for_training: bool, split: str | None) -> list[Path]:
    """Return the split that is named, or else that which suits the purpose: for training, with any validation split."""
    folder = user_path(data)
    read_stored(FormatVersion, folder / RECORD)
    splits = [split] if split else ["train", "validation"] if for_training else ["test"]
    wanted, *others = (folder / f"{split}.jsonl" for split in splits)
    if not wanted.is_file():
        raise InputError(f"{folder} has no {splits[0]} split. To use another, name it with --split.")
    return [wanted, *filter(Path.is_file, others)]
