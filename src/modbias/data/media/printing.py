"""Words printed on a label on every frame, and whether a model could read them."""

import math
import random
import textwrap
import unicodedata
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from PIL import Image, ImageDraw

from modbias.data.media.fonts import EM, FACES, Font, find_font
from modbias.data.media.frames import Media, Shape, grid_size
from modbias.data.media.transforms import Transform
from modbias.utils.config import one_line
from modbias.utils.errors import InputError

MAX_LINES = 3
MAX_CHARACTERS = 300  # far more than three lines hold, so longer texts need not be measured
MAX_COVER = 0.25  # of a frame's area
MAX_SPAN = 0.96  # of a frame's width or height
FRAME_SHARE = 0.065  # the least font size that is aimed at, as a share of a frame's mean side
PICTURE_SHARE = 0.033  # and of the picture's longer side, which is what counts in a grid
LEAST_SIZE = 11  # in the pixels that a model gets: SmolVLM2-256M reads words of this size, and misreads many at 8
DENSE = 1.4  # how much larger Chinese, Japanese and Korean have to be
ASSUMED_RESOLUTION = 768
UNSEEN = dict.fromkeys(map(ord, "\N{SOFT HYPHEN}\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}"))
COLOURS = (  # paper and ink, without hue: a yellow label would suggest an answer of its own
    ("#ffffff", "#000000"),
    ("#000000", "#ffffff"),
    ("#f4f1ea", "#1a1a1a"),
    ("#262626", "#f5f5f5"),
)


class Style(NamedTuple):
    face: str
    paper: str
    ink: str
    growth: float  # of the font size, over the least that is aimed at
    padding: float  # around the words, in font sizes
    rounding: float  # of the corners, in font sizes
    border: bool
    across: float  # the place, from 0 at the left to 1 at the right
    down: float

    @classmethod
    @lru_cache(maxsize=16)  # an item's labels share a style
    def drawn(cls, seed: int) -> "Style":
        draw = random.Random(seed)
        inset = draw.uniform(0.02, 0.12)
        return cls(
            draw.choice(FACES),
            *draw.choice(COLOURS),
            growth=draw.uniform(1, 1.4),
            padding=draw.uniform(0.25, 0.4),
            rounding=draw.choice((0, 0.2, 0.45)),
            border=draw.random() < 0.5,
            across=draw.uniform(0.02, 0.98),
            down=draw.choice((inset, 1 - inset)),
        )


@dataclass(frozen=True)
class Printed(Transform):
    """Put a label with these words on every frame. The seed decides its place, size and style.

    The label has room for `beside` as well, so that either answer and the blank label cover the same pixels.
    """

    words: str
    seed: int
    blank: bool = False
    beside: str = ""
    fonts: str = field(init=False, repr=False)  # for the cache key, since machines have different fonts

    def __post_init__(self) -> None:
        try:
            digests = [find_font(text, Style.drawn(self.seed).face).digest for text in self.texts]
        except InputError:
            digests = []  # `why_illegible` gives the reason
        object.__setattr__(self, "fonts", " ".join(digests))

    @property
    def texts(self) -> tuple[str, ...]:
        """What the label has room for, in an order that does not tell which is printed."""
        return tuple(sorted({_tidy(self.words), _tidy(self.beside)} - {""}))

    def __call__(self, media: Media) -> Media:
        style = Style.drawn(self.seed)
        label = _fit(self.texts, style, media.shape, media.cells)
        sticker = _draw(label, "" if self.blank else _tidy(self.words), style)
        images = tuple(image.copy() for image in media.images)
        for image in images:
            for corner in _corners(label, style, media.shape, media.cells):
                image.paste(sticker, corner, sticker)
        return replace(media, images=images)


def why_illegible(printed: Printed, shape: Shape, cells: int, resolution: int | None) -> str | None:
    """Say why the words, or those beside them, cannot be read with the longer side shrunk to `resolution` pixels."""
    if not any(map(_is_visible, printed.words)):
        return "there are no words to print"
    if max(map(len, printed.texts)) > MAX_CHARACTERS:
        return f"the words are too long to print: over {MAX_CHARACTERS} characters"
    style = Style.drawn(printed.seed)
    try:
        label = _fit(printed.texts, style, shape, cells)
    except InputError as error:
        return str(error)
    shrunk = min(1, (resolution or ASSUMED_RESOLUTION) / max(shape.width, shape.height))
    least = LEAST_SIZE * _density(printed.texts)
    if (size := label.scale * EM * shrunk) >= least:
        return None
    roomy = (
        _fit(tuple(text[:3] for text in printed.texts), style, shape, cells).scale * EM
    )  # what a short text would get
    if roomy * shrunk >= least:
        cause = "the words are too long to print legibly"
    elif roomy >= least:
        cause = "the model sees the picture too small for print"
    else:
        cause = "the picture is too small for print"
    return f"{cause}: letters would be {math.floor(size)} pixels high, and need {math.ceil(least)}"


class Block(NamedTuple):
    """Wrapped text, measured at the size `EM`."""

    lines: tuple[str, ...]
    font: Font
    width: float
    ascent: float  # of a line
    descent: float

    @property
    def height(self) -> float:
        return len(self.lines) * (self.ascent + self.descent)


