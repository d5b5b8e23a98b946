"""The settings of a training run, and the presets that fill in the rest."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, field_validator

from modbias.utils.config import Config, Dtype, OneOrSeveral, UserPath
from modbias.vqa.data.accuracy import Metric
from modbias.vqa.registry import BACKBONES, METHODS, method_names

PIXELS = "pixels"
LXMERT, RANDOM = "unc-nlp/lxmert-base-uncased", "random"
BOTTOM_UP_SIZE = 2048
LXMERT_RATE = 1e-5
SMALL_BELOW = 20_000  # training questions
QUESTIONS_PER_WORD_USE = 100  # so that a tiny set keeps its words


class Recipe(BaseModel, frozen=True):
    """How a run trains, with nothing left to a default."""

    preset: str
    width: int
    epochs: int
    batch_size: int
    optimizer: Literal["Adamax", "Adam"]
    learning_rate: float
    cosine: bool
    feature_dropout: float
    fewest_word_uses: int  # rarer words are unknown: a small set is otherwise learned by heart through them
    fewest_answer_uses: int
    start_at_base_rates: bool
    max_gradient_norm: float = 0.25
    lxmert: str | None = None  # the weights to start from


PRESETS = {
    "small": Recipe(
        preset="small",
        width=64,
        epochs=20,
        batch_size=64,
        optimizer="Adam",
        learning_rate=4e-3,
        cosine=True,
        feature_dropout=0.6,
        fewest_word_uses=20,
        fewest_answer_uses=3,
        start_at_base_rates=True,
    ),
    "paper": Recipe(
        preset="paper",
        width=1024,
        epochs=30,
        batch_size=512,
        optimizer="Adamax",
        learning_rate=1e-3,
        cosine=False,
        feature_dropout=0,
        fewest_word_uses=2,
        fewest_answer_uses=9,
        start_at_base_rates=False,
    ),
}


class VqaConfig(Config, frozen=True):
    backbone: str = "updn"
    method: str = "plain"
    seed: int = 0
    preset: Literal["small", "paper"] | None = None
    epochs: int | None = Field(default=None, ge=1, le=10_000)
    batch_size: int | None = Field(default=None, ge=2, le=65_536)
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    width: int | None = Field(default=None, ge=8, le=4096)
    fewest_word_uses: int | None = Field(default=None, ge=1)
    select: Literal["last", "validation"] = "last"
    metric: Metric = "official"
    features: Annotated[tuple[UserPath, ...], OneOrSeveral] = ()
    media_dir: UserPath | None = None
    vision: str | None = None
    hints: Annotated[tuple[UserPath, ...], OneOrSeveral] = ()
    glove: UserPath | None = None
    lxmert: str | None = None
    device: str | None = None
    dtype: Dtype | None = None

    @property
    def needs_hints(self) -> bool:
        return any(METHODS[name].needs_hints for name in method_names(self.method))

    def recipe(self, questions: int, feature_size: int, vision: str | None = None) -> Recipe:
        recipe = PRESETS[self.preset or ("small" if questions < SMALL_BELOW else "paper")]
        weights = self.lxmert or (LXMERT if feature_size == BOTTOM_UP_SIZE else RANDOM)
        if self.backbone == "lxmert" and weights != RANDOM:
            fine_tuning = {"lxmert": weights, "learning_rate": LXMERT_RATE, "optimizer": "Adam", "feature_dropout": 0}
            recipe = recipe.model_copy(update=fine_tuning)
        if vision == PIXELS:  # unlike learned features, pixels do not repeat each other enough
            recipe = recipe.model_copy(update={"feature_dropout": 0})
        given = self.model_dump(include={"width", "epochs", "batch_size", "learning_rate"}, exclude_none=True)
        word_uses = min(recipe.fewest_word_uses, 2 if self.glove else max(2, questions // QUESTIONS_PER_WORD_USE))
        return recipe.model_copy(update=given | {"fewest_word_uses": self.fewest_word_uses or word_uses})

    def trying(self, backbone: str, method: str, seed: int) -> Self:
        return self.checked(**self.model_dump() | {"backbone": backbone, "method": method, "seed": seed})

    @field_validator("backbone")
    @classmethod
    def _known_backbone(cls, name: str) -> str:
        if name.lower() not in BACKBONES:
            raise ValueError(f"--backbone cannot be {name!r:.60}. Choose from {', '.join(BACKBONES)}.")
        return name.lower()

    @field_validator("method")
    @classmethod
    def _one_spelling(cls, method: str) -> str:
        return "+".join(method_names(method))
