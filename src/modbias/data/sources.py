"""Choosing the reader for what a caller gives as data."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from modbias.data import downloads
from modbias.data.benchmarks import coco, mmworld, msrvtt, panda
from modbias.data.columns import Candidates
from modbias.data.config import DataConfig
from modbias.data.formats import hub, json_files
from modbias.data.formats.cvat import cvat_table
from modbias.data.formats.delimited import delimited_table
from modbias.data.formats.in_memory import frame_table, records_table
from modbias.data.formats.label_folders import FOLDER, label_folders_table, plain_folder_table
from modbias.data.items import Skipped
from modbias.data.media_cells import names_media
from modbias.data.parts import Parts, Wanted, choose, first_rows, split_word
from modbias.data.splits import group_by
from modbias.data.table import RawRow, RawTable, benchmark_table
from modbias.utils.config import user_path
from modbias.utils.errors import InputError

PUBLISHED_FILES = ("mmworld*.json", "*videodatainfo.json", "captions_*20*.json", "annotations/captions_*.json")
MEDIA_COLUMN = re.compile("image|img|picture|photo|video|clip|media|file")

Reader = Callable[[Path, Any, Path], Iterable[RawRow | Skipped]]  # takes the file, its JSON and the media's folder
# The fields that mark each benchmark's document or first record, and its reader for each value of --task.
BENCHMARKS: dict[str, tuple[set[str], dict[str | None, Reader]]] = {
    "MMWorld": (
        {"video_id", "discipline", "questions"},
        {None: mmworld.disciplines, "disciplines": mmworld.disciplines, "questions": mmworld.questions},
    ),
    "MSR-VTT": ({"videos.video_id", "videos.category", "sentences.caption"}, {None: msrvtt.clips}),
    "COCO captions": ({"images.id", "annotations.image_id", "annotations.caption"}, {None: coco.captioned_photos}),
    "VQA": ({"question_id", "image_id", "question"}, {None: coco.vqa_questions}),
}


def open_table(data: Any, columns: Candidates, config: DataConfig, labels_optional: bool, to_train: bool) -> RawTable:
    """Open a file, a folder, a data set on the Hub, or one that Python holds, and take the split that is wanted."""
    wanted = Wanted(config.split, config.subset, to_train, labels="" not in columns["label"])
    if isinstance(data, str) and (on_hub := hub.NAME.fullmatch(data)):
        splits = hub.load(on_hub[1], config.subset)
        return _object_table(splits, replace(wanted, subset=None), "/".join(filter(None, (on_hub[1], config.subset))))
    if not isinstance(data, str | os.PathLike):
        return _object_table(data, wanted)
    path, opener = user_path(data), _Opener(columns, config, wanted, labels_optional)
    if not path.exists():
        on_the_hub = f" For the Hub's data set, give hf:{data}." if re.fullmatch(r"\w[\w.-]*/[\w-]+", str(data)) else ""
        raise InputError(f"{path} does not exist. Give the path of a manifest, or of a data set's folder.{on_the_hub}")
    if path.is_dir():
        return opener.folder(path)
    return choose(str(path), opener.parts(path.name, [path], None), wanted)


def _object_table(data: Any, wanted: Wanted, name: str | None = None) -> RawTable:
    libraries = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    if "datasets" in libraries:
        from modbias.data.formats.arrow import datasets_table

        if not isinstance(data, Mapping):
            return choose("The data set", {str(data.split): partial(datasets_table, data)}, wanted)

        def split_table(split: str) -> RawTable:
            table = datasets_table(data[split])
            return replace(table, name=f"{name or table.path}/{split}")

        return choose(name or "the data set", {str(each): partial(split_table, each) for each in data}, wanted)
    if isinstance(data, list | tuple):
        return choose("The list", {"rows": partial(records_table, data)}, wanted)
    if "pandas" in libraries and hasattr(data, "columns"):
        return choose("The DataFrame", {"rows": partial(frame_table, data)}, wanted)
    raise InputError(
        f"Cannot read items from a {type(data).__name__}. "
        "Pass a path, a list of dicts, a pandas DataFrame or a datasets.Dataset."
    )


@dataclass(frozen=True)
class _Opener:
    """Opens files and folders for one command."""

    columns: Candidates
    config: DataConfig
    wanted: Wanted
    labels_optional: bool

    def folder(self, top: Path) -> RawTable:
        """Read the manifests in a folder; failing those, the ones below it; failing those, its media."""
        is_described = self.wanted.subset or self.config.column.keys() - {"label"}
        if files := _published_first(top, downloads.manifests_in(top)):
            tables = self._tables(top, files)
            if is_described or not self._are_class_lists(top, files, tables):
                return self._manifest(top, tables)
        if panda.is_download(top):
            return benchmark_table(top, panda.clips(top))
        is_media_alone = FOLDER in self.columns["label"] or not (self.wanted.labels or self.wanted.split)
        if not is_media_alone and (is_described or not downloads.could_be_labels(top)):
            files = downloads.manifests_in(top, downloads.SELDOM_MANIFESTS) + downloads.manifests_below(top)
            places = group_by(files, lambda path: path.parent)
            tables = self._tables(top, [path for place in places.items() for path in _published_first(*place)])
            if any(self._lists_media(*part) for part in tables.items()):
                return self._manifest(top, tables)
        if is_media_alone and not self.wanted.split:
            return self._media(top, top)
        within = downloads.splits_in_labels(inner := downloads.unwrapped(top))
        if within and not self.wanted.subset and (self.wanted.split or max(within.values()) > 1):
            return choose(
                str(top), {name: cache(partial(self._split, top, inner, name)) for name in within}, self.wanted
            )
        splits = downloads.split_folders(inner)
        parts = {split.relative_to(top).as_posix(): cache(partial(self._media, top, split)) for split in splits}
        if self.wanted.split or self.wanted.subset or len(set(map(split_word, parts)) - {None}) > 1:
            return choose(str(top), parts or {inner.name: partial(self._media, top, inner)}, self.wanted)
        table = self._media(top, inner)
        return table if inner == top else table.noting(f"Took the folders in {inner} as the labels.")

    def parts(self, name: str, files: list[Path], top: Path | None) -> Parts:
        """Offer a file's table, or a workbook's sheets."""
        if files[0].suffix.lower() != ".xlsx":
            return {name: cache(partial(self._file, name, files, top))}
        from modbias.data.formats.workbooks import sheet_tables

        sheets = sheet_tables(files[0], set().union(*self.columns.values()))
        return {
            name + f"/{sheet}" * (len(sheets) > 1): partial(replace, each, top=top) for sheet, each in sheets.items()
        }

    def _tables(self, top: Path, files: list[Path]) -> Parts:
        tables: dict[str, Callable[[], RawTable]] = {}
        for name, shards in downloads.as_tables(top, files).items():
            with suppress(InputError):  # a damaged workbook need not be the data
                tables |= self.parts(name, shards, top)
        return tables

    def _manifest(self, top: Path, tables: Parts) -> RawTable:
        table = choose(str(top), tables, self.wanted, lambda name: self._lists_media(name, tables[name]))
        return table if table.notes or table.path.parent == top else table.noting(f"Took {table.path}.")

    def _are_class_lists(self, top: Path, files: list[Path], tables: Parts) -> bool:
        if any(self._lists_media(*part) for part in tables.items()):
            return False
        return all(downloads.lists_classes(path, top) for path in files)

    def _lists_media(self, name: str, table: Callable[[], RawTable]) -> bool:
        """Tell a manifest from a list of classes or a program's settings. Parquet is too slow to open for this."""
        return name.endswith((".parquet", ".arrow")) or any(
            _names_media(row, self.columns) or any(map(MEDIA_COLUMN.search, row)) or any(map(names_media, row.values()))
            for row in first_rows(table)
        )

    def _media(self, top: Path, folder: Path) -> RawTable:
        confirmed, waived = FOLDER in self.columns["label"], not self.wanted.labels
        if folder != top and not waived:
            folder = downloads.unwrapped(folder)
        plain = plain_folder_table(folder, confirmed=waived) if self.labels_optional and not confirmed else None
        table = plain or label_folders_table(folder, confirmed=confirmed)
        return table if folder == top else replace(table, name=_name_below(top, folder))

    def _split(self, top: Path, folder: Path, split: str) -> RawTable:
        table = label_folders_table(folder, confirmed=FOLDER in self.columns["label"], split=split)
        return replace(table, name=_name_below(top, top / split))

    def _file(self, name: str, files: list[Path], top: Path | None) -> RawTable:
        if top:
            downloads.check_shards(files)
        table = self._read(files, self.config.media_dir, top or files[0].parent)
        if not top or files[0].parent == top:
            return replace(table, top=top)
        return replace(table, top=top, name=_name_below(top, top / name).removesuffix(files[0].suffix))

    def _read(self, files: list[Path], media: Path | None, top: Path) -> RawTable:
        path, columns = files[0], self.columns
        match path.suffix.lower():
            case ".jsonl" | ".ndjson":
                return json_files.lines_table(path)
            case ".json":
                return _json_table(path, columns, media or top.absolute(), self.config.task)
            case ".csv" | ".tsv":
                table = delimited_table(path, set().union(*columns.values()))
                header = next((row.keys() for _, row in table.rows() if row), set[str]())
                if header >= panda.CSV_COLUMNS and not _names_media(header, columns):
                    return benchmark_table(path, panda.clips(media or top, table))
                return table
            case ".xml":
                return cvat_table(path)
            case ".parquet" | ".arrow":
                from modbias.data.formats.arrow import files_table

                return files_table(files)
        raise InputError(f"{path} is not a manifest. Save it as .csv, .tsv, .jsonl, .json, .parquet or .xlsx.")


