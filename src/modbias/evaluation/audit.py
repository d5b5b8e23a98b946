"""`modbias audit`, and the result that it returns."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, Protocol, cast, overload

from modbias.data.config import DataConfig
from modbias.data.dataset import Dataset, read_dataset
from modbias.data.items import Skipped
from modbias.data.probes import draw_probes
from modbias.data.sampling import readable_samples
from modbias.evaluation import folder as run_folder
from modbias.evaluation.conditions import CONDITIONS, STATED, describe
from modbias.evaluation.config import AuditConfig, AuditOptions
from modbias.evaluation.dry_run import DryRun, write_examples
from modbias.evaluation.folder import EARLIER, RunRecord, describe_data, read_predictions, read_results
from modbias.evaluation.metrics.core import Verdict
from modbias.evaluation.metrics.gate import Coverage, Gate, check_gate
from modbias.evaluation.metrics.outcomes import tally
from modbias.evaluation.metrics.summary import Summary, VariantMetrics, summarise
from modbias.evaluation.plan import RequestPlan
from modbias.evaluation.predictions import Prediction
from modbias.evaluation.report.fixes import next_step
from modbias.evaluation.report.gallery import gallery
from modbias.evaluation.report.page import report_page
from modbias.evaluation.report.text import audit_report
from modbias.evaluation.runner import AuditRunner
from modbias.evaluation.trials import Trial, plan_trials
from modbias.mitigations.variants import PLAIN
from modbias.mitigations.wrapper import Mitigator
from modbias.models.auto import ModelSpec, resolve_model
from modbias.models.base import Model
from modbias.models.hf.trained import TRAINED_ON, TRAINED_ON_NOTHING, TrainedOn
from modbias.reporting.result import REPORT, FolderResult
from modbias.reporting.terminal import TextReport, announce, progress_bar
from modbias.utils.config import Arguments, command
from modbias.utils.environment import process_count
from modbias.utils.errors import InputError, printable
from modbias.utils.folders import read_stored
from modbias.utils.storage import Store

OF_TRAINING = {"fusion", "trust", "layout", "frames"}


@dataclass(frozen=True, repr=False)
class AuditResult(FolderResult):
    """A finished run: its `folder`, and typed copies of run.json (`run`) and summary.json (`summary`)."""

    run: RunRecord
    summary: Summary

    @classmethod
    def open(cls, folder: str | Path) -> "AuditResult":
        """Read the run in `folder`. A missing or damaged one raises `InputError`."""
        return cls(Path(folder), *read_results(Path(folder)))

    @property
    def variants(self) -> dict[str, VariantMetrics]:
        return self.summary.variants

    @property
    def plain(self) -> VariantMetrics:
        """The metrics with no mitigation."""
        return self.variants[PLAIN]

    @property
    def verdict(self) -> Verdict:
        return self.plain.verdict

    @property
    def gate(self) -> Gate | None:
        """The gate's decision, or None unless `max_harm` or `max_text_lean` was given."""
        return self.summary.gate

    @property
    def skipped(self) -> list[Skipped]:
        return self.summary.skipped

    def predictions(self) -> Iterator[Prediction]:
        """Read the rows of predictions.jsonl, one at a time."""
        return read_predictions(self.folder, self.run)

    def _footer(self) -> str:
        earlier = f"Earlier results: {self.folder / EARLIER}\n" if (self.folder / EARLIER).exists() else ""
        step = next_step(self.run, self.summary)
        advice = f"\n\n{step.reason}\n  {printable(step.command)}" if step else ""
        return f"{earlier}{super()._footer()}{advice}"

    def _describe(self) -> TextReport:
        return audit_report(self.run, self.summary)


class _Audit(Protocol[Arguments]):
    """The type of `audit`, whose result depends on `dry_run`."""

    @overload
    def __call__(self, data: Any = None, *, dry_run: Literal[True], **options: Any) -> DryRun: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> AuditResult: ...


def _typed(function: Callable[Arguments, AuditResult | DryRun]) -> _Audit[Arguments]:
    return cast(_Audit[Arguments], function)


@_typed
@command(AuditOptions)
def audit(options: AuditOptions) -> AuditResult | DryRun:
    """Measure what a wrong caption costs a model and which input it follows, and write a run folder with a report.

    `model` may also be a loaded transformers model, with its `processor`, or any `Scorer`. Under a launcher, every
    process must make this call. Wrong input raises `InputError`, and a model that stops working raises `ModelError`.
    """
    if options.dry_run:
        return _dry_run(options)
    if not options.spread or process_count() < 2:
        return _run(options, lambda model: model)

    from modbias.evaluation.distributed import run_shared

    return run_shared(partial(_run, options), lambda: _resolve_model(options).load())


def _resolve_model(options: AuditOptions) -> ModelSpec:
    return resolve_model(options.model, options.processor, options, options.keep_features)


