"""modbias audit."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import cast

from modbias.data.dataset import read_dataset
from modbias.data.items import Skipped
from modbias.data.probes import draw_probes
from modbias.data.sampling import readable_samples
from modbias.evaluation import folder as run_folder
from modbias.evaluation.conditions import STATED
from modbias.evaluation.config import AuditConfig, AuditOptions
from modbias.evaluation.metrics.gate import Coverage, check_gate
from modbias.evaluation.metrics.outcomes import tally
from modbias.evaluation.metrics.summary import summarise
from modbias.evaluation.predictions import Prediction
from modbias.evaluation.record import AuditData, RunRecord, fingerprint, options_fingerprint
from modbias.evaluation.report.gallery import gallery
from modbias.evaluation.report.page import report_page
from modbias.evaluation.result import AuditResult
from modbias.evaluation.resuming import open_answers
from modbias.evaluation.runner import Alone, Asker, Team
from modbias.evaluation.trials import Trial, plan_trials
from modbias.evaluation.visits import answer
from modbias.mitigations.variants import PLAIN
from modbias.mitigations.wrapper import mitigation_context
from modbias.models.auto import choose_model
from modbias.models.hf.trained import TRAINED_ON, TRAINED_ON_NOTHING, TrainedOn
from modbias.reporting.terminal import announce, progress_bar
from modbias.utils.config import command
from modbias.utils.environment import process_count
from modbias.utils.folders import read_stored
from modbias.utils.storage import Store

OF_TRAINING = {"fusion", "trust", "layout", "frames"}


@command(AuditOptions)
def audit(options: AuditOptions) -> AuditResult:
    """Measure what a wrong caption costs a model and which input it follows, and write a run folder with a report.

    `model` may also be a loaded transformers model, with its `processor`, or any `Scorer`. Under a launcher, every
    process must make this call. Wrong input raises `InputError`, and a model that stops working raises `ModelError`.
    """
    if not options.spread or process_count() < 2:
        return _lead(options, Alone())

    from modbias.training.distributed import WorkerPool

    team = WorkerPool()
    if not team.is_main:
        scorer = cache(lambda: choose_model(options.model, options.processor, options, options.keep_features).load())
        with suppress(Exception):  # it will fail again on the first visit, where the main process hears of it
            scorer()
        return cast(AuditResult, team.serve(lambda visit: answer(scorer(), visit)))
    try:
        result = _lead(options, team)
    except Exception as error:
        team.end(error)
        raise
    team.end(result)
    return result


def _lead(options: AuditOptions, team: Team) -> AuditResult:
    data, progress, settings = options.data, options.progress, options.narrow(AuditConfig)
    own_data = None
    if data is not None:
        own_data = read_dataset(data, settings.seed, settings.column, settings.media_dir, settings.task)
    data_name = own_data.name if own_data else "probes"
    choice, context = (
        choose_model(options.model, options.processor, options, options.keep_features),
        mitigation_context(settings.variants, settings.contrast_weight, settings.encoder),
    )
    folder = options.out or Path(f"runs/{_slug(data_name)}-{_slug(Path(choice.name).name)}")

    with run_folder.claim(folder):
        dataset = own_data or read_dataset(
            draw_probes(folder / "probes", settings.seed, settings.probes), settings.seed, {}
        )
        track = partial(progress_bar, visible=progress)
        drawing = settings.media_loader, settings.seed, settings.limit, folder / run_folder.MEDIA, track
        samples, skipped = readable_samples(dataset, *drawing)
        trials = plan_trials(samples, dataset.items, settings)
        seen = read_stored(TrainedOn, choice.trained.folder / TRAINED_ON) if choice.trained else TRAINED_ON_NOTHING
        trained_on, same_group = map(len, seen.known(samples))
        training = {"training": choice.trained.description.model_dump(include=OF_TRAINING)} if choice.trained else {}
        announce(f"Loading {choice.name}", progress and choice.loads_weights)
        scorer = choice.load()
        with closing(Store(folder / run_folder.ANSWERS)) as store:
            answers = open_answers(store, scorer, choice.may_change, trials, settings)
            asker, started = Asker(scorer, answers, team, settings), time.perf_counter()
            if not (hopeless := asker.find_hopeless_failure(trials)):
                for _ in track(asker.ask_all(trials), len(trials), "Asking"):
                    pass
            # It decides only which command follows a ranking, and finding it out takes two passes.
            abilities = {"trainable": bool(getattr(scorer, "trainable", False))} if settings.variants[1:] else {}
            unreadable = len(skipped) - len(dataset.skipped)
            run = RunRecord(
                finished=datetime.now(UTC),
                settings=settings.without_secrets(),
                model=answers.details | training | abilities | {"name": choice.name},
                data=AuditData(
                    name=data_name,
                    manifest=str(dataset.path),
                    probes=data is None,
                    items=len(trials),
                    most_options=max(len(trial.options) for trial in trials),
                    templated_captions=sum(trial.is_templated for trial in trials),
                    unused_text=dataset.unused_text,
                    numbered_labels=dataset.numbered_labels,
                    unreadable=len(skipped) - dataset.out_of_scope,
                    trained_on=trained_on,
                    same_group=same_group,
                    fingerprint=fingerprint(trials),
                    options_fingerprint=options_fingerprint(trials),
                ),
                queries_asked=asker.asked,
                queries_reused=answers.reused,
                stopped_by=hopeless,
                seconds_asking=time.perf_counter() - started,
                processes=team.size,
            )
            rows = len(dataset.items) + len(dataset.skipped) - dataset.out_of_scope
            coverage = Coverage(rows, len(dataset.items), len(trials) + unreadable, len(trials), trained_on)
            _write_results(folder, run, trials, skipped, coverage, asker.predictions(trials, context))
            answers.finish()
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
        counts = tally(rows())
        stated = tally(rows(), instead=STATED) if settings.is_gated else None
        summary = summarise(counts, skipped, stated)
        if stated:
            name = settings.gate_variant or PLAIN
            gate = check_gate(summary.variants[name], counts.variants[name], stated.variants[name], coverage, settings)
            summary = summary.model_copy(update={"gate": gate})
        failures = gallery(rows(), files, settings.media_loader)
        (stage / run_folder.REPORT).write_text(report_page(run, summary, failures), encoding="utf-8")
        (stage / run_folder.SUMMARY).write_text(summary.model_dump_json(indent=1), encoding="utf-8")
        (stage / run_folder.RUN).write_text(run.model_dump_json(indent=1), encoding="utf-8")


def _slug(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name)[-60:]
