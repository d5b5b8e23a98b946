"""Changing the colours of many pictures at the cost of a look-up for each pixel."""

from collections.abc import Callable

import numpy as np
from PIL import Image

WORTH_A_TABLE = 2**24  # pixels, which take as long to change as a table takes to start
STRIP = 2**16  # pixels at a time, which stay in the processor's cache
COLOUR = 0xFFFFFF


class Recolouring:
    """Applies a change that depends on a pixel's colour alone. It works each colour out once, with the same result.

    Its table takes up to 64 MB, and is started only once the change has been used a good deal.
    """

    def __init__(self, change: Callable[[Image.Image], Image.Image]) -> None:
        self._change, self._pixels = change, 0
        self._known = np.zeros(COLOUR + 1, "<u4")  # as RGBA, so that 0 stands for a colour that is new

    def __call__(self, image: Image.Image) -> Image.Image:
        if image.mode != "RGB" or self._pixels < WORTH_A_TABLE:
            self._pixels += image.width * image.height
            return self._change(image)
        changed, rows = Image.new("RGB", image.size), max(1, STRIP // image.width)
        for top in range(0, image.height, rows):
            changed.paste(self._looked_up(image.crop((0, top, image.width, min(top + rows, image.height)))), (0, top))
        return changed

    def _looked_up(self, strip: Image.Image) -> Image.Image:
        colours = np.frombuffer(strip.tobytes("raw", "RGBX"), "<u4") & COLOUR
        found = self._known.take(colours)
        if (places := np.flatnonzero(found == 0)).size:
            new = colours[places].astype("<u4")
            row = self._change(Image.frombytes("RGB", (new.size, 1), new.tobytes(), "raw", "RGBX"))
            found[places] = self._known[new] = np.frombuffer(row.convert("RGBA").tobytes(), "<u4")
        return Image.frombytes("RGB", strip.size, found.tobytes(), "raw", "RGBX")
