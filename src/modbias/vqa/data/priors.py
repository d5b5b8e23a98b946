"""What the question's type alone says about the answer, and the controls that use nothing else."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from modbias.vqa.data.accuracy import METRICS
from modbias.vqa.data.records import VqaQuestion

USUAL_SHARE = 0.05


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


def control_scores(train: Sequence[VqaQuestion], asked: Sequence[VqaQuestion], metric: str) -> dict[str, list[float]]:
    """Return each control's expected score on each question. A control sees only the question's type."""
    votes: dict[str | None, Counter[str]] = defaultdict(Counter)
    for question in train:
        votes[question.type].update(question.answers)
    votes[None] = Counter(question.answer for question in train)  # for a type that training lacks
    score, scores = METRICS[metric], {}
    for name, control in CONTROLS.items():
        chances = {kind: control(counts) for kind, counts in votes.items()}
        scores[name] = [
            sum(chance * score(guess, each.answers) for guess, chance in chances.get(each.type, chances[None]).items())
            for each in asked
        ]
    return scores


def _inverted(votes: Counter[str]) -> dict[str, float]:
    """Return chances in proportion to 1 / prior. Strays beyond the first two would take nearly all, so are left out."""
    total = votes.total()
    shares = {answer: votes[answer] / total for answer in commonest_first(votes)}
    weights = {answer: 1 / share for n, (answer, share) in enumerate(shares.items()) if n < 2 or share >= USUAL_SHARE}
    return {answer: weight / sum(weights.values()) for answer, weight in weights.items()}


# Each maps a type's training votes to its chance of giving each answer.
CONTROLS: dict[str, Callable[[Counter[str]], dict[str, float]]] = {
    "prior-only": lambda votes: {commonest_first(votes)[0]: 1.0},
    "inverted-prior": _inverted,
    "runner-up": lambda votes: {commonest_first(votes)[:2][-1]: 1.0},
}
