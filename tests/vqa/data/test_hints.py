import numpy as np
import pytest

from modbias.vqa.data.hints import grounding, hints_from_objects
from modbias.vqa.data.photos import ObjectBox
from tests.vqa.made_up import question


def test_hints_from_boxes_cover_only_what_is_named():
    boxes = {"1": np.array([[0, 0, 0.5, 1], [0.5, 0, 1, 1]], np.float32)}
    objects = {"1": [ObjectBox("person", (0, 0, 0.5, 0.5)), ObjectBox("hot dog", (0.25, 0, 1, 1))]}

    def hints(text, answer="yes"):
        return {
            name: list(scores) for name, scores in hints_from_objects(objects, [question(answer, text)], boxes).items()
        }

    assert hints("Is the woman's hat on?") == {"1": [0.5, 0]}
    assert hints("What is that?", "hot dogs") == {"1": [0.5, 1]}
    assert hints("How many dogs?") == {}


def test_grounding_sums_the_hints_of_attended_regions():
    assert grounding(np.array([0.9, 0.7, 0.5]), np.array([0.5, 0.3, 0.2, 0])) == pytest.approx(1.6)
