"""Features that were extracted or converted once, kept where they can be memory-mapped."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock

from modbias.utils.environment import cache_folder
from modbias.utils.stats import Singles
from modbias.utils.storage import Store, key
from modbias.vqa.features.regions import Regions, Rows

FEATURES, BOXES = "features.f32", "boxes.f32"
BYTES_PER_NUMBER = 4


class Shelf:
    """Pictures' regions by name. It only grows, so a run can read it while another adds to it."""

    def __init__(self, folder: Path, index: Store) -> None:
        self.folder, self.index = folder, index

    def __contains__(self, name: str) -> bool:
        return self.index.get("pictures", name) is not None

    @property
    def is_complete(self) -> bool:
        return bool(self.index.get("shelf", "complete"))

    def complete(self) -> None:
        """Record that the source has no more pictures."""
        self.index.put([("shelf", "complete", True)])

    def add(self, name: str, features: Singles, boxes: Singles) -> None:
        start = self.index.get("shelf", "rows") or 0
        for file, values in ((FEATURES, features), (BOXES, boxes)):
            with (self.folder / file).open("ab") as out:
                out.truncate(start * values.shape[1] * BYTES_PER_NUMBER)  # what a killed run left half written
                out.write(values.astype("<f4").tobytes())
        sizes = [("shelf", "rows", start + len(boxes)), ("shelf", "width", features.shape[1])]
        self.index.put([("pictures", name, [start, len(boxes)]), *sizes])

    def regions(self, names: Iterable[str]) -> dict[str, Regions]:
        """Of those pictures that it has."""
        if not (places := {name: place for name in names if (place := self.index.get("pictures", name))}):
            return {}
        rows, boxes = (
            Rows(self.folder / FEATURES, self.index.get("shelf", "width")),
            Rows(self.folder / BOXES, 4).mapped(),
        )
        return {
            name: Regions(rows, start, np.array(boxes[start : start + count], np.float32))
            for name, (start, count) in places.items()
        }


@contextmanager
def open_shelf(*source: object) -> Iterator[Shelf]:
    """The shelf for one source of features. Other processes wait their turn."""
    folder = cache_folder() / "features" / key(*source)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"), closing(Store(folder / "index.sqlite")) as index:
        yield Shelf(folder, index)
