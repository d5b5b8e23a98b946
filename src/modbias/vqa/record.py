"""training.json and predictions.jsonl: what was trained, on what, and what it answered."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from modbias.training.curve import Point
from modbias.utils.environment import library_versions
from modbias.vqa.config import Recipe, VqaConfig
from modbias.vqa.data.corpus import Shift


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
    settings: VqaConfig
    recipe: Recipe
    data: DataRecord
    device: str
    dtype: str
    processes: int
    versions: dict[str, str] = Field(default_factory=library_versions)
    finished: datetime | None = None
    seconds: float = 0.0
    curve: list[Point] = []
    known_words: float | None = None  # the percentage of the test's words that the model knows
    ceiling: float | None = None  # the test accuracy of always giving the best answer that it knows

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the weights. Two runs must share it for one to continue the other."""
        settings, sources = self.settings, self.data.fingerprints
        chosen = settings.pick("backbone", "method", "seed", "select")
        metric = {"metric": settings.metric if settings.select == "validation" else None}
        hints = {"hints": sources["hints"] if settings.needs_hints else None}
        return chosen | metric | vars(self.recipe) | sources | hints

    @property
    def yardsticks(self) -> tuple[str, str | None]:
        """What only decides how the answers are measured."""
        return self.settings.metric, self.data.fingerprints["hints"]


class Prediction(BaseModel, frozen=True):
    question_id: str
    part: Literal["validation", "test"]
    answer: str
    score: float
    grounding: float | None = None  # where the question has hints
    attention: list[float] | None = None  # for the report's examples
