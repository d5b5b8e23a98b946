"""Options that say how data is read and shown."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from modbias.utils.config import Config, OptionalPath, UserPassage, option

if TYPE_CHECKING:  # --help should not wait for the decoders
    from modbias.data.items import Item
    from modbias.data.media.frames import MediaLoader

Layout = Literal["grid", "frames", "video"]

MAX_OPTIONS = 26  # one for each letter
CHOICES = 4  # small models get lost among more
PROBES = ("basic", "colour", "shape", "count", "position", "motion", "order", "combined")


class MediaConfig(Config):
    """How pictures and videos are shown to a model."""

    frames: int = option("Frames to take from each video, up to 64.", "N", default=6, ge=1, le=64)
    layout: Layout = option("As one picture, as several, or as video.", "grid|frames|video", default="grid")
    full_resolution: bool = option("Keep large pictures large, and let the model tile them. Slow.", default=False)

    @property
    def media_loader(self) -> "MediaLoader":
        from modbias.data.media.frames import MAX_SIDE, MediaLoader

        return MediaLoader(self.frames, self.layout, None if self.full_resolution else MAX_SIDE)


class DataConfig(MediaConfig):
    """How data is read and turned into questions."""

    choices: int | None = option(
        "The most options in a question, up to 26.",
        "N",
        default=None,
        shown=f"{CHOICES}, or all of an item's own",
        ge=2,
        le=MAX_OPTIONS,
    )
    limit: int | None = option(
        "Take N items: evenly over labels, or at random with own questions.", "N", default=None, ge=2
    )
    seed: int = option("Sets every random choice.", "N", default=0)
    question: UserPassage = option("For items without their own.", "TEXT", default="What is this about?")
    column: Mapping[str, str] = option("Read a field from another column.", "FIELD=NAME", default_factory=dict)
    where: Mapping[str, str] = option("Read only the rows with this value.", "COLUMN=VALUE", default_factory=dict)
    label_name: Mapping[str, str] = option("Give words to a label that is a code.", "CODE=WORDS", default_factory=dict)
    media_dir: OptionalPath = option("Where the media is.", "DIR", default=None, shown="beside the manifest")
    split: str | None = option(
        "The split to read, or all of a table's.",
        "NAME",
        default=None,
        shown="held-out data for an audit, and train otherwise",
    )
    subset: str | None = option("One of several files or sheets, or all; or a Hub config.", "NAME", default=None)
    group_pattern: str | None = option(
        "Take the group from each file's name: what this regular expression, or its first bracket, matches.",
        "REGEX",
        default=None,
    )
    fps: float | None = option("Frames a second, in folders of frames.", "N", default=None, gt=0, allow_inf_nan=False)
    task: Literal["disciplines", "questions"] | None = option(
        "For MMWorld.", "disciplines|questions", default=None, shown="disciplines"
    )

    def most_options(self, item: "Item") -> int:
        """Return how many options to offer for an item. Its own are cut only on request."""
        return self.choices or (min(len(item.options), MAX_OPTIONS) if item.options else CHOICES)
