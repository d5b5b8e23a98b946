"""run.json: what was run, on what, with what."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from modbias.data.dataset import Dataset
from modbias.data.items import Skipped
from modbias.evaluation.conditions import THESIS_CONDITIONS
from modbias.evaluation.config import AuditConfig
from modbias.evaluation.trials import Trial
from modbias.models.hf.trained import TrainedOn
from modbias.utils.environment import library_versions
from modbias.utils.storage import key


class AuditData(BaseModel, frozen=True):
    name: str
    manifest: str
    probes: bool
    items: int
    most_options: int | None = None
    templated_captions: int
    unused_text: list[str] = []  # columns that could have held the captions
    numbered_labels: bool
    unreadable: int
    trained_on: int  # items whose media the model saw in modbias train
    same_group: int  # other items, whose group it saw there
    fingerprint: str
    options_fingerprint: str


class RunRecord(BaseModel, frozen=True):
    format: Literal[1] = 1
    finished: datetime
    settings: AuditConfig
    conditions: Sequence[str] = THESIS_CONDITIONS
    model: dict[str, Any]
    data: AuditData
    queries_asked: int
    queries_reused: int = 0
    stopped_by: str | None = None  # the failure that made the run give up early
    seconds_asking: float
    processes: int
    versions: dict[str, str] = Field(default_factory=library_versions)


def describe_data(
    dataset: Dataset, trials: Sequence[Trial], skipped: Sequence[Skipped], seen: TrainedOn, is_probes: bool
) -> AuditData:
    """Describe the audited items. The fingerprints depend neither on the files' place nor on the rows' order."""
    samples = [trial.own.sample for trial in trials]
    trained_on, same_group = seen.known(samples)
    return AuditData(
        name="probes" if is_probes else dataset.name,
        manifest=str(dataset.path),
        probes=is_probes,
        items=len(trials),
        most_options=max(len(trial.options) for trial in trials),
        templated_captions=sum(trial.is_templated for trial in trials),
        unused_text=dataset.unused_text,
        numbered_labels=dataset.numbered_labels,
        unreadable=len(skipped) - dataset.out_of_scope,
        trained_on=len(trained_on),
        same_group=len(same_group),
        fingerprint=key(sorted(key(sample.item.contents, sample.content) for sample in samples)),
        options_fingerprint=key(sorted(key(trial.own.id, trial.question, trial.options) for trial in trials)),
    )
