"""What the tests of conflict data share."""

from pathlib import Path

from modbias.data.items import Item
from modbias.data.media.frames import Shape
from modbias.data.sampling import Sample
from tests.colours import read, read_rows

SPLITS = ("train", "validation", "test")


def rows_of(result, splits=None):
    return [row for split in splits or result.record.splits for row in read_rows(result.folder / f"{split}.jsonl")]


def reads(media, prompt):
    return (colour := read(media, prompt)) in prompt.options and colour


def sample(number, label="a", digest=None, **fields):
    item = Item(id=str(number), media=Path("x"), label=label, **fields)
    return Sample(item, digest or str(number), Shape(1, 1, 1), f"pixels {digest or number}")
