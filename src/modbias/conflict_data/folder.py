"""A conflict data set on disk: a JSONL file for each split, the media, and a record of how they were made."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, Field

from modbias.conflict_data.config import ConflictsConfig
from modbias.data.formats.conflict_sets import RECORD, FormatVersion
from modbias.data.items import Embedded, Frames, Item, MediaFile, OneFile, Segment, Several
from modbias.data.media.decoding import content_digest, frame_files
from modbias.data.sampling import Sample
from modbias.utils.environment import library_versions
from modbias.utils.folders import OutputFolder

WORK = ".modbias-work"  # what a killed run goes on from
MEDIA = "media"
CARD = "README.md"
TEACHER_STORE = f"{WORK}/teacher.sqlite"
COLUMNS = (*Item.model_fields, "reasoning", "model_labelled", "source_item")
MAY_DIFFER = {"device", "dtype", "media_dir", "trust_remote_code"}


class SplitCounts(BaseModel, frozen=True):
    items: int
    groups: int
    pairs: dict[str, int]  # by kind, and for conflicts by difficulty


class TeacherCounts(BaseModel, frozen=True):
    """How many of the teacher's texts were kept and dropped, by field."""

    kept: dict[str, int]
    dropped: dict[str, dict[str, int]]  # and by reason


class ConflictRecord(FormatVersion, frozen=True):
    """How a conflict data set was made, and what it holds."""

    settings: ConflictsConfig
    source: str
    fingerprint: str
    teacher: str | None
    versions: dict[str, str] = Field(default_factory=library_versions)
    splits: dict[str, SplitCounts] = Field(default_factory=dict)
    teaching: TeacherCounts | None = None
    numbered_labels: bool  # which the pairs' options would hide from an audit
    skipped: list[str]  # only ids, since a reason can hold a path

    @property
    def identity(self) -> dict[str, object]:
        settings = {name: value for name, value in vars(self.settings).items() if name not in MAY_DIFFER}
        return settings | {"data": self.fingerprint, "teacher": self.teacher}


class ConflictFolder(OutputFolder[ConflictRecord]):
    """The folder of `modbias conflicts`. Its record is written last, and marks a whole data set."""

    kind, record_file, record_type = "conflict data", RECORD, ConflictRecord

    def has_work(self) -> bool:
        return (self / TEACHER_STORE).exists() or (self / RECORD).exists()

    def is_ours(self) -> bool:
        return (self / WORK).is_dir() or (self / RECORD).is_file()

    def clear(self) -> None:
        """Remove what a run that did not finish has written, since it may have had other data."""
        shutil.rmtree(self / MEDIA, ignore_errors=True)
        for split in ("train", "validation", "test"):
            (self / f"{split}.jsonl").unlink(missing_ok=True)
        (self / MEDIA).mkdir()

    def copy_media(self, media: MediaFile, digest: str | None = None) -> dict[str, Any]:
        """Copy media in, and return its cells for a row. Its file's `digest` saves reading it twice."""
        if isinstance(media, Several):
            return {"media": [self._copy(file, content_digest(file)) for file in media.files]}
        if isinstance(media, Segment):
            return self.copy_media(media.video, digest) | {"start": media.start, "end": media.end}
        digest = digest or content_digest(media)
        if not isinstance(media, Frames):
            return {"media": self._copy(media, digest)}
        if not (self / (name := f"{MEDIA}/{digest[:24]}")).exists():
            (self / name).mkdir()
            for number, file in enumerate(frame_files(media), start=1):
                shutil.copyfile(file, self / name / f"{number:06}{file.suffix}")
        return {"media": name, "fps": media.fps or 1}

    def _copy(self, file: OneFile, digest: str) -> str:
        """Copy a file in, and return its name: a digest, which gives away neither its label nor where it was."""
        suffix = re.search(r"[.][a-z0-9]{1,8}$", file.name.lower())
        name = f"{MEDIA}/{digest[:24]}{suffix[0] if suffix else ''}"
        if (self / name).exists():
            return name
        if isinstance(file, Embedded):
            (self / name).write_bytes(file.read())
        else:
            shutil.copyfile(file, self / name)
        return name

    def write_split(self, split: str, samples: list[Sample], rows: Iterable[dict[str, Any]]) -> SplitCounts:
        """Write the `rows` that were made from `samples`."""
        pairs: Counter[str] = Counter()
        is_timed = any(isinstance(sample.item.media, Frames | Segment) for sample in samples)
        columns = (*COLUMNS, "start", "end", "fps") if is_timed else COLUMNS
        with (self / f"{split}.jsonl").open("w", encoding="utf-8") as file:
            for row in rows:
                file.write(json.dumps({name: row.get(name) for name in columns}) + "\n")
                pairs[", ".join(filter(None, (row["pair_kind"], row.get("conflict_difficulty"))))] += 1
        return SplitCounts(items=len(samples), groups=len({sample.source for sample in samples}), pairs=pairs)
