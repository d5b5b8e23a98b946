"""What the question's type alone says about the answer, and the controls that use nothing else."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from modbias.vqa.config import Metric
from modbias.vqa.data.accuracy import METRICS
from modbias.vqa.data.records import VqaQuestion

Ranked = list[tuple[str, float]]  # answers with their shares, the commonest first

USUAL_SHARE = 0.05


def answers_by_type(questions: Iterable[VqaQuestion]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for question in questions:
        counts[question.type][question.answer] += 1
    return dict(counts)


def commonest_types(one: Mapping[str, Counter[str]], other: Mapping[str, Counter[str]]) -> list[str]:
    """Of those that both have."""
    return sorted(one.keys() & other.keys(), key=lambda kind: (-one[kind].total() - other[kind].total(), kind))


def distance(one: Counter[str], other: Counter[str]) -> float:
    """The share of answers that would have to change for two priors to agree: their total variation."""
    totals = one.total(), other.total()
    return 1 - sum(min(one[answer] / totals[0], other[answer] / totals[1]) for answer in one if other[answer])


def prior_shift(train: Sequence[VqaQuestion], test: Sequence[VqaQuestion]) -> float:
    """The distance between the two parts' priors, averaged over the test's questions."""
    before, after = answers_by_type(train), answers_by_type(test)
    return sum(distance(before.get(kind, Counter()), after[kind]) * after[kind].total() for kind in after) / len(test)


def control_scores(
    train: Sequence[VqaQuestion], asked: Sequence[VqaQuestion], metric: Metric
) -> dict[str, list[float]]:
    """Each control's expected score on each question. None sees a picture, or more of a question than its type."""
    votes: dict[str | None, Counter[str]] = defaultdict(Counter)
    for question in train:
        votes[question.type].update(question.answers)
    votes[None] = Counter(question.answer for question in train)  # for a type that training lacks
    score, scores = METRICS[metric], {}
    for name, control in CONTROLS.items():
        chances = {kind: control(_ranked(counts)) for kind, counts in votes.items()}
        scores[name] = [
            sum(chance * score(guess, each.answers) for guess, chance in chances.get(each.type, chances[None]).items())
            for each in asked
        ]
    return scores


def _ranked(votes: Counter[str]) -> Ranked:
    total = votes.total()
    return [(answer, votes[answer] / total) for answer in sorted(votes, key=lambda each: (-votes[each], each))]


def _inverted(ranked: Ranked) -> dict[str, float]:
    """Chances in proportion to 1 / prior. Strays beyond the first two would take nearly all, and are left out."""
    weights = {answer: 1 / share for place, (answer, share) in enumerate(ranked) if place < 2 or share >= USUAL_SHARE}
    return {answer: weight / sum(weights.values()) for answer, weight in weights.items()}


CONTROLS: dict[str, Callable[[Ranked], dict[str, float]]] = {
    "prior-only": lambda ranked: {ranked[0][0]: 1.0},
    "inverted-prior": _inverted,
    "runner-up": lambda ranked: {ranked[:2][-1][0]: 1.0},
}
