"""Attention, drawn on a photo."""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

DIMMEST = 0.25
OUTLINE = (255, 60, 40)


def with_attention(photo: Image.Image, boxes: ArrayLike, attention: ArrayLike) -> Image.Image:
    """Regions are bright in proportion to their attention, and the strongest is outlined."""
    corners, weights = (np.clip(boxes, 0, 1) * np.tile(photo.size, 2)).round().astype(int), np.asarray(attention)
    light = np.zeros((photo.height, photo.width, 1))
    for (left, top, right, bottom), weight in zip(corners, weights, strict=True):
        light[top:bottom, left:right] += weight
    light = DIMMEST + (1 - DIMMEST) * light / (light.max() or 1)
    drawn = Image.fromarray((np.asarray(photo) * light).astype(np.uint8))
    strongest = corners[weights.argmax()].reshape(2, 2)
    ImageDraw.Draw(drawn).rectangle(np.sort(strongest, axis=0).flatten().tolist(), outline=OUTLINE, width=2)
    return drawn
