"""The commands under `modbias vqa`."""

import json
from typing import Any

import click

import modbias
from modbias.cli.exits import main_process_only
from modbias.cli.options import options_of
from modbias.vqa.config import (
    GenerateOptions,
    ScoreOptions,
    SplitOptions,
    VqaAskOptions,
    VqaStudyOptions,
    VqaTrainOptions,
)
from modbias.vqa.registry import METHODS

EPILOG = f"""Methods: {", ".join(METHODS)}. Join them with +, as in lmh+gge+cod.
css and cod-released include lmh, unless another method sets the loss.

Converted and extracted features are kept in $MODBIAS_CACHE, or ~/.cache/modbias."""


@click.group()
def vqa() -> None:
    """Train VQA classifiers with debiasing methods, under one protocol."""


@vqa.command()
@options_of(SplitOptions)
def split(**options: Any) -> None:
    """Split VQA data so that shortcuts fail on the test.

    DATA is a folder with VQA's questions and annotations files, or one questions file.
    """
    click.echo(modbias.vqa.split(**options))


@vqa.command()
@options_of(GenerateOptions)
def generate(**options: Any) -> None:
    """Draw a set of shapes whose shortcut is known."""
    click.echo(modbias.vqa.generate(**options))


@vqa.command(epilog=EPILOG)
@options_of(VqaTrainOptions)
def train(**options: Any) -> None:
    """Train one model, and test it once.

    DATA is a folder of VQA v2, VQA-CP v2 or VQA-VS as published, or one that 'vqa split' or 'vqa generate' wrote.
    Questions without a split get a changing-prior one.
    """
    click.echo(main_process_only(lambda: modbias.vqa.train(**options)))


@vqa.command(epilog=EPILOG)
@options_of(VqaStudyOptions)
def study(**options: Any) -> None:
    """Train methods by backbones by seeds, for one table.

    Runs that the folder already holds are reused: to grow a study, repeat its command with more.
    """
    click.echo(main_process_only(lambda: modbias.vqa.study(**options)))


@vqa.command()
@options_of(ScoreOptions)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def score(as_json: bool, **options: Any) -> None:
    """Score a results file: a JSON list of question_id and answer."""
    scores = modbias.vqa.score(**options)
    click.echo(json.dumps(scores) if as_json else scores)


@vqa.command()
@options_of(VqaAskOptions)
def ask(**options: Any) -> None:
    """Ask a trained model about a photo."""
    click.echo(modbias.vqa.ask(**options))
