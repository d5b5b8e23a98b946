import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias import InputError, vqa
from modbias.vqa.data.accuracy import normalised, official
from modbias.vqa.data.hints import grounding, hints_from_objects
from modbias.vqa.data.photos import ObjectBox
from modbias.vqa.data.priors import control_scores
from modbias.vqa.data.records import VqaQuestion
from tests.vqa.made_up import write

OFFICIAL = json.loads(Path(__file__).with_name("vqa_accuracy_cases.json").read_text(encoding="utf-8"))


def question(answer, text="Is the sky clear?", kind="is the"):
    return VqaQuestion("1", "1", text, kind, "other", answer, (answer,) * 10)


@pytest.mark.parametrize("case", OFFICIAL["cases"], ids=lambda case: f"{case['id']} {case['category']}")
def test_accuracy_is_the_official_evaluators(case):
    assert official(case["prediction"], case["answers"]) == pytest.approx(case["score"], abs=1e-12)


def test_every_contraction_is_restored():
    for word in OFFICIAL["contraction_targets"]:
        assert normalised(word.replace("'", "", 1)) == word
    assert normalised("somebody'd") == "somebodyd"


@given(st.lists(st.sampled_from(["red", "blue", "tan"]), min_size=4, max_size=12))
def test_accuracy_is_the_mean_over_leaving_one_out(answers):
    subsets = [min(1, rest.count("red") / 3) for rest in combinations(answers, len(answers) - 1)]
    assert official("red", answers) == pytest.approx(np.mean(subsets))


@pytest.fixture
def scored(tmp_path):
    notes = [
        {"question_id": 1, "answer_type": "yes/no", "answer_count": {"yes": 8, "no": 2}},
        {"question_id": 2, "answer_type": "other", "answer_count": {"red": 10}},
        {"question_id": 3, "answer_type": "other", "answer_count": {"tan": 3, "brown": 7}},
    ]
    annotations = write(tmp_path / "notes.json", {"annotations": notes, "QT_qid": [1, 2], "KW_qid": [3], "KO_qid": []})

    def scored(answers, **options):
        results = write(
            tmp_path / "results.json", [{"question_id": n, "answer": answer, "answer_id": 0} for n, answer in answers]
        )
        return vqa.score(results, annotations=annotations, **options)

    return scored


def test_scores_by_type_and_by_set(scored):
    answers = [(3, "tan"), ("1", "no"), (2.0, "blue"), (4, "spare")]
    scores = scored(answers)
    assert scores.pop("ood") == pytest.approx({"QT": 30, "KW": 90, "KO": None, "mean": 60})
    assert scores == pytest.approx({"all": 50, "yes/no": 60, "number": None, "other": 45})
    assert scored(answers, metric="vqa-vs")["all"] == pytest.approx(100 * (2 / 3 + 1) / 3)


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([(1, "no")], "does not answer 2 of the 3 questions"),
        ([(1, "no"), (1, "yes")], "question 1 is there twice"),
        ([(1, None)], "null stands where text belongs"),
        ([], "holds no results"),
    ],
)
def test_results_that_do_not_fit_are_refused(scored, answers, message):
    with pytest.raises(InputError, match=message):
        scored(answers)


def test_the_controls_follow_and_invert_the_training_prior():
    train = [question("yes")] * 80 + [question("no")] * 20 + [question("left")]
    scores = control_scores(train, [question("yes"), question("no"), question("yes", kind="new")], "official")
    assert scores["prior-only"] == [1, 0, 1]
    assert scores["inverted-prior"] == pytest.approx([0.2, 0.8, 0.2])
    assert scores["runner-up"] == [0, 1, 0]
    skewed = [question("yes")] * 99 + [question("no")]
    assert control_scores(skewed, [question("no")], "official")["inverted-prior"] == pytest.approx([0.99])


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
