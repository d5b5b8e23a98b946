"""training.json: what was trained, on what, and how it went."""

from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from modbias.finetuning.config import Objective, TrainConfig
from modbias.models.hf.trained import METADATA, RECORD
from modbias.training.curve import Point
from modbias.utils.environment import library_versions
from modbias.utils.errors import InputError
from modbias.utils.folders import claim_folder, find_stored, read_stored, require_same_work
from modbias.utils.storage import write_atomically

STATE = "state.safetensors"
ALIGNMENT = "alignment.safetensors"  # the state of the stage before training
CARD = "README.md"
CURVES = "curves.svg"
# These say where things run or lie, and the fingerprints stand for what they name.
MAY_DIFFER = {"device", "dtype", "media_dir", "preset", "trust_remote_code", "model", "vision", "llm", "objective"}


class TrainingData(BaseModel, frozen=True):
    name: str
    fingerprint: str
    train: int
    validation: int
    skipped: int
    holds_pairs: bool = False  # then they are what is counted


class TrainingRecord(BaseModel, frozen=True):
    format: Literal[1] = 1
    settings: TrainConfig
    objectives: tuple[Objective, ...]
    start: list[str]  # the revision of the model, or of the two that it is assembled from
    data: TrainingData
    steps: int
    device: str
    dtype: str
    processes: int
    versions: dict[str, str] = Field(default_factory=library_versions)
    finished: datetime | None = None
    seconds: float = 0.0  # of training and validation, without encoding
    trained_weights: int = 0
    losses: list[float] = []
    curve: list[Point] = []
    alignment: list[Point] = []  # before and after it; the score is minus OTDD
    last_target: float | None = None  # the media's share, if it was steered
    earlier_seconds: float = 0.0  # that the model it starts from was trained for

    @property
    def stopped_early(self) -> bool:
        return bool(self.finished) and len(self.losses) < self.steps

    @property
    def identity(self) -> dict[str, object]:
        """What must be the same for a run to go on."""
        others = {"objective": self.objectives, "model": self.start, "data": self.data.fingerprint}
        return {name: value for name, value in vars(self.settings).items() if name not in MAY_DIFFER} | others


def claim(folder: Path) -> AbstractContextManager[None]:
    return claim_folder(folder, "training", lambda: bool(earlier_record(folder)), lambda: has_work(folder))


def has_work(folder: Path) -> bool:
    return _has_state(folder) or bool((record := earlier_record(folder)) and record.finished)


def earlier_record(folder: Path) -> TrainingRecord | None:
    return find_stored(TrainingRecord, folder / RECORD)


def read_record(folder: Path) -> TrainingRecord:
    return read_stored(TrainingRecord, folder / RECORD)


def write_record(folder: Path, record: TrainingRecord) -> None:
    write_atomically(folder / RECORD, record.model_dump_json(indent=1))


def is_finished(folder: Path, wanted: TrainingRecord) -> bool:
    """Refuses a folder that holds the work of another run."""
    if not has_work(folder):
        return False
    require_same_work(folder, read_record(folder).identity, wanted.identity)
    if not (folder / METADATA).exists() and not _has_state(folder):
        raise InputError(
            f"{folder} holds a model that has lost its {METADATA}. Restore it, or give --out another folder."
        )
    return (folder / METADATA).exists()


def _has_state(folder: Path) -> bool:
    return (folder / STATE).exists() or (folder / ALIGNMENT).exists()