def _plan_trials(
    own_data: Dataset | None, folder: Path, options: AuditOptions
) -> tuple[Dataset, list[Trial], list[Skipped]]:
    """Check the media of the user's data, or else of newly drawn probes, and make a trial of each usable item."""
    dataset = own_data or read_dataset(
        draw_probes(folder / "probes", options.seed, options.probes), DataConfig(seed=options.seed)
    )
    track = partial(progress_bar, visible=options.progress)
    samples, skipped = readable_samples(dataset, options, folder / run_folder.MEDIA, track)
    return dataset, plan_trials(samples, dataset.items, options), skipped


def _dry_run(options: AuditOptions) -> DryRun:
    """Plan an audit without loading its model or contacting its server."""
    if options.spread and process_count() > 1:
        raise InputError("--dry-run takes one process. Run it without the launcher.")
    own_data = None if options.data is None else read_dataset(options.data, options)
    folder = options.out or Path(f"runs/{_slug(own_data.name if own_data else 'probes')}-dry-run")
    with run_folder.RunFolder(folder).claim():
        _, trials, _ = _plan_trials(own_data, folder, options)
        plan, pictures = RequestPlan(trials, Mitigator(options), options), folder / run_folder.DRY_RUN
        pictures.mkdir(exist_ok=True)
        examples = list(write_examples(plan, pictures))
        return DryRun(pictures, len(trials), plan.count(), examples, has_server=bool(options.endpoint))


def _run(options: AuditOptions, spread: Callable[[Model], Model]) -> AuditResult:
    settings, track = options.narrow(AuditConfig), partial(progress_bar, visible=options.progress)
    own_data = None if options.data is None else read_dataset(options.data, settings)
    data_name = own_data.name if own_data else "probes"
    spec, mitigator = _resolve_model(options), Mitigator(settings, settings.variants)
    folder = options.out or Path(f"runs/{_slug(data_name)}-{_slug(Path(spec.name).name)}")

    with run_folder.RunFolder(folder).claim():
        dataset, trials, skipped = _plan_trials(own_data, folder, options)
        seen = read_stored(TrainedOn, spec.trained.folder / TRAINED_ON) if spec.trained else TRAINED_ON_NOTHING
        data = describe_data(dataset, trials, skipped, seen, is_probes=not own_data)
        announce(f"Loading {spec.name}", options.progress and spec.loads_weights)
        model = spread(spec.load())
        with closing(Store(folder / run_folder.ANSWERS)) as store:
            plan = RequestPlan(trials, mitigator, settings)
            runner = AuditRunner(model, plan, store)
            if options.progress:
                announce(plan.count(runner.cache).sentence(has_server=bool(settings.endpoint)), visible=True)
            started = time.perf_counter()
            if not (hopeless := runner.find_hopeless_failure()):
                for _ in track(runner.ask_all(), len(trials), "Asking"):
                    pass
            details = runner.cache.details
            if spec.trained:
                details["training"] = spec.trained.metadata.model_dump(include=OF_TRAINING)
            if len(settings.variants) > 1:  # it decides only which command follows a ranking, and takes two passes
                details["trainable"] = model.trainable
            run = RunRecord(
                finished=datetime.now(UTC),
                settings=settings.without_secrets(),
                conditions=describe(CONDITIONS),
                model=details | {"name": spec.name},
                data=data,
                queries_asked=runner.cache.asked,
                queries_reused=runner.cache.reused,
                prompt_tokens=model.usage and model.usage.prompt_tokens,
                completion_tokens=(model.usage and model.usage.completion_tokens) or None,  # 0 if it did not say
                stopped_by=hopeless,
                seconds_asking=time.perf_counter() - started,
                processes=process_count() if options.spread else 1,
            )
            coverage = Coverage(
                rows=len(dataset.items) + len(dataset.skipped) - dataset.out_of_scope,
                usable=len(dataset.items),
                opened=len(trials) + len(skipped) - len(dataset.skipped),
                audited=len(trials),
                trained_on=data.trained_on,
            )
            _write_results(folder, run, trials, skipped, coverage, runner.predictions())
            runner.cache.finish()
        return AuditResult.open(folder)


def _write_results(
    folder: Path,
    run: RunRecord,
    trials: list[Trial],
    skipped: list[Skipped],
    coverage: Coverage,
    predictions: Iterator[Prediction],
) -> None:
    settings, files = run.settings, {trial.own.id: trial.own.sample.item.media for trial in trials}
    with run_folder.staged_results(folder) as stage:
        run_folder.write_predictions(stage, predictions)
        rows = partial(run_folder.read_predictions, stage, run)
        counts = tally(rows(), run.conditions)
        stated = tally(rows(), run.conditions, instead=STATED) if settings.is_gated else None
        summary = summarise(counts, skipped, stated)
        if stated:
            name = settings.gate_variant or PLAIN
            gate = check_gate(summary.variants[name], counts.variants[name], stated.variants[name], coverage, settings)
            summary = summary.model_copy(update={"gate": gate})
        failures = gallery(rows(), files, settings.media_loader)
        (stage / REPORT).write_text(report_page(run, summary, failures), encoding="utf-8")
        (stage / run_folder.SUMMARY).write_text(summary.model_dump_json(indent=1), encoding="utf-8")
        (stage / run_folder.RUN).write_text(run.model_dump_json(indent=1), encoding="utf-8")


def _slug(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name)[-60:]
