"""The options of modbias vqa."""

import json
from typing import Any

import click

import modbias
from modbias.cli.options import device_option, progress_option, together
from modbias.cli.shared import as_one
from modbias.utils.defaults import SIGLIP
from modbias.vqa.registry import BACKBONES, METHODS

EPILOG = f"""Backbones: {", ".join(BACKBONES)}.

Methods: {", ".join(METHODS)}. Join them with +, as in lmh+gge+cod. css and cod-released include lmh, unless another
method sets the loss.

Converted and extracted features are kept in $MODBIAS_CACHE, or ~/.cache/modbias."""

metric_option = click.option(
    "--metric", metavar="official|vqa-vs", default="official", help="VQA's accuracy, or min(1, votes / 3)."
)
training_options = together(
    click.option(
        "--preset", metavar="small|paper", help="Sizes and schedule.  [default: small under 20,000 questions]"
    ),
    click.option("--epochs", type=int, metavar="N", help="Instead of the preset's."),
    click.option("--batch-size", type=int, metavar="N", help="Instead of the preset's. Over all processes."),
    click.option("--learning-rate", type=float, metavar="RATE", help="Instead of the preset's."),
    click.option("--width", type=int, metavar="N", help="Instead of the preset's. 1024 gives the published sizes."),
    click.option("--fewest-word-uses", type=int, metavar="N", help="Instead of the preset's. Rarer words are unknown."),
    click.option("--select", metavar="last|validation", default="last", help="Which epoch's weights to keep."),
    metric_option,
    click.option(
        "--features", metavar="PATH", multiple=True, help="Bottom-up TSV or HDF5. Repeatable.  [default: any in DATA]"
    ),
    click.option("--media-dir", metavar="DIR", help="Where the photos are.  [default: in DATA]"),
    click.option("--vision", metavar="NAME", help=f"A SigLIP model, or pixels.  [default: {SIGLIP}]"),
    click.option(
        "--hints", metavar="FILE", multiple=True, help="Scores of regions. Repeatable.  [default: from object boxes]"
    ),
    click.option("--glove", metavar="FILE", help="Start the words from GloVe's text file."),
    click.option(
        "--lxmert", metavar="NAME|random", help="LXMERT's weights.  [default: the published, if the features fit them]"
    ),
    device_option,
    click.option(
        "--dtype", metavar="NAME", help="float32, bfloat16 or float16.  [default: mixed on CUDA, else float32]"
    ),
    progress_option,
)


@click.group()
def vqa() -> None:
    """Train VQA classifiers with debiasing methods, under one protocol."""


@vqa.command()
@click.argument("data")
@click.option("--out", metavar="DIR", required=True, help="The new DATA folder.")
@click.option(
    "--kind", metavar="changing-prior|shortcuts", default="changing-prior", help="Like VQA-CP, or like VQA-VS."
)
@click.option("--seed", metavar="N", default=0, help="Sets the split.")
@click.option("--share-photos", is_flag=True, help="Let a photo be in training and in the test, for a stronger shift.")
@click.option("--media-dir", metavar="DIR", help="Where the photos and objects are.  [default: in DATA]")
def split(**options: Any) -> None:
    """Split VQA data so that shortcuts fail on the test.

    DATA is a folder with VQA's questions and annotations files, or one questions file.
    """
    click.echo(modbias.vqa.split(**options))


@vqa.command()
@click.option("--out", metavar="DIR", required=True, help="The new DATA folder.")
@click.option("--questions", metavar="N", default=3000, help="Training questions.")
@click.option(
    "--strength",
    metavar="SHARE",
    default=0.9,
    help="How often a training question has its usual answer. 0 for no shortcut.",
)
@click.option("--seed", metavar="N", default=0, help="Sets the questions and pictures.")
def generate(**options: Any) -> None:
    """Draw a set of shapes whose shortcut is known."""
    click.echo(modbias.vqa.generate(**options))


@vqa.command(epilog=EPILOG)
@click.argument("data")
@click.option("--out", metavar="DIR", help="The run folder.  [default: runs/DATA-BACKBONE-METHOD-seedN]")
@click.option("--backbone", metavar="NAME", default="updn", help="See below.")
@click.option("--method", metavar="NAME[+NAME...]", default="plain", help="See below.")
@click.option("--seed", metavar="N", default=0, help="Sets the weights and the order, never the split.")
@training_options
def train(**options: Any) -> None:
    """Train one model, and test it once.

    DATA is a folder of VQA v2, VQA-CP v2 or VQA-VS as published, or one that 'vqa split' or 'vqa generate' wrote.
    Questions without a split get a changing-prior one.
    """
    click.echo(as_one(lambda: modbias.vqa.train(**options)))


@vqa.command(epilog=EPILOG)
@click.argument("data")
@click.option("--out", metavar="DIR", help="The study's folder.  [default: runs/DATA-study]")
@click.option("--backbone", metavar="NAME", multiple=True, default=["updn"], help="Or all. Repeatable.")
@click.option("--method", metavar="NAME", multiple=True, default=["plain", "lmh+gge+cod"], help="Or all. Repeatable.")
@click.option("--seed", metavar="N", multiple=True, default=[0, 1, 2], help="Repeatable.")
@training_options
def study(**options: Any) -> None:
    """Train methods by backbones by seeds, for one table.

    Runs that the folder already holds are reused: to grow a study, repeat its command with more.
    """
    click.echo(as_one(lambda: modbias.vqa.study(**options)))


@vqa.command()
@click.argument("results")
@click.option(
    "--annotations", metavar="FILE", required=True, help="VQA's annotations, or VQA-VS's test_annotations.json."
)
@metric_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def score(as_json: bool, **options: Any) -> None:
    """Score a results file: a JSON list of question_id and answer."""
    scores = modbias.vqa.score(**options)
    click.echo(json.dumps(scores) if as_json else scores)


@vqa.command()
@click.argument("run")
@click.argument("photo")
@click.argument("question")
@click.option("--attention", metavar="FILE", help="Draw where the model looked, into a new .png or .jpg.")
@click.option("--features", metavar="PATH", help="For a model trained on feature files: one with the photo's row.")
@device_option
def ask(**options: Any) -> None:
    """Ask a trained model about a photo."""
    click.echo(modbias.vqa.ask(**options))
