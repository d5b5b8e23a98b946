"""Turning the fields of a `Config` into the parameters of a click command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field
from types import UnionType
from typing import Any, Union, get_args, get_origin

import click

from modbias.utils.config import Config, default_of, flag, given_type, is_required, own_first


def options_of(config: type[Config]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the config's options. It is called with None for each that the user left out."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for each in reversed(own_first(config)):
            if not each.kw_only:
                command = click.argument(each.name, required=is_required(each))(command)
            elif not each.metadata["help"].python_only:
                command = _option(each)(command)
        return command

    return decorate


def _option(field: Field[Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    about, default, name, kind = field.metadata["help"], default_of(field), flag(field.name), given_type(field)
    if kind is bool:
        return click.option(
            f"{name}/--no-{name[2:]}" if default else name, is_flag=True, default=default, help=about.text
        )
    kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    is_mapping = get_origin(kind) is Mapping
    is_repeatable = is_mapping or any(get_origin(each) is Sequence for each in kinds)
    shown = about.default or (None if is_required(field) else _in_words(default))
    return click.option(
        name,
        type=next(each for each in (*kinds, str) if each in (str, int, float)),
        metavar=about.metavar,
        required=is_required(field),
        multiple=is_repeatable,
        callback=_as_mapping if is_mapping else _none_if_absent,
        help=about.text + " Repeatable." * is_repeatable + (f"  [default: {shown}]" if shown else ""),
    )


def _in_words(default: Any) -> str:
    if isinstance(default, tuple | dict):
        return ", ".join(map(str, default))
    return "" if default is None else str(default)


def _none_if_absent(context: click.Context, option: click.Parameter, value: object) -> object:
    return None if value == () else value


def _as_mapping(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter(f"write it as {option.metavar}.")
    return dict(pair.split("=", 1) for pair in pairs)
