"""Questions, annotations and results, in VQA's own JSON."""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from modbias.data.formats.json_files import load
from modbias.utils.errors import InputError

T = TypeVar("T")

ANSWER_TYPES = ("yes/no", "number", "other")
OOD_SETS = ("QT", "KW", "KWP", "QT+KW", "KO", "KOP", "QT+KO", "KW+KO", "QT+KW+KO")
OOD_FIELDS = {name.replace("+", "") + "_qid": name for name in OOD_SETS}
VOTE_FIELDS = ({"answer", "answer_confidence", "answer_id"}, {"answer", "answer_id"})  # VQA's, and those of `split`
AS_FLOAT = re.compile(r"[0-9]+\.0")  # a data frame writes 9 as 9.0
NUMBERED = re.compile(r"(?:COCO_[a-z-]+\d{4}_)?0*([0-9]+)")
VOTES, FEWEST_VOTES, MOST_VOTES = 10, 4, 100


class Annotation(NamedTuple):
    answer: str
    answers: tuple[str, ...]
    answer_type: str
    question_type: str | None
    image: str | None


@dataclass(frozen=True, slots=True)
class VqaQuestion:
    id: str
    image: str
    text: str
    type: str  # its first words, such as "how many"
    answer_type: str
    answer: str  # the commonest
    answers: tuple[str, ...]  # one vote from each annotator


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def image_id(name: str) -> str:
    """Return one spelling for 9, 000000000009 and COCO_train2014_000000000009."""
    number = NUMBERED.fullmatch(name)
    return number[1] if number else name


def as_id(value: object) -> str:
    name = _text(value).strip()
    return name[:-2] if AS_FLOAT.fullmatch(name) else name


def read_questions(questions: Path, annotations: Path, known_types: Collection[str] = ()) -> list[VqaQuestion]:
    """Join the two files. A question without a type gets the longest known one that starts it, or its first words."""
    asked, answered = read_texts(questions), read_annotations(annotations)[0]
    if unmatched := [name for name in asked if name not in answered]:
        source, other = questions, annotations
    else:
        unmatched, source, other = [name for name in answered if name not in asked], annotations, questions
    if unmatched:
        raise InputError(
            f"{len(unmatched):,} questions of {source} are not in {other}, such as {unmatched[0]}. "
            "Use the questions and annotations of one split."
        )
    joined = []
    for name, (image, text) in asked.items():
        given = answered[name]
        if given.image not in (None, image):
            raise InputError(
                f"Question {name} is about image {image} in {questions}, but about {given.image} in {annotations}. "
                "Use the questions and annotations of one data set."
            )
        kind = given.question_type or _question_type(text, known_types)
        joined.append(VqaQuestion(name, image, text, kind, given.answer_type, given.answer, given.answers))
    return joined


def read_texts(path: Path) -> dict[str, tuple[str, str]]:
    """Read each question's image and text, by id."""

    def asked(record: Any) -> tuple[str, str]:
        if not words(text := _text(record["question"])):
            raise ValueError("its question has no words")
        return image_id(as_id(record["image_id"])), text.strip()

    return _by_id(path, _load(path), "questions", asked)


def read_annotations(path: Path) -> tuple[dict[str, Annotation], dict[str, list[str]]]:
    """Read the annotations, and the ids of any out-of-distribution sets that come with them."""
    document = _load(path)
    annotations = _by_id(path, document, "annotations", _annotation)
    ood = {}
    for field in (field for field in OOD_FIELDS if isinstance(document, dict) and field in document):
        try:
            ood[OOD_FIELDS[field]] = ids = list(dict.fromkeys(map(as_id, document[field])))
        except (TypeError, ValueError):
            raise InputError(f"{path}: {field} is not a list of question ids. Correct it there.") from None
        if unknown := [name for name in ids if name not in annotations]:
            raise InputError(f"{path}: {field} lists question {unknown[0]}, which has no annotation. Correct it there.")
    return annotations, ood


def read_results(path: Path) -> dict[str, str]:
    return _by_id(path, _load(path), "results", lambda record: _text(record["answer"]))


def results_json(answers: Mapping[str, str]) -> str:
    return json.dumps([{"question_id": _as_written(name), "answer": answer} for name, answer in answers.items()])


