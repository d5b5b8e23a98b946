"""What a vision tower has computed, on disk."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save

from modbias.models.hf.chat import Inputs
from modbias.utils.environment import cache_folder
from modbias.utils.errors import InputError
from modbias.utils.storage import key, write_atomically

LIMIT, DEFAULT_GB = "MODBIAS_CACHE_GB", 5
KEPT_SHARE = 0.9  # of the limit, after room has been made


class FeatureCache:
    """Tensors on disk, in a file for each name. A damaged file counts as missing.

    Training needs all of its files until it ends, so none is ever deleted.
    """

    root = "sights"

    def __init__(self, *source: object) -> None:
        self.source, self.folder = source, cache_folder() / self.root / key(*source)

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"

    def get(self, name: str) -> Inputs | None:
        try:
            return load(self.path(name).read_bytes())
        except (OSError, SafetensorError):
            return None

    def __setitem__(self, name: str, tensors: Inputs) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path(name), save({n: each.contiguous() for n, each in tensors.items()}), contested=True)


class BoundedCache(FeatureCache):
    """A cache that an audit can do without. All models share one limit, and the least recently used files give way.

    Those of the present run never do: on data larger than the cache, each would be gone before the next run came to it.
    What training has stored from the same `source` is read too.
    """

    root = "features"

    def __init__(self, *source: object) -> None:
        super().__init__(*source)
        self.of_training, self.limit, self.opened = FeatureCache(*source), _limit(), time.time_ns()
        self.size: int | None = None  # counted at the first write
        self.is_full = False

    def get(self, name: str) -> Inputs | None:
        if (tensors := super().get(name)) is None:
            return self.of_training.get(name)
        with suppress(OSError):
            self._mark_used(name)
        return tensors

    def __setitem__(self, name: str, tensors: Inputs) -> None:
        needed = sum(each.nbytes for each in tensors.values())
        if self.is_full or needed > self.limit:
            return
        try:
            if self.size is None or self.size + needed > self.limit:
                self.size = self._make_room(needed)
            self.is_full = self.size + needed > self.limit
            if not self.is_full:
                super().__setitem__(name, tensors)
                self._mark_used(name)
                self.size += self.path(name).stat().st_size
        except OSError:  # a full or read-only disk
            self.is_full = True

    def _mark_used(self, name: str) -> None:
        os.utime(self.path(name), ns=(time.time_ns(),) * 2)  # a file system's own clock can lag

    def _make_room(self, needed: int) -> int:
        """Delete old files if `needed` more bytes would not fit, and return the size of the rest."""
        files = []
        for path in self.folder.parent.glob("*/*"):
            with suppress(FileNotFoundError):  # another process is making room too
                files.append(((found := path.stat()).st_mtime_ns, found.st_size, path))
        total = sum(size for _, size, _ in files)
        for used, size, path in sorted(files) if total + needed > self.limit else ():
            if used >= self.opened or total + needed <= KEPT_SHARE * self.limit:
                break
            path.unlink(missing_ok=True)
            total -= size
        return total


def _limit() -> float:
    given = os.environ.get(LIMIT) or DEFAULT_GB
    with suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return float(given) * 1e9
    raise InputError(f"{LIMIT} cannot be {given!r:.40}. Set it to a number of gigabytes, such as {DEFAULT_GB}.")
