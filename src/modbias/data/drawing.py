"""Short clips of coloured shapes."""

import cmath
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

SIZE = (256, 170)
FRAMES = 6
SUPERSAMPLING = 3

COLOURS = {"red": (220, 30, 30), "green": (30, 160, 50), "blue": (30, 70, 220), "yellow": (245, 205, 20)}
BACKGROUNDS = {"white": (255, 255, 255), "black": (10, 10, 10), "light grey": (215, 215, 215)}
# A shape is the distances of its corners from its centre, and the angle of the first.
SHAPES = {
    "circle": ([1.0] * 60, 0),
    "square": ([1.2] * 4, 45),
    "triangle": ([1.2] * 3, -90),
    "star": ([1.2, 0.5] * 5, -90),
}


class Sprite(NamedTuple):
    colour: str
    shape: str
    centre: complex
    radius: float

    @property
    def name(self) -> str:
        return f"{self.colour} {self.shape}"


Frames = Sequence[Sequence[Sprite]]


def moving(sprites: Sequence[Sprite], step: complex) -> Frames:
    """Move the sprites by `step` each frame. They are at their centres halfway through the clip."""
    shifts = (step * (index - (FRAMES - 1) / 2) for index in range(FRAMES))
    return [[sprite._replace(centre=sprite.centre + shift) for sprite in sprites] for shift in shifts]


def save_clip(path: Path, frames: Frames, background: str, outlined: bool = False) -> None:
    """Save frames as a GIF. An outline shows where each frame ends in a grid."""
    first, *others = (_picture(sprites, background, outlined) for sprites in frames)
    first.save(path, save_all=True, append_images=others, duration=250, loop=0)


def _picture(sprites: Sequence[Sprite], background: str, outlined: bool) -> Image.Image:
    picture = Image.new("RGB", (SIZE[0] * SUPERSAMPLING, SIZE[1] * SUPERSAMPLING), BACKGROUNDS[background])
    for colour, shape, centre, radius in sprites:
        ImageDraw.Draw(picture).polygon(corners(shape, centre, radius), fill=COLOURS[colour])
    picture = picture.reduce(SUPERSAMPLING)
    if outlined:
        ImageDraw.Draw(picture).rectangle((0, 0, SIZE[0] - 1, SIZE[1] - 1), outline="dimgrey", width=2)
    return picture


def corners(shape: str, centre: complex, radius: float) -> list[tuple[float, float]]:
    """Return a shape's corners on a supersampled picture."""
    reaches, first_angle = SHAPES[shape]
    angles = (math.radians(first_angle) + math.tau * index / len(reaches) for index in range(len(reaches)))
    points = (centre + cmath.rect(radius * reach, angle) for reach, angle in zip(reaches, angles, strict=True))
    return [(SUPERSAMPLING * point.real, SUPERSAMPLING * point.imag) for point in points]
