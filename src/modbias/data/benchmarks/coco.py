"""COCO captions, and the VQA sets that ask about COCO's photos."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from modbias.data.benchmarks.files import finder
from modbias.data.formats.json_files import load, only, records
from modbias.data.media.decoding import PICTURES
from modbias.data.table import OutOfScope, RawRow
from modbias.utils.errors import InputError


def captioned_photos(path: Path, document: Any, media: Path) -> Iterator[RawRow | OutOfScope]:
    """Read COCO captions. A photo's label is the one supercategory that it shows, people aside."""
    kinds = _supercategories(path)
    find = _photos(media.parent if media == path.parent and media.name == "annotations" else media)
    captions = defaultdict(list)
    for annotation in document["annotations"]:
        captions[annotation["image_id"]].append(annotation["caption"])
    for name in (image["id"] for image in document["images"]):
        if (count := len(kinds[name])) == 1:
            yield {"id": name, "media": find(name), "label": min(kinds[name]), "caption": captions[name]}
        else:
            yield OutOfScope(item=name, reason=f"it shows {count} kinds of things, so it has no single label")


def vqa_answers_name(questions: str) -> str:
    """Name the file of answers as VQA v2, VQA-CP and VQA-VS do."""
    return questions.replace("OpenEnded_", "").replace("questions", "annotations").replace("Ques", "Ans")


def vqa_answers_file(questions: Path) -> Path | None:
    answers = questions.with_name(vqa_answers_name(questions.name))
    return answers if answers != questions and answers.is_file() else None


def vqa_questions(path: Path, document: Any, media: Path) -> Iterator[RawRow]:
    if not (answers_file := vqa_answers_file(path)):
        raise InputError(f"{path} has no answers beside it. Put VQA's annotations file there, under its own name.")
    fields = ("annotations", "question_id", "question_type", "answer_type", "multiple_choice_answer")
    answers = {answer["question_id"]: answer for answer in records(load(answers_file, only(*fields))) or []}
    find = _photos(media)
    for asked in records(document) or []:
        answer = answers.get(asked["question_id"], {})
        yield {
            "id": asked["question_id"],
            "media": find(asked["image_id"]),
            "group": asked["image_id"],
            "question": asked["question"],
            "label": answer.get("multiple_choice_answer"),
            # With the answer's type, so that "yes" is not offered beside "left".
            "question_type": f"{answer.get('question_type')}: {answer.get('answer_type')}",
        }


def _photos(folder: Path) -> Callable[[str], Path]:
    find = finder(folder, PICTURES, lambda file: re.findall(r"^(?:COCO_\w+_)?(\d{12})$", file.stem))
    return lambda image_id: find(image_id.zfill(12))


def _supercategories(captions: Path) -> dict[str, set[str]]:
    instances = captions.with_name(captions.name.replace("captions", "instances"))
    if instances == captions or not instances.is_file():
        raise InputError(
            f"{captions} has no labels, and data without labels serves only to train. "
            "To audit it, put COCO's instances_*.json of the same split beside its captions_*.json."
        )
    document = load(instances, only("annotations", "categories", "id", "image_id", "category_id", "supercategory"))
    names = {category["id"]: category["supercategory"] for category in document["categories"]}
    kinds = defaultdict(set)
    for annotation in document["annotations"]:
        if (kind := names[annotation["category_id"]]) != "person":
            kinds[annotation["image_id"]].add(kind)
    return kinds
