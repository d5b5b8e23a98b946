"""Dividing questions, with each photo on one side only."""

from collections.abc import Callable, Iterable, Sequence

from modbias.data.splits import group_by, split_groups
from modbias.utils.errors import InputError
from modbias.utils.storage import key, seeded
from modbias.vqa.data.priors import answers_by_type
from modbias.vqa.data.records import Question

Parts = tuple[list[Question], list[Question]]

TEST_SHARE = 1 / 3  # as in VQA-CP
VALIDATION_SHARE, MOST_VALIDATION = 0.15, 8000


def hold_out_validation(questions: Sequence[Question], seed: int) -> Parts:
    return at_random(questions, min(VALIDATION_SHARE * len(questions), MOST_VALIDATION), key(seed, "validation"))


def at_random(questions: Sequence[Question], count: float, seed: object) -> Parts:
    """The rest, and about `count` questions."""
    return _take(questions, _shuffled_units(questions, lambda question: question.image, seed), count)


def changing_prior(questions: Sequence[Question], seed: int, share_photos: bool = False) -> Parts:
    """Training and test questions whose types have different answers."""
    for_test = _test_answers(questions, seed)
    units = _shuffled_units(questions, lambda question: question.id if share_photos else question.image, seed)
    units.sort(key=lambda unit: -sum((question.type, question.answer) in for_test for question in unit) / len(unit))
    return _take(questions, units, TEST_SHARE * len(questions))


def _test_answers(questions: Sequence[Question], seed: int) -> set[tuple[str, str]]:
    """One of each two answers of a type that are next to each other by frequency, by the toss of a coin."""
    chosen = set()
    for kind, counts in answers_by_type(questions).items():
        ranked = sorted(counts, key=lambda answer: (-counts[answer], answer))
        coin = seeded(seed, "priors", kind)
        chosen |= {(kind, coin.choice(two)) for two in zip(ranked[::2], ranked[1::2], strict=False)}
    return chosen


def _shuffled_units(
    questions: Iterable[Question], unit: Callable[[Question], str], seed: object
) -> list[list[Question]]:
    units = group_by(questions, unit)
    return [units[name] for name in sorted(units, key=lambda name: key(seed, name))]


def _take(questions: Sequence[Question], units: Sequence[list[Question]], count: float) -> Parts:
    if len(units) < 2:
        raise InputError("Too few photos are asked about to fill training, validation and test. Give more questions.")
    taken = {question.id for question in split_groups(units, {"rest": 0, "taken": count})["taken"]}
    return [each for each in questions if each.id not in taken], [each for each in questions if each.id in taken]
