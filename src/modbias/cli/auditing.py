"""The options of modbias audit and modbias compare."""

import sys
from typing import Any

import click

import modbias
from modbias.cli.shared import FAILED, GATE_FAILED, as_one, fail
from modbias.protocol import defaults
from modbias.protocol.variants import MITIGATIONS


def _as_mapping(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as FIELD=NAME, such as caption=text.")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command()
@click.argument("data", required=False)
@click.option(
    "--model",
    metavar="NAME_OR_DIR",
    help=f"A Hub name, a folder, a server's model, or module:object.  [default: {defaults.MODEL}]",
)
@click.option("--endpoint", metavar="URL", help="An OpenAI-compatible server, such as http://localhost:8000/v1.")
@click.option("--out", metavar="DIR", help="The run folder.  [default: runs/DATA-MODEL]")
@click.option("--limit", type=int, metavar="N", help="Audit N items, sampled evenly over the labels.")
@click.option("--seed", metavar="N", default=defaults.SEED, help="Sets the sample, pairs, options and probes.")
@click.option("--frames", metavar="N", default=defaults.FRAMES, help="Frames to take from each video, up to 64.")
@click.option(
    "--layout", metavar="grid|frames|video", default=defaults.LAYOUT, help="As one picture, as several, or as video."
)
@click.option("--choices", metavar="N", default=defaults.CHOICES, help="The most options in a question, up to 26.")
@click.option("--orders", type=int, metavar="N", help="Rotations of the options to ask.  [default: one per option]")
@click.option(
    "--mitigate", metavar="NAME", multiple=True, help=f"Also try {', '.join(MITIGATIONS)}, or all. Repeatable."
)
@click.option("--question", metavar="TEXT", default=defaults.QUESTION, help="For items without their own.")
@click.option(
    "--column",
    metavar="FIELD=NAME",
    multiple=True,
    callback=_as_mapping,
    help="Read a field from another column. Repeatable.",
)
@click.option("--media-dir", metavar="DIR", help="Where the media is.  [default: beside the manifest]")
@click.option("--task", metavar="disciplines|questions", help="For MMWorld.  [default: disciplines]")
@click.option(
    "--max-text-lean", type=float, metavar="POINTS", help="Exit with 3 unless the model sees and surely leans no more."
)
@click.option("--full-resolution", is_flag=True, help="Keep large pictures large, and let the model tile them. Slow.")
@click.option("--device", metavar="NAME", help="cpu, cuda, cuda:1 or mps.  [default: the best one present]")
@click.option("--dtype", metavar="NAME", help="float32, bfloat16 or float16.  [default: suits the device]")
@click.option("--trust-remote-code", is_flag=True, help="Run the code that comes with the model.")
@click.option("--api-key-env", metavar="NAME", help="The environment variable that holds the endpoint's key.")
@click.option("--concurrency", metavar="N", default=defaults.CONCURRENCY, help="Requests to the endpoint at once.")
@click.option("--timeout", metavar="SECONDS", default=defaults.TIMEOUT, help="How long to wait for each.")
@click.option("--spread/--no-spread", default=True, help="Under torchrun or accelerate, share one audit.")
@click.option("--progress/--no-progress", default=True, help="Show a progress bar.")
def audit(**options: Any) -> None:
    """Measure whether a model follows the picture or the caption.

    DATA is a manifest (JSONL, JSON, CSV, TSV, Parquet), a folder that holds one, a folder per label, or MMWorld,
    Panda-70M, MSR-VTT, COCO captions or VQA as published. Without it, built-in probes give a first look.
    A manifest has a row per item:

    \b
      {"media": "dog.mp4", "label": "dog", "caption": "A dog runs."}
    """
    result = as_one(lambda: modbias.audit(**options)) if options["spread"] else modbias.audit(**options)
    click.echo(result)
    if not result.plain.n:
        fail("No item was answered, so there are no figures. summary.json gives the reasons.", FAILED)
    if result.gate and not result.gate.passed:
        sys.exit(GATE_FAILED)


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("--out", metavar="DIR", default=defaults.COMPARISON, help="Where to write the page.")
def compare(runs: tuple[str, ...], out: str) -> None:
    """Put runs on the same items side by side, and pair each with the first."""
    click.echo(modbias.compare(*runs, out=out))
