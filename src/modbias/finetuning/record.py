"""A trained model's folder and its record: what was trained, on what, and how it went."""

from typing import Literal

from pydantic import BaseModel, Field

from modbias.finetuning.config import Objective, TrainConfig
from modbias.models.hf.trained import METADATA, RECORD
from modbias.training.record import BaseTrainingRecord, Point
from modbias.utils.errors import InputError
from modbias.utils.folders import OutputFolder
from modbias.utils.stats import Figure

STATE = "state.safetensors"
ALIGNMENT = "alignment.safetensors"  # the state of the stage before training
CARD = "README.md"
CURVES = "curves.svg"
# These say where things run or lie, and the fingerprints stand for what they name.
MAY_DIFFER = {"device", "dtype", "media_dir", "preset", "trust_remote_code", "model", "vision", "llm", "objective"}
MAY_DIFFER |= {"gradient_checkpointing"}  # it changes no gradient


class TrainingData(BaseModel, frozen=True):
    """The data of a run, and how many items had each use."""

    name: str
    fingerprint: str
    train: int
    validation: int
    skipped: int
    holds_pairs: bool = False  # then they are what is counted
    truth: Literal["label", "model"] = "label"  # whether the labels are the starting model's own answers


class Change(BaseModel, frozen=True):
    """The mean of `n` checks on held-out items, for the starting model and the trained one."""

    n: int
    before: Figure
    after: Figure
    change: Figure


class TrainingRecord(BaseTrainingRecord, frozen=True):
    """The contents of training.json."""

    settings: TrainConfig
    objectives: tuple[Objective, ...]
    start: list[str]  # the revision of the model, or of the two that it is assembled from
    data: TrainingData
    steps: int
    trained_weights: int = 0
    forward_pass: str | None = None  # packed, unpacked or pixels
    sharded: bool = False
    losses: list[float] = Field(default_factory=list)  # of each step
    alignment: list[Point] = Field(default_factory=list)  # before and after it; the score is minus OTDD
    last_target: float | None = None  # the media's share, if it was steered
    earlier_seconds: float = 0.0  # that the model it starts from was trained for
    kept: dict[str, Change] = Field(default_factory=dict)  # by the names in `result.CHECKS`

    @property
    def stopped_early(self) -> bool:
        return bool(self.finished) and len(self.losses) < self.steps

    @property
    def identity(self) -> dict[str, object]:
        """What must be the same for a run to go on."""
        others = {"objective": self.objectives, "model": self.start, "data": self.data.fingerprint}
        return {name: value for name, value in vars(self.settings).items() if name not in MAY_DIFFER} | others


class TrainingFolder(OutputFolder[TrainingRecord]):
    """The folder of `modbias train`. Its record is written first, and its state is deleted last."""

    kind, record_file, record_type = "training", RECORD, TrainingRecord

    def has_work(self) -> bool:
        record = self.find_record()
        return self._has_state() or bool(record and record.finished)

    def is_finished(self, wanted: TrainingRecord) -> bool:
        """Tell whether the run is over, and refuse a folder that holds the work of another run."""
        if not self.has_work():
            return False
        self.require_same_work(wanted)
        if not (self / METADATA).exists() and not self._has_state():
            raise InputError(
                f"{self.path} holds a model that has lost its {METADATA}. Restore it, or give --out another folder."
            )
        return not (self / STATE).exists() and (self / METADATA).exists()

    def finish(self) -> None:
        """Delete the states that a killed run would go on from."""
        (self / STATE).unlink()
        (self / ALIGNMENT).unlink(missing_ok=True)

    def _has_state(self) -> bool:
        return (self / STATE).exists() or (self / ALIGNMENT).exists()
