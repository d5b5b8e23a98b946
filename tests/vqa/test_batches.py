import numpy as np

from modbias.vqa.batches import QuestionSet, TrainingSet, word_tokenizer
from modbias.vqa.data.records import VqaQuestion
from modbias.vqa.features.regions import FileMatrix, Regions


def test_targets_and_priors_by_hand(tmp_path):
    votes = [("is", ["yes"] * 8 + ["no", "maybe"]), ("is", ["no"] * 5), ("what", ["red"] * 10)]
    questions = [
        VqaQuestion(str(n), "1", f"{kind}\xa0it, Bob?", kind, "other", "", tuple(given))
        for n, (kind, given) in enumerate(votes)
    ]
    np.ones(3, "<f4").tofile(tmp_path / "rows")
    regions = {"1": Regions(FileMatrix(tmp_path / "rows", 3), 0, np.zeros((1, 4)))}
    question_set = QuestionSet(
        questions, word_tokenizer([each.text for each in questions], 2, with_start=False), regions
    )
    _, labels = TrainingSet(question_set, ["yes", "no"], {"1": np.array([0.5])}).batch(np.arange(3))
    np.testing.assert_allclose(labels.target, [[1, 0.3], [0, 1], [0, 0]])
    np.testing.assert_allclose(labels.prior, [[0.5, 0.65], [0.5, 0.65], [0, 0]])
    assert labels.type_votes.tolist() == [[8, 11], [8, 11], [0, 0]]
    assert (labels.hints.tolist(), labels.content.tolist()) == ([[0], [0.5], [0]], [[False, True, True]] * 3)
