"""Answer priors, splits that shift them as VQA-CP does, and out-of-distribution sets like VQA-VS's."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter

from modbias.data.splits import group_by, split_groups
from modbias.utils.errors import InputError
from modbias.utils.storage import key, seeded
from modbias.vqa.data.photos import ObjectBox
from modbias.vqa.data.records import OOD_SETS, VqaQuestion, words

Parts = tuple[list[VqaQuestion], list[VqaQuestion]]
Concept = tuple[str, ...]

TEST_SHARE = 1 / 3  # as in VQA-CP
VALIDATION_SHARE, MOST_VALIDATION = 0.15, 8000

SHORTCUTS_TEST_SHARE = 0.25
IMBALANCED_BELOW = 0.9  # normalised entropy
RARE_BELOW = 1.2  # times the mean count of a group's answers
FEWEST_USES = 20  # a word that is used once has the most information about its answer, and is no shortcut
FEW_QUESTIONS = 100


def commonest_first(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda answer: (-counts[answer], answer))


def answers_by_type(questions: Iterable[VqaQuestion]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for question in questions:
        counts[question.type][question.answer] += 1
    return dict(counts)


def commonest_types(one: Mapping[str, Counter[str]], other: Mapping[str, Counter[str]]) -> list[str]:
    """List the types that both have, the commonest first."""
    return sorted(one.keys() & other.keys(), key=lambda kind: (-one[kind].total() - other[kind].total(), kind))


def distance(one: Counter[str], other: Counter[str]) -> float:
    """Return two priors' total variation: the share of answers that would have to change for them to agree."""
    totals = one.total(), other.total()
    return 1 - sum(min(one[answer] / totals[0], other[answer] / totals[1]) for answer in one if other[answer])


def prior_shift(train: Sequence[VqaQuestion], test: Sequence[VqaQuestion]) -> float:
    """Return the distance between the two parts' priors, averaged over the test's questions."""
    before, after = answers_by_type(train), answers_by_type(test)
    return sum(distance(before.get(kind, Counter()), after[kind]) * after[kind].total() for kind in after) / len(test)


def hold_out_validation(questions: Sequence[VqaQuestion], seed: int) -> Parts:
    return at_random(questions, min(VALIDATION_SHARE * len(questions), MOST_VALIDATION), key(seed, "validation"))


def at_random(questions: Sequence[VqaQuestion], count: float, seed: object) -> Parts:
    """Set about `count` questions aside. Return the rest, then those."""
    return _take(questions, _shuffled_units(questions, "image", seed), count)


def changing_prior(questions: Sequence[VqaQuestion], seed: int, share_photos: bool = False) -> Parts:
    """Split into training and test questions, so that a type has different answers in each."""
    for_test = _test_answers(questions, seed)
    units = _shuffled_units(questions, "id" if share_photos else "image", seed)
    units.sort(key=lambda unit: -sum((question.type, question.answer) in for_test for question in unit) / len(unit))
    return _take(questions, units, TEST_SHARE * len(questions))


def _test_answers(questions: Sequence[VqaQuestion], seed: int) -> set[tuple[str, str]]:
    """Pair each type's answers by frequency, and choose one of each pair for the test by the toss of a coin."""
    chosen = set()
    for kind, counts in answers_by_type(questions).items():
        ranked = commonest_first(counts)
        coin = seeded(seed, "priors", kind)
        chosen |= {(kind, coin.choice(two)) for two in zip(ranked[::2], ranked[1::2], strict=False)}
    return chosen


def _shuffled_units(questions: Iterable[VqaQuestion], field: str, seed: object) -> list[list[VqaQuestion]]:
    units = group_by(questions, attrgetter(field))
    return [units[name] for name in sorted(units, key=lambda name: key(seed, name))]


def _take(questions: Sequence[VqaQuestion], units: Sequence[list[VqaQuestion]], count: float) -> Parts:
    """Take about `count` questions in whole units, so that a photo is on one side only."""
    if len(units) < 2:
        raise InputError("Too few photos are asked about to fill training, validation and test. Give more questions.")
    taken = {question.id for question in split_groups(units, {"rest": 0, "taken": count})["taken"]}
    return [each for each in questions if each.id not in taken], [each for each in questions if each.id in taken]


def ood_sets(
    questions: Sequence[VqaQuestion], test: Sequence[VqaQuestion], objects: Mapping[str, list[ObjectBox]]
) -> dict[str, list[str]]:
    """List the ids of the test questions on which each shortcut misleads. Sets with key objects need `objects`."""
    keywords = _most_telling(questions, [set(words(each.text)) - set(words(each.type)) for each in questions])
    key_objects = _most_telling(questions, [{box.name for box in objects.get(each.image, [])} for each in questions])
    concepts: dict[str, list[Concept]] = {
        "QT": [(question.type,) for question in questions],
        "KW": [ranked[:1] for ranked in keywords],
        "KWP": [_pair(ranked) for ranked in keywords],
        "KO": [ranked[:1] for ranked in key_objects],
        "KOP": [_pair(ranked) for ranked in key_objects],
    }
    sets = {}
    for name in (name for name in OOD_SETS if objects or "KO" not in name):
        tail = _tail(questions, list(zip(*(concepts[part] for part in name.split("+")), strict=True)))
        sets[name] = [question.id for question in test if question.id in tail]
    return sets


def _most_telling(questions: Sequence[VqaQuestion], clues: Sequence[set[str]]) -> list[Concept]:
    """Find each question's two clues of the highest pointwise mutual information with its answer."""
    uses = Counter(clue for own in clues for clue in own)
    together = Counter((clue, each.answer) for each, own in zip(questions, clues, strict=True) for clue in own)
    ranked = []
    for question, own in zip(questions, clues, strict=True):
        scored = sorted((-together[c, question.answer] / uses[c], c) for c in own if uses[c] >= FEWEST_USES)
        ranked.append(tuple(clue for _, clue in scored[:2]))
    return ranked


def _pair(ranked: Concept) -> Concept:
    return tuple(sorted(ranked)) if len(ranked) == 2 else ()


def _tail(questions: Sequence[VqaQuestion], concepts: Sequence[tuple[Concept, ...]]) -> set[str]:
    """Find the questions whose answer is rare in an imbalanced group of those that share their concepts."""
    groups = defaultdict(list)
    for question, concept in zip(questions, concepts, strict=True):
        if all(concept):
            groups[concept].append(question)
    tail = set()
    for group in groups.values():
        counts = Counter(question.answer for question in group)
        entropy = -sum(count / len(group) * math.log(count / len(group)) for count in counts.values())
        if entropy < IMBALANCED_BELOW * math.log(len(counts)):
            tail |= {each.id for each in group if counts[each.answer] < RARE_BELOW * len(group) / len(counts)}
    return tail


def ood_notes(sizes: dict[str, int]) -> Iterator[str]:
    """Say which out-of-distribution sets are absent or small."""
    if sizes and (absent := [each for each in OOD_SETS if not sizes.get(each)]):
        yield f"The mean leaves out {', '.join(absent)}, which have no questions."
    if sizes and "KO" not in sizes:
        yield "Sets with KO need objects, from images.jsonl or COCO's instances files."
    if small := [each for each, size in sizes.items() if 0 < size < FEW_QUESTIONS]:
        yield f"Under {FEW_QUESTIONS} questions, and so rough: {', '.join(small)}."
