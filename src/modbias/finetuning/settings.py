"""The settings of `modbias train`, with every default filled in. They are saved with the model."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from modbias.finetuning import defaults
from modbias.options import OneOrSeveral
from modbias.protocol.defaults import MODEL
from modbias.protocol.settings import Questioning

LOCAL = "./"

Objective = Literal["answering", "captioning"]
Name = Annotated[
    str, BeforeValidator(lambda name: os.path.expanduser(name) if isinstance(name, str | os.PathLike) else name)
]
Trust = Annotated[float, Field(ge=0, le=1), BeforeValidator(lambda trust: defaults.TRUSTS.get(str(trust), trust))]
InOrder = AfterValidator(lambda names: tuple(name for name in get_args(Objective) if name in names))


class Settings(Questioning, frozen=True):
    model: Name | None = None
    vision: Name | None = None
    llm: Name | None = None
    fusion: str = "mlp"
    mix: Literal["conflict", "matching"] = "conflict"
    trust: Trust = 1.0
    objective: Annotated[tuple[Objective, ...], OneOrSeveral, InOrder] = ()  # empty: whatever suits data and model
    preset: Literal["thesis"] | None = None
    epochs: float | None = Field(default=None, gt=0, le=1000)
    steps: int | None = Field(default=None, ge=1, le=10_000_000)
    batch_size: int = Field(default=defaults.BATCH_SIZE, ge=1, le=4096)
    accumulation: int = Field(default=1, ge=1, le=4096)
    learning_rate: float = Field(default=defaults.LEARNING_RATE, gt=0, allow_inf_nan=False)
    rank: int = Field(default=defaults.RANK, ge=1, le=1024)
    validation: float = Field(default=defaults.VALIDATION, ge=0, le=0.5)

    @classmethod
    def given(cls, **options: Any) -> Self:
        """Options that are None or empty come from the preset, or else from the defaults."""
        options = {name: value for name, value in options.items() if value not in (None, (), [])}
        preset = dict(defaults.PRESETS.get(str(options.get("preset")), {}))
        for option, replaces in (("model", ("vision", "llm")), ("epochs", ("steps",))):
            preset = {name: value for name, value in preset.items() if option not in options or name not in replaces}
        options = preset | options
        return cls.checked(**{"model": None if options.keys() & {"vision", "llm"} else MODEL} | options)

    @property
    def items_per_step(self) -> int:
        return self.batch_size * self.accumulation

    def without_paths(self) -> Self:
        """For a folder that may be shared. A local folder keeps only its own name."""
        paths = {name: Path(given) for name in ("model", "vision", "llm") if (given := getattr(self, name))}
        names = {name: LOCAL + path.absolute().name for name, path in paths.items() if path.is_dir()}
        return self.model_copy(update=names | {"media_dir": None})

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if bool(self.vision) != bool(self.llm) or bool(self.model) == bool(self.llm):
            raise ValueError("Give --model to retrofit a model, or both --vision and --llm to assemble one.")
        if self.llm and self.layout == "video":
            raise ValueError("An assembled model takes pictures. Use --layout grid or frames.")
        if self.epochs and self.steps:
            raise ValueError("--epochs and --steps both set the length of training. Give one.")
        if self.trust != 1 and (self.mix == "matching" or self.objective == ("captioning",)):
            raise ValueError("--trust settles conflicts, and only --mix conflict with --objective answering has any.")
        return self
