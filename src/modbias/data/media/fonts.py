"""Fonts that can draw a given text: those that come with Matplotlib, and for other scripts the system's."""

import hashlib
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from PIL import ImageFont, features

from modbias.utils.errors import InputError

# Each has Latin with its accents, Greek and Cyrillic. The first also has Arabic and Hebrew.
FACES = ("DejaVuSans-Bold", "DejaVuSans", "DejaVuSerif-Bold", "DejaVuSansMono-Bold")
EM = 64  # the size at which text is measured and drawn, in pixels
MOST_SCRIPTS = "fonts-noto-core and fonts-noto-cjk on Debian have most scripts"
RIGHT_TO_LEFT = ("R", "AL")
JOINED = ("MONGOLIAN", "PHAGS-PA")  # the joined scripts that run from left to right


@dataclass(frozen=True)
class Font:
    face: ImageFont.FreeTypeFont
    digest: str  # of the font's file and the way it is laid out


@lru_cache(maxsize=4096)
def find_font(text: str, preferred: str = FACES[0]) -> Font:
    """Return a font that has every character of the text, or raise `InputError` with what to install."""
    shaped = any(map(_needs_shaping, text))
    if shaped and not features.check("raqm"):
        raise InputError("Pillow cannot shape the script without FriBiDi: install it (libfribidi0 on Debian)")
    needed = {character for character in text if unicodedata.category(character) != "Cf"}  # joiners have no glyph
    missing = set(needed)
    for path in _candidates(preferred):
        if needed <= _characters(path):
            return _open(path, shaped)
        missing -= _characters(path)
    if not missing:
        raise InputError("the words mix scripts that no one font has: install a font with all of them")
    raise InputError(f"no font has {_name(min(missing))}: install one that does ({MOST_SCRIPTS})")


def _needs_shaping(character: str) -> bool:
    """Whether drawing one glyph after another, from left to right, would get it wrong."""
    return (
        unicodedata.bidirectional(character) in RIGHT_TO_LEFT
        or unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf")
        or unicodedata.name(character, "").startswith(JOINED)
    )


def _name(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()


def _candidates(preferred: str) -> Iterator[Path]:
    from matplotlib import get_data_path

    yield from (Path(get_data_path(), "fonts", "ttf", f"{face}.ttf") for face in (preferred, *FACES))
    yield from _system_fonts()


@cache
def _system_fonts() -> list[Path]:
    """The system's fonts in a fixed order, with those that are easiest to read first."""
    from matplotlib.font_manager import findSystemFonts

    def rank(path: Path) -> tuple[bool, ...]:
        name = path.stem.lower()
        hard = any(word in name for word in ("italic", "oblique", "thin", "light", "condensed"))
        return hard, "sans" not in name, not name.endswith("bold")

    return sorted(sorted(map(Path, findSystemFonts())), key=rank)


@cache
def _characters(path: Path) -> frozenset[str]:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(str(path))
    except (OSError, RuntimeError):
        return frozenset()
    # Last Resort claims every character, and draws a box for each.
    if not font.scalable or "lastresort" in font.family_name.replace(" ", "").lower():
        return frozenset()
    return frozenset(chr(code) for code, glyph in font.get_charmap().items() if glyph)


@cache
def _open(path: Path, shaped: bool) -> Font:
    # Only the basic layout is on every machine, so it is used wherever it will do.
    layout = ImageFont.Layout.RAQM if shaped else ImageFont.Layout.BASIC
    digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    return Font(ImageFont.truetype(path, EM, layout_engine=layout), f"{digest}-{layout.name}")
