"""What `modbias.train` returns."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from modbias.finetuning.card import training_report
from modbias.finetuning.record import CARD, TrainingFolder, TrainingRecord
from modbias.reporting.result import Result
from modbias.reporting.tables import TextReport
from modbias.utils.config import as_flags


@dataclass(frozen=True, repr=False)
class TrainedModel(Result):
    """A trained model's folder. `audit` and `ask` take this, or its path, as `model`."""

    folder: Path
    record: TrainingRecord

    @classmethod
    def open(cls, folder: str | Path) -> "TrainedModel":
        return cls(Path(folder), TrainingFolder(Path(folder)).read_record())

    def __fspath__(self) -> str:
        return str(self.folder)

    def _footer(self) -> str:
        settings = self.record.settings
        flags = [*settings.flags, *as_flags(settings.changed("question", "column", "task", "device", "dtype"))]
        proof = shlex.join(["modbias", "audit", "OTHER_DATA", "--model", str(self.folder), *flags])
        return f"Model card: {self.folder / CARD}\nNext: {proof}"

    def _describe(self) -> TextReport:
        return training_report(self.record)
