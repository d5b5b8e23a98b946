"""The one media reader: from a file to the frames that a viewer would show."""

import hashlib
import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pi_heif import register_heif_opener
from PIL import Image, UnidentifiedImageError

from modbias.data.benchmarks.files import is_hidden
from modbias.data.items import Embedded, Frames, MediaFile, OneFile, Segment, Several
from modbias.data.media.images import WHOLE, Clip, Span, part_of, picture_clip, sample_indices
from modbias.data.media.videos import stated_length, video_clip
from modbias.utils.errors import first_line
from modbias.utils.redaction import short_name
from modbias.utils.storage import file_digest, key

MAX_FILE_GB = 100
PART = "#"  # in a digest, between that of a video and the times of its part

PICTURES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN} | {".heic", ".heif"}
VIDEOS = {".3g2", ".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov"}
VIDEOS |= {".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
MEDIA = PICTURES | VIDEOS

register_heif_opener()  # FFmpeg would show one tile of a phone's photo


class UnreadableMedia(Exception):
    """The file cannot be shown. The message says why, and names it without its full path, since reports quote it."""


def suffix_of(name: str) -> str:
    return name[name.rfind(".") :].lower() if "." in name else ""


def content_digest(file: MediaFile, of_video: Callable[[MediaFile], str] | None = None) -> str:
    """Identify media by its bytes. `of_video` can remember a video's digest, which its parts share."""
    if isinstance(file, Several):
        return key([content_digest(each) for each in file.files])
    if isinstance(file, Frames):
        return key([content_digest(each) for each in frame_files(file)], file.fps)
    if isinstance(file, Segment):
        return f"{(of_video or content_digest)(file.video)}{PART}{file.start},{file.end}"
    with _opened(file) as source:
        return hashlib.sha256(source).hexdigest() if isinstance(source, bytes) else file_digest(source)


def read_frames(file: OneFile | Frames | Segment, count: int, max_side: int | None) -> tuple[list[Image.Image], float]:
    """Return a still, or `count` frames evenly spaced in time, in RGB and of one size; and the length in seconds."""
    whole, span = (file.video, (file.start, file.end)) if isinstance(file, Segment) else (file, WHOLE)
    if isinstance(whole, Frames):
        files, seconds = _sample_folder(whole, count, span)
        frames = [read_photo(each, max_side) for each in files]
    else:
        with _opened(whole) as source, ExitStack() as cleanup:
            decoded, seconds = _decode(source, count, span, cleanup)
            frames = [shrink(frame, max_side) for frame in decoded]
    return [frame.resize(frames[0].size) for frame in frames], seconds


def frame_files(frames: Frames) -> list[Path]:
    """List a folder's pictures by their numbers, so that 2 comes before 10."""
    with _named(frames.folder):
        names = [path.name for path in frames.folder.iterdir() if suffix_of(path.name) in PICTURES]
        names = [name for name in names if not is_hidden(name)]
        if not names:
            raise ValueError("the folder holds no pictures")
        if len({re.sub(r"\d+", "", name) for name in names}) > 1:
            raise ValueError("the folder's pictures are not frames, whose names differ only in a number; list them")
    return [frames.folder / name for name in sorted(names, key=lambda name: (*map(int, re.findall(r"\d+", name)),))]


def read_photo(file: OneFile, max_side: int | None) -> Image.Image:
    return read_frames(file, 1, max_side)[0][0]


def read_still(file: OneFile, max_side: int | None) -> Image.Image:
    """Return a picture, and refuse a video or an animation."""
    (still,), seconds = read_frames(file, 1, max_side)
    if seconds:
        raise UnreadableMedia(f"{short_name(file.name)}: it is a video, and only pictures are shown together")
    return still


def read_length(file: OneFile | Frames) -> tuple[float, float]:
    """Return a video's seconds and frames a second, from its header alone."""
    if isinstance(file, Frames):
        return len(frame_files(file)) / (file.fps or 1), file.fps or 1
    with _opened(file) as source:
        return stated_length(source)


def shrink(image: Image.Image, max_side: int | None) -> Image.Image:
    if max_side is None or max(image.size) <= max_side:
        return image
    width, height = (max(1, round(side * max_side / max(image.size))) for side in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3.0)


@contextmanager
def _opened(file: OneFile) -> Iterator[Path | bytes]:
    with _named(file):
        source = file.read() if isinstance(file, Embedded) else file
        if isinstance(source, Path) and not source.is_file():
            raise ValueError("no such file")
        size = len(source) if isinstance(source, bytes) else source.stat().st_size
        if not 0 < size <= MAX_FILE_GB * 10**9:
            raise ValueError(f"the file is over {MAX_FILE_GB} GB" if size else "the file is empty")
        yield source


@contextmanager
def _named(file: OneFile) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a decoder can trip over a damaged file in any way
        path = file.name if isinstance(file, Embedded) else str(file)
        name, cause = short_name(path), getattr(error, "strerror", None) or first_line(error)
        raise UnreadableMedia(f"{name}: {cause.replace(path, name)}") from error


def _sample_folder(frames: Frames, count: int, span: Span) -> tuple[list[Path], float]:
    files = frame_files(frames)
    seconds = len(files) / (frames.fps or 1)
    with _named(frames.folder):
        first, last = part_of(seconds, span)
    chosen = [files[index] for index in sample_indices(range(len(files)), len(files), count, (first, last))]
    return chosen, (last - first) * seconds if len(files) > 1 else 0.0


def _decode(source: Path | bytes, count: int, span: Span, cleanup: ExitStack) -> Clip:
    image = None
    with suppress(UnidentifiedImageError), warnings.catch_warnings(action="ignore"):
        image = cleanup.enter_context(Image.open(io.BytesIO(source) if isinstance(source, bytes) else source))
    # Pillow recognises these videos, but cannot decode the first and takes the second for one photo.
    is_motion_jpeg = isinstance(source, Path) and source.suffix.lower() in (".mjpeg", ".mjpg")
    if image is None or image.format == "MPEG" or is_motion_jpeg:
        return video_clip(source, count, span, cleanup)
    return picture_clip(image, count)
