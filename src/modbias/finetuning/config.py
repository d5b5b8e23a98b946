"""The settings of `modbias train`, with every default filled in. They are saved with the model."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from modbias.data.config import MAX_OPTIONS, DataConfig
from modbias.finetuning import defaults
from modbias.models.config import ModelConfig
from modbias.utils.config import Name, OneOrSeveral
from modbias.utils.defaults import MODEL
from modbias.utils.redaction import shareable

Mix = Literal["hard", "conflict", "matching"]
Objective = Literal["answering", "captioning"]
Trust = Annotated[float, Field(ge=0, le=1), BeforeValidator(lambda trust: defaults.TRUSTS.get(str(trust), trust))]
InOrder = AfterValidator(lambda names: tuple(name for name in get_args(Objective) if name in names))


class TrainConfig(DataConfig, ModelConfig, frozen=True):
    model: Name | None = None
    vision: Name | None = None
    llm: Name | None = None
    choices: int = Field(default=defaults.CHOICES, ge=2, le=MAX_OPTIONS)
    fusion: str = "mlp"
    mix: Mix | None = None  # whatever suits the data; a record holds the one that was chosen
    trust: Trust = 1.0
    objective: Annotated[tuple[Objective, ...], OneOrSeveral, InOrder] = ()  # empty: whatever suits data and model
    method: Annotated[tuple[str, ...], OneOrSeveral] = ()
    ot_weight: float = Field(default=defaults.OT_WEIGHT, ge=0, allow_inf_nan=False)
    anchor_weight: float = Field(default=defaults.ANCHOR_WEIGHT, ge=0, allow_inf_nan=False)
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
        settings = cls.checked(**{"model": None if options.keys() & {"vision", "llm"} else MODEL} | options)
        if settings.reinforces and "learning_rate" not in options:
            return settings.model_copy(update={"learning_rate": defaults.GRPO_LEARNING_RATE})
        return settings

    @property
    def reinforces(self) -> bool:
        return defaults.GRPO in self.method

    @property
    def is_steered(self) -> bool:
        return 0 < self.trust < 1 and not self.reinforces

    @property
    def has_joint_loss(self) -> bool:
        return "ot" in self.method

    @property
    def items_per_step(self) -> int:
        return self.batch_size * self.accumulation

    def without_paths(self) -> Self:
        """For a folder that may be shared."""
        given = {name: getattr(self, name) for name in ("model", "vision", "llm", "encoder")}
        names = {name: shareable(value) for name, value in given.items() if value}
        return self.model_copy(update=names | {"media_dir": None})

    @field_validator("method")
    @classmethod
    def _known_methods(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [name for name in names if name not in defaults.METHODS]:
            raise ValueError(f"--method cannot be {unknown[0]!r:.60}. Choose from {', '.join(defaults.METHODS)}.")
        implied = {name.partition("-")[0] for name in names}
        return tuple(name for name in defaults.METHODS if name in {*names, *implied})

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if bool(self.vision) != bool(self.llm) or bool(self.model) == bool(self.llm):
            raise ValueError("Give --model to retrofit a model, or both --vision and --llm to assemble one.")
        if self.llm and self.layout == "video":
            raise ValueError("An assembled model takes pictures. Use --layout grid or frames.")
        if self.epochs and self.steps:
            raise ValueError("--epochs and --steps both set the length of training. Give one.")
        if self.trust != 1 and (self.mix == "matching" or self.objective == ("captioning",)):
            raise ValueError("--trust settles conflicts, and --mix matching and captioning have none.")
        weights = self.ot_weight, self.anchor_weight
        if weights != (defaults.OT_WEIGHT, defaults.ANCHOR_WEIGHT) and not self.has_joint_loss:
            raise ValueError("--ot-weight and --anchor-weight belong to the joint loss. Add --method ot.")
        if "ot-temporal" in self.method and self.layout == "grid" and self.full_resolution:
            raise ValueError("--method ot-temporal cannot find the frames of a tiled grid. Use --layout frames.")
        if self.reinforces and (self.method[1:] or self.fusion != "mlp" or self.llm):
            raise ValueError("--method grpo goes on from a --model with the mlp fusion, and takes no other method.")
        if self.reinforces and (self.mix == "matching" or "captioning" in self.objective):
            raise ValueError("--method grpo rewards answers under conflict. Leave out --mix matching and --objective.")
        return self
