"""The photos that questions ask about, the objects that are marked on them, and attention drawn on them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from modbias.data.benchmarks.files import walk
from modbias.data.cells import Unreachable, as_path
from modbias.data.formats.json_files import lines_table, load, only
from modbias.data.media.decoding import PICTURES
from modbias.utils.errors import InputError
from modbias.vqa.data.records import as_id, image_id

INDEX = "images.jsonl"
NOT_PHOTOS = {".h5", ".hdf"}  # Pillow registers these
DIMMEST = 0.25
OUTLINE = (255, 60, 40)


class ObjectBox(NamedTuple):
    name: str
    box: tuple[float, ...]  # left, top, right and bottom, as fractions of the photo


def find_photos(places: Sequence[Path]) -> dict[str, list[Path]]:
    """Find each image's files: the one that images.jsonl names, or those named after its id. An earlier place wins."""
    photos: dict[str, list[Path]] = {}
    for place in places:
        named = defaultdict(list)
        for path in walk(place, PICTURES - NOT_PHOTOS):
            for name in (image_id(path.stem), path.name):
                named[name].append(path)
        listed = {name: [file] for name, file, _ in _index(place) if file and file.is_file()}
        photos = named | listed | photos
    return dict(photos)


def find_objects(places: Sequence[Path]) -> dict[str, list[ObjectBox]]:
    """Find each image's objects, in images.jsonl or else in COCO's instances files."""
    for place in places:
        objects = {name: found for name, _, found in _index(place) if found}
        if not objects:
            for path in (path for path in walk(place, {".json"}) if path.name.startswith("instances_")):
                objects |= _instances(path)
        if objects:
            return objects
    return {}


def _index(place: Path) -> Iterator[tuple[str, Path | None, list[ObjectBox]]]:
    if (path := place / INDEX).is_file():
        for line, row in lines_table(path).rows():
            try:
                file = as_path(row["file"], place.absolute()) if row.get("file") else None
                yield image_id(as_id(row["image_id"])), file, list(map(_object_box, row.get("objects") or []))
            except (KeyError, TypeError, ValueError, AttributeError, Unreachable):
                raise InputError(
                    f"{path}, {line} does not describe an image. Give its image_id, its file on this machine, "
                    "and any objects, each with a category and a box of left, top, right and bottom from 0 to 1."
                ) from None


def _object_box(record: Any) -> ObjectBox:
    left, top, right, bottom = box = tuple(map(float, record["box"]))
    if not (-0.01 <= left <= right <= 1.01 and -0.01 <= top <= bottom <= 1.01):
        raise ValueError
    return ObjectBox(record["category"].strip().lower(), box)


def _instances(path: Path) -> dict[str, list[ObjectBox]]:
    fields = ("images", "annotations", "categories", "id", "image_id", "category_id", "name", "bbox", "width", "height")
    document, objects = load(path, only(*fields)), defaultdict(list)
    try:
        names = {category["id"]: category["name"].lower() for category in document["categories"]}
        sizes = {image["id"]: (float(image["width"]), float(image["height"])) for image in document["images"]}
        for mark in document["annotations"]:
            left, top, width, height = map(float, mark["bbox"])
            across, down = sizes[mark["image_id"]]
            box = left / across, top / down, (left + width) / across, (top + height) / down
            objects[image_id(mark["image_id"])].append(ObjectBox(names[mark["category_id"]], box))
    except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError):
        raise InputError(f"{path} is not one of COCO's instances files. Download it again, or move it away.") from None
    return objects


def draw_attention(photo: Image.Image, boxes: ArrayLike, attention: ArrayLike) -> Image.Image:
    """Light each region in proportion to its attention, and outline the strongest."""
    corners, weights = (np.clip(boxes, 0, 1) * np.tile(photo.size, 2)).round().astype(int), np.asarray(attention)
    light = np.zeros((photo.height, photo.width, 1))
    for (left, top, right, bottom), weight in zip(corners, weights, strict=True):
        light[top:bottom, left:right] += weight
    light = DIMMEST + (1 - DIMMEST) * light / (light.max() or 1)
    drawn = Image.fromarray((np.asarray(photo) * light).astype(np.uint8))
    strongest = corners[weights.argmax()].reshape(2, 2)
    ImageDraw.Draw(drawn).rectangle(np.sort(strongest, axis=0).flatten().tolist(), outline=OUTLINE, width=2)
    return drawn
