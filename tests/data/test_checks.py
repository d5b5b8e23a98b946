"""Rows that are about a picture that they lack."""

import pytest


@pytest.mark.parametrize(
    "row",
    [
        {"question": "What is in <image 2>?"},
        {"question": "<image> <image> What changed?"},
        {"question": "Is <image 0> like <image 1>?"},
        {"question": "Which?", "options": ["cat", "<image 2>"]},
    ],
)
def test_a_question_about_a_missing_picture_is_left_out(read, row):
    dataset = read(row | {"media": ["a.png", "b.png"]}, row)
    assert ([item.id for item in dataset.items], [entry.item for entry in dataset.skipped]) == (["1"], ["2"])
    assert "refers to 2 pictures, and the item has 1" in dataset.skipped[0].reason
    assert len(read(row, more_media="").items) == 1
