"""Choosing the items to use."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import astuple, dataclass, field
from functools import cache, partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from modbias.data.config import DataConfig
from modbias.data.dataset import Dataset
from modbias.data.items import Item, MediaFile, Skipped
from modbias.data.media.decoding import PART, UnreadableMedia, content_digest
from modbias.data.media.frames import MAX_SIDE, Media, MediaLoader, Shape
from modbias.data.media.spool import Spool
from modbias.data.media.transforms import MediaRef
from modbias.data.splits import group_by
from modbias.utils.errors import InputError
from modbias.utils.storage import Store, key, seeded
from modbias.utils.threads import map_ahead, worker_count

T = TypeVar("T")
Facts = tuple[str, Shape, str, int]  # a file's part of a `Sample`
ProgressFn = Callable[[Iterable[Any], int | None, str], Iterable[Any]]  # shows the progress of some steps


@dataclass(frozen=True, slots=True)
class Sample:
    """An item whose media could be read."""

    item: Item
    content: str  # identifies the file's bytes
    shape: Shape
    digest: str  # identifies the pixels that it gives
    cells: int = 1  # the frames in its grid
    spool: Spool | None = field(default=None, compare=False, repr=False)  # may hold its media, decoded

    @property
    def id(self) -> str:
        return self.item.id

    @property
    def label(self) -> str:
        return self.item.label

    @property
    def whole(self) -> str:
        """Identifies the file, which the parts of one video share."""
        return self.content.partition(PART)[0]

    @property
    def source(self) -> str:
        """Its group or, having none, its file. Samples of one source are not independent."""
        return f"group:{self.item.group}" if self.item.group else self.whole


def readable_samples(
    dataset: Dataset, config: DataConfig, store: Path, track: ProgressFn
) -> tuple[list[Sample], list[Skipped]]:
    """Draw up to `config.limit` readable items. Return them in the data's order, with all that was left out.

    `store` remembers each file, so that a known one is not decoded again.
    """
    media_loader, seed, limit = config.media_loader, config.seed, config.limit
    skipped, wanted = list(dataset.skipped), min(limit or len(dataset.items), len(dataset.items))
    namespace = key("facts", astuple(media_loader), [version(name) for name in ("modbias", "av", "pillow")])

    shuffled = sorted(dataset.items, key=lambda item: seeded(seed, "sample", item.id).random())

    def read(item: Item) -> Sample | None:
        if item.media not in found:
            found.update(_inspect([item.media], media_loader, seen, namespace, spool))
        if isinstance(facts := found[item.media], str):
            skipped.append(Skipped(item=item.id, reason=facts))
            return None
        content, shape, digest, cells = facts
        return Sample(item, content, shape, digest, cells, spool)

    # Decoders silence warnings, and threads that do so can leave them silenced.
    with closing(Store(store)) as seen, warnings.catch_warnings():
        # The items that are drawn if all can be read are checked together, and any that replace them one by one.
        likely = dataset.items if wanted == len(dataset.items) else islice(_draw(shuffled, seed, _same), wanted)
        files, spool = list(dict.fromkeys(item.media for item in likely)), Spool()
        found = dict(track(_inspect(files, media_loader, seen, namespace, spool), len(files), "Checking media"))
        samples = {sample.id: sample for sample in islice(_draw(shuffled, seed, read), wanted)}
    if not samples:
        raise InputError(
            f"No item of {dataset.path} can be used (item {skipped[0].item!r}: {skipped[0].reason}). "
            "Put that right, or give the folder that holds the media with --media-dir."
        )
    return [samples[item.id] for item in dataset.items if item.id in samples], skipped


def reload_media(sample: Sample, media_loader: MediaLoader) -> Media:
    if sample.spool and (kept := sample.spool.get(sample.content)):
        return kept
    if (media := media_loader.load(sample.item.media)).digest() != sample.digest:
        raise UnreadableMedia(f"{sample.item.media.name} changed during the run")
    return media


def media_ref(sample: Sample, media_loader: MediaLoader) -> MediaRef:
    return MediaRef(sample.digest, sample.shape, partial(reload_media, sample, media_loader))


def _inspect(
    files: list[MediaFile], media_loader: MediaLoader, seen: Store, namespace: str, spool: Spool
) -> Iterator[tuple[MediaFile, Facts | str]]:
    """Yield what each file holds, or why it cannot be read. Threads decode those that have not been `seen`."""
    of_video = cache(content_digest)

    def identify(file: MediaFile) -> str | UnreadableMedia:
        try:
            return content_digest(file, of_video)
        except UnreadableMedia as error:
            return error

    def decode(task: tuple[MediaFile, str | UnreadableMedia, Any]) -> tuple[str | UnreadableMedia, Any, bool]:
        file, content, known = task
        if known or isinstance(content, UnreadableMedia):
            return content, known, False
        try:
            media = media_loader.load(file)
        except UnreadableMedia as error:
            return error, None, False
        # A small picture is decoded as fast as it is read back.
        if media.shape.frames * media.cells > 1 or max(media.images[0].size) >= MAX_SIDE:
            spool.put(content, media)
        return content, {"shape": media.shape, "digest": media.digest(), "cells": media.cells}, True

    workers = worker_count()
    contents = zip(files, map_ahead(identify, files, 4 * workers, workers), strict=True)
    tasks = ((file, each, isinstance(each, str) and seen.get(namespace, each)) for file, each in contents)
    for file, (content, known, is_new) in zip(files, map_ahead(decode, tasks, 4 * workers, workers), strict=True):
        if isinstance(content, UnreadableMedia):
            yield file, str(content)
            continue
        if is_new:
            seen.put([(namespace, content, known)])
        yield file, (content, Shape(*known["shape"]), known["digest"], known["cells"])


def _same(item: Item) -> Item:
    return item


def _draw(shuffled: Sequence[Item], seed: int, read: Callable[[Item], T | None]) -> Iterator[T]:
    """Yield readable items in a seeded order that takes the labels in turn, so that any first n are spread evenly.

    The pairs of a conflict data set take their kinds in turn instead. Other items with their own question come at
    random: their labels are answers, and evening those out would change the mix of questions.
    """
    evenly = _in_turn([item for item in shuffled if not _is_drawn_at_random(item)], seed, read)
    # Each of the two kinds of item keeps its share of the data.
    yield from filter(None, (read(item) if _is_drawn_at_random(item) else next(evenly, None) for item in shuffled))


def _is_drawn_at_random(item: Item) -> bool:
    return bool(item.question and not item.pair_kind)


def _in_turn(items: Sequence[Item], seed: int, read: Callable[[Item], T | None]) -> Iterator[T]:
    """Take the labels in turn. The next item of its label replaces an unreadable one."""
    by_label = group_by(items, lambda x: f"{x.pair_kind} {x.conflict_difficulty}" if x.pair_kind else x.label)
    turns = deque(by_label[label] for label in sorted(by_label, key=lambda label: seeded(seed, "turn", label).random()))
    while turns:
        sample = read(turns[0].pop())
        if not turns[0]:
            turns.popleft()
        elif sample:
            turns.rotate(-1)
        if sample:
            yield sample
