"""A DATA folder: finding its question files, and telling training from validation from test."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from modbias.data.benchmarks.coco import vqa_answers_name
from modbias.data.benchmarks.files import walk
from modbias.utils.config import user_path
from modbias.utils.errors import InputError
from modbias.utils.folders import read_stored
from modbias.utils.storage import key
from modbias.vqa.data.records import OOD_FIELDS, VqaQuestion, read_annotations, read_questions, read_texts
from modbias.vqa.data.splits import changing_prior, hold_out_validation

SPLIT = "modbias-split.json"
PARTS = ("train", "validation", "test")
PART_NAMES = {"train": "train(ing)?", "validation": "val(id|idation)?", "test": "test"}

Shift = Literal["changing-prior", "shortcuts", "generated", "none"]


class SplitRecord(BaseModel, frozen=True):
    format: Literal[1] = 1
    shift: Shift
    seed: int
    fingerprint: str
    places: list[Path] = []  # of the photos, features and objects, where they are not beside the questions
    vision: str | None = None


@dataclass(frozen=True)
class Corpus:
    """Questions in three parts, with the folders (`places`) that may hold their photos, features and objects."""

    name: str
    shift: Shift  # how the test differs from training
    train: list[VqaQuestion]
    validation: list[VqaQuestion]
    test: list[VqaQuestion]
    places: list[Path]
    ood: dict[str, list[str]] = field(default_factory=dict)
    vision: str | None = None
    split_here: bool = False

    @property
    def questions(self) -> list[VqaQuestion]:
        return [*self.train, *self.validation, *self.test]

    @cached_property
    def fingerprint(self) -> str:
        fields = attrgetter("id", "image", "text", "type", "answer_type", "answer", "answers")
        return key([[key(fields(each)) for each in getattr(self, part)] for part in PARTS], self.ood)


class QuestionFiles:
    """The annotated questions under a folder, or in one file."""

    def __init__(self, data: str | Path) -> None:
        path = user_path(data)
        if not path.exists():
            raise InputError(f"{path} does not exist. Give a folder with VQA's questions and annotations files.")
        self.name = data_name(data)
        self.folder = (path if path.is_dir() else path.parent).resolve()
        self.record = read_split(self.folder)
        self.places = [self.folder, *(self.record.places if self.record else [])]
        self.vision = self.record.vision if self.record else None
        self.json_files = list(walk(self.folder, {".json"}))
        self.pairs = self._pairs([self.folder / path.name] if path.is_file() else list(self._question_files()))
        if self.record and path.is_dir() and tuple(self.pairs) != PARTS:
            raise InputError(f"{path} is a split that lacks a part. Run the command that wrote it again.")

    def parts(self) -> dict[str, list[VqaQuestion]]:
        """Read the questions, sorted by id, under the part that each file's name gives."""
        parts: dict[str, list[VqaQuestion]] = {}
        source: dict[str, Path] = {}
        for part, (questions, annotations) in self.pairs.items():
            known_types = {question.type for question in parts.get("train", [])}
            parts[part] = sorted(read_questions(questions, annotations, known_types), key=_id_order)
            for question in parts[part]:
                if (first := source.setdefault(question.id, questions)) != questions:
                    raise InputError(f"Question {question.id} is in both {first} and {questions}. Keep it in one.")
        return parts

    def pooled(self) -> list[VqaQuestion]:
        return sorted((question for part in self.parts().values() for question in part), key=_id_order)

    def corpus(self) -> Corpus:
        """Read the files' own split. Without one, make a changing-prior split."""
        if "train" not in self.pairs or len(self.pairs) == 1:
            rest, test = changing_prior(self.pooled(), seed=0)
            train, validation = hold_out_validation(rest, seed=0)
            return Corpus(self.name, "changing-prior", train, validation, test, self.places, split_here=True)
        parts = self.parts()
        test = parts.pop("test" if "test" in parts else "validation")  # VQA v2's own test has no public answers
        given = (parts["train"], parts["validation"]) if "validation" in parts else None
        train, validation = given or hold_out_validation(parts["train"], seed=0)
        ood = self._ood_sets(test)
        shift: Shift = "changing-prior" if "vqacp" in self.pairs["train"][0].name.lower() else "none"
        if self.record:
            shift = self.record.shift
        return Corpus(self.name, "shortcuts" if ood else shift, train, validation, test, self.places, ood, self.vision)

    def _question_files(self) -> Iterator[Path]:
        """Find the questions files, except those of a split that was written inside the folder."""
        inner = [path.parent for path in self.json_files if path.name == SPLIT and path.parent != self.folder]
        for path in self.json_files:
            is_named_so = re.search(r"(questions|Ques)(?![a-z])", path.name)
            if is_named_so and not re.search("MultipleChoice|OOD-Test", path.name) and path.parent not in inner:
                yield path

    def _pairs(self, files: list[Path]) -> dict[str, tuple[Path, Path]]:
        """Pair each questions file with its annotations, by part. The part is "" where the name gives none."""
        found = defaultdict(list)
        for questions in files:
            if annotations := self._annotations(questions):
                found[self._part(questions)].append((questions, annotations))
            elif len(files) == 1 or not re.search(r"test(-dev)?20\d\d", questions.name):
                names = _annotation_names(questions) or ["annotations.json, and this one questions.json"]
                raise InputError(f"{questions} has no annotations. Put them beside it, named {' or '.join(names)}.")
        if not found:
            raise InputError(f"{self.folder} holds no VQA questions, such as questions.json with annotations.json.")
        everything = [pair for pairs in found.values() for pair in pairs]
        for rivals in (*found.values(), everything if "" in found else []):
            if len(rivals) > 1:
                raise InputError(
                    f"{rivals[0][0]} and {rivals[1][0]} are not two parts of one data set. Give a folder with one "
                    "file each for train, val and test. Links will do."
                )
        return {part: found[part][0] for part in (*PARTS, "") if part in found}

    def _part(self, questions: Path) -> str:
        for name in reversed(questions.relative_to(self.folder).parts):
            for part, pattern in PART_NAMES.items():
                if re.search(f"(?<![a-z]){pattern}(?![a-z])", name.lower()):
                    return part
        return ""

    def _annotations(self, questions: Path) -> Path | None:
        for name in _annotation_names(questions):
            named = [path for path in self.json_files if path.name == name]
            if questions.with_name(name) in named:
                return questions.with_name(name)
            if len(named) == 1:
                return named[0]
        return None

    def _ood_sets(self, test: list[VqaQuestion]) -> dict[str, list[str]]:
        if "test" not in self.pairs or (self.record and self.record.shift != "shortcuts"):
            return {}
        questions, annotations = self.pairs["test"]
        if not self.record and "IID-Test" not in questions.name:
            return {}
        bundles = [annotations] if self.record else [p for p in self.json_files if p.name == "test_annotations.json"]
        sets = read_annotations(bundles[0])[1] if bundles else {}
        for path in self.json_files:
            if named := re.fullmatch(r"OOD-Test-(.+)-Ques\.json", path.name):
                name = OOD_FIELDS.get(re.sub("[^A-Z]", "", named[1]) + "_qid", named[1])
                sets[name] = list(read_texts(path))
        known = {question.id for question in test}
        for name, ids in sets.items():
            if not known.issuperset(ids):
                raise InputError(f"The set {name} has questions that {questions} lacks. Use one release of VQA-VS.")
        return {name: sets[name] for name in OOD_FIELDS.values() if name in sets}


def data_name(data: str | Path) -> str:
    return user_path(data).resolve().name


def read_split(folder: Path) -> SplitRecord | None:
    return read_stored(SplitRecord, folder / SPLIT) if (folder / SPLIT).is_file() else None


def _annotation_names(questions: Path) -> list[str]:
    names = [vqa_answers_name(questions.name)]
    if "IID-Test" in questions.name:
        names.append("test_annotations.json")
    return [name for name in names if name != questions.name]


def _id_order(question: VqaQuestion) -> tuple[int, str]:
    return len(question.id), question.id
