"""What `modbias.train` returns."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from modbias.finetuning.record import CARD, TrainingFolder, TrainingRecord
from modbias.reporting.html import as_code, renderer
from modbias.reporting.result import Result
from modbias.reporting.scales import SHARE, counted
from modbias.reporting.tables import Table, TextReport
from modbias.training.curve import Point
from modbias.utils.config import as_flags
from modbias.utils.redaction import LOCAL, shareable

KINDS = {"matching": "true", "conflicting": "wrong", "irrelevant": "unrelated", "absent": "none", "blank": "alone"}
KINDS |= {"complementary": "both", "captioning": "tokens"}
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


def training_report(record: TrainingRecord) -> TextReport:
    data, settings = record.data, record.settings
    mix = "the data's own pairs" if data.holds_pairs else f"{settings.mix} mix"
    taught = [f"answering ({mix})" if name == "answering" else name for name in record.objectives]
    means = ", ".join([f"the {settings.fusion} fusion", *settings.method])
    sentence = (
        f"Trained for {' and '.join(taught)} with {means}: {counted(len(record.losses), 'step')} on "
        f"{counted(data.train, _unit(record))}, in {record.seconds / 60:.1f} minutes."
    )
    tables = [_validation_table(record), *([_reward_table(record)] if settings.uses_grpo else [])]
    return TextReport([sentence], tables if data.validation else [], list(_notes(record)))


def model_card(record: TrainingRecord, base: str | None) -> str:
    """`base` is what the adapter loads onto, unless that was assembled. Training may begin from another adapter."""
    settings = record.settings
    starts = list(filter(None, (settings.model, settings.vision, settings.llm)))
    bases = [shareable(base)] if base else starts
    on_hub = [name for name in bases if not name.startswith(LOCAL)]
    return render(
        "card.md",
        record=record,
        digest=training_report(record),
        on_hub=json.dumps(on_hub),
        starts=[as_code(name.removeprefix(LOCAL)) for name in starts],
        other_base=as_code(bases[0].removeprefix(LOCAL)) if bases != starts else None,
        data=as_code(record.data.name),
        model=" ".join(["--model", "THIS_FOLDER", *settings.flags]),
    )


def curves_picture(record: TrainingRecord) -> str:
    """The training loss is averaged over stretches, since one step's says little."""
    stretches = np.array_split(np.arange(len(record.losses)), min(MOST_POINTS, -(-len(record.losses) // 5)))
    lines = {"training": [(steps.mean() + 1, np.take(record.losses, steps).mean()) for steps in stretches]}
    if record.data.validation:
        lines["validation"] = [(point.step, -point.validation) for point in record.curve]
    top = max(loss for points in lines.values() for _, loss in points) or 1.0
    return render("curves.svg", lines=lines, steps=len(record.losses), top=top)


def _validation_table(record: TrainingRecord) -> Table:
    points = _some_points(record)
    kinds = [kind for kind in KINDS if points and kind in points[-1].details]
    rows = [
        (
            f"{point.step:,}",
            "" if point.loss is None else f"{point.loss:.2f}",
            f"{-point.validation:.2f}",
            *(SHARE.number(point.details[kind]) for kind in kinds),
        )
        for point in points
    ]
    accuracy = "accuracy by kind of caption" if "answering" in record.objectives else "the share of right tokens"
    title = f"Loss, and {accuracy} on {_held_out(record)}"
    return Table(title, ("Step", "training", "held out", *(KINDS[kind] for kind in kinds)), rows)


def _reward_table(record: TrainingRecord) -> Table:
    points = _some_points(record)
    names = sorted(points[-1].details.keys() - KINDS.keys())
    rows = [(f"{point.step:,}", *(f"{point.details[name]:.2f}" for name in names)) for point in points]
    return Table(f"Mean rewards from 0 to 1 on {_held_out(record)}", ("Step", *names), rows)


def _unit(record: TrainingRecord) -> str:
    return "pair" if record.data.holds_pairs else "item"


def _held_out(record: TrainingRecord) -> str:
    return counted(record.data.validation, f"held-out {_unit(record)}")


def _some_points(record: TrainingRecord) -> list[Point]:
    return record.curve[:: -max(1, -(-len(record.curve) // MOST_ROWS))][::-1]


def _notes(record: TrainingRecord) -> Iterator[str]:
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
