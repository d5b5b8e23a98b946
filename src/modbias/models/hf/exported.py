"""Telling that a whole model came from `modbias export`, so that an audit still knows what it was trained on."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from transformers.utils.hub import cached_file

from modbias.models.hf.faults import explain_load_error
from modbias.models.hf.trained import TRAINED_ON, ModelMetadata, TrainedFolder
from modbias.utils.folders import read_stored

EXPORT = "modbias-export.json"


class ExportMetadata(BaseModel, frozen=True):
    """What loading needs of modbias-export.json."""

    format: Literal[1] = 1
    trained: ModelMetadata


def find_export(name: str) -> TrainedFolder | None:
    try:
        record = Path(str(cached_file(name, EXPORT)))
    except (OSError, ValueError):
        return None
    with explain_load_error(name, f"{name} has lost its {TRAINED_ON}", "Copy it again"):
        cached_file(name, TRAINED_ON)
    return TrainedFolder(record.parent, read_stored(ExportMetadata, record).trained)
