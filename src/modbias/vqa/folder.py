"""The folders of a run and a study, and the records in them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError

from modbias.training.record import BaseTrainingRecord
from modbias.utils.errors import InputError
from modbias.utils.folders import OutputFolder
from modbias.utils.stats import Floats
from modbias.utils.storage import write_atomically
from modbias.vqa.config import Recipe, VqaConfig
from modbias.vqa.data.corpus import Shift
from modbias.vqa.data.records import results_json

STATE, MODEL = "training-state.safetensors", "model"
PREDICTIONS = "predictions.jsonl"
HELD_OUT: tuple[Literal["validation", "test"], ...] = ("validation", "test")


class VqaDataRecord(BaseModel, frozen=True):
    name: str
    shift: Shift
    split_here: bool
    sizes: dict[str, int]
    vision: str | None
    hints_from: Literal["files", "boxes"] | None
    hinted_in_test: int
    fingerprints: dict[str, str | None]  # of the questions, features, hints and GloVe


class VqaRunRecord(BaseTrainingRecord, frozen=True):
    """training.json: what was trained, on what, and how it went."""

    settings: VqaConfig
    recipe: Recipe
    data: VqaDataRecord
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
    def scoring(self) -> tuple[str, str | None]:
        """What decides only how the answers are scored. A change to it needs no training."""
        return self.settings.metric, self.data.fingerprints["hints"]


class VqaPrediction(BaseModel, frozen=True):
    question_id: str
    part: Literal["validation", "test"]
    answer: str
    score: float
    grounding: float | None = None  # where the question has hints
    attention: list[float] | None = None  # for the report's examples


class FinishedRun(NamedTuple):
    """A finished run. Its arrays follow the validation questions, then the test's."""

    record: VqaRunRecord
    answers: list[str]
    scores: Floats
    grounding: Floats  # NaN without hints
    attention: dict[str, list[float]]  # by question


class VqaRunFolder(OutputFolder[VqaRunRecord]):
    kind, record_file, record_type = "VQA run", "training.json", VqaRunRecord

    def has_work(self) -> bool:
        return any((self / name).exists() for name in (STATE, MODEL, PREDICTIONS))

    def is_finished(self, wanted: VqaRunRecord) -> bool:
        """Tell whether the run is over, and refuse a folder that holds the work of another run."""
        if not self.has_work():
            return False
        self.require_same_work(wanted)
        return self.read_record().finished is not None

    def write_predictions(self, rows: Sequence[VqaPrediction]) -> None:
        """Write predictions.jsonl, and each part's answers in VQA's results format."""
        write_atomically(self / PREDICTIONS, "".join(row.model_dump_json(exclude_none=True) + "\n" for row in rows))
        for part in HELD_OUT:
            answers = {row.question_id: row.answer for row in rows if row.part == part}
            write_atomically(self / f"{part}_results.json", results_json(answers))

    def read_run(self) -> FinishedRun:
        record = self.read_record()
        try:
            rows = list(map(VqaPrediction.model_validate_json, (self / PREDICTIONS).read_bytes().splitlines()))
        except (ValidationError, FileNotFoundError):
            rows = []
        if len(rows) != sum(record.data.sizes[part] for part in HELD_OUT):
            raise InputError(f"{self / PREDICTIONS} is damaged. Train into another folder, or delete that one.")
        scores, grounding = np.array([(row.score, row.grounding) for row in rows], float).T
        attention = {row.question_id: row.attention for row in rows if row.attention}
        return FinishedRun(record, [row.answer for row in rows], scores, grounding, attention)


class VqaStudyRecord(BaseModel, frozen=True, extra="forbid"):
    format: Literal[1] = 1
    runs: list[str]


class VqaStudyFolder(OutputFolder[VqaStudyRecord]):
    kind, record_file, record_type = "VQA study", "study.json", VqaStudyRecord

    def has_work(self) -> bool:
        return (self / self.record_file).is_file()

    def write_runs(self, runs: Iterable[Path]) -> None:
        self.write_record(VqaStudyRecord(runs=[path.name for path in runs]))
