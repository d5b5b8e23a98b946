"""How much each region of a photo matters to a question, and whether a model attended to those that do."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from modbias.utils.errors import InputError
from modbias.utils.stats import Singles
from modbias.vqa.data.photos import ObjectBox
from modbias.vqa.data.pickles import read_mapping
from modbias.vqa.data.records import VqaQuestion, words

Boxes = Mapping[str, Singles]  # of each image's regions

ATTENDED_ABOVE = 0.2
# What people call COCO's categories, where that is not the category's name or its last word.
OTHER_NAMES = {
    "person": "people man men woman women boy girl child children kid lady guy player",
    "bicycle": "bike",
    "airplane": "plane jet",
    "tv": "television",
    "couch": "sofa",
    "refrigerator": "fridge",
}


def hints_from_files(paths: Sequence[Path], questions: Sequence[VqaQuestion], boxes: Boxes) -> dict[str, Singles]:
    """Read a score for each region of a question's photo, from files that map question ids to them."""
    hints = {}
    for path in paths:
        given = read_mapping(path)
        if not (hinted := [question for question in questions if question.id in given]):
            raise InputError(f"{path} has hints for none of these questions. Give the hints of this data set.")
        for question in hinted:
            scores, regions = _scores(given[question.id]), len(boxes[question.image])
            if len(scores) != regions:
                raise InputError(
                    f"{path} does not give question {question.id} a number for each of its {regions} regions. "
                    "Use hints with the features that they were made for."
                )
            hints[question.id] = scores
    return {name: scores for name, scores in hints.items() if scores.sum() > 0}


def hints_from_objects(
    objects: Mapping[str, list[ObjectBox]], questions: Sequence[VqaQuestion], boxes: Boxes
) -> dict[str, Singles]:
    """Score each region by the share of it that lies on an object which the question or its answer names."""
    hints = {}
    for question in questions:
        text = f" {' '.join(words(f'{question.text} {question.answer}'))} "
        if named := [each.box for each in objects.get(question.image, []) if _is_named(each.name, text)]:
            regions, marked = boxes[question.image][:, None], np.array(named, np.float32)
            sides = np.minimum(regions[..., 2:], marked[:, 2:]) - np.maximum(regions[..., :2], marked[:, :2])
            areas = (regions[..., 2:] - regions[..., :2]).prod(-1).clip(1e-9)
            hints[question.id] = (sides.clip(0).prod(-1) / areas).max(1)
    return {name: scores for name, scores in hints.items() if scores.sum() > 0}


def grounding(hints: Singles, attention: Singles) -> float:
    """Sum the hints of the regions that were attended to. The sum can exceed 1."""
    return float(hints[attention[: len(hints)] > ATTENDED_ABOVE].sum())


def _scores(value: object) -> Singles:
    is_flat = isinstance(value, np.ndarray) or (
        isinstance(value, list | tuple) and all(isinstance(score, str | int | float) for score in value)
    )
    try:
        scores = np.array(value if is_flat else [], np.float32)
    except (ValueError, OverflowError):
        scores = np.zeros(0, np.float32)
    return scores if np.isfinite(scores).all() else scores[:0]


def _is_named(category: str, text: str) -> bool:
    names = [category, *OTHER_NAMES.get(category, "").split()]
    if category not in ("hot dog", "teddy bear"):  # which are no dog and no bear
        names += category.split()[-1:]
    return any(f" {name}{ending} " in text for name in names for ending in ("", "s", "es"))
