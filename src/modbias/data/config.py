"""Options that say how data is read and shown."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from modbias.data.items import Item, Line
from modbias.data.media.frames import MAX_SIDE, Layout, Viewer
from modbias.utils import defaults
from modbias.utils.config import Dtype, Name, Options, UserPath, as_flags

MAX_OPTIONS = 26  # one for each letter


class Showing(Options, frozen=True):
    """How a model is run, and how it is shown media."""

    frames: int = Field(default=defaults.FRAMES, ge=1, le=64)
    layout: Layout = defaults.LAYOUT
    full_resolution: bool = False
    device: str | None = None
    dtype: Dtype | None = None
    trust_remote_code: bool = False

    @property
    def viewer(self) -> Viewer:
        return Viewer(self.frames, self.layout, None if self.full_resolution else MAX_SIDE)

    @property
    def flags(self) -> list[str]:
        """What another command needs in order to show media in the same way."""
        return as_flags(self.changed("frames", "layout", "full_resolution", "trust_remote_code"))


class Questioning(Showing, frozen=True):
    """And how data is read and turned into questions."""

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
