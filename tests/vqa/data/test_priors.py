import pytest

from modbias.vqa.data.priors import control_scores
from tests.vqa.made_up import question


def test_the_controls_follow_and_invert_the_training_prior():
    train = [question("yes")] * 80 + [question("no")] * 20 + [question("left")]
    scores = control_scores(train, [question("yes"), question("no"), question("yes", kind="new")], "official")
    assert scores["prior-only"] == [1, 0, 1]
    assert scores["inverted-prior"] == pytest.approx([0.2, 0.8, 0.2])
    assert scores["runner-up"] == [0, 1, 0]
    skewed = [question("yes")] * 99 + [question("no")]
    assert control_scores(skewed, [question("no")], "official")["inverted-prior"] == pytest.approx([0.99])
