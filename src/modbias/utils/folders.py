"""Output folders: claiming one, and reading the records in it."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from modbias.utils.errors import InputError

Record = TypeVar("Record", bound=BaseModel)


def find_stored(kind: type[Record], path: Path) -> Record | None:
    """None unless this version wrote it: a user's file, or another command's, may well have the same name."""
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


def require_same_work(folder: Path, found: Mapping[str, object], wanted: Mapping[str, object]) -> None:
    if differing := [name.replace("_", "-") for name, value in wanted.items() if found.get(name) != value]:
        raise InputError(f"{folder} holds work that differs in its {', '.join(differing)}. Give --out another folder.")


@contextmanager
def claim_folder(folder: Path, kind: str, is_ours: Callable[[], bool], has_work: Callable[[], bool]) -> Iterator[None]:
    """Hold a new or empty folder, or an earlier one of this kind. A new one, refused before any work, is removed."""
    lock, is_new = folder / f".modbias-{kind.lower().replace(' ', '-')}-lock", not folder.exists()
    if not is_new and not (folder.is_dir() and (set(folder.iterdir()) <= {lock} or is_ours())):
        raise InputError(f"{folder} exists and is not a {kind} folder of this version. Give --out a new or empty one.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another {kind} is writing to {folder}. Wait for it, or give --out another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Give --out another folder.") from None
    try:
        with held:
            yield
    except InputError:
        if is_new and not has_work():
            shutil.rmtree(folder)
        raise
