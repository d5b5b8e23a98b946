"""The options of `modbias train`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from modbias.data.config import MAX_OPTIONS, DataConfig
from modbias.models.config import MODEL, SIGLIP, EncoderConfig, ModelConfig
from modbias.utils.config import Accepts, CommandOptions, Names, OneOrSeveral, OptionalModelName, UserPath, option
from modbias.utils.errors import InputError
from modbias.utils.redaction import redact_model_path

LEARNING_RATE, GRPO_LEARNING_RATE = 3e-4, 1e-4
GRPO = "grpo"
ATTACKS = "attacks"
METHODS = ("otdd", "ot", "ot-entropy", "ot-temporal", GRPO)
TRUSTS = {"media": 1.0, "even": 0.5, "caption": 0.0}
PRESETS: dict[str, dict[str, object]] = {
    "thesis": {
        "vision": SIGLIP,
        "llm": "meta-llama/Llama-2-7b-hf",
        "objective": "captioning",
        "mix": "matching",
        "steps": 50_000,
        "batch_size": 2,
        "accumulation": 16,
        "learning_rate": 2e-5,
    }
}
OVERRIDES = {"model": ("vision", "llm"), "epochs": ("steps",)}  # the entries of a preset that an option displaces

Mix = Literal["attacks", "hard", "conflict", "matching"]
Objective = Literal["answering", "captioning"]
InOrder = AfterValidator(lambda names: tuple(name for name in get_args(Objective) if name in names))
Objectives = Accepts[Sequence[str], Annotated[tuple[Objective, ...], OneOrSeveral, InOrder]]
Share = Annotated[float, Field(ge=0, le=1)]
Trust = Accepts[str | float, Annotated[Share, BeforeValidator(lambda trust: TRUSTS.get(str(trust), trust))]]


class RecipeConfig(DataConfig, EncoderConfig, ModelConfig):
    """The budget of a training run, which the arms of a study share."""

    epochs: float | None = option("Passes over the data.", "N", default=None, shown="1", gt=0, le=1000)
    steps: int | None = option("Updates, in place of --epochs.", "N", default=None, ge=1, le=10_000_000)
    batch_size: int = option("Items at once, over all processes.", "N", default=2, ge=1, le=4096)
    accumulation: int = option("Batches to an update.", "N", default=1, ge=1, le=4096)
    learning_rate: Accepts[float | None, float] = option(  # `TrainConfig.parse` fills it in
        "AdamW's peak.",
        "RATE",
        default=None,
        shown=f"{LEARNING_RATE}; for grpo {GRPO_LEARNING_RATE}",
        gt=0,
        allow_inf_nan=False,
    )
    gradient_checkpointing: bool = option("Save memory by running each layer twice.", default=False)
    rank: int = option("Of LoRA.", "N", default=16, ge=1, le=1024)
    choices: int = option("The most options in a training question, up to 26.", "N", default=8, ge=2, le=MAX_OPTIONS)
    validation: float = option("Held out, by group.", "SHARE", default=0.1, ge=0, le=0.5)


class TrainConfig(RecipeConfig):
    """The settings of a training run, as `training.json` saves them."""

    model: OptionalModelName = option(
        "The model to retrofit, or a trained one to go on from.", "NAME_OR_DIR", default=None, shown=MODEL
    )
    vision: OptionalModelName = option("A SigLIP model, to assemble with --llm.", "NAME_OR_DIR", default=None)
    llm: OptionalModelName = option("A Llama-family model, to assemble with --vision.", "NAME_OR_DIR", default=None)
    fusion: str = option("How pictures meet the prompt.", "mlp|ivtp|cross-attention", default="mlp")
    mix: Mix | None = option(  # a record holds the one that was chosen
        "Every default attack, in words too; or only options, with hard wrong captions, swapped ones or none.",
        "attacks|hard|conflict|matching",
        default=None,
        shown="attacks; hard for grpo or if assembled; conflict for a conflict data set, for captioning alone, and "
        "with a --trust other than media",
    )
    method: Names = option(
        "otdd: align the projector first. ot: add a Sinkhorn loss; ot-entropy and ot-temporal vary it. "
        "grpo: learn from rewards, after conflict training.",
        "NAME",
        default=(),
    )
    ot_weight: float = option("Of the Sinkhorn loss.", "BETA", default=0.1, ge=0, allow_inf_nan=False)
    anchor_weight: float = option(
        "Of its pull towards the starting weights.", "GAMMA", default=0.01, ge=0, allow_inf_nan=False
    )
    trust: Trust = option(
        "Who is right in a conflict, or the media's share, 0 to 1.", "media|even|caption", default=1.0, shown="media"
    )
    objective: Objectives = option(
        "What to teach.",
        "answering|captioning",
        default=(),
        shown="answering; captioning too if assembled, and alone for captions without labels or questions",
    )
    preset: Literal["thesis"] | None = option("The thesis's full settings, for two large GPUs.", "thesis", default=None)

    @classmethod
    def parse(cls, **given: Any) -> Self:
        """Validate what a user gave. Options that are None or empty come from the preset, or else the defaults."""
        unset = [name for name in TrainConfig.names() if given.get(name) in (None, (), [])]
        given = {name: value for name, value in given.items() if name not in unset}
        displaced = {entry for name, entries in OVERRIDES.items() if name in given for entry in entries}
        preset = PRESETS.get(str(given.get("preset")), {})
        given = {name: value for name, value in preset.items() if name not in displaced} | given
        if given.keys().isdisjoint(OVERRIDES["model"]):
            given.setdefault("model", MODEL)
        config = super().parse(**given)
        usual_rate = GRPO_LEARNING_RATE if config.uses_grpo else LEARNING_RATE
        return replace(config, learning_rate=config.learning_rate or usual_rate)

    @property
    def uses_grpo(self) -> bool:
        return GRPO in self.method

    @property
    def is_steered(self) -> bool:
        return 0 < self.trust < 1 and not self.uses_grpo

    @property
    def has_joint_loss(self) -> bool:
        return "ot" in self.method

    @property
    def items_per_step(self) -> int:
        return self.batch_size * self.accumulation

    def without_paths(self) -> Self:
        """Copy the settings for a folder that may be shared."""
        models = self.pick("model", "vision", "llm", "encoder")
        names: dict[str, Any] = {name: redact_model_path(value) for name, value in models.items() if value}
        return replace(self, media_dir=None, **names)

    @field_validator("method")
    @classmethod
    def _known_methods(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [name for name in names if name not in METHODS]:
            raise InputError(f"--method cannot be {unknown[0]!r:.60}. Choose from {', '.join(METHODS)}.")
        implied = {name.partition("-")[0] for name in names}
        return tuple(name for name in METHODS if name in {*names, *implied})

    def __post_init__(self) -> None:
        if bool(self.vision) != bool(self.llm) or bool(self.model) == bool(self.llm):
            raise InputError("Give --model to retrofit a model, or both --vision and --llm to assemble one.")
        if self.llm and self.layout == "video":
            raise InputError("An assembled model takes pictures. Use --layout grid or frames.")
        if self.epochs and self.steps:
            raise InputError("--epochs and --steps both set the length of training. Give one.")
        if self.trust != 1 and (self.mix == "matching" or self.objective == ("captioning",)):
            raise InputError("--trust settles conflicts, and --mix matching and captioning have none.")
        if self.mix == ATTACKS and (self.trust != 1 or self.uses_grpo or self.llm):
            raise InputError("--mix attacks takes no --trust, --method grpo or --llm. Leave it out.")
        if self.changed("ot_weight", "anchor_weight") and not self.has_joint_loss:
            raise InputError("--ot-weight and --anchor-weight belong to the joint loss. Add --method ot.")
        if "ot-temporal" in self.method and self.layout == "grid" and self.full_resolution:
            raise InputError("--method ot-temporal cannot find the frames of a tiled grid. Use --layout frames.")
        if self.uses_grpo and (len(self.method) > 1 or self.fusion != "mlp" or self.llm):
            raise InputError("--method grpo goes on from a --model with the mlp fusion, and takes no other method.")
        if self.uses_grpo and (self.mix == "matching" or "captioning" in self.objective):
            raise InputError("--method grpo rewards answers under conflict. Leave out --mix matching and --objective.")


class TrainOptions(TrainConfig, CommandOptions):
    """The arguments of `modbias train`."""

    data: Any = option("Anything that `audit` reads.", kw_only=False)
    out: UserPath = option("The new model's folder.", "DIR")
