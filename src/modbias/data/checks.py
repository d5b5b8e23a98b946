"""Catching rows that an item would misrepresent: a missing picture or inline options."""

import re
from collections.abc import Collection

from modbias.data.cells import LeftOut
from modbias.data.items import Item, Several
from modbias.data.options import lists_options

PLACEHOLDER = re.compile(r"<\|?(?:image|img|picture|video)[ _-]?(\d{0,4})\|?>", re.I)


class RowChecks:
    """The checks for one table. Each is waived by naming it in --column, as in `--column more_media=`."""

    def __init__(self, waived: Collection[str]) -> None:
        self.waived = waived

    def check(self, item: Item) -> None:
        """Raise `LeftOut` to skip the row, or `ValueError` to refuse it."""
        if "more_media" not in self.waived:
            _check_placeholders(item)
        is_checked = "inline_options" not in self.waived and not item.pair_kind
        if is_checked and item.question and lists_options(item.question, item.options or [item.label]):
            raise ValueError(
                "the question lists its own options, which would be lettered a second time. Take them out of it and "
                "give them as 'options', or add --column inline_options= if its letters mean something else"
            )


def _check_placeholders(item: Item) -> None:
    """Leave out a question that refers to more pictures than its item has."""
    if not item.question or item.pair_kind:
        return
    marks = PLACEHOLDER.findall(" ".join([item.question, *(item.options or ())]))
    numbers = [int(mark) for mark in marks if mark]
    needed = max(marks.count(""), max(numbers, default=0) + (0 in numbers))
    if needed > (given := len(item.media.files) if isinstance(item.media, Several) else 1):
        raise LeftOut(
            f"the question refers to {needed} pictures, and the item has {given}; "
            "list them all as its media, or add --column more_media= if these are enough"
        )
