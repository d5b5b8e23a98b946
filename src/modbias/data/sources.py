"""Choosing the reader for what a caller gives as data."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from modbias.data.benchmarks import coco, mmworld, msrvtt, panda
from modbias.data.benchmarks.files import is_hidden
from modbias.data.columns import Candidates
from modbias.data.formats import json_files
from modbias.data.formats.delimited import delimited_table
from modbias.data.formats.label_folders import FOLDER, label_folders_table, plain_folder_table
from modbias.data.items import Skipped
from modbias.data.table import RawRow, RawTable, benchmark_table
from modbias.utils.config import user_path
from modbias.utils.errors import InputError

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".arrow")
PUBLISHED_FILES = ("mmworld*.json", "*videodatainfo.json", "captions_*20*.json", "annotations/captions_*.json")
NOT_MANIFESTS = ("dataset_info.json", "state.json")  # what `datasets` saves beside its rows
SHARD = re.compile(r"(-\d+-of-(?P<total>\d+)(-\w+)?|^\d+|^part[-.]\d.*)\.(parquet|arrow)$")

Reader = Callable[[Path, Any, Path], Iterable[RawRow | Skipped]]  # takes the file, its JSON and the media's folder
# The fields that mark each benchmark's document or first record, and its reader for each value of --task.
BENCHMARKS: dict[str, tuple[set[str], dict[str | None, Reader]]] = {
    "MMWorld": (
        {"video_id", "discipline", "questions"},
        {None: mmworld.disciplines, "disciplines": mmworld.disciplines, "questions": mmworld.questions},
    ),
    "MSR-VTT": ({"videos", "sentences"}, {None: msrvtt.clips}),
    "COCO captions": ({"images", "annotations"}, {None: coco.captioned_photos}),
    "VQA": ({"question_id", "image_id", "question"}, {None: coco.vqa_questions}),
}


def open_table(data: Any, columns: Candidates, media: Path | None, task: str | None, labels_optional: bool) -> RawTable:
    """Open a `datasets.Dataset`, a manifest, a published benchmark, a folder per label or a folder of media."""
    if not isinstance(data, str | os.PathLike):
        if not any(kind.__module__.startswith("datasets.") for kind in type(data).__mro__):
            raise InputError(f"Cannot read items from a {type(data).__name__}. Pass a path, or a datasets.Dataset.")
        from modbias.data.formats.arrow import datasets_table

        return datasets_table(data)
    path = user_path(data)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give the path of a manifest, or of a folder that holds one.")
    files = _manifests(path) if path.is_dir() else [path]
    if not files and panda.is_download(path):
        return benchmark_table(path, panda.clips(path))
    if not files:
        confirmed, waived = FOLDER in columns["label"], "" in columns["label"]
        plain = plain_folder_table(path, confirmed=waived) if labels_optional and not confirmed else None
        return plain or label_folders_table(path, confirmed=confirmed)

    path = files[0]
    match path.suffix.lower():
        case ".jsonl" | ".ndjson":
            return json_files.lines_table(path)
        case ".json":
            return _json_table(path, columns, media or path.absolute().parent, task)
        case ".csv" | ".tsv":
            table = delimited_table(path, set().union(*columns.values()))
            header = next((row.keys() for _, row in table.rows()), set[str]())
            if header >= panda.CSV_COLUMNS and not _names_media(header, columns):
                return benchmark_table(path, panda.clips(media or path.parent, table))
            return table
        case ".parquet" | ".arrow":
            from modbias.data.formats.arrow import files_table

            return files_table(files)
    raise InputError(f"{path} is not a manifest. Save it as CSV, TSV, JSONL, JSON or Parquet, with that ending.")


def _manifests(folder: Path) -> list[Path]:
    """Find the folder's one manifest, or the shards of its one table."""
    if (folder / "dataset_dict.json").exists():
        raise InputError(f"{folder} holds a data set with splits. Give the folder of one split, which lies inside it.")
    files = sorted(p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES and not is_hidden(p.name))
    known = {path for pattern in PUBLISHED_FILES for path in folder.glob(pattern)}
    known |= set(filter(coco.vqa_answers_file, files))
    if panda.is_download(folder):
        files = [path for path in files if not panda.SHARD_FILE.fullmatch(path.name)]
    found = sorted(known) or [path for path in files if path.name not in NOT_MANIFESTS]
    if len({SHARD.sub("", path.name) for path in found}) > 1:
        names = ", ".join(str(path.relative_to(folder)) for path in found[:10])
        raise InputError(f"{folder} holds several manifests ({names}). Give the path of one.")
    shard = SHARD.search(found[0].name) if found else None
    if shard and (total := int(shard["total"] or len(found))) != len(found):
        raise InputError(f"{folder} holds {len(found)} of {total} shards. Add the rest, or give one's path.")
    return found


def _json_table(path: Path, columns: Candidates, media: Path, task: str | None) -> RawTable:
    try:
        document = json_files.load(path)
    except json_files.NotOneDocument:  # `datasets` and pandas write lines under this ending
        return json_files.lines_table(path)
    first = next(iter(json_files.records(document) or []), None)
    fields = {name for part in (document, first) if isinstance(part, dict) for name in part}
    for name, (marks, tasks) in BENCHMARKS.items():
        if marks <= fields and not _names_media(fields, columns):
            try:
                return replace(benchmark_table(path, tasks.get(task, tasks[None])(path, document, media)), tasks=tasks)
            except (KeyError, TypeError, AttributeError) as error:
                raise InputError(
                    f"{path} looks like {name}, but a record is not as published ({error!r}). "
                    "Use the published file, or write a manifest."
                ) from None
    return json_files.document_table(path, document)


def _names_media(fields: Iterable[str], columns: Candidates) -> bool:
    """Whether a file has been given paths, which makes it a manifest whichever set it came from."""
    return not set(fields).isdisjoint(columns["media"])
