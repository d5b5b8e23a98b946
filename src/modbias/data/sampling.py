"""Choosing the items to use."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import astuple, dataclass
from functools import lru_cache
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from modbias.data.dataset import Dataset
from modbias.data.decoding import UnreadableMedia, content_digest
from modbias.data.items import Item, MediaFile, Skipped
from modbias.data.media import Media, Shape, Viewer
from modbias.errors import InputError
from modbias.storage import Store, key, seeded

Watch = Callable[[Iterable[Any], int | None, str], Iterable[Any]]  # shows the progress of some steps


@dataclass(frozen=True, slots=True)
class Sample:
    """An item whose media could be read."""

    item: Item
    content: str  # identifies the file's bytes
    shape: Shape
    digest: str  # identifies the pixels that it gives
    cells: int = 1  # the frames in its grid

    @property
    def id(self) -> str:
        return self.item.id

    @property
    def label(self) -> str:
        return self.item.label

    @property
    def source(self) -> str:
        """Samples of one source are not independent: they share a group or, having none, their media."""
        return f"group:{self.item.group}" if self.item.group else self.content


def readable_samples(
    dataset: Dataset, viewer: Viewer, seed: int, limit: int | None, store: Path, watch: Watch
) -> tuple[list[Sample], list[Skipped]]:
    """In the data's order, with all that was left out. `store` keeps what is known of each file."""
    skipped, wanted = list(dataset.skipped), min(limit or len(dataset.items), len(dataset.items))
    with closing(Store(store)) as seen:
        drawn = islice(draw_samples(dataset.items, viewer, seed, skipped, seen), wanted)
        samples = {sample.id: sample for sample in watch(drawn, wanted, "Checking media")}
    if not samples:
        raise InputError(
            f"No item of {dataset.path} can be used (item {skipped[0].item!r}: {skipped[0].reason}). "
            "Each needs a label and a readable media path, absolute or relative to the manifest or to --media-dir."
        )
    return [samples[item.id] for item in dataset.items if item.id in samples], skipped


def show_again(sample: Sample, viewer: Viewer) -> Media:
    if (media := viewer.show(sample.item.media)).digest() != sample.digest:
        raise UnreadableMedia(f"{sample.item.media.name} changed during the run")
    return media


def draw_samples(
    items: Sequence[Item], viewer: Viewer, seed: int, skipped: list[Skipped], seen: Store
) -> Iterator[Sample]:
    """Readable items in a seeded order that takes the labels in turn, so that any first n are spread evenly.

    The pairs of a conflict data set take their kinds in turn instead.
    An unreadable item goes to `skipped`, and the next one of its label takes its turn.
    A file that `seen` knows is not decoded again.
    """
    shelf = key("facts", astuple(viewer), [version(name) for name in ("modbias", "av", "pillow")])

    @lru_cache(maxsize=4096)
    def inspect(file: MediaFile) -> tuple[str, Shape, str, int]:
        content = content_digest(file)
        if (known := seen.get(shelf, content)) is None:
            media = viewer.show(file)
            known = {"shape": media.shape, "digest": media.digest(), "cells": media.cells}
            seen.put([(shelf, content, known)])
        return content, Shape(*known["shape"]), known["digest"], known["cells"]

    by_label: dict[str, list[Item]] = defaultdict(list)
    for item in sorted(items, key=lambda item: seeded(seed, "sample", item.id).random()):
        by_label[f"{item.pair_kind} {item.conflict_difficulty}" if item.pair_kind else item.label].append(item)
    turns = deque(by_label[label] for label in sorted(by_label, key=lambda label: seeded(seed, "turn", label).random()))
    while turns:
        item = turns[0].pop()
        try:
            sample = Sample(item, *inspect(item.media))
        except UnreadableMedia as error:
            skipped.append(Skipped(item=item.id, reason=str(error)))
            sample = None
        if not turns[0]:
            turns.popleft()
        elif sample:
            turns.rotate(-1)
        if sample:
            yield sample
