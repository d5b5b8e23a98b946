"""A request's pictures. They are taken from data URLs only, and measured before they are decoded."""

import binascii
import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Semaphore

from PIL import Image

from modbias.data.media.decoding import UnreadableMedia
from modbias.data.media.frames import Media, MediaLoader, Shape
from modbias.data.media.given import media_file
from modbias.data.media.transforms import MediaRef
from modbias.serving import limits
from modbias.serving.errors import Refusal
from modbias.utils.storage import key
from modbias.utils.threads import worker_count

DATA_URL = re.compile(r"data:[^,]{0,100};base64,", re.IGNORECASE)
FORMATS = ("JPEG", "PNG", "WEBP", "GIF")  # those of OpenAI. Some of Pillow's other readers start programs.
BYTES_A_PIXEL = 4
NO_PICTURES = MediaRef("", Shape(0, 0, 0), lambda: Media(())).blank()

_decoders = Semaphore(worker_count())


@dataclass(frozen=True)
class Picture:
    url: str
    file: bytes
    size: tuple[int, int]

    @classmethod
    def read(cls, url: str) -> "Picture":
        if not (header := DATA_URL.match(url)):
            raise Refusal(
                "The server fetches no address and opens no file. Send the picture as data:image/jpeg;base64,...",
                "messages",
                code="invalid_image_url",
            )
        try:
            file = binascii.a2b_base64(url[header.end() :])
            with Image.open(io.BytesIO(file), formats=FORMATS) as image:
                is_animated = image.format != "MPO" and getattr(image, "is_animated", False)
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise limits.too_large(limits.PIXELS, "pixels") from None
        except Exception:  # a reader can trip over a damaged header in any way
            raise _unreadable("it is no JPEG, PNG, WebP or GIF file in base64") from None
        if is_animated:
            raise _unreadable("it is an animation, so send its frames as pictures")
        limits.require_at_most(limits.SIDE, max(image.size), "pixels along a picture's side")
        # It is written anew, so that an endpoint is sent nothing but what was checked here.
        kind = "jpeg" if image.format == "MPO" else str(image.format).lower()
        return cls(f"data:image/{kind};base64,{binascii.b2a_base64(file, newline=False).decode()}", file, image.size)


@dataclass(frozen=True, eq=False)
class Pictures:
    """Pictures as they were sent. Calling it decodes them, which an endpoint's requests do without."""

    sent: tuple[Picture, ...]
    loader: MediaLoader

    def __call__(self) -> Media:
        with _decoders:
            return self.loader.load(media_file([picture.file for picture in self.sent]))


def read_media(urls: Sequence[str], loader: MediaLoader, reserve: Callable[[int], None], decodes: bool) -> MediaRef:
    """Check the pictures and refer to them. `reserve` is told the bytes that decoding will take."""
    if not urls:
        return NO_PICTURES
    limits.require_at_most(limits.PICTURES, len(urls), "pictures")
    pictures = Pictures(tuple(map(Picture.read, urls)), loader)
    sizes = [picture.size for picture in pictures.sent]
    pixels = sum(map(math.prod, sizes))
    # Pictures of several sizes are shown at the largest.
    side = min(max(map(max, sizes)), loader.max_side or limits.SIDE)
    pixels = max(pixels, len(sizes) * side**2) if len(set(sizes)) > 1 else pixels
    limits.require_at_most(limits.PIXELS, pixels, "pixels")
    reserve(BYTES_A_PIXEL * pixels)
    if not decodes:
        shape = Shape(len(sizes), *min(sizes, key=math.prod))
        return MediaRef(key([picture.file for picture in pictures.sent]), shape, pictures)
    try:
        return MediaRef.of(pictures())
    except UnreadableMedia as error:
        raise _unreadable(str(error)) from None


def _unreadable(why: str) -> Refusal:
    return Refusal(f"A picture cannot be shown: {why}.", "messages", code="invalid_image")
