"""Declaring options once, for the command line, for Python and for saved records.

An option is a field of a `Config`. `command` turns a config's constructor into the signature of a public function, and
`modbias.cli` turns its fields into flags. This module and the configs import nothing heavy, so `--help` stays quick.
"""

import inspect
import json
import os
import re
import textwrap
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import wraps
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    ParamSpec,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
)

from pydantic import AfterValidator, BeforeValidator, ConfigDict, StringConstraints, TypeAdapter, ValidationError

from modbias.utils.errors import InputError

Arguments = ParamSpec("Arguments")
C = TypeVar("C", bound="Config")
Given = TypeVar("Given")
Parsed = TypeVar("Parsed")
Result = TypeVar("Result")
PathLike = str | os.PathLike[str]

MAX_TEXT = 10_000
MAX_PASSAGE = 1_000_000


class Accepts(Generic[Given, Parsed]):
    """The type of an option that callers give as `Given`, and that the code reads as `Parsed`."""

    if TYPE_CHECKING:  # type checkers take a descriptor's two types for those of the argument and the attribute

        def __set__(self, instance: object, value: Given) -> None: ...
        def __get__(self, instance: object, owner: object) -> Parsed: ...

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        return handler.generate_schema(get_args(source)[1])


def user_path(path: PathLike) -> Path:
    return Path(os.path.expanduser(path))


def one_line(text: str) -> str:
    """Join a text's lines, since a line break in a label could pass for another option of the prompt."""
    if text.isascii() and text.isprintable() and "  " not in text:  # as most are, which then need no copy
        return text.strip()
    return " ".join(unicodedata.normalize("NFC", text).split())


def tidy_lines(text: str) -> str:
    """Keep a text's line breaks, indents and columns, and drop what depends on the program that saved it."""
    if text.isprintable():  # as most are, and then it has no line break
        return one_line(text)
    lines = [re.sub(r"[^\S\t ]", " ", line.rstrip()) for line in unicodedata.normalize("NFC", text).splitlines()]
    tidy = re.sub(r"\n{3,}", "\n\n", "\n".join(lines).strip("\n"))
    return textwrap.dedent(tidy).lstrip() if "\n" in tidy else one_line(tidy)


def _as_passage(given: object) -> object:
    # Line endings can double a text's length. One that is longer still is refused without being read.
    return tidy_lines(given) if isinstance(given, str) and len(given) <= 2 * MAX_PASSAGE else given


def _expand_home(name: object) -> object:
    return os.path.expanduser(name) if isinstance(name, str | os.PathLike) else name


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT)]
Line = Annotated[Text, AfterValidator(one_line)]
Passage = Annotated[str, StringConstraints(min_length=1, max_length=MAX_PASSAGE), BeforeValidator(_as_passage)]
OneOrSeveral = BeforeValidator(lambda given: (given,) if isinstance(given, str | int | Path) else given)
_Path = Annotated[Path, AfterValidator(user_path)]
_Name = Annotated[str, BeforeValidator(_expand_home)]

UserLine = Accepts[str, Line]
UserPassage = Accepts[str, Passage]
UserPath = Accepts[PathLike, _Path]
OptionalPath = Accepts[PathLike | None, _Path | None]
OutFolder = Accepts[PathLike | None, Annotated[_Path | None, BeforeValidator(lambda path: path or None)]]
Paths = Accepts[PathLike | Sequence[PathLike], Annotated[tuple[_Path, ...], OneOrSeveral]]
ModelName = Accepts[PathLike, _Name]  # on the Hub, or of a folder
OptionalModelName = Accepts[PathLike | None, _Name | None]
Names = Accepts[Sequence[str], Annotated[tuple[str, ...], OneOrSeveral]]
Seeds = Accepts[int | Sequence[int], Annotated[tuple[int, ...], OneOrSeveral]]


class Help(NamedTuple):
    text: str
    metavar: str | None
    default: str | None  # in words, where the value itself would not explain it
    python_only: bool


