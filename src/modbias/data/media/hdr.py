"""Video of high dynamic range or wide gamut, brought into the range of an ordinary picture.

FFmpeg's own conversion clips everything brighter than white, and spends a second on its table for each frame.
"""

from functools import lru_cache

import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from PIL import Image, ImageFilter

from modbias.data.media.recolouring import Recolouring
from modbias.utils.stats import Floats

GAMMA = 2.4  # of an ordinary display, by BT.1886
WHITE_NITS = 203  # BT.2408
PEAK_NITS: dict[int, int] = {ColorTrc.SMPTE2084: 10_000, ColorTrc.ARIB_STD_B67: 1_000}  # PQ and HLG
KNEE = 0.6  # the signal up to which tones are kept as they are
TABLE_SIZE = 52  # a point at every fifth level

# The chromaticities of red, green and blue.
BT709 = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
BT2020 = ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046))
P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
D65 = (0.3127, 0.3290)
WIDE_GAMUTS: dict[int, tuple[tuple[float, float], ...]] = {
    ColorPrimaries.BT2020: BT2020,
    ColorPrimaries.SMPTE431: P3,
    ColorPrimaries.SMPTE432: P3,
}


def tone_map(image: Image.Image, transfer: int, primaries: int) -> Image.Image:
    if transfer in PEAK_NITS and primaries == ColorPrimaries.UNSPECIFIED:
        primaries = ColorPrimaries.BT2020
    return _mapping(transfer, primaries)(image) if transfer in PEAK_NITS or primaries in WIDE_GAMUTS else image


@lru_cache(maxsize=2)
def _mapping(transfer: int, primaries: int) -> Recolouring:
    table = _table(transfer, primaries)
    return Recolouring(lambda image: image.filter(table))


def _table(transfer: int, primaries: int) -> ImageFilter.Color3DLUT:
    blue, green, red = np.indices((TABLE_SIZE,) * 3) / (TABLE_SIZE - 1)
    to_xyz = _to_xyz(WIDE_GAMUTS.get(primaries, BT709))
    light = _light(np.stack([red, green, blue], axis=-1), transfer, to_xyz[1])
    signal = (light @ np.linalg.solve(_to_xyz(BT709), to_xyz).T).clip(min=0) ** (1 / GAMMA)
    if transfer in PEAK_NITS:
        signal = _rolled_off(signal, (PEAK_NITS[transfer] / WHITE_NITS) ** (1 / GAMMA))
    return ImageFilter.Color3DLUT(TABLE_SIZE, signal.astype(np.float32))  # it clips after it interpolates


def _to_xyz(gamut: tuple[tuple[float, float], ...]) -> Floats:
    *colours, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*gamut, D65))
    matrix = np.stack(colours, axis=-1)
    return np.asarray(matrix * np.linalg.solve(matrix, white))


def _light(signal: Floats, transfer: int, luminance: Floats) -> Floats:
    """Return the light that a display gives off, with white at 1. The constants are those of BT.2100."""
    if transfer == ColorTrc.SMPTE2084:
        root = signal ** (1 / 78.84375)
        share = ((root - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    elif transfer == ColorTrc.ARIB_STD_B67:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        share = scene * (scene @ luminance)[..., None] ** 0.2
    else:
        return signal**GAMMA
    return np.asarray(share * PEAK_NITS[transfer] / WHITE_NITS)


def _rolled_off(signal: Floats, peak: float) -> Floats:
    """Apply Reinhard's curve above the knee, reaching 1 at `peak`. All channels shrink alike, so that hues stay."""
    # Near the brightest channel. The maximum itself has a kink along the greys, which a table would turn into bands.
    brightest = np.average(signal, axis=-1, weights=signal**2 + 1e-9, keepdims=True).clip(min=KNEE)
    excess, most = (brightest - KNEE) / (1 - KNEE), (peak - KNEE) / (1 - KNEE)
    return np.asarray(signal / brightest * (KNEE + (1 - KNEE) * excess * (1 + excess / most**2) / (1 + excess)))
