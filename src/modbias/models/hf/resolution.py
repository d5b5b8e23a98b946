"""How much of a picture's detail a processor lets through."""

import math
from typing import Any

import torch
from PIL import Image

from modbias.data.config import Layout
from modbias.data.media.frames import MAX_SIDE
from modbias.models.hf.runtime import quiet

KEPT = 0.95  # rounding to whole patches takes a little off


@quiet()
def resolution(processor: Any, options: dict[str, Any], layout: Layout, frames: int = 8) -> int | None:
    """Return the side in pixels that the processor leaves of a large square picture, or None if it keeps it all.

    Families state their sizes, crops and tiles in many ways, so this sends white through and counts what is left.
    `frames` counts only for video, where some processors share one budget of pixels among the frames.
    """
    try:
        if layout == "video":
            frames += frames % 2  # or the last would be repeated
            clip = torch.full((frames, 3, MAX_SIDE, MAX_SIDE), 255, dtype=torch.uint8)
            inputs = processor.video_processor(videos=[clip], do_sample_frames=False, return_tensors="pt")
            copies = frames
        else:
            picture = Image.new("RGB", (MAX_SIDE, MAX_SIDE), "white")
            inputs = processor.image_processor(images=[picture], return_tensors="pt", **options)
            copies = getattr(processor.image_processor, "temporal_patch_size", 1)
    except (TypeError, ValueError):  # it cannot be called apart from its text
        return None
    pixels = next((value for name, value in inputs.items() if name.startswith("pixel_values")), None)
    if not isinstance(pixels, torch.Tensor):
        return None
    white = int((pixels > pixels.max() / 2).sum())  # padding is black, or zero
    side = round(math.sqrt(white / 3 / copies))
    return side if 0 < side < KEPT * MAX_SIDE else None
