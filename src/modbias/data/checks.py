"""Catching a question that refers to a picture which its item lacks."""

import re

from modbias.data.cells import LeftOut
from modbias.data.items import Item, Several

PLACEHOLDER = re.compile(r"<\|?(?:image|img|picture|video)[ _-]?(\d{0,4})\|?>", re.I)


def check_placeholders(item: Item) -> None:
    """Leave out a question that refers to more pictures than its item has."""
    if not item.question or item.pair_kind:
        return
    if not (marks := PLACEHOLDER.findall(" ".join([item.question, *(item.options or ())]))):
        return
    numbers = [int(mark) for mark in marks if mark]
    needed = max(marks.count(""), max(numbers, default=0) + (0 in numbers))
    if needed > (given := len(item.media.files) if isinstance(item.media, Several) else 1):
        raise LeftOut(
            f"the question refers to {needed} pictures, and the item has {given}; "
            "list them all as its media, or add --column more_media= if these are enough"
        )
