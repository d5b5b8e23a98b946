"""Stills and animations as a viewer shows them, and sampling frames evenly in time."""

import io
import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageSequence

from modbias.data.media.recolouring import Recolouring

Clip = tuple[Iterator[Image.Image], float]  # frames as they are decoded, and the length in seconds: 0 for a still
Span = tuple[float, float | None]  # a start and an end in seconds
WHOLE: Span = (0, None)

ANIMATED_FORMATS = {"GIF", "PNG", "WEBP", "AVIF"}  # other formats' extra frames are pages or previews
DEFAULT_FRAME_MS = 100  # what browsers give an animation's frame that has no duration
SOURCE = "source_file"  # in a still's `info`: its bytes, which a server can be sent as long as the pixels are the same
SOURCE_FORMATS, LARGEST_SOURCE = {"JPEG", "MPO", "PNG"}, 2**22


def moments(length: float, count: int) -> list[float]:
    """Return the middles of `count` equal spans."""
    return [(index + 0.5) * (length / count) for index in range(count)]


def sample_indices(starts: Sequence[float], end: float, count: int, part: tuple[float, float] = (0, 1)) -> list[int]:
    """Return the index of the frame on show at each of `count` moments, within a `part` of the whole length."""
    if len(starts) == 1:
        return [0]
    length = end - starts[0]
    first = starts[0] + part[0] * length
    return [bisect_right(starts, first + moment) - 1 for moment in moments((part[1] - part[0]) * length, count)]


def part_of(seconds: float, span: Span) -> tuple[float, float]:
    """Turn a span into shares of a video's length. One that runs past the end stops there."""
    start, end = span
    if start and start >= seconds:
        raise ValueError(f"its part starts at {start:g} seconds, and the video has {seconds:.1f}")
    return start and start / seconds, 1 if end is None or end >= seconds else end / seconds


def picture_clip(image: Image.Image, count: int) -> Clip:
    if not _is_animation(image):
        source = _source(image)
        still = as_rgb(_upright(image))
        if source:
            still.info[SOURCE] = source
        return iter([still]), 0.0
    *starts, end = accumulate(map(_duration, ImageSequence.Iterator(image)), initial=0.0)

    def frames() -> Iterator[Image.Image]:
        for index in sample_indices(starts, end, count):
            image.seek(index)
            yield as_rgb(_upright(image))

    return frames(), end / 1000


def lossless_file(image: Image.Image) -> bytes:
    """Write an image as a viewer shows it, with no metadata that would turn or recolour it a second time."""
    try:
        image.load()
    except (AssertionError, AttributeError):  # Pillow does not check that it still has the file
        raise ValueError("its file is closed") from None
    if not image.width * image.height:
        raise ValueError("it has no pixels")
    file = io.BytesIO()
    if not _is_animation(image):
        as_rgb(_upright(image)).save(file, "PPM")
        return file.getvalue()
    position = image.tell()
    durations, frames = zip(
        *((_duration(frame), as_rgb(_upright(frame))) for frame in ImageSequence.Iterator(image)), strict=True
    )
    image.seek(position)
    frames[0].save(file, "PNG", append_images=frames[1:], duration=durations, icc_profile=None, compress_level=1)
    return file.getvalue()


def _is_animation(image: Image.Image) -> bool:
    return image.format in ANIMATED_FORMATS and getattr(image, "is_animated", False)


def _source(image: Image.Image) -> bytes | None:
    """Read the file of a picture that is not loaded yet."""
    file = getattr(image, "fp", None)
    if not file or image.format not in SOURCE_FORMATS or file.seek(0, io.SEEK_END) > LARGEST_SOURCE:
        return None
    file.seek(0)
    return bytes(file.read())


def _duration(frame: Image.Image) -> float:
    frame.load()
    return float(frame.info.get("duration") or DEFAULT_FRAME_MS)


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # converting these would clip them at 255
        image = _in_eight_bits(image)
    if (profile := image.info.get("icc_profile")) and image.mode in ("RGB", "RGBA", "CMYK"):
        image = _in_srgb(image, profile)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    # A picture that is still its file's would change with the next frame, or end with the file.
    return image if image.mode == "RGB" and not image.format else image.convert("RGB")


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    try:
        return ImageOps.exif_transpose(image) if ExifTags.Base.Orientation in image.getexif() else image
    except (SyntaxError, ValueError, TypeError, struct.error):  # viewers ignore broken EXIF
        return image


def _in_eight_bits(image: Image.Image) -> Image.Image:
    pixels = np.nan_to_num(np.asarray(image, dtype=np.float32))
    # Only 16-bit files say what white is. For the rest it is the first usual range that holds the pixels.
    whites = [white for white in (1, 255, 65535) if white >= pixels.max()] or [pixels.max()]
    white = 65535 if image.mode.startswith("I;16") else whites[0]
    grey = (pixels * (255 / white)).round().clip(0, 255).astype(np.uint8)
    grey[pixels == image.info.get("transparency")] = 255
    return Image.fromarray(grey)


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    try:
        return _conversion(profile, image.mode)(image)
    except ImageCms.PyCMSError:  # viewers ignore a broken profile too
        return image


@lru_cache(maxsize=4)
def _conversion(profile: bytes, mode: str) -> Recolouring:
    # Its cache of the last pixel is left out, so that threads can share it.
    srgb, shown, flags = ImageCms.createProfile("sRGB"), "RGBA" if mode == "RGBA" else "RGB", ImageCms.Flags.NOCACHE
    transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, shown, flags=flags)
    return Recolouring(lambda image: ImageCms.applyTransform(image, transform) or image)
