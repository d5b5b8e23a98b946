"""The files that describe a trained model's folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, model_validator

from modbias.data.sampling import Sample
from modbias.utils.storage import key

METADATA = "modbias.json"
RECORD = "training.json"
TRAINED_ON = "trained_on.json"
FUSION = "fusion.safetensors"
BASE = "base"


class ModelMetadata(BaseModel, frozen=True):
    """The contents of modbias.json."""

    format: Literal[1] = 1
    base: str | None  # None if it was assembled, and lies in the folder
    base_commit: str | None  # on the Hub
    base_digest: str | None = None  # of a folder
    fusion: str
    packs: bool  # whether its prompts can be packed as a tree
    trust: float | None  # None without conflict training
    layout: str
    frames: int
    lead: str = ""  # the text that it was trained to read before the media

    @model_validator(mode="before")
    @classmethod
    def _with_lead(cls, stored: Any) -> Any:
        """Fill in the lead that version 0.1 trained with, and did not save."""
        if isinstance(stored, dict) and stored.get("fusion") == "ivtp":
            return {"lead": "Please pay equal attention to both textual and visual content."} | stored
        return stored

    @property
    def adapter(self) -> str:
        """The adapter's subfolder. One that needs a fusion lies apart, so that PEFT cannot load it without."""
        return "" if self.fusion == "mlp" else "adapter"


class TrainedFolder(NamedTuple):
    folder: Path
    metadata: ModelMetadata


class TrainedOn(BaseModel, frozen=True):
    """Digests of what was trained on. They name no file and no group."""

    media: list[str]
    groups: list[str]

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "TrainedOn":
        media = {_short(digest) for sample in samples for digest in (sample.whole, sample.digest)}
        return cls(media=sorted(media), groups=sorted({_short(s.item.group) for s in samples if s.item.group}))

    def __or__(self, other: "TrainedOn") -> "TrainedOn":
        return TrainedOn(media=sorted({*self.media, *other.media}), groups=sorted({*self.groups, *other.groups}))

    def known(self, samples: Sequence[Sample]) -> tuple[set[str], set[str]]:
        """The ids of the samples that were trained on, and of the others that share a group with those."""
        media, groups = set(self.media), set(self.groups)
        trained_on = {s.id for s in samples if not media.isdisjoint(map(_short, (s.whole, s.digest)))}
        return trained_on, {sample.id for sample in samples if _short(sample.item.group) in groups} - trained_on


TRAINED_ON_NOTHING = TrainedOn(media=[], groups=[])


def _short(text: str | None) -> str:
    return key(text)[:16]
