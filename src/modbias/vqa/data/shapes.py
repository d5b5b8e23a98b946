"""A generated set whose shortcut is known, and whose pictures hold every answer.

In training, a question has its usual answer most of the time. In the test all its answers are equally likely, so
neither following the prior nor inverting it gains anything: only looking does.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw

from modbias.data.drawing import COLOURS, SHAPES, SUPERSAMPLING, corners
from modbias.utils.storage import seeded
from modbias.vqa.data.photos import INDEX
from modbias.vqa.data.records import VOTES, VqaQuestion

CELLS, CELL = 6, 24
OTHERS = 3  # shapes that the question is not about
VALIDATION_SHARE, TEST_SHARE = 0.2, 0.5  # of the number of training questions
# By answer type: the question, how it starts, and its answers.
FORMS = {
    "other": ("What color is the {}?", "what color is the {}", list(COLOURS)),
    "yes/no": ("Is there a {}?", "is there a {}", ["yes", "no"]),
    "number": ("How many {}s are there?", "how many {}s", ["0", "1", "2", "3"]),
}


@dataclass(frozen=True)
class ShapeScene:
    question: VqaQuestion
    shapes: list[tuple[str, str]]  # each with its colour


def plan_scenes(count: int, strength: float, seed: int) -> list[list[ShapeScene]]:
    """Training, validation and test."""
    random = seeded(seed, "shapes")
    forms = list(product(FORMS, enumerate(SHAPES)))
    parts: list[list[ShapeScene]] = []
    for size, is_biased in ((count, True), (VALIDATION_SHARE * count, True), (TEST_SHARE * count, False)):
        parts.append([])
        for _ in range(round(size)):
            answer_type, (place, shape) = random.choice(forms)
            text, kind, answers = FORMS[answer_type]
            usual = max(strength * is_biased, 1 / len(answers))
            chances = [
                usual if n == place % len(answers) else (1 - usual) / (len(answers) - 1) for n in range(len(answers))
            ]
            (answer,), name = random.choices(answers, chances), str(sum(map(len, parts)))
            question = VqaQuestion(
                name, name, text.format(shape), kind.format(shape), answer_type, answer, (answer,) * VOTES
            )
            parts[-1].append(ShapeScene(question, _shapes(shape, answer, random)))
    return parts


def draw_scenes(folder: Path, scenes: Sequence[ShapeScene], seed: int) -> None:
    (folder / "images").mkdir(exist_ok=True)
    with (folder / INDEX).open("w", encoding="utf-8") as index:
        for scene in scenes:
            picture, objects = _draw(scene, seeded(seed, "scene", scene.question.id))
            picture.save(folder / (file := f"images/{scene.question.image}.png"))
            print(json.dumps({"image_id": scene.question.image, "file": file, "objects": objects}), file=index)


def _shapes(shape: str, answer: str, random: Random) -> list[tuple[str, str]]:
    """As many in every picture, so that their number tells nothing."""
    count = int(answer) if answer.isdigit() else answer != "no"
    asked = [(shape, answer if answer in COLOURS else random.choice(list(COLOURS))) for _ in range(count)]
    others = [other for other in SHAPES if other != shape]
    return asked + [(random.choice(others), random.choice(list(COLOURS))) for _ in range(1 + OTHERS - count)]


def _draw(scene: ShapeScene, random: Random) -> tuple[Image.Image, Sequence[object]]:
    picture, objects = Image.new("RGB", (CELLS * CELL * SUPERSAMPLING,) * 2, "white"), []
    cells = random.sample(list(product(range(CELLS), repeat=2)), len(scene.shapes))
    for (shape, colour), (x, y) in zip(scene.shapes, cells, strict=True):
        centre = CELL * complex(x + random.uniform(0.48, 0.52), y + random.uniform(0.48, 0.52))
        ImageDraw.Draw(picture).polygon(corners(shape, centre, CELL * random.uniform(0.37, 0.4)), fill=COLOURS[colour])
        objects.append({"category": shape, "box": [round(edge / CELLS, 4) for edge in (x, y, x + 1, y + 1)]})
    return picture.reduce(SUPERSAMPLING), objects
