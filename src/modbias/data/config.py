"""Options that say how data is read and shown."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from modbias.data.items import Item, Line
from modbias.data.media.frames import MAX_SIDE, Layout, MediaLoader
from modbias.utils import defaults
from modbias.utils.config import Config, Name, UserPath

MAX_OPTIONS = 26  # one for each letter


class MediaConfig(Config, frozen=True):
    """How pictures and videos are shown to a model."""

    frames: int = Field(default=defaults.FRAMES, ge=1, le=64)
    layout: Layout = defaults.LAYOUT
    full_resolution: bool = False

    @property
    def media_loader(self) -> MediaLoader:
        return MediaLoader(self.frames, self.layout, None if self.full_resolution else MAX_SIDE)


class DataConfig(MediaConfig, frozen=True):
    """How data is read and turned into questions."""

    limit: int | None = Field(default=None, ge=2)
    seed: int = defaults.SEED
    choices: int | None = Field(default=None, ge=2, le=MAX_OPTIONS)
    question: Line = defaults.QUESTION
    column: Mapping[str, str] = {}
    media_dir: UserPath | None = None
    task: Literal["disciplines", "questions"] | None = None
    encoder: Name = defaults.ENCODER

    def most_options(self, item: Item) -> int:
        """An item's own options are cut only on request."""
        return self.choices or (min(len(item.options), MAX_OPTIONS) if item.options else defaults.CHOICES)
