"""Every image's features, from files or by encoding photos. What is missing is named before any work starts."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from PIL import Image

from modbias.data.benchmarks.files import walk
from modbias.data.media.decoding import UnreadableMedia, content_digest, read_photo
from modbias.data.media.frames import MAX_SIDE
from modbias.data.sampling import ProgressFn
from modbias.utils.errors import InputError
from modbias.utils.stats import Singles
from modbias.utils.storage import key
from modbias.vqa.config import PIXELS
from modbias.vqa.features import bottom_up
from modbias.vqa.features.regions import Regions, open_cache

SIDE = 6
GRID = np.divide([(x, y, x + 1, y + 1) for y, x in product(range(SIDE), repeat=2)], SIDE).astype(np.float32)
PHOTOS_AT_ONCE = 8


class PhotoEncoder(Protocol):
    name: str
    revision: str

    def encode(self, photos: Sequence[Image.Image]) -> Singles:
        """Return features as photos × regions × size, with the regions of `GRID`."""


class Pixels:
    """Each region's own pixels, shrunk, with white as 0. It serves for drawings, and needs no weights."""

    name, revision, cell = PIXELS, "pixels-1", 8

    def encode(self, photos: Sequence[Image.Image]) -> Singles:
        sheets = np.array([photo.resize((SIDE * self.cell,) * 2, Image.Resampling.BOX) for photo in photos])
        cells = sheets.reshape(len(photos), SIDE, self.cell, SIDE, self.cell, 3).swapaxes(2, 3)
        return (1 - cells.reshape(len(photos), SIDE**2, -1) / 255).astype(np.float32)


def choose_encoder(name: str, device: torch.device, revision: str | None = None) -> PhotoEncoder:
    if name == Pixels.name:
        return Pixels()
    from modbias.vqa.features.siglip import Siglip

    return Siglip(name, device, SIDE, revision)


@dataclass(frozen=True)
class Features:
    regions: Mapping[str, Regions]  # by image
    fingerprint: str
    vision: str | None = None
    vision_revision: str | None = None

    @property
    def size(self) -> int:
        return next(iter(self.regions.values())).rows.width

    @cached_property
    def has_boxes(self) -> bool:
        return all(each.boxes.any() for each in self.regions.values())


def feature_files(places: Sequence[Path]) -> list[Path]:
    """List the feature files among these paths, and in those that are folders."""
    files: list[Path] = []
    for place in places:
        if place.is_dir():
            files += filter(bottom_up.holds_features, walk(place, bottom_up.SUFFIXES))
        elif place.is_file() and place.suffix.lower() in bottom_up.SUFFIXES:
            files.append(place)
    return files


def from_files(files: Sequence[Path], images: Collection[str], track: ProgressFn) -> Features:
    regions: dict[str, Regions] = {}
    stamps = []
    for path in sorted(files, key=_cost):
        wanted = set(images) - regions.keys()
        if wanted and (found := bottom_up.read_features(path, wanted, track)):
            regions |= found
            stamps.append((bottom_up.stamp(path), {name: each.start for name, each in found.items()}))
    _check_all_found(images, regions, f"features in {', '.join(path.name for path in files):.200}", "--features")
    if len(sizes := sorted({each.rows.width for each in regions.values()})) > 1:
        raise InputError(f"The feature files differ in size ({sizes[0]} and {sizes[1]}). Give --features of one kind.")
    return Features(regions, key(stamps))


def from_photos(
    photos: Mapping[str, list[Path]], images: Collection[str], encoder: PhotoEncoder, track: ProgressFn
) -> Features:
    """Encode the images' photos. They are cached by their bytes, so every split of them shares the work."""
    _check_all_found(images, photos, "photo", "--media-dir, or bottom-up features with --features")
    try:
        digests = {name: _digest(name, photos[name]) for name in track(images, len(images), "Finding photos")}
        with open_cache("photos", encoder.revision, SIDE) as cache:
            new = list({digest: photos[name][0] for name, digest in digests.items() if digest not in cache}.items())
            for _, file in track(new, len(new), "Checking photos"):
                read_photo(file, MAX_SIDE)
            for start in track(range(len(new)), len(new), "Extracting features"):
                if start % PHOTOS_AT_ONCE == 0:
                    batch = dict(new[start : start + PHOTOS_AT_ONCE])
                    encoded = encoder.encode([read_photo(file, MAX_SIDE) for file in batch.values()])
                    for digest, features in zip(batch, encoded, strict=True):
                        cache.add(digest, features, GRID)
            kept = cache.regions(digests.values())
    except UnreadableMedia as error:
        raise InputError(f"Cannot read {error}. Replace the photo, or remove its questions.") from None
    regions = {name: kept[digest] for name, digest in digests.items()}
    return Features(regions, key(encoder.revision, digests), encoder.name, encoder.revision)


def _cost(path: Path) -> tuple[bool, bool]:
    """Put COCO's unannotated test photos and TSV last: each is read only if images are missing."""
    return bool(re.search(r"test20\d\d", f"{path.parent.name}/{path.name}")), path.suffix.lower() == ".tsv"


def _digest(image: str, files: Sequence[Path]) -> str:
    digest = content_digest(files[0])
    if rivals := [file for file in files[1:] if content_digest(file) != digest]:
        raise InputError(f"Image {image} could be {files[0]} or {rivals[0]}. Remove one, or choose with --media-dir.")
    return digest


def _check_all_found(images: Collection[str], found: Collection[str], what: str, option: str) -> None:
    if missing := [name for name in images if name not in found]:
        raise InputError(
            f"{len(missing):,} of {len(images):,} images have no {what}, such as {', '.join(missing[:5]):.200}. "
            f"Give them with {option}."
        )
