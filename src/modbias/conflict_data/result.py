"""What `modbias.conflicts` returns, and a conflict data set in words: for the terminal and its data card."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from modbias.conflict_data.folder import CARD, COLUMNS, ConflictFolder, ConflictRecord, TeacherCounts
from modbias.evaluation.report.words import CODED_LABELS
from modbias.reporting.html import as_code, renderer
from modbias.reporting.result import Result
from modbias.reporting.terminal import Table, TextReport
from modbias.utils.config import as_flags

TYPES = {"options": {"list": "string"}, "model_labelled": {"dtype": "bool"}}
TEACHER_TEXTS = {"caption": "captions", "conflict_caption": "false captions", "reasoning": "reasoning"}

render = renderer("modbias.conflict_data", as_code=as_code)


@dataclass(frozen=True, repr=False)
class ConflictSet(Result):
    """A conflict data set's folder. `audit` and `train` take this, or its path, as `data`."""

    folder: Path
    record: ConflictRecord

    @classmethod
    def open(cls, folder: str | Path) -> "ConflictSet":
        """Read the record in the `folder` that `conflicts` wrote."""
        return cls(Path(folder), ConflictFolder(Path(folder)).read_record())

    def __fspath__(self) -> str:
        return str(self.folder)

    def _footer(self) -> str:
        uses = {"test": ["audit", str(self.folder)], "train": ["train", str(self.folder), "--out", "fixed"]}
        flags = as_flags(self.record.settings.changed("frames", "layout", "full_resolution"))
        commands = [shlex.join(["modbias", *uses[split], *flags]) for split in uses if split in self.record.splits]
        return "\nNext: ".join([f"Data card: {self.folder / CARD}", *commands])

    def _describe(self) -> TextReport:
        return _text_report(self.record)


def data_card(record: ConflictRecord) -> str:
    """Write the data card. `datasets` reads the splits and the columns' types from its YAML head, here as JSON."""
    files = [{"split": split, "path": f"{split}.jsonl"} for split in record.splits]
    configs = json.dumps([{"config_name": "default", "data_files": files}])
    features = json.dumps([{"name": name} | TYPES.get(name, {"dtype": "string"}) for name in COLUMNS])
    return render("data_card.md", record=record, report=_text_report(record), configs=configs, features=features)


def _text_report(record: ConflictRecord) -> TextReport:
    splits = record.splits.values()
    kinds = sorted({kind for split in splits for kind in split.pairs})
    rows = [
        ("items", *(f"{split.items:,}" for split in splits)),
        ("groups", *(f"{split.groups:,}" for split in splits)),
        *((kind, *(f"{split.pairs.get(kind, 0):,}" for split in splits)) for kind in kinds),
    ]
    pairs, items = sum(sum(split.pairs.values()) for split in splits), sum(split.items for split in splits)
    tables = [Table("Items and pairs by split", ("", *record.splits), rows)]
    if record.teaching:
        tables.append(Table("What the teacher wrote", ("Text", "Outcome", "Count"), list(_outcomes(record.teaching))))
    notes = [f"Items of the source that were left out: {len(record.skipped):,}."] if record.skipped else []
    notes += [CODED_LABELS] if record.numbered_labels else []
    return TextReport([f"{pairs:,} pairs, made from {items:,} items."], tables, notes)


def _outcomes(counts: TeacherCounts) -> Iterator[tuple[str, str, str]]:
    for name, text in TEACHER_TEXTS.items():
        if name in counts.kept or name in counts.dropped:
            yield text, "kept, as model-labelled", f"{counts.kept.get(name, 0):,}"
        yield from ((text, f"dropped: {why}", f"{count:,}") for why, count in counts.dropped.get(name, {}).items())
