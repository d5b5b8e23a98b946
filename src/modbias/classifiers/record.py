"""training.json and predictions.jsonl: what was trained, on what, and what it answered."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from modbias.classifiers.settings import Recipe, Settings
from modbias.questions.corpus import Shift
from modbias.runs.record import library_versions
from modbias.training.curve import Point


class DataRecord(BaseModel, frozen=True):
    name: str
    shift: Shift
    split_here: bool
    sizes: dict[str, int]
    vision: str | None
    hints_from: Literal["files", "boxes"] | None
    hinted_in_test: int
    fingerprints: dict[str, str | None]  # of the questions, features, hints and GloVe


class TrainingRecord(BaseModel, frozen=True):
    format: Literal[1] = 1
    settings: Settings
    recipe: Recipe
    data: DataRecord
    device: str
    dtype: str
    processes: int
    versions: dict[str, str] = Field(default_factory=library_versions)
    finished: datetime | None = None
    seconds: float = 0.0
    curve: list[Point] = []

    @property
    def identity(self) -> dict[str, Any]:
        """What two runs must share for one to continue the other."""
        chosen = self.settings.model_dump(include={"backbone", "method", "seed", "select", "metric"})
        return chosen | self.recipe.model_dump() | self.data.fingerprints


class Prediction(BaseModel, frozen=True):
    question_id: str
    part: Literal["validation", "test"]
    answer: str
    score: float
    grounding: float | None = None  # where the question has hints
    attention: list[float] | None = None  # for the report's examples
