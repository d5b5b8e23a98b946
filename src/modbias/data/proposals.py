"""Proposing the --column options that would make a table readable, from the cells of its first rows."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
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
from modbias.data.options import LABEL_PARSERS, TEXT
from modbias.data.table import RawTable

SAMPLE, SAMPLE_LENGTH = 200, 500  # cells of a column, and characters of each
LONGEST_NAME = 100  # in a file without a header, the names are cells
MOST_FILES = 200_000  # whose names are compared with the cells
QUESTION = re.compile(r"[?\uff1f]\W*$|\?\s+(?:please )?(?:answer|reply|respond|choose|select|options|choices)\b", re.I)
LABEL_LIKE = re.compile(
    r"(?:(?:(?:true|correct|gold|gt|class)_)?(?:labels?|class(?:es)?|categor(?:y|ies)|answers?|target|gt|ground_?truth)"
    r"|correct(?:_choice|_option)?|choice|solution|answer_?key|(?:multiple_choice|right)_answer)"
    r"(?:_?(?:name|text|id|idx|index)s?)?"
)
OPTIONS_LIKE = re.compile(r"(?:answer_)?(?:options|choices|candidates)")
MAY_OFFER = re.compile(r"answers|options|choices|candidates|alternatives")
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
                free.pop(path, None)

        def named(is_like: Callable[[str], object]) -> list[str]:
            return [path for path in free if is_like(path.rpartition(".")[2])]

        def holding(is_like: Callable[[Any], object]) -> Iterator[str]:
            return (path for path, cells in free.items() if 2 * sum(bool(is_like(c)) for c in cells) > len(cells))

        paths = holding(lambda cell: any(map(names_media, as_texts(cell))))
        choose("media", paths, self.naming_files(free), named(MEDIA_NAME.fullmatch), self.naming_files({"id"}))
        asking = holding(lambda cell: isinstance(cell, str) and QUESTION.search(cell[:SAMPLE_LENGTH]))
        choose("question", named("question".__eq__), asking)
        if "question" in found or "question" not in fields:
            choose("options", named(OPTIONS_LIKE.fullmatch))
        options = found.get("options") or next(filter(OPTIONS_LIKE.fullmatch, taken), "")
        offered = self.columns.get(options)
        for path in [path for path in free if options and path.startswith(f"{options}.")]:
            del free[path]  # `choices.label` holds the options' letters, not the answer
        answering = (path for path, cells in free.items() if offered and _ways_to_name(cells, offered))
        likely = sorted(named(LABEL_LIKE.fullmatch), key=lambda path: not re.search("answer|label|correct", path))
        chosen = named(("choice", "choices").__contains__)  # as Label Studio names labels
        choose("label", sorted(answering, key=lambda path: path not in likely), likely, chosen)
        choose("caption", named(CAPTIONS.__contains__))
        return found

    def unread_options(self, label: str, unused: Collection[str]) -> dict[str, str]:
        """Find a column of options that no field reads as such, and the column that names the right one."""
        names = [name for name in self.columns if name == label or name in unused]
        for options in filter(MAY_OFFER.search, names):
            for answer in filter(LABEL_LIKE.fullmatch, names) if options == label else [label]:
                cells, offered = self.columns.get(answer, []), self.columns[options]
                # A label whose text is among other answers is one of those accepted. An option is never repeated.
                ways = _ways_to_name(cells, offered) if answer != options else []
                if ways and (TEXT not in ways or (options == label and all(map(_are_distinct, offered)))):
                    return {"options": options, "label": answer}
        return {}

    def are_options(self, names: Sequence[str], label: str) -> bool:
        """Tell columns of options from columns of accepted answers, by how the label names one of them."""
        rows = [row for _, row in islice(self.table.rows(), SAMPLE) if not is_blank(row.get(label))]
        cells, offered = [as_text(row[label]) for row in rows], [list(map(row.get, names)) for row in rows]
        ways = _ways_to_name(cells, offered, share=0.75)
        return bool(ways) and (TEXT not in ways or "correct" in label)

    def naming_files(self, paths: Collection[str]) -> Iterator[str]:
        """Yield those of the columns whose cells are the ids of media files, the likeliest first."""
        files = islice(walk(self.folder, MEDIA), MOST_FILES if paths else 0)
        stems = {_number(name) for file in files for name in (file.stem, file.name)}
        named = {path: len({_number(str(cell)) for cell in self.columns.get(path, ())} & stems) for path in paths}
        yield from sorted(filter(named.get, named), key=lambda path: (not MEDIA_LIKE.search(path), -named[path], path))


def column_flags(mapping: dict[str, str]) -> str:
    return " ".join(f"--column {shlex.quote(f'{field}={path}')}" for field, path in mapping.items())


def _number(name: str) -> str:
    return re.sub(r"^COCO_\w+_", "", name).lstrip("0")


def _ways_to_name(cells: Cells, offered: Cells, share: float = 1) -> list[str]:
    """Name the parsers by which that share of the cells is one of its row's several options."""
    with suppress(ValueError):
        rows = [(str(cell), as_options(each)) for cell, each in zip(cells, offered, strict=True)]
        fits = Counter(name for row in rows for name, parse in LABEL_PARSERS.items() if len(row[1]) > 1 and parse(*row))
        return [name for name in fits if fits[name] >= share * len(rows)]
    return []


def _are_distinct(cell: Any) -> bool:
    options = as_options(cell)
    return len(set(options.values())) == len(options)
