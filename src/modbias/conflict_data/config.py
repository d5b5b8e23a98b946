"""The settings of `modbias conflicts`. They are saved with the data set."""

from typing import Self

from pydantic import Field, model_validator

from modbias.data.config import DataConfig
from modbias.models.config import ModelConfig
from modbias.utils import defaults


class ConflictsConfig(DataConfig, ModelConfig, frozen=True):
    validation: float = Field(default=defaults.VALIDATION, ge=0, le=1)
    test: float = Field(default=defaults.TEST, ge=0, le=1)

    @property
    def shares(self) -> dict[str, float]:
        """Of the splits that are wanted."""
        shares = {"train": round(1 - self.validation - self.test, 9), "validation": self.validation, "test": self.test}
        return {split: share for split, share in shares.items() if share}

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if min(self.shares.values()) < 0:
            raise ValueError("--validation and --test are shares of the items, and add up to more than 1. Lower one.")
        return self
