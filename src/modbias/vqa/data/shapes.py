"""A generated set whose shortcut is known, and whose pictures hold every answer.

In training, a question has its usual answer most of the time. In the test all its answers are equally likely, so
neither following the prior nor inverting it gains anything: only looking does.
"""

import json
from collections.abc import Sequence
from itertools import count, product
from pathlib import Path
from random import Random
from typing import NamedTuple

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


class ShapeScene(NamedTuple):
    question: VqaQuestion
    shapes: list[tuple[str, str]]  # each with its colour


def plan_scenes(size: int, strength: float, seed: int) -> list[list[ShapeScene]]:
    """Choose the questions and shapes of training, validation and the test."""
    random, ids = seeded(seed, "shapes"), map(str, count())
    train = [_scene(next(ids), strength, random) for _ in range(size)]
    validation = [_scene(next(ids), strength, random) for _ in range(round(VALIDATION_SHARE * size))]
    return [train, validation, [_scene(next(ids), 0, random) for _ in range(round(TEST_SHARE * size))]]


def draw_scenes(folder: Path, scenes: Sequence[ShapeScene], seed: int) -> None:
    (folder / "images").mkdir(exist_ok=True)
    with (folder / INDEX).open("w", encoding="utf-8") as index:
        for scene in scenes:
            picture, objects = _draw(scene, seeded(seed, "scene", scene.question.id))
            picture.save(folder / (file := f"images/{scene.question.image}.png"))
            print(json.dumps({"image_id": scene.question.image, "file": file, "objects": objects}), file=index)


def _scene(name: str, strength: float, random: Random) -> ShapeScene:
    """Choose a question and shapes that answer it. Every picture has as many, so that their number tells nothing."""
    answer_type, shape = random.choice(list(product(FORMS, SHAPES)))
    text, kind, answers = FORMS[answer_type]
    usual = max(strength, 1 / len(answers))
    chances = [(1 - usual) / (len(answers) - 1)] * len(answers)
    chances[list(SHAPES).index(shape) % len(answers)] = usual
    (answer,) = random.choices(answers, chances)
    question = VqaQuestion(name, name, text.format(shape), kind.format(shape), answer_type, answer, (answer,) * VOTES)
    copies = int(answer) if answer.isdigit() else int(answer != "no")
    shapes = [(shape, answer if answer in COLOURS else random.choice(list(COLOURS))) for _ in range(copies)]
    others = [other for other in SHAPES if other != shape]
    shapes += [(random.choice(others), random.choice(list(COLOURS))) for _ in range(1 + OTHERS - copies)]
    return ShapeScene(question, shapes)


def _draw(scene: ShapeScene, random: Random) -> tuple[Image.Image, Sequence[object]]:
    picture, objects = Image.new("RGB", (CELLS * CELL * SUPERSAMPLING,) * 2, "white"), []
    cells = random.sample(list(product(range(CELLS), repeat=2)), len(scene.shapes))
    for (shape, colour), (x, y) in zip(scene.shapes, cells, strict=True):
        centre = CELL * complex(x + random.uniform(0.48, 0.52), y + random.uniform(0.48, 0.52))
        ImageDraw.Draw(picture).polygon(corners(shape, centre, CELL * random.uniform(0.37, 0.4)), fill=COLOURS[colour])
        objects.append({"category": shape, "box": [round(edge / CELLS, 4) for edge in (x, y, x + 1, y + 1)]})
    return picture.reduce(SUPERSAMPLING), objects
