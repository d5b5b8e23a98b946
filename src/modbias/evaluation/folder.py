"""The run folder: its record, and replacing its results without losing any."""

import filecmp
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import count, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from modbias.evaluation.conditions import THESIS_CONDITIONS, describe, without_conflict
from modbias.evaluation.config import AuditConfig, Truth
from modbias.evaluation.metrics.outcomes import Tally, tally
from modbias.evaluation.metrics.summary import Summary, summarise
from modbias.evaluation.predictions import Prediction
from modbias.evaluation.protocol import AuditProtocol
from modbias.evaluation.trials import Trial
from modbias.evaluation.truth import Sampled
from modbias.mitigations.variants import PLAIN
from modbias.models.hf.trained import TrainedOn
from modbias.reporting.result import REPORT
from modbias.utils.environment import library_versions
from modbias.utils.errors import InputError
from modbias.utils.folders import OutputFolder, read_stored
from modbias.utils.storage import key

RUN = "run.json"
PREDICTIONS = "predictions.jsonl"
SUMMARY = "summary.json"
ANSWERS = "answers.sqlite"
GRADES = "grades.sqlite"
MEDIA = "media.sqlite"
EARLIER = "earlier"
DRY_RUN = "dry-run"
STAGE = ".writing"
RESULTS = (PREDICTIONS, SUMMARY, REPORT, RUN)  # run.json comes last: where it exists, the others belong to it


class AuditData(BaseModel, frozen=True):
    name: str
    manifest: str
    probes: bool
    items: int
    unasked: int = 0  # further items, which were not needed
    most_options: int | None = None
    templated_captions: int
    unused_text: list[str] = []  # columns that could have held the captions
    truth: Truth = "label"  # what counted as right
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
    conditions: dict[str, list[str]] = describe(THESIS_CONDITIONS)  # with their transforms
    model: dict[str, Any]
    judge: str | None = None  # the model that graded open answers
    data: AuditData
    rows: int | None = None  # of predictions.jsonl
    queries_asked: int
    queries_reused: int = 0
    prompt_tokens: int | None = None  # these two as a server counted them, in this run
    completion_tokens: int | None = None
    stopped_by: str | None = None  # the failure that made the run give up early
    settled_by: Literal["precision", "gate"] | None = None  # what let it stop before the last item
    seconds_asking: float
    processes: int
    versions: dict[str, str] = Field(default_factory=library_versions)

    @property
    def protocol(self) -> AuditProtocol:
        return AuditProtocol(self.settings)

    def tally(self, predictions: Iterable[Prediction], instead: Mapping[str, str] = {}) -> Tally:
        return tally(predictions, self.conditions, self.protocol.extra_conditions, instead)


def describe_data(sampled: Sampled, trials: Sequence[Trial], seen: TrainedOn, is_probes: bool) -> AuditData:
    """Describe the audited items. The fingerprints depend neither on the files' place nor on the rows' order."""
    dataset, truth, skipped = sampled.dataset, sampled.truth, sampled.skipped
    samples = [trial.own.sample for trial in trials]
    trained_on, same_group = seen.known(samples)
    return AuditData(
        name="probes" if is_probes else dataset.name,
        manifest=str(dataset.path),
        probes=is_probes,
        items=len(trials),
        unasked=len(sampled.samples) - len(trials),
        most_options=max(len(trial.options) for trial in trials),
        templated_captions=sum(trial.is_templated for trial in trials),
        unused_text=dataset.unused_text,
        truth=truth,
        numbered_labels=truth == "label" and dataset.numbered_labels,
        unreadable=len(skipped) - dataset.out_of_scope,
        trained_on=len(trained_on),
        same_group=len(same_group),
        fingerprint=key(sorted(key(sample.item.contents, sample.content) for sample in samples)),
        options_fingerprint=key(sorted(key(trial.own.id, trial.question, trial.options) for trial in trials)),
    )


