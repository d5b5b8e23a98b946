"""Exit codes, and which process speaks under a launcher."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

import click

from modbias.utils.environment import is_main_process
from modbias.utils.errors import InputError, ModelError, printable

T = TypeVar("T")

FAILED, WRONG_INPUT, GATE_FAILED, INTERRUPTED = 1, 2, 3, 130


def fail(message: str, code: int) -> NoReturn:
    click.echo(f"modbias: {printable(message)}", err=True)
    sys.exit(code)


def main_process_only(command: Callable[[], T]) -> T:
    """Run a command, and end every process but the main one quietly.

    A launcher would cut the main process short if another ended with an error first.
    """
    if is_main_process():
        return command()
    with suppress(InputError, ModelError):
        command()
    sys.exit(0)
