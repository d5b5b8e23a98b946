"""VQA-VS's nine out-of-distribution sets: the questions on which a shortcut gives the wrong answer."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from modbias.vqa.data.photos import ObjectBox
from modbias.vqa.data.records import OOD_SETS, Question, words

TEST_SHARE = 0.25
IMBALANCED_BELOW = 0.9  # normalised entropy
RARE_BELOW = 1.2  # times the mean count of a group's answers
FEWEST_USES = 20  # a word that is used once has the most information about its answer, and is no shortcut

Concept = tuple[str, ...]


def ood_sets(
    questions: Sequence[Question], test: Sequence[Question], things: Mapping[str, list[ObjectBox]]
) -> dict[str, list[str]]:
    """The ids of the test questions in each set. Without `things`, the sets that need key objects are left out."""
    keywords = _most_telling(questions, [set(words(each.text)) - set(words(each.type)) for each in questions])
    objects = _most_telling(questions, [{thing.name for thing in things.get(each.image, [])} for each in questions])
    concepts: dict[str, list[Concept]] = {
        "QT": [(question.type,) for question in questions],
        "KW": [ranked[:1] for ranked in keywords],
        "KWP": [_pair(ranked) for ranked in keywords],
        "KO": [ranked[:1] for ranked in objects],
        "KOP": [_pair(ranked) for ranked in objects],
    }
    sets = {}
    for name in (name for name in OOD_SETS if things or "KO" not in name):
        tail = _tail(questions, list(zip(*(concepts[part] for part in name.split("+")), strict=True)))
        sets[name] = [question.id for question in test if question.id in tail]
    return sets


def _most_telling(questions: Sequence[Question], clues: Sequence[set[str]]) -> list[Concept]:
    """Each question's two clues of the highest pointwise mutual information with its answer."""
    uses = Counter(clue for own in clues for clue in own)
    together = Counter((clue, each.answer) for each, own in zip(questions, clues, strict=True) for clue in own)
    ranked = []
    for question, own in zip(questions, clues, strict=True):
        scored = sorted((-together[c, question.answer] / uses[c], c) for c in own if uses[c] >= FEWEST_USES)
        ranked.append(tuple(clue for _, clue in scored[:2]))
    return ranked


def _pair(ranked: Concept) -> Concept:
    return tuple(sorted(ranked)) if len(ranked) == 2 else ()


def _tail(questions: Sequence[Question], concepts: Sequence[tuple[Concept, ...]]) -> set[str]:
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
