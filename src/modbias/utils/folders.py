"""The life cycle of an output folder: claim it, check that any work in it is the same, and record what was done."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from modbias.utils.errors import InputError
from modbias.utils.storage import write_atomically

Record = TypeVar("Record", bound=BaseModel)


def find_stored(kind: type[Record], path: Path) -> Record | None:
    """Read a record, or return None: a user's file, or another command's, may well have the same name."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None


def read_stored(kind: type[Record], path: Path) -> Record:
    if (found := find_stored(kind, path)) is None:
        raise InputError(
            f"{path} is missing, damaged or from a later version. "
            "Copy its folder again, make that anew under another name, or upgrade modbias."
        )
    return found


class OutputFolder(ABC, Generic[Record]):
    """A command's folder, which a JSON record describes. A subclass says what its work looks like."""

    kind: ClassVar[str]  # for messages, and the lock's name
    record_file: ClassVar[str]
    record_type: type[Record]

    def __init__(self, path: Path) -> None:
        self.path = path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @abstractmethod
    def has_work(self) -> bool:
        """Whether the folder holds anything that would take time to make again."""

    def is_ours(self) -> bool:
        """Whether this kind of command wrote the folder."""
        return self.find_record() is not None

    def find_record(self) -> Record | None:
        return find_stored(self.record_type, self / self.record_file)

    def read_record(self) -> Record:
        return read_stored(self.record_type, self / self.record_file)

    def write_record(self, record: Record) -> None:
        write_atomically(self / self.record_file, record.model_dump_json(indent=1))

    def require_same_work(self, wanted: Any) -> None:
        """Refuse to go on from work whose record differs from `wanted` in its `identity`."""
        found: Any = self.read_record()
        if differing := [name for name, value in wanted.identity.items() if found.identity.get(name) != value]:
            names = ", ".join(differing).replace("_", "-")
            raise InputError(f"{self.path} holds work that differs in its {names}. Give --out another folder.")

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Lock a new or empty folder, or an earlier one of this kind. A new one refused before any work is removed."""
        folder, kind = self.path, self.kind
        lock, is_new = folder / f".modbias-{kind.lower().replace(' ', '-')}-lock", not folder.exists()
        if not is_new and not (folder.is_dir() and (set(folder.iterdir()) <= {lock} or self.is_ours())):
            raise InputError(
                f"{folder} exists and is not a {kind} folder of this version. Give --out a new or empty one."
            )
        try:
            folder.mkdir(parents=True, exist_ok=True)
            held = FileLock(lock).acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another {kind} is writing to {folder}. Wait for it, or give --out another folder."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Give --out another folder.") from None
        try:
            with held:
                yield
        except InputError:
            if is_new and not self.has_work():
                shutil.rmtree(folder)
            raise
