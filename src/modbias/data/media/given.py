"""Media that a caller holds: a path, a file's bytes, a Pillow image, or a list of pictures."""

import io
import os
from functools import partial

from PIL import Image

from modbias.data.items import Embedded, MediaFile, OneFile, Several
from modbias.data.media.images import lossless_file
from modbias.utils.config import user_path
from modbias.utils.errors import InputError


def media_file(given: object) -> MediaFile:
    """Return what `MediaLoader.load` takes. Nothing is read yet, and a list of one is that one.

    Raises:
        InputError: It is of no kind that can be shown.
    """
    parts = given if isinstance(given, list | tuple) else [given]
    if not parts:
        raise InputError("The list of pictures is empty. Give at least one.")
    if len(parts) == 1:
        return _one_file(parts[0], "the media")
    return Several(tuple(_one_file(part, f"picture {number}") for number, part in enumerate(parts, 1)))


def _one_file(given: object, name: str) -> OneFile:
    if isinstance(given, str | os.PathLike):
        return user_path(given)
    if isinstance(given, bytes | bytearray | memoryview):
        return Embedded(name, partial(bytes, given))
    if isinstance(given, Image.Image):
        return Embedded(name, partial(lossless_file, given))
    advice = "Give its bytes, from read()" if isinstance(given, io.IOBase) else "Give a path, bytes or a Pillow image"
    raise InputError(f"Cannot show {name}: it is of type {type(given).__name__}. {advice}.")
