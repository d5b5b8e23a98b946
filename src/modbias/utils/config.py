"""The base of every command's settings."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ValidationError

from modbias.utils.errors import InputError


def user_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))


Dtype = Literal["float32", "bfloat16", "float16"]
UserPath = Annotated[Path, AfterValidator(user_path)]
Name = Annotated[  # of a model on the Hub, or of its folder
    str, BeforeValidator(lambda name: os.path.expanduser(name) if isinstance(name, str | os.PathLike) else name)
]
OneOrSeveral = BeforeValidator(lambda given: (given,) if isinstance(given, str | int | Path) else given)


class Config(BaseModel, frozen=True, extra="forbid"):
    @classmethod
    def checked(cls, **options: Any) -> Self:
        """Build the settings, naming a wrong one as the command line spells it."""
        try:
            return cls(**options)
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["type"] == "value_error":
                raise InputError(str(problem["ctx"]["error"])) from None
            option = str(problem["loc"][0]).replace("_", "-")
            raise InputError(f"--{option} cannot be {problem['input']!r:.60}. {problem['msg']}.") from None

    def changed(self, *names: str) -> dict[str, object]:
        """Those of these settings that are not at their defaults."""
        fields = type(self).model_fields
        return {name: value for name in names if (value := getattr(self, name)) != fields[name].default}


def as_flags(options: Mapping[str, object]) -> list[str]:
    """As the command line spells them. Those that are None or False are left out."""
    flags = []
    for name, value in options.items():
        for each in _repeated(name, value):
            flags += [f"--{name.replace('_', '-')}", *([] if each is True else [str(each)])]
    return flags


def _repeated(name: str, value: object) -> list[object]:
    """What to give an option, for each time that it is written."""
    if isinstance(value, Mapping):
        return [f"{field}={column}" for field, column in value.items()] if name == "column" else [json.dumps(value)]
    return [] if value is None or value is False else [value]
