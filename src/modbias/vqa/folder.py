"""A classifier's run folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from modbias.utils.errors import InputError
from modbias.utils.folders import OutputFolder
from modbias.utils.stats import Floats
from modbias.utils.storage import write_atomically
from modbias.vqa.data.records import results_json
from modbias.vqa.record import Prediction, TrainingRecord

RECORD = "training.json"
STATE = "training-state.safetensors"
MODEL = "model"
PREDICTIONS = "predictions.jsonl"
SUMMARY = "summary.json"
REPORT = "report.html"


@dataclass(frozen=True)
class Run:
    """A finished run. Its arrays follow the validation questions, then the test's."""

    record: TrainingRecord
    answers: list[str]
    scores: Floats
    grounding: Floats  # NaN without hints
    attention: dict[str, list[float]]  # by question


class VqaRunFolder(OutputFolder[TrainingRecord]):
    kind, record_file, record_type = "VQA run", RECORD, TrainingRecord

    def has_work(self) -> bool:
        return any((self / name).exists() for name in (STATE, MODEL, PREDICTIONS))

    def is_finished(self, wanted: TrainingRecord) -> bool:
        """Tell whether the run is over, and refuse a folder that holds the work of another run."""
        if not self.has_work():
            return False
        self.require_same_work(wanted)
        return self.read_record().finished is not None


def write_predictions(folder: Path, predictions: Sequence[Prediction]) -> None:
    write_atomically(
        folder / PREDICTIONS, "".join(row.model_dump_json(exclude_none=True) + "\n" for row in predictions)
    )
    for part in ("validation", "test"):
        answers = {row.question_id: row.answer for row in predictions if row.part == part}
        write_atomically(folder / f"{part}_results.json", results_json(answers))


def read_run(folder: Path) -> Run:
    record = VqaRunFolder(folder).read_record()
    try:
        rows = list(map(Prediction.model_validate_json, (folder / PREDICTIONS).read_bytes().splitlines()))
    except (ValidationError, FileNotFoundError):
        rows = []
    if len(rows) != record.data.sizes["validation"] + record.data.sizes["test"]:
        raise InputError(f"{folder / PREDICTIONS} is damaged. Train into another folder, or delete that one.")
    scores, grounding = np.array([(row.score, row.grounding) for row in rows], float).T
    attention = {row.question_id: row.attention for row in rows if row.attention}
    return Run(record, [row.answer for row in rows], scores, grounding, attention)
