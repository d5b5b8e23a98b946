"""The options of modbias audit, compare and ask."""

import sys
from typing import Any

import click

import modbias
from modbias.cli.options import (
    choices_option,
    encoder_option,
    options_of_questioning,
    options_of_scoring,
    options_of_showing,
    options_of_the_endpoint,
    options_of_the_model,
    progress_option,
)
from modbias.cli.shared import FAILED, GATE_FAILED, as_one, fail
from modbias.mitigations.variants import MITIGATIONS
from modbias.utils import defaults


@click.command()
@click.argument("data", required=False)
@options_of_the_model
@click.option("--out", metavar="DIR", help="The run folder.  [default: runs/DATA-MODEL]")
@click.option(
    "--probes",
    metavar="NAME",
    multiple=True,
    help=f"Without DATA: {', '.join(defaults.PROBES)}, or all. Repeatable.  [default: basic]",
)
@click.option(
    "--mitigate", metavar="NAME", multiple=True, help=f"Also try {', '.join(MITIGATIONS)}, or all. Repeatable."
)
@options_of_scoring
@click.option(
    "--max-harm",
    type=float,
    metavar="POINTS",
    help="Exit with 3 unless the model sees and a wrong caption surely costs no more.",
)
@click.option(
    "--max-text-lean", type=float, metavar="POINTS", help="Exit with 3 unless the model sees and surely leans no more."
)
@click.option("--gate-variant", metavar="NAME", help="Apply those limits to this mitigation.  [default: plain]")
@choices_option
@options_of_questioning
@options_of_showing
@click.option("--keep-features", is_flag=True, help="Keep vision features on disk, for other runs to reuse.")
@options_of_the_endpoint
@click.option("--reuse", is_flag=True, help="Reuse a finished run's replies from a server or a module:object.")
@click.option("--spread/--no-spread", default=True, help="Under torchrun or accelerate, share one audit.")
@progress_option
def audit(**options: Any) -> None:
    """Measure what a wrong caption costs a model, and whether it follows the picture or the caption.

    DATA is a manifest (JSONL, JSON, CSV, TSV, Parquet), a folder that holds one, a folder per label, or MMWorld,
    Panda-70M, MSR-VTT, COCO captions or VQA as published. Without it, built-in probes give a first look.
    A manifest has a row per item:

    \b
      {"media": "dog.mp4", "label": "dog", "caption": "A dog runs."}
    """
    result = as_one(lambda: modbias.audit(**options)) if options["spread"] else modbias.audit(**options)
    click.echo(result)
    if not result.plain.n:
        cause = result.run.stopped_by or result.skipped[-1].reason
        fail(f"No item was answered, so there are no figures: {cause:.300}. summary.json has every reason.", FAILED)
    if result.gate and not result.gate.passed:
        sys.exit(GATE_FAILED)


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("--out", metavar="DIR", default=defaults.COMPARISON, help="Where to write the page.")
def compare(runs: tuple[str, ...], out: str) -> None:
    """Put runs on the same items side by side, and pair each with the first."""
    click.echo(modbias.compare(*runs, out=out))


@click.command()
@click.argument("media")
@click.argument("question")
@click.option("--caption", metavar="TEXT", help="What the file is said to show.")
@click.option("--option", metavar="TEXT", multiple=True, help="An answer to choose from. Repeatable.")
@options_of_the_model
@click.option("--mitigate", metavar="NAME", help=f"One of {', '.join(MITIGATIONS)}.")
@options_of_scoring
@encoder_option
@options_of_showing
@options_of_the_endpoint
@progress_option
def ask(**options: Any) -> None:
    """Ask about one picture or video, and see what the media and the caption each contribute.

    The first line is the answer: one of the options or, without any, free text.
    """
    click.echo(modbias.ask(**options))
