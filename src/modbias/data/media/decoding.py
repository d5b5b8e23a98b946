"""The one media reader: from a file to the frames that a viewer would show."""

import hashlib
import io
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pi_heif import register_heif_opener
from PIL import Image, UnidentifiedImageError

from modbias.data.items import Embedded, MediaFile, OneFile, Several
from modbias.data.media.images import Clip, picture_clip
from modbias.data.media.videos import stated_length, video_clip
from modbias.utils.errors import first_line
from modbias.utils.redaction import short_name
from modbias.utils.storage import file_digest, key

MAX_FILE_GB = 100

PICTURES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN} | {".heic", ".heif"}
VIDEOS = {".3g2", ".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov"}
VIDEOS |= {".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
MEDIA = PICTURES | VIDEOS

register_heif_opener()  # FFmpeg would show one tile of a phone's photo


class UnreadableMedia(Exception):
    """The file cannot be shown. The message says why, and names it without its full path, since reports quote it."""


def content_digest(file: MediaFile) -> str:
    if isinstance(file, Several):
        return key([content_digest(each) for each in file.files])
    with _opened(file) as source:
        return hashlib.sha256(source).hexdigest() if isinstance(source, bytes) else file_digest(source)


def read_frames(file: OneFile, count: int, max_side: int | None) -> tuple[list[Image.Image], float]:
    """Return a still, or `count` frames evenly spaced in time, in RGB and of one size; and the length in seconds."""
    with _opened(file) as source, ExitStack() as cleanup:
        decoded, seconds = _decode(source, count, cleanup)
        frames = [shrink(frame, max_side) for frame in decoded]
    return [frame.resize(frames[0].size) for frame in frames], seconds


def read_photo(file: OneFile, max_side: int) -> Image.Image:
    return read_frames(file, 1, max_side)[0][0]


def read_still(file: OneFile, max_side: int | None) -> Image.Image:
    """Return a picture, and refuse a video or an animation."""
    (still,), seconds = read_frames(file, 1, max_side)
    if seconds:
        raise UnreadableMedia(f"{short_name(file.name)}: it is a video, and only pictures are shown together")
    return still


def read_length(file: OneFile) -> tuple[float, float]:
    """Return a video's seconds and frames a second, from its header alone."""
    with _opened(file) as source:
        return stated_length(source)


def shrink(image: Image.Image, max_side: int | None) -> Image.Image:
    if max_side is None or max(image.size) <= max_side:
        return image
    width, height = (max(1, round(side * max_side / max(image.size))) for side in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3.0)


@contextmanager
def _opened(file: OneFile) -> Iterator[Path | bytes]:
    try:
        source = file.read() if isinstance(file, Embedded) else file
        if isinstance(source, Path) and not source.is_file():
            raise ValueError("no such file")
        size = len(source) if isinstance(source, bytes) else source.stat().st_size
        if not 0 < size <= MAX_FILE_GB * 10**9:
            raise ValueError(f"the file is over {MAX_FILE_GB} GB" if size else "the file is empty")
        yield source
    except Exception as error:  # a decoder can trip over a damaged file in any way
        path = file.name if isinstance(file, Embedded) else str(file)
        name, cause = short_name(path), getattr(error, "strerror", None) or first_line(error)
        raise UnreadableMedia(f"{name}: {cause.replace(path, name)}") from error


def _decode(source: Path | bytes, count: int, cleanup: ExitStack) -> Clip:
    image = None
    with suppress(UnidentifiedImageError), warnings.catch_warnings(action="ignore"):
        image = cleanup.enter_context(Image.open(io.BytesIO(source) if isinstance(source, bytes) else source))
    # Pillow recognises these videos, but cannot decode the first and takes the second for one photo.
    is_motion_jpeg = isinstance(source, Path) and source.suffix.lower() in (".mjpeg", ".mjpg")
    if image is None or image.format == "MPEG" or is_motion_jpeg:
        return video_clip(source, count)
    return picture_clip(image, count)
