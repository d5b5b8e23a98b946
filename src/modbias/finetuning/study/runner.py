"""`modbias study`: train every arm, audit it, and write the report."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.data.items import holds_pairs
from modbias.evaluation.audit import audit
from modbias.evaluation.config import CAPTION
from modbias.finetuning.config import GRPO, RecipeConfig, TrainConfig
from modbias.finetuning.study.config import ARMS, ASSEMBLED, CONTROL, GRPO_STEPS, UNTRAINED, StudyOptions
from modbias.finetuning.study.metrics import Study, pool_audits
from modbias.finetuning.study.report import StudyResult, render, study_page
from modbias.finetuning.train import check_start, train_with
from modbias.models.config import ModelConfig
from modbias.models.hf.trained import METADATA
from modbias.reporting.result import REPORT
from modbias.reporting.terminal import announce
from modbias.training.distributed import DistributedContext
from modbias.utils.config import command
from modbias.utils.errors import InputError
from modbias.utils.folders import OutputFolder
from modbias.utils.storage import write_atomically

MARKER = ".modbias-study"
CHART = "figure3.svg"


class StudyFolder(OutputFolder[Study]):
    """The folder of `modbias study`. Its record is written last, so a marker file claims it."""

    kind, record_file, record_type = "study", "study.json", Study

    def has_work(self) -> bool:
        return any(self.path.glob("*/*/*"))

    def is_ours(self) -> bool:
        return (self / MARKER).is_file()


@command(StudyOptions)
def study(options: StudyOptions) -> StudyResult:
    """Train each arm on one data set at an equal budget, and audit them and the untrained model on another.

    The options that say how to read and show data apply to the audits too, and `split` to them alone.
    Arms that the folder already holds stay in
    the table, and the same call resumes a killed study.
    """
    folder, models, arms = StudyFolder(options.out), options.out / "models", _arm_configs(options)
    distributed = DistributedContext(options.device, options.dtype)
    visible = options.progress and distributed.rank == 0
    # Refuse now what would otherwise stop the study after hours.
    distributed.on_main(lambda: _check_data(options.test_data, options, {}))
    distributed.on_main(lambda: _check_data(options.train_data, replace(options, split=None), arms))
    distributed.on_main(lambda: [check_start(config) for config in arms.values()])
    shared = options.pick(*DataConfig.names(), *ModelConfig.names(), "encoder", "progress")
    shared |= {"choices": options.audit_choices, "limit": options.audit_limit, "keep_features": True}
    shared["attack"] = CAPTION  # the arms are compared on the thesis's conditions
    del shared["seed"]  # that of training

    def run_audits(name: str, **own: Any) -> list[Path]:
        folders = {seed: folder / "audits" / name / f"seed-{seed}" for seed in options.audit_seed}
        for seed, out in folders.items():
            announce(f"Auditing {name} with seed {seed}", visible)
            audit(options.test_data, out=out, seed=seed, **shared, **own)
        return list(folders.values())

    def finish() -> StudyResult:
        pooled = pool_audits(audits, records)
        write_atomically(folder / CHART, render("study.svg", study=pooled))
        write_atomically(folder / REPORT, study_page(pooled))
        folder.write_record(pooled)
        return StudyResult(folder.path, pooled)

    with distributed.held_on_main(folder.claim()):
        distributed.on_main((folder / MARKER).touch)
        audits, records = {UNTRAINED: run_audits(UNTRAINED, model=options.model, mitigate="all")}, {}
        for name, config in arms.items():
            announce(f"Training {name}", visible)
            if name == GRPO:
                config = _after_control(config, models / CONTROL)
            trained = train_with(options.train_data, config, models / name, options.progress, labelled=True)
            records[name], audits[name] = trained.record, run_audits(name, model=trained)
        return distributed.on_main(finish)


def _arm_configs(options: StudyOptions) -> dict[str, TrainConfig]:
    """Configure the arms that are asked for, the control if GRPO needs it, and those that the folder already holds."""
    arms = {}
    for name, changes in ARMS.items():
        is_wanted = name in (options.arm or ARMS) or (name == CONTROL and GRPO in options.arm)
        if is_wanted or (options.out / "models" / name / METADATA).exists():
            start = ("vision", "llm") if name == ASSEMBLED else ("model",)
            arms[name] = TrainConfig.parse(**options.pick(*RecipeConfig.names(), *start) | {"split": None}, **changes)
    return arms


def _after_control(config: TrainConfig, control: Path) -> TrainConfig:
    """Start GRPO from the control. Its length is in epochs where the control's is, so the same items are held out."""
    if config.steps:
        return replace(config, model=str(control), steps=math.ceil(GRPO_STEPS * config.steps))
    return replace(config, model=str(control), epochs=GRPO_STEPS * (config.epochs or 1))


def _check_data(data: Any, config: DataConfig, arms: dict[str, TrainConfig]) -> None:
    dataset = read_dataset(data, config, for_training=bool(arms))
    remixed = [name for name, each in arms.items() if each.mix != "conflict"]
    if remixed and holds_pairs(dataset.items):
        raise InputError(
            f"The arm {remixed[0]} makes its own pairs, and {dataset.path} holds pairs already. "
            "Give the data that they were made from, or choose other arms with --arm."
        )
    if not any(item.label and (not isinstance(item.media, Path) or item.media.is_file()) for item in dataset.items):
        raise InputError(f"No item of {dataset.path} has a label and a media file that exists. Check its paths.")
