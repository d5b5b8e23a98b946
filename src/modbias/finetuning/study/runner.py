"""modbias study."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.data.items import holds_pairs
from modbias.evaluation.audit import audit
from modbias.evaluation.folder import REPORT
from modbias.finetuning.config import TrainConfig
from modbias.finetuning.record import TrainingRecord
from modbias.finetuning.start import check_start
from modbias.finetuning.study import arms
from modbias.finetuning.study.metrics import STUDY, Study, pool
from modbias.finetuning.study.report import study_chart, study_digest, study_page
from modbias.finetuning.train import train_with
from modbias.models.config import ModelConfig
from modbias.models.hf.trained import METADATA
from modbias.reporting.html import notebook_tables
from modbias.reporting.terminal import announce, as_text
from modbias.training.distributed import DistributedContext
from modbias.utils.config import Config, OneOrSeveral, user_path
from modbias.utils.errors import InputError
from modbias.utils.folders import claim_folder
from modbias.utils.storage import write_atomically

MARK = ".modbias-study"
CHART = "figure3.svg"


@dataclass(frozen=True, repr=False)
class StudyResult:
    folder: Path
    study: Study

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def __repr__(self) -> str:
        return f"{as_text(study_digest(self.study))}\n\nReport: {self.report}"

    def _repr_html_(self) -> str:
        return notebook_tables(study_digest(self.study))


class _Plan(Config, frozen=True):
    arm: Annotated[tuple[Literal[*arms.ARMS], ...], OneOrSeveral]  # type: ignore[valid-type]
    audit_seed: Annotated[tuple[int, ...], OneOrSeveral] = Field(min_length=1, max_length=100)
    audit_choices: int | None = Field(ge=2, le=26)
    audit_limit: int | None = Field(ge=2)


def study(
    train_data: str | Path | Any,
    test_data: str | Path | Any,
    *,
    out: str | Path,
    arm: str | Sequence[str] = (),
    model: str | Path | None = None,
    vision: str | Path = arms.VISION,
    llm: str | Path = arms.LLM,
    audit_seed: int | Sequence[int] = arms.AUDIT_SEEDS,
    audit_choices: int | None = None,
    audit_limit: int | None = None,
    progress: bool = True,
    **options: Any,
) -> StudyResult:
    """Train each arm on one data set at an equal budget, and audit them and the untrained model on another.

    `arm` names some of them; by default all are trained. Those that the folder holds stay in the table.
    Other options are `train`'s, and those that say how to read and show data apply to the audits too. The same call
    resumes a killed study.
    """
    plan = _Plan.checked(
        arm=arm or tuple(arms.ARMS), audit_seed=audit_seed, audit_choices=audit_choices, audit_limit=audit_limit
    )
    if taken := sorted(options.keys() & {name for changes in arms.ARMS.values() for name in changes}):
        raise InputError(f"A study sets {taken[0]} for each arm. Leave it out, and choose with --arm.")
    shared = TrainConfig.given(model=model, **options)
    folder = user_path(out)
    starts: dict[str, Any] = {arms.ASSEMBLED: {"vision": vision, "llm": llm}}
    wanted = {*plan.arm, *([arms.CONTROL] if arms.GRPO in plan.arm else [])}
    trainings = {
        name: TrainConfig.given(**options, **changes, **starts.get(name, {"model": model}))
        for name, changes in arms.ARMS.items()
        if name in wanted or (folder / "models" / name / METADATA).exists()
    }
    asking = shared.model_dump(include={*DataConfig.model_fields, *ModelConfig.model_fields} - {"seed"})
    asking |= {"choices": plan.audit_choices, "limit": plan.audit_limit, "keep_features": True, "progress": progress}
    distributed = DistributedContext(shared.device, shared.dtype)
    # Refuse now what would otherwise stop the study after hours.
    distributed.on_main(partial(_check_data, test_data, shared, {}))
    distributed.on_main(partial(_check_data, train_data, shared, trainings))
    distributed.on_main(lambda: [check_start(settings) for settings in trainings.values()])

    def audited(name: str, model: Any, **more: Any) -> list[Path]:
        folders = {seed: folder / "audits" / name / f"seed-{seed}" for seed in plan.audit_seed}
        for seed, place in folders.items():
            announce(f"Auditing {name} with seed {seed}", progress and distributed.rank == 0)
            audit(test_data, model=model, seed=seed, out=place, **asking, **more)
        return list(folders.values())

    with ExitStack() as held:
        distributed.on_main(lambda: _claim(folder, held))
        records: dict[str, TrainingRecord] = {}
        audits = {arms.UNTRAINED: audited(arms.UNTRAINED, shared.model, mitigate="all")}
        for name, settings in trainings.items():
            announce(f"Training {name}", progress and distributed.rank == 0)
            if name == arms.GRPO:
                settings = _after_control(settings, folder / "models" / arms.CONTROL)
            trained = train_with(train_data, settings, folder / "models" / name, progress, only_labelled=True)
            records[name], audits[name] = trained.record, audited(name, trained)
        return distributed.on_main(lambda: _report(folder, audits, records))


def _after_control(settings: TrainConfig, folder: Path) -> TrainConfig:
    """Its length is given in epochs where the control's is, so that the same items are held out."""
    length: dict[str, float] = {"epochs": arms.GRPO_STEPS * (settings.epochs or 1)}
    if settings.steps:
        length = {"steps": math.ceil(arms.GRPO_STEPS * settings.steps)}
    return settings.model_copy(update={"model": str(folder)} | length)


def _check_data(data: Any, settings: TrainConfig, trainings: dict[str, TrainConfig]) -> None:
    reading = settings.seed, settings.column, settings.media_dir, settings.task
    dataset = read_dataset(data, *reading, for_training=bool(trainings))
    remixed = [name for name, each in trainings.items() if each.mix != "conflict"]
    if remixed and holds_pairs(dataset.items):
        raise InputError(
            f"The arm {remixed[0]} makes its own pairs, and {dataset.path} holds pairs already. "
            "Give the data that they were made from, or choose other arms with --arm."
        )
    if not any(item.label and (not isinstance(item.media, Path) or item.media.is_file()) for item in dataset.items):
        raise InputError(f"No item of {dataset.path} has a label and a media file that exists. Check its paths.")


def _claim(folder: Path, held: ExitStack) -> None:
    held.enter_context(claim_folder(folder, "study", (folder / MARK).is_file, lambda: any(folder.glob("*/*/*"))))
    (folder / MARK).touch()


def _report(folder: Path, audits: dict[str, list[Path]], records: dict[str, TrainingRecord]) -> StudyResult:
    found = pool(audits, records)
    write_atomically(folder / CHART, study_chart(found))
    write_atomically(folder / REPORT, study_page(found))
    write_atomically(folder / STUDY, found.model_dump_json(indent=1))
    return StudyResult(folder, found)
