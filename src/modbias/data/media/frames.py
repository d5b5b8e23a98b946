"""The pictures that a model is shown for an item."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image, ImageOps

from modbias.data.config import Layout
from modbias.data.items import MediaFile, Several
from modbias.data.media.decoding import read_frames, read_still, shrink
from modbias.data.media.images import SOURCE, moments
from modbias.utils.storage import key

GREY = (128, 128, 128)
MAX_SIDE = 1024
MAX_ASPECT = 100  # processors refuse thinner pictures, or shrink them to nothing


class Shape(NamedTuple):
    frames: int
    width: int
    height: int
    seconds: float = 0.0


@dataclass(frozen=True)
class Media:
    """RGB pictures of one size: an image, a grid of frames, a video's frames in time order, or several stills."""

    images: tuple[Image.Image, ...]
    seconds: float = 0.0  # the clip's length if it is to be shown as video, and 0 if as pictures
    cells: int = 1  # how many frames each picture holds

    @classmethod
    def grey(cls, shape: Shape) -> "Media":
        return cls((Image.new("RGB", (shape.width, shape.height), GREY),) * shape.frames, shape.seconds)

    @property
    def shape(self) -> Shape:
        return Shape(len(self.images), *(self.images[0].size if self.images else (0, 0)), self.seconds)

    @property
    def times(self) -> list[float]:
        """The second at which each frame is on show."""
        return moments(self.seconds, len(self.images))

    def digest(self) -> str:
        return key(self.shape, [image.tobytes() for image in self.images])


@dataclass(frozen=True)
class MediaLoader:
    """Turns a file into the pictures that a model is shown."""

    frames: int
    layout: Layout
    max_side: int | None = MAX_SIDE

    def load(self, file: MediaFile) -> Media:
        if isinstance(file, Several):
            return Media(_in_one_size([_with_margin(read_still(each, self.max_side)) for each in file.files]))
        frames, seconds = read_frames(file, self.frames, self.max_side)
        if self.layout == "grid":
            return Media((_with_margin(shrink(grid(frames), self.max_side)),), cells=len(frames))
        return Media(tuple(map(_with_margin, frames)), round(seconds, 3) if self.layout == "video" else 0.0)


def shows_video(file: MediaFile, shape: Shape, cells: int) -> bool:
    """Whether a file was loaded as a video, rather than as pictures. A lone frame of a video is a picture."""
    return not isinstance(file, Several) and (shape.frames * cells > 1 or shape.seconds > 0)


def _in_one_size(pictures: Sequence[Image.Image]) -> tuple[Image.Image, ...]:
    """Scale pictures to one longest side before padding them, so that a small one is not lost in its margin."""
    side = max(max(picture.size) for picture in pictures)
    width, height = (max(round(side * each.size[axis] / max(each.size)) for each in pictures) for axis in (0, 1))
    return tuple(ImageOps.pad(picture, (width, height), Image.Resampling.LANCZOS, "white") for picture in pictures)


def _with_margin(image: Image.Image) -> Image.Image:
    least = math.ceil(max(image.size) / MAX_ASPECT)
    if min(image.size) >= least:
        return image
    canvas = Image.new("RGB", (max(image.width, least), max(image.height, least)), "white")
    canvas.paste(image, ((canvas.width - image.width) // 2, (canvas.height - image.height) // 2))
    return canvas


def grid_size(frames: int) -> tuple[int, int]:
    """Return rows and columns, as in IG-VLM: six frames make three rows of two."""
    columns = round(math.sqrt(frames))
    return math.ceil(frames / columns), columns


def grid(frames: Sequence[Image.Image]) -> Image.Image:
    """Tile frames in reading order, without borders."""
    (rows, columns), (width, height) = grid_size(len(frames)), frames[0].size
    canvas = Image.new("RGB", (columns * width, rows * height), "white")
    for index, frame in enumerate(frames):
        canvas.paste(frame, (index % columns * width, index // columns * height))
    if SOURCE in frames[0].info:  # a grid of one still can be sent as its file
        canvas.info[SOURCE] = frames[0].info[SOURCE]
    return canvas
