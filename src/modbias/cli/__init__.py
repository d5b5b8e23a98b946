"""The command line: argument parsing, and errors as one line with an exit code."""

import os
import sqlite3

import click

from modbias.cli.commands import cli
from modbias.cli.exits import FAILED, INTERRUPTED, WRONG_INPUT, fail
from modbias.utils.errors import InputError, ModelError

GO_ON = "The work so far is kept: put that right, then run the same command."


def main() -> None:
    # By default torch's threads spin while they wait, which nearly halves the speed when another program needs a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        cli.main(prog_name="modbias", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.UsageError as error:
        fail(
            f"{error.format_message()} See '{error.ctx.command_path if error.ctx else 'modbias audit'} --help'.",
            WRONG_INPUT,
        )
    except InputError as error:
        fail(str(error), WRONG_INPUT)
    except ModelError as error:
        fail(f"{error} {GO_ON}", FAILED)
    except click.Abort:
        fail("Interrupted. Run the same command to go on from the work so far.", INTERRUPTED)
    except (OSError, sqlite3.OperationalError) as error:
        fail(f"Could not read or write a file: {error}. {GO_ON}", FAILED)
    except sqlite3.DatabaseError as error:
        fail(
            f"A .sqlite file in the run folder or cache is damaged ({error}). Delete it, and run the same command.",
            FAILED,
        )
