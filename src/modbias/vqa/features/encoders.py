"""What turns a photo into a grid of regions."""

from collections.abc import Sequence
from itertools import product
from typing import Protocol

import numpy as np
import torch
from PIL import Image

from modbias.utils.stats import Singles
from modbias.vqa.config import PIXELS

SIDE = 6
GRID = np.divide([(x, y, x + 1, y + 1) for y, x in product(range(SIDE), repeat=2)], SIDE).astype(np.float32)


class Encoder(Protocol):
    name: str
    revision: str

    def encode(self, photos: Sequence[Image.Image]) -> Singles:
        """Photos × regions × size, with the regions of `GRID`."""


class Pixels:
    """Each region's own pixels, shrunk, with white as 0. It serves for drawings, and needs no weights."""

    name, revision, cell = PIXELS, "pixels-1", 8

    def encode(self, photos: Sequence[Image.Image]) -> Singles:
        sheets = np.array([photo.resize((SIDE * self.cell,) * 2, Image.Resampling.BOX) for photo in photos])
        cells = sheets.reshape(len(photos), SIDE, self.cell, SIDE, self.cell, 3).swapaxes(2, 3)
        return (1 - cells.reshape(len(photos), SIDE**2, -1) / 255).astype(np.float32)


def choose_encoder(name: str, device: torch.device, revision: str | None = None) -> Encoder:
    if name == Pixels.name:
        return Pixels()
    from modbias.vqa.features.siglip import Siglip

    return Siglip(name, device, SIDE, revision)
