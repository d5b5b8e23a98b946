"""Labels that are written as 0 and 1: in a column for each class, or for no and yes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from modbias.data.items import Item
from modbias.data.labels import folder_labels
from modbias.data.parts import first_rows
from modbias.data.proposals import CAPTIONS, LABEL_LIKE
from modbias.data.table import RawRow, RawRows, RawTable

ROBOFLOW, NO_CLASS = "_classes.csv", "unlabeled"
DESCRIBING = ("question", "captions", *CAPTIONS)
WORDS = {"0": "no", "1": "yes"}
NUMBER = re.compile(r"-?[\d.]+")
POLAR = re.compile(r"(?:^|[.,:] |\n)(?:is|are|was|were|do|does|did|has|have|can|could|will|would|should)\b", re.I)
OPEN = re.compile(r"\b(?:how|what|which|count|or(?! not?\b| [01]\b))\b", re.I)
DIGIT = re.compile(r"\b[01]\b")


def one_hot_table(table: RawTable, renamed: Mapping[str, str]) -> RawTable:
    """If a table has a column of 0 and 1 for each class, and no label, make one of those."""
    first = list(filter(None, first_rows(lambda: table)))
    names = dict.fromkeys(name for row in first for name in row)
    is_export = table.path.name == ROBOFLOW
    is_described = any(LABEL_LIKE.fullmatch(name) or name in DESCRIBING for name in (*names, *renamed))
    if any(field.startswith("label") for field in renamed) or (is_described and not is_export):
        return table

    def mostly(holds: Iterable[bool]) -> bool:
        return 4 * sum(holds) > 3 * len(first)

    classes = [name for name in names if mostly(_bit(row.get(name)) in WORDS for row in first)]
    words = folder_labels(name for name in classes if name != NO_CLASS)

    def labels(row: RawRow) -> list[str]:
        return [word for name, word in words.items() if _bit(row.get(name)) == "1"]

    # In other files they may be flags, such as `blurred` and `indoors`.
    varies = (labels(row) != labels(first[0]) for _, row in table.rows() if row)
    if len(classes) < 2 or not (is_export or (mostly(len(labels(row)) == 1 for row in first) and any(varies))):
        return table

    def rows() -> RawRows:
        for place, row in table.rows():
            yield place, row and {name: row[name] for name in row if name not in words} | {"label": labels(row)}

    return replace(table, rows=rows).noting("Took the column that holds 1 as the label. --column label= goes without.")


def spell_out_yes_and_no(items: list[Item]) -> bool:
    """Read 0 as no and 1 as yes, if those are the only numbers that answer such questions. Tell whether any was."""
    coded = {
        index: item
        for index, item in enumerate(items)
        if item.question and not (item.options or item.pair_kind) and NUMBER.fullmatch(item.label)
        if POLAR.search(item.question) and not OPEN.search(item.question)
    }
    if not all(_bit(item.label) in WORDS for item in coded.values()):
        return False
    for index, item in coded.items():
        # A question that names both digits may give them a meaning of its own.
        names = dict(zip(WORDS, WORDS, strict=True)) if set(DIGIT.findall(str(item.question))) == set(WORDS) else WORDS
        rival = names.get(_bit(item.conflict_label), item.conflict_label)
        own = None if names is WORDS or rival not in (None, *names) else tuple(names)
        items[index] = item.model_copy(
            update={"label": names[_bit(item.label)], "conflict_label": rival, "options": own}
        )
    return any(items[index].label not in WORDS for index in coded)


def _bit(cell: object) -> str:
    return str(cell).strip().removesuffix(".0")
