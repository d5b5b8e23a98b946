import json
from collections import Counter

import pytest

from modbias.vqa.data.shapes import plan_scenes


def test_generated_pictures_hold_the_answer_and_only_training_has_the_shortcut(shapes):
    train, _, test = plan_scenes(4000, 0.9, seed=1)
    for scene in train + test:
        colours = [colour for shape, colour in scene.shapes if shape in scene.question.text]
        truth = {"other": "".join(colours), "yes/no": "yes" if colours else "no", "number": str(len(colours))}
        assert scene.question.answer == truth[scene.question.answer_type]
    for part, share in ((train, 0.9), (test, 0.25)):
        counts = Counter(each.question.answer for each in part if each.question.type == "what color is the circle")
        assert counts["red"] / counts.total() == pytest.approx(share, abs=0.08)
    assert len(json.loads((shapes / "test_questions.json").read_text())["questions"]) == 60
