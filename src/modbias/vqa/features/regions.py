"""Region features on disk: read a batch at a time, and cached once they are extracted or converted."""

import mmap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from modbias.utils.environment import cache_folder
from modbias.utils.stats import Singles
from modbias.utils.storage import Store, key

FEATURES, BOXES = "features.f32", "boxes.f32"
BYTES_PER_NUMBER = 4
PICTURES, TOTALS = "pictures", "shelf"  # namespaces, as the indexes on disk spell them


class FileMatrix(NamedTuple):
    """A matrix that lies whole in a file."""

    path: Path
    width: int
    dtype: str = "<f4"
    offset: int = 0

    def mapped(self, wanted: Iterable[tuple[int, int]] = ()) -> NDArray[np.generic]:
        """Memory-map the matrix, anew for each batch: a lasting mapping's pages would pile up in memory.

        The disk is asked for the `wanted` starts and counts at once. Otherwise it reads megabytes around each.
        """
        with self.path.open("rb") as file:
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        row_bytes = self.width * np.dtype(self.dtype).itemsize
        for start, count in wanted if hasattr(mmap, "MADV_WILLNEED") else ():  # Windows takes no advice
            page, within = divmod(self.offset + start * row_bytes, mmap.PAGESIZE)
            mapping.madvise(mmap.MADV_WILLNEED, page * mmap.PAGESIZE, within + count * row_bytes)
        rows = (len(mapping) - self.offset) // row_bytes
        return np.frombuffer(mapping, self.dtype, rows * self.width, self.offset).reshape(rows, self.width)


class Regions(NamedTuple):
    """Where one picture's regions are."""

    rows: FileMatrix
    start: int
    boxes: Singles  # a row per region: left, top, right and bottom, as fractions of the picture


def gather(pictures: Sequence[Regions]) -> tuple[Singles, Singles, NDArray[np.bool_]]:
    """Read a batch's features and boxes, padded to the most regions, with a mask of the real ones."""
    counts = np.array([len(picture.boxes) for picture in pictures])
    features = np.empty((len(pictures), counts.max(), pictures[0].rows.width), np.float32)
    boxes = np.zeros((*features.shape[:2], 4), np.float32)
    matrices = {
        rows: rows.mapped((each.start, len(each.boxes)) for each in pictures if each.rows == rows)
        for rows in {picture.rows for picture in pictures}
    }
    for place, (picture, count) in enumerate(zip(pictures, counts, strict=True)):
        features[place, :count] = matrices[picture.rows][picture.start : picture.start + count]
        features[place, count:], boxes[place, :count] = 0, picture.boxes
    return features, boxes, np.arange(counts.max()) < counts[:, None]


class RegionCache:
    """Pictures' regions by name. It only grows, so a run can read it while another adds to it."""

    def __init__(self, folder: Path, index: Store) -> None:
        self.folder, self.index = folder, index

    def __contains__(self, name: str) -> bool:
        return self.index.get(PICTURES, name) is not None

    @property
    def is_complete(self) -> bool:
        return bool(self.index.get(TOTALS, "complete"))

    def complete(self) -> None:
        """Record that the source has no more pictures."""
        self.index.put([(TOTALS, "complete", True)])

    def add(self, name: str, features: Singles, boxes: Singles) -> None:
        start = self.index.get(TOTALS, "rows") or 0
        for file, values in ((FEATURES, features), (BOXES, boxes)):
            with (self.folder / file).open("ab") as out:
                out.truncate(start * values.shape[1] * BYTES_PER_NUMBER)  # what a killed run left half written
                out.write(values.astype("<f4").tobytes())
        sizes = [(TOTALS, "rows", start + len(boxes)), (TOTALS, "width", features.shape[1])]
        self.index.put([(PICTURES, name, [start, len(boxes)]), *sizes])

    def regions(self, names: Iterable[str]) -> dict[str, Regions]:
        """Return the regions of those pictures that it has."""
        if not (places := {name: place for name in names if (place := self.index.get(PICTURES, name))}):
            return {}
        rows = FileMatrix(self.folder / FEATURES, self.index.get(TOTALS, "width"))
        boxes = FileMatrix(self.folder / BOXES, 4).mapped()
        return {
            name: Regions(rows, start, np.array(boxes[start : start + count], np.float32))
            for name, (start, count) in places.items()
        }


@contextmanager
def open_cache(*source: object) -> Iterator[RegionCache]:
    """Open the cache for one source of features. Other processes wait their turn."""
    folder = cache_folder() / "features" / key(*source)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"), closing(Store(folder / "index.sqlite")) as index:
        yield RegionCache(folder, index)
