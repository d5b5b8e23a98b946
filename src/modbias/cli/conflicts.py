"""The options of modbias conflicts."""

from typing import Any

import click

import modbias
from modbias.cli.options import (
    choices_option,
    options_of_questioning,
    options_of_showing,
    options_of_the_endpoint,
    progress_option,
)
from modbias.utils import defaults


@click.command()
@click.argument("data")
@click.option("--out", required=True, metavar="DIR", help="The new data set's folder.")
@click.option("--validation", metavar="SHARE", default=defaults.VALIDATION, help="Of the items, by group.")
@click.option("--test", metavar="SHARE", default=defaults.TEST, help="Likewise. The rest are for training.")
@click.option("--teacher", metavar="NAME_OR_DIR", help="A model to write captions, false ones and reasoning.")
@click.option("--endpoint", metavar="URL", help="The teacher's OpenAI-compatible server.")
@choices_option
@options_of_questioning
@options_of_showing
@options_of_the_endpoint
@progress_option
def conflicts(**options: Any) -> None:
    """Make a data set of matching, conflicting, irrelevant and complementary pairs.

    DATA is anything that audit reads. audit, train and Hugging Face datasets load the result. The same command resumes
    a killed run.
    """
    click.echo(modbias.conflicts(**options))
