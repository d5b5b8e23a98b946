"""What `modbias.train` returns."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from modbias.finetuning.card import training_digest
from modbias.finetuning.record import CARD, TrainingFolder, TrainingRecord
from modbias.reporting.html import notebook_tables
from modbias.reporting.terminal import as_text
from modbias.utils.config import as_flags


@dataclass(frozen=True, repr=False)
class TrainedModel:
    """A trained model's folder. `audit` and `ask` take this, or its path, as `model`."""

    folder: Path
    record: TrainingRecord

    @classmethod
    def open(cls, folder: str | Path) -> "TrainedModel":
        return cls(Path(folder), TrainingFolder(Path(folder)).read_record())

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        settings = self.record.settings
        flags = [*settings.flags, *as_flags(settings.changed("question", "column", "task", "device", "dtype"))]
        proof = shlex.join(["modbias", "audit", "OTHER_DATA", "--model", str(self.folder), *flags])
        return f"{as_text(training_digest(self.record))}\n\nModel card: {self.folder / CARD}\nNext: {proof}"

    def _repr_html_(self) -> str:
        return notebook_tables(training_digest(self.record))