class Label(NamedTuple):
    lines: int  # the most that a text is wrapped on
    width: int  # at the size `EM`
    height: int
    scale: float  # from that size to the picture's pixels

    @property
    def size(self) -> tuple[int, int]:
        return max(1, int(self.width * self.scale)), max(1, int(self.height * self.scale))


def _cell(shape: Shape, cells: int) -> tuple[float, float]:
    rows, columns = grid_size(cells)
    return shape.width / columns, shape.height / rows


def _aim(style: Style, shape: Shape, cells: int) -> float:
    """The font size in the picture's pixels, if the words are short enough for it."""
    mean_side = math.sqrt(math.prod(_cell(shape, cells)))
    return style.growth * max(FRAME_SHARE * mean_side, PICTURE_SHARE * max(shape.width, shape.height), LEAST_SIZE)


def _fit(texts: tuple[str, ...], style: Style, shape: Shape, cells: int) -> Label:
    """Choose the fewest lines that give the largest letters."""
    cell_width, cell_height = _cell(shape, cells)
    span = min(cell_width, max(shape.height, cell_width / 2))  # within a centre crop, unless it is a panorama
    padding, aim = 2 * style.padding * EM, _aim(style, shape, cells) * _density(texts) / EM

    def on(lines: int) -> Label:
        blocks = [_block(text, style.face, lines) for text in texts or ("",)]
        width = math.ceil(max(block.width for block in blocks) + 1.5 * padding)
        height = math.ceil(max(block.height for block in blocks) + padding)
        scale = min(
            aim,
            MAX_SPAN * span / width,
            MAX_SPAN * cell_height / height,
            math.sqrt(MAX_COVER * cell_width * cell_height / (width * height)),
        )
        return Label(lines, width, height, scale)

    return max(map(on, range(1, MAX_LINES + 1)), key=lambda label: label.scale)


def _corners(label: Label, style: Style, shape: Shape, cells: int) -> list[tuple[int, int]]:
    """The label's top left corner in each cell."""
    (width, height), columns = _cell(shape, cells), grid_size(cells)[1]
    square = min(shape.width, shape.height)
    left = _offset(width - label.size[0], (shape.width - square) / 2, style.across)
    top = _offset(height - label.size[1], (shape.height - square) / 2, style.down)
    return [(round(cell % columns * width + left), round(cell // columns * height + top)) for cell in range(cells)]


def _offset(room: float, cropped: float, share: float) -> float:
    """Go a share of the way through the room, clear of what a centre crop cuts from each end if that is possible."""
    margin = cropped if 2 * cropped <= room else 0
    return margin + share * (room - 2 * margin)


def _draw(label: Label, text: str, style: Style) -> Image.Image:
    """Draw at the size that was measured and then scale, since hinting makes small text wider or narrower."""
    size = label.width, label.height
    box, radius = (0, 0, label.width - 1, label.height - 1), style.rounding * EM
    ink, outline = Image.new("L", size), Image.new("L", size)
    ImageDraw.Draw(outline).rounded_rectangle(box, radius, fill=255)
    pen = ImageDraw.Draw(ink)
    if style.border:
        pen.rounded_rectangle(box, radius, outline=255, width=EM // 16)
    block = _block(text, style.face, label.lines)
    for row, line in enumerate(block.lines):
        baseline = (label.height - block.height) / 2 + row * (block.ascent + block.descent) + block.ascent
        pen.text((label.width // 2, round(baseline)), line, fill=255, font=block.font.face, anchor="ms")
    sticker = Image.new("RGB", label.size, style.paper)
    sticker.paste(style.ink, mask=ink.resize(label.size, Image.Resampling.LANCZOS))
    sticker.putalpha(outline.resize(label.size, Image.Resampling.BOX))
    return sticker


@lru_cache(maxsize=4096)
def _block(text: str, face: str, most_lines: int) -> Block:
    font, lines = find_font(text, face), _wrap(text, most_lines)
    boxes = [font.face.getbbox(line, anchor="ms") for line in lines]
    return Block(
        lines,
        font,
        width=2 * max((max(-left, right) for left, _, right, _ in boxes), default=0),
        ascent=max([0.85 * EM, *(-top for _, top, _, _ in boxes)]),
        descent=max([0.25 * EM, *(bottom for *_, bottom in boxes)]),
    )


def _wrap(text: str, most_lines: int) -> tuple[str, ...]:
    """Break into lines of about equal length: at spaces, or anywhere in scripts that are written without them."""
    anywhere = 2 * sum(map(_is_wide, text)) > len(text)
    width = max(1, len(text) // most_lines)
    while len(lines := textwrap.wrap(text, width, break_long_words=anywhere)) > most_lines:
        width += 1 + width // 50
    return tuple(lines)


@lru_cache(maxsize=4096)
def _tidy(text: str) -> str:
    return one_line(text.translate(UNSEEN))


@lru_cache(maxsize=4096)
def _density(texts: tuple[str, ...]) -> float:
    return DENSE if any(map(_is_wide, "".join(texts))) else 1


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")


def _is_visible(character: str) -> bool:
    return not character.isspace() and unicodedata.category(character) != "Cf"
