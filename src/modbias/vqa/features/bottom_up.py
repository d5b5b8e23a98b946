"""Bottom-up features as published: TSV in two layouts, and HDF5 in two."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from modbias.data.sampling import ProgressFn
from modbias.utils.errors import InputError, first_line
from modbias.utils.stats import Singles
from modbias.utils.storage import key
from modbias.vqa.data.pickles import read_mapping
from modbias.vqa.data.records import as_id, image_id
from modbias.vqa.features.regions import FileMatrix, Regions, open_cache

Picture = tuple[str, Singles, Singles]  # its id, features and boxes

SUFFIXES = {".tsv", ".h5", ".hdf5"}
MAX_LINE = 64 * 2**20
MAX_REGIONS = 600
SAMPLE = 2**20
# By the number of columns: where the width and the height are. Every layout ends in a count, boxes and features.
SIZE_COLUMNS = {6: (1, 2), 10: (2, 1)}
ID_MAPS = ("_imgid2idx.pkl", "_imgid2img.pkl", "_imgid2idx.json")


def holds_features(path: Path) -> bool:
    """Tell bottom-up features from other TSV and HDF5 files that lie beside the questions."""
    if path.suffix.lower() != ".tsv":
        with suppress(OSError), h5py.File(path) as file:
            return "image_features" in file or "features" in file
        return True  # so that a download that was cut short is named, not passed over
    with path.open("rb") as file:
        return bool(re.search(rb"\t[0-9]+\t(b')?[A-Za-z0-9+/=]{20,}'?\t", file.read(SAMPLE)))


def stamp(path: Path) -> str:
    """Fingerprint a file by its size and its two ends, since all of it would take minutes to read."""
    with path.open("rb") as file:
        head, size = file.read(SAMPLE), file.seek(0, 2)
        file.seek(max(0, size - SAMPLE))
        return key(size, head, file.read())


def read_features(path: Path, wanted: set[str], track: ProgressFn) -> dict[str, Regions]:
    """Find the wanted images' regions. A file that cannot be memory-mapped is converted into the cache, once."""
    if path.suffix.lower() == ".tsv":
        return _converted(path, _tsv_pictures(path), wanted, track)
    try:
        with h5py.File(path) as file:
            return _hdf5_regions(path, file, wanted, track)
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise InputError(
            f"{path} is not a whole HDF5 file of bottom-up features ({first_line(error):.100}). "
            "It needs image_features, or D-VQA's features, with one row for each image."
        ) from None


def _converted(
    path: Path, pictures: Iterator[Picture], wanted: set[str], track: ProgressFn, ids: object = None
) -> dict[str, Regions]:
    with open_cache(path.stat().st_mtime_ns, stamp(path), ids) as cache:
        if not cache.is_complete:
            for name, features, boxes in track(pictures, None, f"Converting {path.name}"):
                if name not in cache:
                    cache.add(name, features, boxes)
            cache.complete()
        return cache.regions(wanted)


def _tsv_pictures(path: Path) -> Iterator[Picture]:
    width = None
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), b""), start=1):
            cells = [cell.strip(b' "') for cell in line.removeprefix(b"\xef\xbb\xbf").strip().split(b"\t")]
            if not line.strip() or b"features" in cells[-1:]:
                continue
            try:
                name, features, boxes = _tsv_picture(cells)
                width = width or features.shape[1]
                if features.shape[1] != width:
                    raise ValueError(f"its regions have {features.shape[1]} numbers, and earlier ones {width}")
            except ValueError as error:
                raise InputError(
                    f"{path}, line {number} is not a row of bottom-up features ({first_line(error):.100}). "
                    "The file may be cut short: download or unpack it again."
                ) from None
            yield name, features, boxes


def _tsv_picture(cells: list[bytes]) -> Picture:
    if len(cells) not in SIZE_COLUMNS:
        raise ValueError(f"it has {len(cells)} columns, not 6 or 10")
    count, size = int(cells[-3]), [float(cells[column]) for column in SIZE_COLUMNS[len(cells)]]
    # Python 3's csv module writes bytes as b'...'.
    boxes, features = (np.frombuffer(base64.b64decode(cell.removeprefix(b"b'")), "<f4") for cell in cells[-2:])
    if min(count, len(features), *size) <= 0 or not (np.isfinite(features).all() and np.isfinite(boxes).all()):
        raise ValueError("it has no regions, no size, or numbers that are not finite")
    fractions = (boxes.reshape(count, 4) / np.tile(size, 2)).astype(np.float32)
    return image_id(cells[0].decode()), features.reshape(count, -1), fractions


def _hdf5_regions(path: Path, file: Any, wanted: set[str], track: ProgressFn) -> dict[str, Regions]:
    features = file["image_features" if "image_features" in file else "features"]
    images, count, width = features.shape
    is_transposed = "boxes" in file and file["boxes"].shape[1:] == (4, width)  # D-VQA's
    if count > MAX_REGIONS and not is_transposed:
        raise InputError(f"{path} has {count:,} regions an image. Save its features as images × regions × size.")
    rows = _rows_by_id(path, file)
    if not all(0 <= row < images for row in rows.values()):
        raise InputError(f"The ids of {path} name rows that it lacks. Use the id map that was made with it.")
    if is_transposed or (offset := features.id.get_offset()) is None:  # it cannot be mapped as it lies
        pictures = (
            (name, features[row].T if is_transposed else features[row], _hdf5_boxes(file, row, count, is_transposed))
            for name, row in sorted(rows.items(), key=lambda entry: entry[1])
        )
        return _converted(path, pictures, wanted, track, rows)
    matrix = FileMatrix(path, width, features.dtype.str, offset)
    found = {name: rows[name] for name in wanted & rows.keys()}
    return {name: Regions(matrix, row * count, _hdf5_boxes(file, row, count)) for name, row in found.items()}


def _rows_by_id(path: Path, file: Any) -> dict[str, int]:
    if "ids" in file:
        ids = (name.decode() if isinstance(name, bytes) else str(name) for name in file["ids"][:].tolist())
        return {image_id(as_id(name)): row for row, name in enumerate(ids)}
    for ending in ID_MAPS:
        if (beside := path.with_name(path.stem + ending)).is_file():
            return {image_id(name): int(row) for name, row in read_mapping(beside).items()}
    raise InputError(f"{path} does not say which image each row is. Put {path.stem}{ID_MAPS[0]} beside it.")


def _hdf5_boxes(file: Any, row: int, count: int, is_transposed: bool = False) -> Singles:
    """Read one image's boxes as fractions of it. They are all 0 where the file has none."""
    if "spatial_features" in file:
        return np.array(file["spatial_features"][row][:, :4], np.float32)
    if (name := next((name for name in ("boxes", "image_bb") if name in file), None)) is None:
        return np.zeros((count, 4), np.float32)
    pixels = file[name][row].T if is_transposed else file[name][row]
    # A detector's boxes nearly always reach the picture's edges.
    size = [file["widths"][row], file["heights"][row]] if "widths" in file else pixels[:, 2:].max(0).clip(1)
    return np.array(pixels / np.tile(size, 2), np.float32)
