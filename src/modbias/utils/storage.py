"""The one cache key, the seeded randomness that is derived from keys, and files that survive a kill."""

import hashlib
import json
import random
import sqlite3
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from uuid import uuid4

# Made once, since json.dumps makes an encoder for each call that has options.
_KEY_ENCODER = json.JSONEncoder(sort_keys=True, default=lambda data: hashlib.sha256(data).hexdigest())
_VALUE_ENCODER = json.JSONEncoder(default=str)


def key(*parts: object) -> str:
    """Return a digest of JSON values and bytes that is the same in every process."""
    text = _KEY_ENCODER.encode(parts)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seeded(*parts: object) -> random.Random:
    """Return a generator of its own for each purpose, so that one draw never shifts another."""
    return random.Random(key(*parts))


def write_atomically(path: Path, content: str | bytes, *, contested: bool = False) -> None:
    """Write a file whole or not at all. It is `contested` if another process may write it at the same moment."""
    draft = path.with_name(f".writing-{uuid4() if contested else path.name}")
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.replace(path)


class Store:
    """JSON values on disk, by namespace (the column `shelf`) and name.

    A write survives a kill whole, or not at all. A damaged value counts as absent.
    """

    def __init__(self, path: Path) -> None:
        self.database = sqlite3.connect(path)
        # With an exclusive lock the log needs no shared memory, which network drives lack.
        self.database.executescript("""
            PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS entries (shelf, name, value, PRIMARY KEY (shelf, name)) WITHOUT ROWID;
        """)

    def get(self, namespace: str, name: str) -> Any:
        query = "SELECT CAST(value AS BLOB) FROM entries WHERE shelf = ? AND name = ?"
        (stored,) = self.database.execute(query, (namespace, name)).fetchone() or [None]
        value = (stored or b"").partition(b" ")[2]
        return json.loads(value.decode()) if value and stored == _with_checksum(value) else None

    def holds(self, namespace: str) -> bool:
        return bool(self.database.execute("SELECT 1 FROM entries WHERE shelf = ?", (namespace,)).fetchone())

    def put(self, entries: Iterable[tuple[str, str, object]]) -> None:
        rows = [(*place, _with_checksum(_VALUE_ENCODER.encode(value).encode())) for *place, value in entries]
        with self.database:
            self.database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)

    def move(self, namespace: str, to: str) -> None:
        with self.database:
            self.database.execute("UPDATE OR REPLACE entries SET shelf = ? WHERE shelf = ?", (to, namespace))

    def clear(self, namespace: str) -> None:
        with self.database:
            self.database.execute("DELETE FROM entries WHERE shelf = ?", (namespace,))

    def close(self) -> None:
        self.database.close()


def _with_checksum(value: bytes) -> bytes:
    """Prefix a checksum. SQLite notices damage to its pages, but not to a value, which could pass for another."""
    return b"%08x %s" % (zlib.crc32(value), value)