class RunFolder(OutputFolder[RunRecord]):
    kind, record_file, record_type = "run", RUN, RunRecord

    def has_work(self) -> bool:
        return (self / ANSWERS).exists()

    def is_ours(self) -> bool:
        if not (self / RUN).exists():
            return (self / MEDIA).exists() or self.has_work()
        try:
            record = json.loads((self / RUN).read_bytes())
            return record["format"] == 1 and "modbias" in record["versions"]
        except (ValueError, KeyError, TypeError):
            return False


@contextmanager
def staged_results(folder: Path) -> Iterator[Path]:
    """Yield a place to write the results, which then replace the folder's together. Different ones go to earlier/."""
    stage = folder / STAGE
    shutil.rmtree(stage, ignore_errors=True)  # what a killed run left
    stage.mkdir()
    try:
        yield stage
        if (folder / RUN).exists() and not _same_results(folder, stage):
            _keep_earlier(folder, stage / EARLIER)
        (folder / RUN).unlink(missing_ok=True)
        for file in RESULTS:
            (stage / file).replace(folder / file)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def read_results(folder: Path) -> tuple[RunRecord, Summary]:
    if not all((folder / file).is_file() for file in (RUN, SUMMARY, PREDICTIONS)):
        raise InputError(f"{folder} is not a finished run. Give a folder that modbias audit has completed.")
    run, summary = read_stored(RunRecord, folder / RUN), read_stored(Summary, folder / SUMMARY)
    if "attacks" not in summary.variants[PLAIN].model_fields_set:
        # Earlier versions stored fewer figures. The others follow from their predictions.
        worked_out = summarise(run.tally(read_predictions(folder, run)), run.protocol).model_dump()
        summary = Summary.model_validate(_filled(summary.model_dump(exclude_unset=True), worked_out))
    return run, summary


def write_predictions(folder: Path, predictions: Iterable[Prediction]) -> int:
    """Write the rows, and return their number."""
    with (folder / PREDICTIONS).open("w", encoding="utf-8") as file:
        return sum(bool(file.write(prediction.model_dump_json() + "\n")) for prediction in predictions)


def read_predictions(folder: Path, run: RunRecord) -> Iterator[Prediction]:
    """Yield the rows. A file that has lost some is refused, since figures would be worked out from the rest."""
    damaged = InputError(f"{folder / PREDICTIONS} is damaged or incomplete. Run its audit again.")
    variants, found, total = run.settings.variants, 0, 0
    with (folder / PREDICTIONS).open("rb") as file:
        try:
            for (_, variant), group in groupby(
                map(Prediction.model_validate_json, file), attrgetter("item", "variant")
            ):
                if variant != variants[found % len(variants)] or not _has_every_condition(rows := list(group), run):
                    raise damaged
                found, total = found + 1, total + len(rows)
                yield from rows
        except ValidationError:
            raise damaged from None
    if found != run.data.items * len(variants) or run.rows not in (None, total):
        raise damaged


def _has_every_condition(rows: list[Prediction], run: RunRecord) -> bool:
    missing = set(run.conditions) - {row.condition for row in rows}
    return not missing if rows[0].takes_conflict else missing.isdisjoint(without_conflict())


def _filled(stored: Any, worked_out: Any) -> Any:
    """Add to what was stored the fields that it lacks."""
    if not (isinstance(stored, dict) and isinstance(worked_out, dict)):
        return stored
    return worked_out | {name: _filled(value, worked_out.get(name)) for name, value in stored.items()}


def _same_results(folder: Path, stage: Path) -> bool:
    old, new = (json.loads((place / RUN).read_bytes())["model"] for place in (folder, stage))
    files = [PREDICTIONS, SUMMARY]
    same_model = all(old[field] == new[field] for field in ("name", "revision"))
    return same_model and filecmp.cmpfiles(folder, stage, files, shallow=False)[0] == files


def _keep_earlier(folder: Path, copy: Path) -> None:
    copy.mkdir()
    for file in RESULTS:
        if (folder / file).exists():
            shutil.copy2(folder / file, copy)
    (folder / EARLIER).mkdir(exist_ok=True)
    places = (folder / EARLIER / str(number) for number in count(1))
    copy.rename(next(place for place in places if not place.exists()))