def option(
    text: str,
    metavar: str | None = None,
    *,
    default: Any = MISSING,
    default_factory: Any = MISSING,
    shown: str | None = None,
    kw_only: bool = True,
    python_only: bool = False,
    **limits: Any,
) -> Any:
    """Declare a field of a `Config`.

    Args:
        text: The help, for `--help` and for the function's docstring.
        metavar: What stands for the value in `--help`.
        default: The value when the option is left out. Without it or `default_factory`, the option is required.
        default_factory: Makes a default that is mutable.
        shown: The default in words, for the help.
        kw_only: False makes it a positional argument.
        python_only: Whether the command line goes without it.
        limits: Constraints, as `pydantic.Field` takes them.
    """
    metadata = {"help": Help(text, metavar, shown, python_only), **limits}
    return field(default=default, default_factory=default_factory, kw_only=kw_only, metadata=metadata)


# Type checkers are not told that it is frozen: mypy would then lose the `Parsed` types in subclasses.
@dataclass_transform(kw_only_default=True, field_specifiers=(option,))
class Config:
    """A frozen dataclass of options. `__post_init__` checks those that depend on each other."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    __pydantic_config__ = ConfigDict(extra="forbid")

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def parse(cls, **given: Any) -> Self:
        """Validate what a user gave. None leaves an option at its default.

        Raises:
            InputError: An option is wrong. The message spells it as the command line does.
        """
        optional = {each.name for each in fields(cls) if not is_required(each)}
        given = {name: value for name, value in given.items() if value is not None or name not in optional}
        try:
            return TypeAdapter(cls).validate_python(given)
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["type"] == "value_error":
                raise InputError(str(problem["ctx"]["error"])) from None
            raise InputError(
                f"{flag(str(problem['loc'][0]))} cannot be {problem['input']!r:.60}. {problem['msg']}."
            ) from None

    @classmethod
    def names(cls) -> list[str]:
        return [each.name for each in fields(cls)]

    def pick(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def narrow(self, base: type[C]) -> C:
        """Copy the options that a base class has, for instance those that are saved."""
        return base(**self.pick(*base.names()))

    def changed(self, *names: str) -> dict[str, Any]:
        """Return those of the named options that are not at their defaults."""
        defaults = {each.name: default_of(each) for each in fields(self)}
        return {name: value for name, value in self.pick(*names).items() if value != defaults[name]}


class CommandOptions(Config):
    progress: bool = option("Show a progress bar.", default=True)


def command(options: Callable[Arguments, C]) -> Callable[[Callable[[C], Result]], Callable[Arguments, Result]]:
    """Turn a function of one `Config` into a public one that takes its fields, and documents them."""
    config: Any = options
    parameters = [
        inspect.Parameter(
            each.name,
            inspect.Parameter.KEYWORD_ONLY if each.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=inspect.Parameter.empty if is_required(each) else default_of(each),
            annotation=given_type(each),
        )
        for each in own_first(config)
    ]
    signature = inspect.Signature(parameters)
    arguments = "".join(f"\n    {each.name}: {each.metadata['help'].text}" for each in own_first(config))

    def decorate(run: Callable[[C], Result]) -> Callable[Arguments, Result]:
        @wraps(run, assigned=("__module__", "__name__", "__qualname__"))
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            try:
                given = signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise TypeError(f"{run.__name__}() {error}") from None
            return run(config.parse(**given))

        call.__doc__ = f"{inspect.getdoc(run)}\n\nArgs:{arguments}"
        vars(call)["__signature__"] = signature.replace(return_annotation=inspect.signature(run).return_annotation)
        return call

    return decorate


def own_first(config: type[Config]) -> list[Field[Any]]:
    """List a config's fields: the positional ones, then its own, then those that it inherits."""
    order = [name for base in config.__mro__ for name in inspect.get_annotations(base)]
    return sorted(fields(config), key=lambda each: (bool(each.kw_only), order.index(each.name)))


def is_required(each: Field[Any]) -> bool:
    return default_of(each) is MISSING


def default_of(each: Field[Any]) -> Any:
    return each.default if each.default_factory is MISSING else each.default_factory()


def given_type(each: Field[Any]) -> Any:
    return get_args(each.type)[0] if get_origin(each.type) is Accepts else each.type


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def as_flags(options: Mapping[str, object]) -> list[str]:
    """Spell options as the command line does. Those that are None or False are left out."""
    flags = []
    for name, value in options.items():
        if name in ("column", "where", "label_name") and isinstance(value, Mapping):
            flags += [word for pair in value.items() for word in (flag(name), "=".join(pair))]
        elif value is True:
            flags.append(flag(name))
        elif value is not None and value is not False:
            flags += [flag(name), json.dumps(value) if isinstance(value, Mapping) else str(value)]
    return flags
