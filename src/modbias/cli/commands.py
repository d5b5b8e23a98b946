"""The commands. Each calls the Python function of its name, and prints the result."""

import signal
import sys
from contextlib import suppress
from typing import Any

import click

import modbias
from modbias.cli.exits import FAILED, GATE_FAILED, fail, main_process_only
from modbias.cli.options import options_of
from modbias.cli.vqa import vqa
from modbias.conflict_data.config import ConflictsOptions
from modbias.evaluation.config import COMPARISON, AskOptions, AuditOptions
from modbias.finetuning.config import TrainOptions
from modbias.finetuning.exporting.config import ExportOptions
from modbias.finetuning.study.config import StudyOptions
from modbias.serving.config import ServeOptions


@click.group(
    commands=[vqa],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100},
)
@click.version_option(package_name="modbias")
def cli() -> None:
    """Does a vision-language model look, or does it only read?"""


@cli.command()
@options_of(AuditOptions)
def audit(**options: Any) -> None:
    """Measure what wrong text costs a model, and whether it follows the picture or the caption.

    DATA is a manifest (JSONL, JSON, CSV, TSV, Parquet), a folder that holds one, a folder per label, or MMWorld,
    Panda-70M, MSR-VTT, COCO captions or VQA as published. Without it, built-in probes give a first look.
    A manifest has a row per item:

    \b
      {"media": "dog.mp4", "label": "dog", "caption": "A dog runs."}
    """
    result = main_process_only(lambda: modbias.audit(**options)) if options["spread"] else modbias.audit(**options)
    click.echo(result)
    if options["dry_run"]:
        return
    if not result.plain.n:
        cause = result.run.stopped_by or result.skipped[-1].reason
        fail(f"No item was answered, so there are no figures: {cause:.300}. summary.json has every reason.", FAILED)
    if result.gate and not result.gate.passed:
        sys.exit(GATE_FAILED)


@cli.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("--out", metavar="DIR", default=COMPARISON, help="Where to write the page.")
def compare(runs: tuple[str, ...], out: str) -> None:
    """Put runs on the same items side by side, and pair each with the first."""
    click.echo(modbias.compare(*runs, out=out))


@cli.command()
@options_of(AskOptions)
def ask(**options: Any) -> None:
    """Ask about one picture or video, and see what the media and the caption each contribute.

    The first line is the answer: one of the options or, without any, free text.
    """
    click.echo(modbias.ask(**options))


@cli.command()
@options_of(ConflictsOptions)
def conflicts(**options: Any) -> None:
    """Make a data set of matching, conflicting, irrelevant and complementary pairs.

    DATA is anything that audit reads. audit, train and Hugging Face datasets load the result. The same command resumes
    a killed run.
    """
    click.echo(modbias.conflicts(**options))


@cli.command()
@options_of(TrainOptions)
def train(**options: Any) -> None:
    """Train a model to keep to what it sees when a caption, a claim or print is wrong.

    DATA is anything that audit reads. Keep other data aside to audit the result on. The same command resumes a killed
    run.
    """
    click.echo(main_process_only(lambda: modbias.train(**options)))


@cli.command()
@options_of(ExportOptions)
def export(**options: Any) -> None:
    """Write a trained model as a whole one that runs without modbias.

    MODEL is a folder from train. The new folder has merged weights, the processor as it was in training and a model
    card. It is kept only if it answers as MODEL does.
    """
    click.echo(modbias.export(**options))


@cli.command()
@options_of(StudyOptions)
def study(**options: Any) -> None:
    """Compare every fix: train each kind on TRAIN_DATA at an equal budget, and audit them all on TEST_DATA.

    --limit, --seed and --choices apply to training. The same command resumes a killed study.
    """
    click.echo(main_process_only(lambda: modbias.study(**options)))


@cli.command()
@options_of(ServeOptions)
def serve(**options: Any) -> None:
    """Serve a model with a fix applied, behind the OpenAI protocol.

    Mark the text that may be wrong, such as a caption, with "untrusted": true in its part. Ctrl-C stops the server.
    """
    with modbias.serve(**options) as server, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        click.echo(server)
        server.wait()