def write_questions(folder: Path, part: str, questions: Iterable[VqaQuestion], ood: Mapping[str, list[str]]) -> None:
    asked, annotations = [], []
    for question in questions:
        ids = {"question_id": _as_written(question.id), "image_id": _as_written(question.image)}
        asked.append(ids | {"question": question.text})
        kinds = {"question_type": question.type, "answer_type": question.answer_type}
        answers = [{"answer": answer, "answer_id": n} for n, answer in enumerate(question.answers, start=1)]
        annotations.append(ids | kinds | {"multiple_choice_answer": question.answer, "answers": answers})
    sets = {field: list(map(_as_written, ood[name])) for field, name in OOD_FIELDS.items() if name in ood}
    for kind, document in (("questions", {"questions": asked}), ("annotations", {"annotations": annotations} | sets)):
        (folder / f"{part}_{kind}.json").write_text(json.dumps(document), encoding="utf-8")


def _load(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    # A vote is kept as its text alone, which spares gigabytes on the full sets.
    return load(path, lambda fields: _vote(fields) if fields.keys() in VOTE_FIELDS else fields)


def _by_id(path: Path, document: Any, wrapper: str, read: Callable[[Any], T]) -> dict[str, T]:
    """Read a list of records, bare or under the key `wrapper`, by question id. An error names the record."""
    records = document.get(wrapper) if isinstance(document, dict) else document
    if not isinstance(records, list) or not records:
        raise InputError(f"{path} holds no {wrapper}. Give a JSON list of them, each with a question_id.")
    found: dict[str, T] = {}
    for number, record in enumerate(records, start=1):
        try:
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
            if (name := as_id(record["question_id"])) in found:
                raise ValueError(f"question {name} is there twice")
            found[name] = read(record)
        except KeyError as error:
            raise InputError(f"{path}, record {number} has no {error}. Is this a file of {wrapper}?") from None
        except ValueError as error:
            raise InputError(f"{path}, record {number}: {error}. Correct it there.") from None
    return found


def _annotation(record: Any) -> Annotation:
    answers = _answers(record)
    answer = sys.intern(_text(record.get("multiple_choice_answer") or Counter(answers).most_common(1)[0][0]))
    usual_type = "number" if answer.isdigit() else "other"
    if answer.lower() in ("yes", "no"):
        usual_type = "yes/no"
    if (answer_type := _text(record.get("answer_type") or usual_type).strip().lower()) not in ANSWER_TYPES:
        raise ValueError(f"its answer_type is {answer_type!r:.40}, not one of {', '.join(ANSWER_TYPES)}")
    kind = " ".join(_text(record.get("question_type") or "").lower().split()) or None
    image = None if record.get("image_id") is None else image_id(as_id(record["image_id"]))
    return Annotation(answer, answers, answer_type, kind, image)


def _answers(record: Any) -> tuple[str, ...]:
    if isinstance(counts := record.get("answer_count"), dict) and "answers" not in record:  # VQA-VS's test file
        votes = [answer for answer, count in counts.items() for _ in range(min(int(as_id(count)), MOST_VOTES + 1))]
    elif "answers" not in record and "multiple_choice_answer" in record:
        votes = [record["multiple_choice_answer"]]
    elif not isinstance(votes := record["answers"], list):
        raise ValueError("its answers are not a list")
    # The official accuracy leaves one answer out and wants three of the rest, so a lone answer stands for ten.
    if len(votes) != 1 and not FEWEST_VOTES <= len(votes) <= MOST_VOTES:
        raise ValueError(
            f"it has {len(votes)} answers, and VQA's accuracy needs one, or {FEWEST_VOTES} to {MOST_VOTES}"
        )
    answers = tuple(_text(_vote(vote) if isinstance(vote, dict) else vote) for vote in votes)
    return answers * VOTES if len(answers) == 1 else answers


def _vote(fields: dict[str, Any]) -> Any:
    return sys.intern(str(answer)) if isinstance(answer := fields["answer"], str) else answer


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{json.dumps(value):.40} stands where text belongs")
    value.encode()  # half of a surrogate pair would fail much later
    return str(value)  # a JSON number is a subclass


def _question_type(text: str, known: Collection[str]) -> str:
    opening = words(text)[:8]
    starts = (" ".join(opening[:count]) for count in range(len(opening), 0, -1))
    unknown = "none of the above" if "none of the above" in known else " ".join(opening[:2])
    return next((start for start in starts if start in known), unknown)


def _as_written(name: str) -> int | str:
    return int(name) if re.fullmatch(r"0|[1-9][0-9]{0,17}", name) else name
