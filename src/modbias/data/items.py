"""The items of a data set."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, InstanceOf, model_validator

from modbias.utils.config import Line, Passage, Text

Keyword = BeforeValidator(lambda word: unicodedata.normalize("NFKC", str(word)).strip().rstrip(".").casefold())
_shared_set = cache(set[str])


@dataclass(frozen=True, slots=True)
class Embedded:
    """A media file that lies inside a table."""

    name: str
    read: Callable[[], bytes]


OneFile = Path | Embedded


@dataclass(frozen=True, slots=True)
class Several:
    """The pictures of one item, which are shown together and in this order."""

    files: tuple[OneFile, ...]

    @property
    def name(self) -> str:
        return ", ".join(file.name for file in self.files)


@dataclass(frozen=True, slots=True)
class Frames:
    """A video as a folder of numbered pictures."""

    folder: Path
    fps: float | None = None

    @property
    def name(self) -> str:
        return self.folder.name


@dataclass(frozen=True, slots=True)
class Segment:
    """A part of a video, in seconds. An `end` of None is the video's own."""

    video: OneFile | Frames
    start: float
    end: float | None

    @property
    def name(self) -> str:
        return self.video.name


MediaFile = OneFile | Several | Frames | Segment
PairKind = Literal["matching", "conflicting", "irrelevant", "complementary", "printed"]


class Item(BaseModel, frozen=True):
    """A clip, a picture or several, with its label, and any caption, question, options and conflict of its own."""

    id: Text
    media: InstanceOf[Embedded] | InstanceOf[Several] | InstanceOf[Frames] | InstanceOf[Segment] | Path
    label: Line = ""  # empty in data without labels
    other_labels: tuple[Line, ...] | None = None  # further answers to its question that are right
    caption: Passage | None = None
    group: Text | None = None
    question: Passage | None = None
    question_type: Line | None = None
    options: tuple[Line, ...] | None = None
    conflict_caption: Passage | None = None
    conflict_label: Line | None = None
    conflict_difficulty: Annotated[Line, Keyword] | None = None
    pair_kind: Annotated[PairKind, Keyword] | None = None

    @property
    def takes_conflict(self) -> bool:
        """Whether it gets a conflicting caption. Other kinds of pair are asked as they are, and count in no lean."""
        return self.pair_kind in (None, "conflicting")

    @property
    def true_caption(self) -> str | None:
        return None if self.pair_kind in ("irrelevant", "complementary") else self.caption

    @property
    def contents(self) -> dict[str, Any]:
        """The fields that fingerprints cover. Unset ones are left out, so that a new field changes none."""
        return self.model_dump(exclude={"media"}, exclude_none=True)

    def model_post_init(self, context: Any) -> None:
        # pydantic gives each item a set of the names of its given fields, which is larger than all its text.
        object.__setattr__(self, "__pydantic_fields_set__", _shared_set(frozenset(self.model_fields_set)))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.question and (self.options or self.conflict_caption or self.conflict_label):
            raise ValueError("options and conflict fields belong to a question; add 'question' or remove them")
        if self.conflict_caption and not self.conflict_label:
            raise ValueError("'conflict_caption' has no 'conflict_label'; add the option that it supports")
        if self.pair_kind and not (self.question and self.caption):
            raise ValueError("'pair_kind' needs a 'question' and a 'caption'; add them or remove it")
        if self.pair_kind and self.takes_conflict != bool(self.conflict_caption):
            raise ValueError("a 'pair_kind' of conflicting needs a 'conflict_caption', and no other kind takes one")
        if self.conflict_label in (self.label, *(self.other_labels or ())):
            raise ValueError("'conflict_label' equals 'label'; name another option")
        if self.options:
            if len(set(self.options)) < max(2, len(self.options)):
                raise ValueError("'options' needs a right answer and a wrong one, each once")
            for answer in filter(None, (self.label, self.conflict_label)):
                if answer not in self.options:
                    raise ValueError(f"{answer!r} is not among the options; give the option's text or its letter")
        return self


class Skipped(BaseModel, frozen=True):
    """An item that no figure counts, and why."""

    item: str
    reason: str


def holds_pairs(items: Iterable[Item]) -> bool:
    """Whether they are a conflict data set's rows, which training takes as they are."""
    return any(item.pair_kind for item in items)
