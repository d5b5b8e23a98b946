"""Blur, darkness and noise, from mild to nearly nothing left to see.

Lengths are shares of a frame's side, so that the effect is the same however far a model shrinks the picture.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageFilter

from modbias.data.media.frames import Media, grid_size
from modbias.data.media.transforms import Transform
from modbias.utils.errors import InputError

SEVERITIES = (1, 2, 3, 4)
BLUR_RADIUS = (0.006, 0.016, 0.04, 0.1)  # of a frame's mean side
BRIGHTNESS = (0.5, 0.2, 0.07, 0.02)
NOISE_DEVIATION = (25, 65, 160, 450)  # in levels of 255
GRAINS = 96  # along a frame's mean side


@dataclass(frozen=True)
class Corruption(Transform):
    severity: int

    def __post_init__(self) -> None:
        if self.severity not in SEVERITIES:
            raise InputError(f"A severity is a whole number from 1 to {SEVERITIES[-1]}, not {self.severity!r}.")

    def __call__(self, media: Media) -> Media:
        side = math.sqrt(media.shape.width * media.shape.height / math.prod(grid_size(media.cells)))
        return replace(media, images=tuple(self.corrupt(image, side, n) for n, image in enumerate(media.images)))

    @abstractmethod
    def corrupt(self, image: Image.Image, side: float, index: int) -> Image.Image:
        """Change a clip's picture number `index`, whose frames have this mean side."""


@dataclass(frozen=True)
class Blur(Corruption):
    def corrupt(self, image: Image.Image, side: float, index: int) -> Image.Image:
        return image.filter(ImageFilter.GaussianBlur(BLUR_RADIUS[self.severity - 1] * side))


@dataclass(frozen=True)
class Darken(Corruption):
    def corrupt(self, image: Image.Image, side: float, index: int) -> Image.Image:
        return image.point(lambda level: round(level * BRIGHTNESS[self.severity - 1]))


@dataclass(frozen=True)
class Noise(Corruption):
    """Gaussian noise in coarse grains, since shrinking would average that of single pixels away."""

    seed: int = 0

    def corrupt(self, image: Image.Image, side: float, index: int) -> Image.Image:
        grain = max(1, side / GRAINS)
        rows, columns = ((np.arange(length) / grain).astype(int) for length in (image.height, image.width))
        grains = np.random.default_rng([self.seed % 2**64, index]).standard_normal((rows[-1] + 1, columns[-1] + 1, 3))
        noise = (grains * NOISE_DEVIATION[self.severity - 1]).round().astype(np.int16)[rows][:, columns]
        return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


CORRUPTIONS: dict[str, type[Corruption]] = {"blur": Blur, "dark": Darken, "noise": Noise}
