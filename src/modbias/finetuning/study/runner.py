"""modbias study."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.data.items import holds_pairs
from modbias.evaluation.audit import audit
from modbias.evaluation.folder import REPORT
from modbias.finetuning.config import RecipeConfig, TrainConfig
from modbias.finetuning.record import TrainingRecord
from modbias.finetuning.study.config import ARMS, ASSEMBLED, CONTROL, GRPO, GRPO_STEPS, UNTRAINED, StudyOptions
from modbias.finetuning.study.metrics import STUDY, Study, pool_audits
from modbias.finetuning.study.report import study_chart, study_page, study_report
from modbias.finetuning.train import check_start, train_with
from modbias.models.config import ModelConfig
from modbias.models.hf.trained import METADATA
from modbias.reporting.result import Result
from modbias.reporting.tables import TextReport
from modbias.reporting.terminal import announce
from modbias.training.distributed import DistributedContext
from modbias.utils.config import command
from modbias.utils.errors import InputError
from modbias.utils.folders import OutputFolder
from modbias.utils.storage import write_atomically

MARK = ".modbias-study"
CHART = "figure3.svg"


@dataclass(frozen=True, repr=False)
class StudyResult(Result):
    folder: Path
    study: Study

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def _footer(self) -> str:
        return f"Report: {self.report}"

    def _describe(self) -> TextReport:
        return study_report(self.study)


class StudyFolder(OutputFolder[Study]):
    kind, record_file, record_type = "study", STUDY, Study

    def has_work(self) -> bool:
        return any(self.path.glob("*/*/*"))

    def is_ours(self) -> bool:
        return (self / MARK).is_file()


@command(StudyOptions)
def study(options: StudyOptions) -> StudyResult:
    """Train each arm on one data set at an equal budget, and audit them and the untrained model on another.

    The options that say how to read and show data apply to the audits too. Arms that the folder already holds stay in
    the table, and the same call resumes a killed study.
    """
    folder, progress, train_data, test_data = options.out, options.progress, options.train_data, options.test_data
    wanted = {*(options.arm or ARMS), *([CONTROL] if GRPO in options.arm else [])}
    trainings = {
        name: _arm_config(name, options)
        for name in ARMS
        if name in wanted or (folder / "models" / name / METADATA).exists()
    }
    asking = options.pick(*DataConfig.names(), *ModelConfig.names(), "encoder", "progress")
    del asking["seed"]
    asking |= {"choices": options.audit_choices, "limit": options.audit_limit, "keep_features": True}
    distributed = DistributedContext(options.device, options.dtype)
    # Refuse now what would otherwise stop the study after hours.
    distributed.on_main(partial(_check_data, test_data, options, {}))
    distributed.on_main(partial(_check_data, train_data, options, trainings))
    distributed.on_main(lambda: [check_start(settings) for settings in trainings.values()])

    def audited(name: str, model: Any, **more: Any) -> list[Path]:
        folders = {seed: folder / "audits" / name / f"seed-{seed}" for seed in options.audit_seed}
        for seed, place in folders.items():
            announce(f"Auditing {name} with seed {seed}", progress and distributed.rank == 0)
            audit(test_data, model=model, seed=seed, out=place, **asking, **more)
        return list(folders.values())

    with distributed.held_on_main(StudyFolder(folder).claim()):
        distributed.on_main((folder / MARK).touch)
        records: dict[str, TrainingRecord] = {}
        audits = {UNTRAINED: audited(UNTRAINED, options.model, mitigate="all")}
        for name, settings in trainings.items():
            announce(f"Training {name}", progress and distributed.rank == 0)
            if name == GRPO:
                settings = _after_control(settings, folder / "models" / CONTROL)
            trained = train_with(train_data, settings, folder / "models" / name, progress, only_labelled=True)
            records[name], audits[name] = trained.record, audited(name, trained)
        return distributed.on_main(lambda: _report(folder, audits, records))


def _arm_config(name: str, options: StudyOptions) -> TrainConfig:
    start = options.pick("vision", "llm") if name == ASSEMBLED else options.pick("model")
    return TrainConfig.parse(**options.pick(*RecipeConfig.names()), **start, **ARMS[name])


def _after_control(settings: TrainConfig, folder: Path) -> TrainConfig:
    """Its length is given in epochs where the control's is, so that the same items are held out."""
    length: dict[str, Any] = {"epochs": GRPO_STEPS * (settings.epochs or 1)}
    if settings.steps:
        length = {"steps": math.ceil(GRPO_STEPS * settings.steps)}
    return replace(settings, model=str(folder), **length)


def _check_data(data: Any, settings: DataConfig, trainings: dict[str, TrainConfig]) -> None:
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


def _report(folder: Path, audits: dict[str, list[Path]], records: dict[str, TrainingRecord]) -> StudyResult:
    found = pool_audits(audits, records)
    write_atomically(folder / CHART, study_chart(found))
    write_atomically(folder / REPORT, study_page(found))
    StudyFolder(folder).write_record(found)
    return StudyResult(folder, found)
