"""`modbias audit`."""

import re
import time
import typing
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, cast, overload

from modbias.data.config import DataConfig
from modbias.data.dataset import Dataset, read_dataset
from modbias.data.probes import draw_probes
from modbias.data.sampling import readable_samples
from modbias.evaluation import folder as run_folder
from modbias.evaluation.conditions import CONDITIONS, describe
from modbias.evaluation.config import PRINTED, AuditConfig, AuditOptions
from modbias.evaluation.dry_run import DryRun, write_examples
from modbias.evaluation.folder import RunRecord, describe_data
from modbias.evaluation.grading.base import Grader, match_words
from modbias.evaluation.grading.judge import Judge, load_judge
from modbias.evaluation.plan import RequestPlan
from modbias.evaluation.protocol import AuditProtocol
from modbias.evaluation.report.notes import dry_run_notes
from modbias.evaluation.result import AuditResult, write_results
from modbias.evaluation.runner import AuditRunner
from modbias.evaluation.truth import Sampled, choose_truth, labelled_by_caption, labelled_by_model, with_stand_ins
from modbias.mitigations.wrapper import Mitigator
from modbias.models.auto import ModelSpec, resolve_model
from modbias.models.base import Model
from modbias.models.hf.trained import TRAINED_ON, TRAINED_ON_NOTHING, TrainedOn
from modbias.reporting.terminal import announce, announce_notes, progress_bar
from modbias.utils.config import Arguments, command
from modbias.utils.environment import process_count
from modbias.utils.errors import InputError
from modbias.utils.folders import read_stored
from modbias.utils.storage import Store

OF_TRAINING = {"fusion", "trust", "layout", "frames"}


class _Audit(typing.Protocol[Arguments]):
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
    """Measure what wrong text costs a model and which input it follows, and write a run folder with a report.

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


def _read(options: AuditOptions) -> Dataset | None:
    if options.data is None:
        return None
    dataset = read_dataset(options.data, options, labels_optional=True)
    announce_notes(dataset.notes, options.progress)
    return dataset


def _sample(own_data: Dataset | None, folder: Path, options: AuditOptions) -> Sampled:
    """Check the media of the user's data, or else of newly drawn probes."""
    dataset = own_data or read_dataset(
        draw_probes(folder / "probes", options.seed, options.probes), DataConfig(seed=options.seed)
    )
    if (truth := choose_truth(dataset, options)) == "caption":
        dataset = labelled_by_caption(dataset)
    track = partial(progress_bar, visible=options.progress)
    return Sampled(dataset, truth, *readable_samples(dataset, options, folder / run_folder.MEDIA, track))


def _dry_run(options: AuditOptions) -> DryRun:
    """Plan an audit without loading its model or contacting its server."""
    if options.spread and process_count() > 1:
        raise InputError("--dry-run takes one process. Run it without the launcher.")
    own_data = _read(options)
    folder = options.out or Path(f"runs/{_slug(own_data.name if own_data else 'probes')}-dry-run")
    with run_folder.RunFolder(folder).claim():
        sampled = _sample(own_data, folder, options)
        if sampled.truth == "model":
            sampled = sampled._replace(samples=with_stand_ins(sampled.samples))
        own_variants = [choice for choice in options.mitigate if "=" in choice]
        plan = RequestPlan(sampled.trials(options), Mitigator(options, own_variants), AuditProtocol(options))
        (pictures := folder / run_folder.DRY_RUN).mkdir(exist_ok=True)
        examples, items = list(write_examples(plan, pictures)), len(plan.trials)
        notes = dry_run_notes(sampled.truth, plan.protocol.left_out(plan.trials), items, has_judge=options.has_judge)
        return DryRun(pictures, items, plan.count(), examples, bool(options.endpoint), tuple(notes))


def _run(options: AuditOptions, spread: Callable[[Model], Model]) -> AuditResult:
    return AuditResult.open(_write_run(options, spread))  # by then the items and their plan have left memory


def _write_run(options: AuditOptions, spread: Callable[[Model], Model]) -> Path:
    settings, track = options.narrow(AuditConfig), partial(progress_bar, visible=options.progress)
    own_data, spec = _read(options), _resolve_model(options)
    mitigator = Mitigator(settings, [*settings.variants, *settings.mitigate])
    folder = options.out or Path(f"runs/{_slug(own_data.name if own_data else 'probes')}-{_slug(Path(spec.name).name)}")

    with run_folder.RunFolder(folder).claim(), ExitStack() as stack:
        sampled = _sample(own_data, folder, options)
        trials = [] if sampled.truth == "model" else sampled.trials(settings)  # first, since it may refuse the data
        grader, judge_name = stack.enter_context(_grader(options, folder))
        announce(f"Loading {spec.name}", options.progress and spec.loads_weights)
        model = spread(spec.load())
        if (settings.is_open or settings.describe) and not model.can_generate:
            raise InputError("This scorer only picks among options. Give it a say method, for answers in words.")
        store = stack.enter_context(closing(Store(folder / run_folder.ANSWERS)))
        caches = []
        if sampled.truth == "model":
            sampled, labelling = labelled_by_model(sampled, model, store, settings, track)
            trials, caches = sampled.trials(settings), [labelling]

        resolution = model.resolution(settings) if PRINTED in settings.attack else None
        plan = RequestPlan(trials, mitigator, AuditProtocol(settings, resolution))
        runner = AuditRunner(model, plan, store)
        caches.append(runner.cache)
        if options.progress:
            announce(plan.count(runner.cache).sentence(has_server=bool(settings.endpoint)), visible=True)
        started = time.perf_counter()
        if not (hopeless := runner.find_hopeless_failure()):
            for _ in track(runner.ask_all(grader), len(trials), "Asking"):
                pass
        seen = read_stored(TrainedOn, spec.trained.folder / TRAINED_ON) if spec.trained else TRAINED_ON_NOTHING
        run = RunRecord(
            finished=datetime.now(UTC),
            settings=settings.without_secrets(),
            conditions=describe(CONDITIONS),
            model=_describe_model(spec, runner),
            judge=judge_name,
            data=describe_data(sampled, runner.plan.trials, seen, is_probes=not own_data),
            queries_asked=sum(cache.asked for cache in caches),
            queries_reused=sum(cache.reused for cache in caches),
            prompt_tokens=model.usage and model.usage.prompt_tokens,
            completion_tokens=(model.usage and model.usage.completion_tokens) or None,  # 0 if it did not say
            stopped_by=hopeless,
            settled_by=runner.settled,
            seconds_asking=time.perf_counter() - started,
            processes=process_count() if options.spread else 1,
        )
        write_results(folder, run, runner.plan, sampled, runner.predictions(grader))
        for cache in caches:
            cache.finish()
    return folder


@contextmanager
def _grader(options: AuditOptions, folder: Path) -> Iterator[tuple[Grader, str | None]]:
    """Yield the grader of open answers, with the judge's name if it has one."""
    if not options.has_judge:
        yield match_words, None
        return
    model = load_judge(options.judge, options.judge_settings)
    with closing(Store(folder / run_folder.GRADES)) as store:
        yield Judge(model, store).grade, model.name


def _describe_model(spec: ModelSpec, runner: AuditRunner) -> dict[str, Any]:
    details = runner.cache.details | {"name": spec.name}
    if spec.trained:
        details["training"] = spec.trained.metadata.model_dump(include=OF_TRAINING)
    if len(runner.settings.variants) > 1:  # it decides only which command follows a ranking, and takes two passes
        details["trainable"] = runner.model.trainable
    return details


def _slug(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name)[-60:]
