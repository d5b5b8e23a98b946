"""Pictures as a server is sent them: the very pixels that a local model gets, and nothing else of their files."""

import base64
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from PIL import Image

from modbias.data.media.frames import Media, Shape
from modbias.data.media.images import SOURCE

PNG, JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
PNG_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
PNG_LEVEL = 5  # higher ones take much longer, and save about 1%
BIT_DEPTH = 24  # its place in a PNG file
# Baseline and progressive frames, with their tables and scans. A file of another coding cannot be decoded from these.
JPEG_SEGMENTS = (0xC0, 0xC1, 0xC2, 0xC4, 0xDA, 0xDB, 0xDD)
JPEG_COLOUR_HEADERS = (b"\xff\xe0\x00\x10JFIF\x00", b"\xff\xee\x00\x0eAdobe")  # too short to hold a thumbnail
START_OF_SCAN, END_OF_IMAGE = 0xDA, 0xD9
MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
PLAIN_MODES = ("RGB", "L", "P")  # servers differ on CMYK and on transparency


def data_url(image: Image.Image) -> str:
    """Encode a picture as its own file without the metadata, if that shows the same pixels, and else as PNG."""
    file = _own_file(image) or _as_png(image)
    return f"data:image/{'png' if file.startswith(PNG) else 'jpeg'};base64,{base64.b64encode(file).decode()}"


@lru_cache(maxsize=256)
def grey_url(width: int, height: int) -> str:
    return data_url(Media.grey(Shape(1, width, height)).images[0])


def _own_file(image: Image.Image) -> bytes | None:
    """Compare the pixels, which rules out rotation, colour profiles, shrinking and transforms alike."""
    if not (source := image.info.get(SOURCE)):
        return None
    with suppress(OSError, ValueError, SyntaxError):
        file = b"".join(_png_chunks(source) if source.startswith(PNG) else _jpeg_segments(source))
        with Image.open(io.BytesIO(file), formats=("JPEG", "PNG")) as bare:
            is_plain = bare.mode in PLAIN_MODES and (bare.format == "JPEG" or file[BIT_DEPTH] <= 8)
            if is_plain and bare.size == image.size and bare.convert("RGB").tobytes() == image.tobytes():
                return file
    return None


def _as_png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=PNG_LEVEL, icc_profile=None, transparency=None)
    return file.getvalue()


def _png_chunks(file: bytes) -> Iterator[bytes]:
    yield PNG
    start, kind = len(PNG), b""
    while kind != b"IEND":
        end, kind = start + 12 + int.from_bytes(file[start : start + 4]), file[start + 4 : start + 8]
        if end > len(file):
            raise ValueError("the file is cut off")
        if kind in PNG_CHUNKS:
            yield file[start:end]
        start = end


def _jpeg_segments(file: bytes) -> Iterator[bytes]:
    """Yield what the picture is made of. EXIF, comments and whatever follows its end, such as a video, are left out."""
    yield JPEG
    marker = _next_marker(file, len(JPEG))
    while (kind := file[marker + 1]) != END_OF_IMAGE:
        end = marker + 2 + int.from_bytes(file[marker + 2 : marker + 4])
        following = _next_marker(file, end)
        if kind in JPEG_SEGMENTS or file.startswith(JPEG_COLOUR_HEADERS, marker):
            yield file[marker : following if kind == START_OF_SCAN else end]
        marker = following
    yield file[marker : marker + 2]


def _next_marker(file: bytes, start: int) -> int:
    if not (found := MARKER.search(file, start)):
        raise ValueError("the file is cut off")
    return found.start()