def _published_first(folder: Path, files: list[Path]) -> list[Path]:
    """Return the folder's files of known sets, which read the files beside them. If it has none, return `files`."""
    known = {path for pattern in PUBLISHED_FILES for path in folder.glob(pattern)}
    return sorted(known.union(filter(coco.vqa_answers_file, files))) or files


def _name_below(top: Path, path: Path) -> str:
    """Name a part with its data set's folder. A home folder's name stays private."""
    name = path.relative_to(top).as_posix()
    return name if top.resolve() == user_path("~") else f"{top.resolve().name}/{name}"


def _json_table(path: Path, columns: Candidates, media: Path, task: str | None) -> RawTable:
    try:
        document = json_files.load(path)
    except json_files.NotOneDocument:  # `datasets` and pandas write lines under this ending
        return json_files.lines_table(path)
    first = next(iter(json_files.records(document) or []), None)
    own, outer = (set(part) if isinstance(part, dict) else set() for part in (first, document))
    fields = own | outer
    for name, (marks, tasks) in BENCHMARKS.items():
        # Other sets, such as A-OKVQA, add their options and answers to VQA's fields.
        is_other = name == "VQA" and not coco.vqa_answers_file(path) and own - marks - {"coco_split"}
        if marks <= fields | _inner_fields(document) and not is_other and not _names_media(fields, columns):
            try:
                return replace(benchmark_table(path, tasks.get(task, tasks[None])(path, document, media)), tasks=tasks)
            except (KeyError, TypeError, AttributeError) as error:
                raise InputError(
                    f"{path} looks like {name}, but a record is not as published ({error!r}). "
                    "Use the published file, or write a manifest."
                ) from None
    return json_files.document_table(path, document)


def _inner_fields(document: Any) -> set[str]:
    """Name the fields of the first record in each of a document's lists, as in `annotations.caption`."""
    lists = document.items() if isinstance(document, dict) else ()
    firsts = {name: part[0] for name, part in lists if isinstance(part, list) and part and isinstance(part[0], dict)}
    return {f"{name}.{field}" for name, record in firsts.items() for field in record}


def _names_media(fields: Iterable[str], columns: Candidates) -> bool:
    """Whether a file has been given paths, which makes it a manifest whichever set it came from."""
    return not set(fields).isdisjoint(columns["media"])
