"""run.json: what was run, on what, with what."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from modbias.evaluation.config import AuditConfig
from modbias.evaluation.trials import Trial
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
    model: dict[str, Any]
    data: AuditData
    queries_asked: int
    queries_reused: int = 0
    stopped_by: str | None = None  # the failure that made the run give up early
    seconds_asking: float
    processes: int
    versions: dict[str, str] = Field(default_factory=library_versions)


def fingerprint(trials: Sequence[Trial]) -> str:
    """Changes with any audited item's fields or media, but not with the layout, the files' place or the rows' order."""
    samples = (trial.own.sample for trial in trials)
    return key(sorted(key(sample.item.contents, sample.content) for sample in samples))


def options_fingerprint(trials: Sequence[Trial]) -> str:
    return key(sorted(key(trial.own.id, trial.question, trial.options) for trial in trials))
