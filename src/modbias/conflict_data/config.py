"""The options of `modbias conflicts`."""

from typing import Any

from pydantic import field_validator

from modbias.data.config import DataConfig
from modbias.evaluation.config import CAPTION, FACT, chosen_attacks
from modbias.models.config import EncoderConfig, InferenceConfig, ModelConfig
from modbias.utils.config import CommandOptions, Names, UserPath, option
from modbias.utils.errors import InputError


class ConflictsConfig(DataConfig, EncoderConfig, ModelConfig):
    """The settings that are saved with a conflict data set."""

    attack: Names = option(
        "Add pairs for an attack of `audit`, or all, or 'NAME=text with {answer}'.", "NAME", default=()
    )
    validation: float = option("Of the items, by group.", "SHARE", default=0.1, ge=0, le=1)
    test: float = option("Likewise. The rest are for training.", "SHARE", default=0.2, ge=0, le=1)

    @property
    def shares(self) -> dict[str, float]:
        """The share of the items in each split that gets any."""
        shares = {"train": round(1 - self.validation - self.test, 9), "validation": self.validation, "test": self.test}
        return {split: share for split, share in shares.items() if share}

    @field_validator("attack")
    @classmethod
    def _known_attacks(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in chosen_attacks(names) if name not in (CAPTION, FACT))  # every set has those

    def __post_init__(self) -> None:
        if min(self.shares.values()) < 0:
            raise InputError("--validation and --test are shares of the items, and add up to more than 1. Lower one.")


class ConflictsOptions(ConflictsConfig, InferenceConfig, CommandOptions):
    """The arguments of `modbias conflicts`."""

    data: Any = option("Anything that `audit` reads.", kw_only=False)
    out: UserPath = option("The new data set's folder.", "DIR")
    teacher: Any = option(
        "A model to write captions, false ones and reasoning. --endpoint is its server.", "NAME_OR_DIR", default=None
    )
