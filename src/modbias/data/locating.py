"""Finding the file that a table names: where the path says, or else anywhere below the media's folder."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from unicodedata import normalize
from urllib.parse import unquote

from modbias.data.benchmarks.files import walk
from modbias.data.cells import WEB, LeftOut, Unreachable, as_path
from modbias.data.formats.label_folders import is_output
from modbias.data.media.decoding import MEDIA, PICTURES, suffix_of
from modbias.data.splits import group_by
from modbias.utils.redaction import short_name

Parts = tuple[str, ...]

ROOTED = re.compile(r"[/\\~]|\w+:[/\\]")
PADDED_ID = re.compile(r"(?:COCO_[a-z]+\d{4}_)?0+(\d+)")
# Label Studio serves a folder's files under the first address, and puts a random prefix on those that it is sent.
LOCAL_FILE = re.compile(r"/data/local-files/?\?d=(.+)")
UPLOAD = re.compile(r"/data/upload/(?:\d+/)?((?:[0-9a-f]{8}-)?(.+))")
CHOOSE = "give more of its path, or the right folder with --media-dir"


class Locator:
    """Leads a table's paths to files.

    A path is searched for only if none of its kind leads anywhere as written. Otherwise its file is just missing, and
    one of that name elsewhere is more likely a mask or a thumbnail.

    Args:
        folder: What relative paths start from.
        top: The folder to search below.
        written: Starts a pass over all the table's paths.
    """

    def __init__(self, folder: Path, top: Path, written: Callable[[], Iterable[str]]) -> None:
        self.folder, self.top, self.written = folder, top, written
        self._found: dict[tuple[bool, bool], dict[str, Path | str]] = {}
        self._by_folder: dict[Parts, dict[Parts, list[Parts]]] = {}

    def locate(self, text: str) -> Path:
        """Return a file or a folder. One that is missing keeps its path, and is named when it is opened."""
        if (kind := _kind(text)) not in self._found:
            self._found[kind] = self._search(kind)
        if isinstance(found := self._found[kind].get(text), str):
            raise LeftOut(found)
        return found or as_path(text, self.folder)

    def _exists(self, text: str) -> bool:
        try:
            return as_path(text, self.folder).exists()
        except (Unreachable, OSError, ValueError):
            return False

    def _search(self, kind: tuple[bool, bool]) -> dict[str, Path | str]:
        """Return the file of each path of a kind that has to be searched for, or why none can be chosen."""
        missing, (_, has_suffix) = set(), kind
        for text in (text for text in self.written() if _kind(text) == kind and text not in missing):
            if not self._exists(text):
                missing.add(text)
            elif has_suffix:
                return {}
        found: dict[str, Path | str] = {}
        claims: dict[Parts, list[tuple[int, str]]] = defaultdict(list)
        for text in missing:
            depth, files = self._best_matches(text)
            if len(files) == 1:
                claims[files[0]].append((depth, text))
            elif files:
                names = " and ".join("/".join(file[-depth - 2 :]) for file in files[:2])
                found[text] = f"{short_name(text)} fits {len(files)} files, such as {names}; {CHOOSE}"
        for file, rivals in claims.items():
            depth = max(rivals)[0]
            best = sorted(text for each, text in rivals if each == depth)
            if len({_readings(text)[0] for text in best}) == 1:
                found |= dict.fromkeys(best, self.top.joinpath(*file))
            else:
                found |= dict.fromkeys(best, f"{len(best)} different paths fit the one file {file[-1]}; {CHOOSE}")
        return found

    def _best_matches(self, text: str) -> tuple[int, list[Parts]]:
        """Return the files whose paths end most like this one, and in how many parts they agree."""
        for parts in _readings(text):
            for depth in range(len(parts), 0, -1):
                if files := self._ending_in(parts[-depth:]):
                    return depth, [] if self._is_beside(parts, files[0], depth) else files
        return 0, []

    def _ending_in(self, tail: Parts) -> list[Parts]:
        """Narrow the files of one name down by their folders, once for all paths that share those."""
        if len(tail) == 1:
            return self._by_name.get(normalize("NFC", tail[0]), [])
        if len(wider := self._ending_in(tail[1:])) < 2:
            return [file for file in wider if file[-len(tail) : -1] == tail[:-1]]
        if tail[1:] not in self._by_folder:
            self._by_folder[tail[1:]] = group_by(wider, lambda file: file[-len(tail) : 1 - len(tail)])
        return self._by_folder[tail[1:]].get(tail[:1], [])

    def _is_beside(self, parts: Parts, file: Parts, depth: int) -> bool:
        """Whether the path's own folder lies beside the file's, as cats does beside dogs. Then it is another file."""
        if depth >= min(len(parts), len(file)):
            return False
        return is_folder(self.top.joinpath(*file[: -depth - 1], parts[-depth - 1]))

    @cached_property
    def _by_name(self) -> dict[str, list[Parts]]:
        """Index the media by name and by id, and the folders of pictures by name."""
        index, folders, start = defaultdict(list), set(), len(self.top.parts)
        for path in walk(self.top, MEDIA, lambda place: place != self.top and is_output(place)):
            file, padded = path.parts[start:], PADDED_ID.fullmatch(path.stem)
            for name in (path.name, path.stem, *(padded.groups() if padded else ())):
                index[normalize("NFC", name)].append(file)  # macOS stores accents apart from their letters
            if len(file) > 1 and suffix_of(path.name) in PICTURES:
                folders.add(file[:-1])
        for folder in sorted(folders):
            index[normalize("NFC", folder[-1])].append(folder)
        return index


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112, since Path.is_dir fails on a name that is too long


def _kind(text: str) -> tuple[bool, bool]:
    return bool(ROOTED.match(text)), suffix_of(text) in MEDIA


def _readings(text: str) -> list[Parts]:
    """Split a path into its parts, in each way that it may be meant."""
    if upload := UPLOAD.search(text):
        return [(unquote(name),) for name in upload.groups()]
    if served := LOCAL_FILE.search(text):
        text = unquote(served[1])
    elif WEB.match(text):
        text = unquote(text.partition("?")[0])
    return [tuple(part for part in re.split(r"[\\/]", text) if part not in ("", ".", ".."))]
