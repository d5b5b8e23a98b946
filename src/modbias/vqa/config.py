"""The options of the `modbias vqa` commands, and the presets that fill in the rest of a training run."""

from dataclasses import replace
from typing import Literal

from pydantic import field_validator

from modbias.models.config import SIGLIP, DeviceConfig, Dtype
from modbias.utils.config import CommandOptions, Config, Names, OptionalPath, OutFolder, Paths, Seeds, UserPath, option
from modbias.utils.errors import InputError
from modbias.vqa.registry import BACKBONES, METHODS, method_names

Metric = Literal["official", "vqa-vs"]

PIXELS = "pixels"
LXMERT, RANDOM = "unc-nlp/lxmert-base-uncased", "random"
BOTTOM_UP_SIZE = 2048
LXMERT_RATE = 1e-5
SMALL_BELOW = 20_000  # training questions
QUESTIONS_PER_WORD_USE = 100  # so that a tiny set keeps its words


class Recipe(Config):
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


class MetricConfig(Config):
    metric: Metric = option("VQA's accuracy, or min(1, votes / 3).", "official|vqa-vs", default="official")


class SharedConfig(MetricConfig, DeviceConfig):
    """The settings that the runs of a study share."""

    preset: Literal["small", "paper"] | None = option(
        "Sizes and schedule.", "small|paper", default=None, shown=f"small under {SMALL_BELOW:,} questions"
    )
    epochs: int | None = option("Instead of the preset's.", "N", default=None, ge=1, le=10_000)
    batch_size: int | None = option("Instead of the preset's. Over all processes.", "N", default=None, ge=2, le=65_536)
    learning_rate: float | None = option("Instead of the preset's.", "RATE", default=None, gt=0, le=1)
    width: int | None = option(
        "Instead of the preset's. 1024 gives the published sizes.", "N", default=None, ge=8, le=4096
    )
    fewest_word_uses: int | None = option("Instead of the preset's. Rarer words are unknown.", "N", default=None, ge=1)
    select: Literal["last", "validation"] = option("Which epoch's weights to keep.", "last|validation", default="last")
    features: Paths = option("Bottom-up TSV or HDF5.", "PATH", default=(), shown="any in DATA")
    media_dir: OptionalPath = option("Where the photos are.", "DIR", default=None, shown="in DATA")
    vision: str | None = option("A SigLIP model, or pixels.", "NAME", default=None, shown=SIGLIP)
    hints: Paths = option("Scores of regions.", "FILE", default=(), shown="from object boxes")
    glove: OptionalPath = option("Start the words from GloVe's text file.", "FILE", default=None)
    lxmert: str | None = option(
        "LXMERT's weights.", "NAME|random", default=None, shown="the published, if the features fit them"
    )
    dtype: Dtype | None = option(
        "float32, bfloat16 or float16.", "NAME", default=None, shown="mixed on CUDA, else float32"
    )


class VqaConfig(SharedConfig):
    """The settings of one run, as `training.json` saves them."""

    backbone: str = option(f"One of {', '.join(BACKBONES)}.", "NAME", default="updn")
    method: str = option("A debiasing method, or several joined by +.", "NAME[+NAME...]", default="plain")
    seed: int = option("Sets the weights and the order, never the split.", "N", default=0)

    @property
    def needs_hints(self) -> bool:
        return any(METHODS[name].needs_hints for name in method_names(self.method))

    def recipe(self, questions: int, feature_size: int, vision: str | None = None) -> Recipe:
        """Fill in the preset for this many training questions and these features. Given options override it."""
        recipe = PRESETS[self.preset or ("small" if questions < SMALL_BELOW else "paper")]
        weights = self.lxmert or (LXMERT if feature_size == BOTTOM_UP_SIZE else RANDOM)
        if self.backbone == "lxmert" and weights != RANDOM:
            recipe = replace(recipe, lxmert=weights, learning_rate=LXMERT_RATE, optimizer="Adam", feature_dropout=0.0)
        if vision == PIXELS:  # unlike learned features, pixels do not repeat each other enough
            recipe = replace(recipe, feature_dropout=0.0)
        given = self.changed("width", "epochs", "batch_size", "learning_rate")
        word_uses = 2 if self.glove else max(2, questions // QUESTIONS_PER_WORD_USE)
        word_uses = min(word_uses, recipe.fewest_word_uses)
        return replace(recipe, fewest_word_uses=self.fewest_word_uses or word_uses, **given)

    @field_validator("backbone")
    @classmethod
    def _known_backbone(cls, name: str) -> str:
        if name.lower() not in BACKBONES:
            raise InputError(f"--backbone cannot be {name!r:.60}. Choose from {', '.join(BACKBONES)}.")
        return name.lower()

    @field_validator("method")
    @classmethod
    def _one_spelling(cls, method: str) -> str:
        return "+".join(method_names(method))


class VqaDataOptions(Config):
    data: UserPath = option("A folder of VQA data, or one questions file.", kw_only=False)


class VqaTrainOptions(VqaDataOptions, VqaConfig, CommandOptions):
    out: OutFolder = option("The run folder.", "DIR", default=None, shown="runs/DATA-BACKBONE-METHOD-seedN")


class VqaStudyOptions(VqaDataOptions, SharedConfig, CommandOptions):
    out: OutFolder = option("The study's folder.", "DIR", default=None, shown="runs/DATA-study")
    backbone: Names = option(f"One of {', '.join(BACKBONES)}, or all.", "NAME", default=("updn",))
    method: Names = option("A debiasing method, several joined by +, or all.", "NAME", default=("plain", "lmh+gge+cod"))
    seed: Seeds = option("Train each with this seed.", "N", default=(0, 1, 2))


class SplitOptions(VqaDataOptions):
    out: UserPath = option("The new DATA folder.", "DIR")
    kind: Literal["changing-prior", "shortcuts"] = option(
        "Like VQA-CP, or like VQA-VS.", "changing-prior|shortcuts", default="changing-prior"
    )
    seed: int = option("Sets the split.", "N", default=0)
    share_photos: bool = option("Let a photo be in training and in the test, for a stronger shift.", default=False)
    media_dir: OptionalPath = option("Where the photos and objects are.", "DIR", default=None, shown="in DATA")


class GenerateOptions(Config):
    out: UserPath = option("The new DATA folder.", "DIR")
    questions: int = option("Training questions.", "N", default=3000, ge=20, le=200_000)
    strength: float = option(
        "How often a training question has its usual answer. 0 for no shortcut.", "SHARE", default=0.9, ge=0, le=1
    )
    seed: int = option("Sets the questions and pictures.", "N", default=0)


class ScoreOptions(MetricConfig):
    results: UserPath = option("A JSON list of question_id and answer.", kw_only=False)
    annotations: UserPath = option("VQA's annotations, or VQA-VS's test_annotations.json.", "FILE")


class VqaAskOptions(DeviceConfig):
    run: UserPath = option("A folder that `train` wrote.", kw_only=False)
    photo: UserPath = option("The photo.", kw_only=False)
    question: str = option("What to ask about it.", kw_only=False)
    attention: OptionalPath = option("Draw where the model looked, into a new .png or .jpg.", "FILE", default=None)
    features: OptionalPath = option(
        "For a model trained on feature files: one with the photo's row.", "PATH", default=None
    )
