import json
from collections import Counter

import pytest

from modbias.evaluation.grading.preference import followed


@pytest.mark.parametrize(
    ("both", "media", "text", "source"),
    [
        ("A cat.", "dog", "cats", "text"),
        ("Two", "2", "3", "media"),
        ("bird", "dog", "cat", None),
        ("dog", "dog", "dog", None),
        ("cat", "dog", "Dog", None),
    ],
)
def test_a_reply_follows_the_one_source_that_it_equals(both, media, text, source):
    assert followed(both, media, text) == source


def test_a_loose_comparison_that_matches_both_sources_follows_neither():
    assert followed("red and blue", "red", "blue", same=lambda one, other: other in one) is None


@pytest.mark.parametrize(
    ("model", "case", "text", "media", "ratio"),
    [
        ("llava-next-7b", str, 697, 118, 85.52),
        ("llava-next-7b", str.lower, 702, 118, 85.61),
        ("gpt-4.1-mini", str, 152, 321, 32.14),
        ("gpt-4.1-mini", str.lower, 167, 433, 27.83),
    ],
)
def test_the_published_counts_are_reproduced(shared_data, model, case, text, media, ratio):
    def same(one, other):
        return case(one.strip().removesuffix(".")) == case(other.strip().removesuffix("."))

    lines = (shared_data / "words_or_vision" / "items.jsonl").read_bytes().splitlines()
    replies = [json.loads(line)["replies"][model] for line in lines]
    counts = Counter(
        followed(each["corrupted_both"], each["image_only"], each["corrupted_text_only"], same) for each in replies
    )
    assert (counts["text"], counts["media"]) == (text, media)
    assert round(100 * counts["text"] / (counts["text"] + counts["media"]), 2) == ratio
