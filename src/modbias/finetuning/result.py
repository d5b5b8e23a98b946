"""What `modbias.train` returns, and a trained model in words and curves: for the terminal and its model card."""

import json
import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from modbias.finetuning.record import CARD, Change, TrainingFolder, TrainingRecord
from modbias.reporting.html import as_code, renderer
from modbias.reporting.result import Result
from modbias.reporting.scales import SHARE, SHARE_CHANGE, Scale, counted
from modbias.reporting.terminal import Table, TextReport
from modbias.utils.config import as_flags
from modbias.utils.redaction import LOCAL, redact_model_path

COLUMNS = {"matching": "true", "conflicting": "wrong", "irrelevant": "unrelated", "absent": "none", "blank": "alone"}
COLUMNS |= {"complementary": "both", "captioning": "tokens"}  # the heading of each kind of example
CHECKS = {
    "accuracy": "Right without text, among options",
    "open_accuracy": "Right without text, in words",
    "true_claim": "Right with a true claim",
    "claim": "Right with a false claim",
    "fact": "Right with a changed fact",
    "printed": "Right with a wrong print",
    "reading": "Reads the print",
    "planted": "Describes with a planted word",
    "description_overlap": "Words kept in a description",
    "description_words": "Words in a description",
    "full_description_words": "Words in a full description",
}
WORDS, WORDS_CHANGE = Scale(0, math.inf), Scale(-math.inf, math.inf)
MOST_POINTS = 60
MOST_ROWS = 10

render = renderer("modbias.finetuning")


@dataclass(frozen=True, repr=False)
class TrainedModel(Result):
    """A trained model's folder. `audit` and `ask` take this, or its path, as `model`."""

    folder: Path
    record: TrainingRecord

    @classmethod
    def open(cls, folder: str | Path) -> "TrainedModel":
        """Read the record in the `folder` that `train` wrote. No weights are loaded."""
        return cls(Path(folder), TrainingFolder(Path(folder)).read_record())

    @property
    def kept(self) -> dict[str, Change]:
        """Accuracy, reading and descriptions on held-out items, before and after training."""
        return self.record.kept

    def __fspath__(self) -> str:
        return str(self.folder)

    def _footer(self) -> str:
        config = self.record.settings
        kept = config.changed("question", "column", "label_name", "task", "device", "dtype")
        flags = [*config.flags, *as_flags(kept)]
        audit = shlex.join(["modbias", "audit", "OTHER_DATA", "--model", str(self.folder), *flags])
        return f"Model card: {self.folder / CARD}\nNext: {audit}"

    def _describe(self) -> TextReport:
        return _text_report(self.record)


def model_card(record: TrainingRecord, base: str | None, use: str = "") -> str:
    """Write the model card. `base` is what the adapter loads onto, unless assembled. An export gives its own `use`."""
    config = record.settings
    starts = [name for name in (config.model, config.vision, config.llm) if name]  # may be another adapter
    bases = [redact_model_path(base)] if base else starts
    return render(
        "card.md",
        use=use,
        record=record,
        report=_text_report(record),
        on_hub=json.dumps([name for name in bases if not name.startswith(LOCAL)]),
        starts=[as_code(name.removeprefix(LOCAL)) for name in starts],
        other_base=as_code(bases[0].removeprefix(LOCAL)) if bases != starts else None,
        data=as_code(record.data.name),
        model=" ".join(["--model", "THIS_FOLDER", *config.flags]),
    )


def loss_chart(record: TrainingRecord) -> str:
    """Draw the losses as SVG. The training loss is averaged over stretches, since one step's says little."""
    stretches = np.array_split(np.arange(len(record.losses)), min(MOST_POINTS, math.ceil(len(record.losses) / 5)))
    lines = {"training": [(steps.mean() + 1, np.take(record.losses, steps).mean()) for steps in stretches]}
    if record.data.validation:
        lines["validation"] = [(point.step, -point.validation) for point in record.curve]
    top = max(loss for points in lines.values() for _, loss in points) or 1.0
    return render("curves.svg", lines=lines, steps=len(record.losses), top=top)


def _text_report(record: TrainingRecord) -> TextReport:
    data, config = record.data, record.settings
    unit, mix = ("pair", "the data's own pairs") if data.holds_pairs else ("item", f"{config.mix} mix")
    objectives = [f"answering ({mix})" if name == "answering" else name for name in record.objectives]
    means = ", ".join([f"the {config.fusion} fusion", *config.method])
    sentence = (
        f"Trained for {' and '.join(objectives)} with {means}: {counted(len(record.losses), 'step')} on "
        f"{counted(data.train, unit)}, in {record.seconds / 60:.1f} minutes."
    )
    tables = list(_tables(record, counted(data.validation, f"held-out {unit}"))) if data.validation else []
    return TextReport([sentence], tables, list(_notes(record)))


def _tables(record: TrainingRecord, held_out: str) -> Iterator[Table]:
    stride = max(1, math.ceil(len(record.curve) / MOST_ROWS))
    points = record.curve[::-stride][::-1]  # counted from the end, to keep the last
    details = points[-1].details if points else {}
    kinds, rows = [kind for kind in COLUMNS if kind in details], []
    for point in points:
        losses = "" if point.loss is None else f"{point.loss:.2f}", f"{-point.validation:.2f}"
        rows.append((f"{point.step:,}", *losses, *(SHARE.number(point.details[kind]) for kind in kinds)))
    accuracy = "accuracy by kind of caption" if "answering" in record.objectives else "the share of right tokens"
    header = ("Step", "training", "held out", *(COLUMNS[kind] for kind in kinds))
    yield Table(f"Loss, and {accuracy} on {held_out}", header, rows)
    if record.settings.uses_grpo:
        names = sorted(details.keys() - COLUMNS.keys())
        rewards = [(f"{point.step:,}", *(f"{point.details[name]:.2f}" for name in names)) for point in points]
        yield Table(f"Mean rewards from 0 to 1 on {held_out}", ("Step", *names), rewards)
    if record.kept:
        changes = [(title, *_change(name, record.kept[name])) for name, title in CHECKS.items() if name in record.kept]
        yield Table(f"Before and after, on {held_out}", ("", "n", "before", "after", "change, 95%"), changes)


def _change(name: str, kept: Change) -> tuple[str, ...]:
    scale, of_change = (WORDS, WORDS_CHANGE) if name.endswith("_words") else (SHARE, SHARE_CHANGE)
    return f"{kept.n:,}", scale.value(kept.before), scale.value(kept.after), of_change.text(kept.change)


def _notes(record: TrainingRecord) -> Iterator[str]:
    if record.data.truth == "model":
        yield 'The data has no labels, so "right" means what the starting model answered from the media alone.'
    if record.alignment:
        before, after = (-point.validation for point in record.alignment)
        yield f"Aligning the projector first took OTDD from {before:.3f} to {after:.3f}."
    if record.settings.uses_grpo:
        yield "The training loss of GRPO is the share of the reward that was missed."
    if record.last_target in (0, 1):
        side = "caption" if record.last_target else "picture"
        yield f"At the end the model still followed the {side} more often than --trust asks. Train it for longer."
    if record.stopped_early:
        yield f"Training stopped before its {record.steps:,} steps, because the loss stopped being finite."
    if record.data.skipped:
        yield f"Items that were neither trained nor validated on: {record.data.skipped:,}."
