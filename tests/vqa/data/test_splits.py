from hypothesis import given, settings
from hypothesis import strategies as st

from modbias.vqa.data import splits
from modbias.vqa.data.photos import ObjectBox
from modbias.vqa.data.records import OOD_SETS, VqaQuestion
from modbias.vqa.data.splits import prior_shift
from tests.vqa.made_up import ids, photos, records


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(60, 300))
def test_a_changing_prior_split_loses_nothing_and_shares_no_photo(seed, count):
    pairs = zip(*records(count, seed), strict=True)
    questions = [
        VqaQuestion(
            str(a["question_id"]), str(a["image_id"]), "", n["question_type"], "other", n["multiple_choice_answer"], ()
        )
        for a, n in pairs
    ]
    train, test = splits.changing_prior(questions, seed)
    assert sorted(ids(train)) == sorted(set(range(count)) - ids(test))
    assert photos(train).isdisjoint(photos(test))
    assert count / 3 <= len(test) < count / 3 + 10
    assert ids(splits.changing_prior(questions[::-1], seed)[1]) == ids(test)
    assert prior_shift(train, test) > prior_shift(*splits.at_random(questions, count / 3, seed))


def test_the_tail_of_a_shortcut_is_its_rare_answers():
    answers = {"banana": ["yellow"] * 27 + ["green"] * 3, "car": ["red", "blue", "tan"] * 10}
    rows = [(word, answer) for word in answers for answer in answers[word]]
    questions = [
        VqaQuestion(str(n), word, f"What color is {word}?", "what color is", "other", answer, ())
        for n, (word, answer) in enumerate(rows)
    ]
    sets = splits.ood_sets(questions, questions[:29], {word: [ObjectBox(word, ())] for word in answers})
    assert tuple(sets) == OOD_SETS
    assert sets["KW"] == sets["KO"] == sets["QT+KW+KO"] == ["27", "28"]
    assert sets["KWP"] == sets["KOP"] == []
    assert tuple(splits.ood_sets(questions, questions, {})) == OOD_SETS[:4]
