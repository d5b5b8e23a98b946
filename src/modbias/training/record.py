"""What every training run records. It can be read without torch."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from modbias.utils.environment import library_versions


class Point(BaseModel, frozen=True):
    """The result of one validation."""

    step: int
    loss: float | None  # the mean since the point before; None before the first step
    validation: float  # higher is better
    details: dict[str, float] = {}


class BaseTrainingRecord(BaseModel, frozen=True):
    """The fields that every training.json has."""

    format: Literal[1] = 1
    device: str
    dtype: str
    processes: int
    versions: dict[str, str] = Field(default_factory=library_versions)
    finished: datetime | None = None
    seconds: float = 0.0  # of training and validation
    curve: list[Point] = []
