"""Signs that a row is about more pictures than the one file that a model would be shown."""

import re
from collections.abc import Collection
from pathlib import PurePath

from modbias.data.cells import LeftOut
from modbias.data.items import Embedded, Item
from modbias.data.media.decoding import PICTURES, VIDEOS
from modbias.data.table import Row

KIND, TURN = r"(?:image|img|picture|photo|video|clip|frame|media|file)", r"(?:\d+|[a-d]|left|right|before|after)"
NUMBERED = re.compile(
    rf"{KIND}(?:_?(?:path|file|name))?_?{TURN}(?:_(?:path|file|name))?|(?:{TURN}|first|second|third|other)_{KIND}"
)
PLACEHOLDER = re.compile(r"<\|?(?:image|img|picture|video)[ _-]?(\d*)\|?>", re.I)


class MoreMedia:
    def __init__(self, unused: Collection[str]) -> None:
        self.columns = sorted(filter(NUMBERED.fullmatch, unused))

    def check(self, row: Row, item: Item) -> None:
        further = [name for name in self.columns if _is_other_media(row.get(name), item)]
        if further or _mentions_another(item):
            cause = f"{further[0]!r} holds more media" if further else "the question refers to a second picture"
            raise LeftOut(
                f"{cause}, and an item shows one file; join them into one, "
                "and add --column more_media= once that file is enough"
            )


def _is_other_media(value: object, item: Item) -> bool:
    if not isinstance(value, str):
        return isinstance(value, Embedded)
    path = PurePath(value.strip().replace("\\", "/"))
    return (
        path.suffix.lower() in PICTURES | VIDEOS and PurePath(str(item.media)).parts[-len(path.parts) :] != path.parts
    )


def _mentions_another(item: Item) -> bool:
    if not item.question or item.pair_kind:
        return False
    numbers = PLACEHOLDER.findall(" ".join([item.question, *(item.options or ())]))
    return numbers.count("") > 1 or len(set(numbers) - {""}) > 1 or not set(numbers) <= {"", "0", "1"}
