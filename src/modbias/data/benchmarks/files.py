"""Finding a published set's media, wherever its archives were unpacked."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from modbias.utils.errors import InputError


def is_hidden(name: str) -> bool:
    """Whether a file is hidden, or left behind by an archive, Office or macOS."""
    return name.startswith((".", "~$", "__"))


def check_media_dir(folder: Path | None, contents: str) -> None:
    if folder and not folder.is_dir():
        raise InputError(f"--media-dir {folder} is not a folder. Give the folder that holds the {contents}.")


def walk(
    folder: Path, suffixes: Collection[str], passed_over: Callable[[Path], bool] = lambda _: False
) -> Iterator[Path]:
    """Yield the files below a folder, in a fixed order, through links."""
    visited = set()
    for place, folders, files in os.walk(folder.absolute(), followlinks=True):
        if (real := os.path.realpath(place)) in visited or passed_over(Path(place)):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        paths = (Path(place, name) for name in sorted(files) if not is_hidden(name))
        yield from (path for path in paths if path.suffix.lower() in suffixes)


def finder(folder: Path, suffixes: Collection[str], names: Callable[[Path], list[str]]) -> Callable[[str], Path]:
    """Make a look-up of files by any of their `names`. An absent one gets a path that is reported as missing."""
    index: dict[str, Path] = {}
    for path in walk(folder, suffixes):
        for name in names(path):
            index.setdefault(name, path)
    if not index:
        raise InputError(f"The data set's media is not under {folder}. Give its folder with --media-dir.")
    return lambda name: index.get(name) or folder.absolute() / name
