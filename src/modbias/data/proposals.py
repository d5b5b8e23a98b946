"""Proposing the --column options that would make a table readable, from the cells of its first rows."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from modbias.data.benchmarks.files import walk
from modbias.data.cells import as_options, as_text, as_texts, is_blank
from modbias.data.derived import nested_cells
from modbias.data.media.decoding import MEDIA
from modbias.data.media_cells import names_media
from modbias.data.options import LABEL_PARSERS
from modbias.data.table import RawTable

SAMPLE, SAMPLE_LENGTH = 200, 500  # cells of a column, and characters of each
LONGEST_NAME = 100  # in a file without a header, the names are cells
MOST_FILES = 200_000  # whose names are compared with the cells
QUESTION = re.compile(r"[?\uff1f]\W*$|\?\s+(?:please )?(?:answer|reply|respond|choose|select|options|choices)\b", re.I)
LABEL_LIKE = re.compile(
    r"(?:(?:(?:true|correct|gold|gt|class)_)?(?:labels?|class(?:es)?|categor(?:y|ies)|answers?|target|gt|ground_?truth)"
    r"|correct_(?:choice|option)|multiple_choice_answer)(?:_?(?:name|text|id|idx|index)s?)?"
)
OPTIONS_LIKE = re.compile(r"(?:answer_)?(?:options|choices|candidates)")
MEDIA_LIKE = re.compile(r"image|img|video|vid|clip|photo|picture|file|path")
MEDIA_NAME = re.compile(rf"(?:{MEDIA_LIKE.pattern})(?:_?(?:id|name|path|file|url|uri))?")
CAPTIONS = ("caption", "text", "description", "sentence", "alt_text", "caption_text", "image_caption", "video_caption")

Cells = list[Any]


class Proposer:
    """Looks at a table's first rows, nested cells included, and at the media below `folder`."""

    def __init__(self, table: RawTable, folder: Path) -> None:
        self.table, self.folder = table, folder

    @cached_property
    def columns(self) -> dict[str, Cells]:
        columns = defaultdict(list)
        for _, row in islice(self.table.rows(), SAMPLE):
            for path, cell in nested_cells(row):
                if len(path) <= LONGEST_NAME and not is_blank(cell):
                    columns[path].append(as_text(cell))
        return dict(columns)

    def propose(self, fields: Collection[str], taken: Collection[str]) -> dict[str, str]:
        """Find a column for each of the missing `fields`. Those `taken` are read as other fields."""
        free = {path: cells for path, cells in self.columns.items() if path not in taken}
        found: dict[str, str] = {}

        def choose(field: str, *searches: Iterable[str]) -> None:
            if field in fields and (path := next(chain(*searches), None)):
                found[field] = path
                del free[path]

        def named(is_like: Callable[[str], object]) -> list[str]:
            return [path for path in free if is_like(path.rpartition(".")[2])]

        def holding(is_like: Callable[[Any], object]) -> Iterator[str]:
            return (path for path, cells in free.items() if 2 * sum(bool(is_like(c)) for c in cells) > len(cells))

        paths = holding(lambda cell: any(map(names_media, as_texts(cell))))
        choose("media", paths, self.naming_files(free), named(MEDIA_NAME.fullmatch))
        asking = holding(lambda cell: isinstance(cell, str) and QUESTION.search(cell[:SAMPLE_LENGTH]))
        choose("question", named("question".__eq__), asking)
        if "question" in found or "question" not in fields:
            choose("options", named(OPTIONS_LIKE.fullmatch))
        offered = self.columns.get(found.get("options") or next(filter(OPTIONS_LIKE.fullmatch, taken), ""))
        answering = (path for path, cells in free.items() if offered and _names_options(cells, offered))
        likely = sorted(named(LABEL_LIKE.fullmatch), key=lambda path: not re.search("answer|label|correct", path))
        chosen = named(("choice", "choices").__contains__)  # as Label Studio names labels
        choose("label", sorted(answering, key=lambda path: path not in likely), likely, chosen)
        choose("caption", named(CAPTIONS.__contains__))
        return found

    def naming_files(self, paths: Collection[str]) -> Iterator[str]:
        """Yield those of the columns whose cells are the ids of media files, the likeliest first."""
        stems = {_number(file.stem) for file in islice(walk(self.folder, MEDIA), MOST_FILES if paths else 0)}
        named = {path: len({_number(str(cell)) for cell in self.columns.get(path, ())} & stems) for path in paths}
        yield from sorted(filter(named.get, named), key=lambda path: (not MEDIA_LIKE.search(path), -named[path], path))


def column_flags(mapping: dict[str, str]) -> str:
    return " ".join(f"--column {shlex.quote(f'{field}={path}')}" for field, path in mapping.items())


def _number(name: str) -> str:
    return re.sub(r"^COCO_\w+_", "", name).lstrip("0")


def _names_options(cells: Cells, offered: Cells) -> bool:
    with suppress(ValueError):
        rows = [(str(cell), as_options(each)) for cell, each in zip(cells, offered, strict=True)]
        return any(all(parse(*row) for row in rows) for parse in LABEL_PARSERS.values())
    return False
