import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias import InputError, vqa
from modbias.vqa.data.accuracy import normalised, official
from tests.vqa.made_up import write

OFFICIAL = json.loads(Path(__file__).with_name("vqa_accuracy_cases.json").read_text(encoding="utf-8"))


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
