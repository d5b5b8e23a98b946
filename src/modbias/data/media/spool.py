"""Decoded media on disk, so that a file need not be decoded again when a model comes to it."""

import os
import pickle
import shutil
import tempfile
import weakref
from contextlib import suppress
from threading import Lock

from modbias.data.media.frames import Media

MOST_BYTES = 2**30
SHARE_OF_FREE_SPACE = 0.1


class Spool:
    """Keeps media until it is full, in a temporary file that has no name and goes with it. Threads may share it."""

    def __init__(self) -> None:
        self._places: dict[str, tuple[int, int]] = {}
        self._lock, self._room = Lock(), 0.0
        with suppress(OSError):
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._room = min(MOST_BYTES, SHARE_OF_FREE_SPACE * shutil.disk_usage(tempfile.gettempdir()).free)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Spool, ()  # another process decodes for itself

    def put(self, name: str, media: Media) -> None:
        if self._room <= 0:
            return
        content = pickle.dumps(media)
        with self._lock, suppress(OSError):
            self._room -= len(content)
            start = self._file.seek(0, os.SEEK_END)
            if self._room >= 0 and self._file.write(content) == len(content):
                self._places[name] = start, len(content)

    def get(self, name: str) -> Media | None:
        if name not in self._places:
            return None
        start, size = self._places[name]
        with self._lock:
            self._file.seek(start)
            content = self._file.read(size)
        media: Media = pickle.loads(content)
        return media
