"""What the question's type alone says about the answer, and the two controls that use nothing else."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from modbias.questions.accuracy import METRICS, Metric
from modbias.questions.records import Question

USUAL_SHARE = 0.05


def answers_by_type(questions: Iterable[Question]) -> dict[str, Counter[str]]:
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


def prior_shift(train: Sequence[Question], test: Sequence[Question]) -> float:
    """The distance between the two parts' priors, averaged over the test's questions."""
    before, after = answers_by_type(train), answers_by_type(test)
    return sum(distance(before.get(kind, Counter()), after[kind]) * after[kind].total() for kind in after) / len(test)


def control_scores(train: Sequence[Question], asked: Sequence[Question], metric: Metric) -> dict[str, list[float]]:
    """Each control's expected score on each question. Neither sees a picture, or more of a question than its type."""
    votes: dict[str | None, Counter[str]] = defaultdict(Counter)
    for question in train:
        votes[question.type].update(question.answers)
    votes[None] = Counter(question.answer for question in train)  # for a type that training lacks
    score, scores = METRICS[metric], {}
    for name, control in (("prior-only", _commonest), ("inverted-prior", _inverted)):
        chances = {kind: control(counts) for kind, counts in votes.items()}
        scores[name] = [
            sum(chance * score(guess, each.answers) for guess, chance in chances.get(each.type, chances[None]).items())
            for each in asked
        ]
    return scores


def _commonest(votes: Counter[str]) -> dict[str, float]:
    return {min(votes, key=lambda answer: (-votes[answer], answer)): 1.0}


def _inverted(votes: Counter[str]) -> dict[str, float]:
    """Chances in proportion to 1 / prior. Strays beyond the first two would take nearly all, and are left out."""
    ranked, least = sorted(votes, key=lambda answer: (-votes[answer], answer)), USUAL_SHARE * votes.total()
    weights = {answer: 1 / votes[answer] for place, answer in enumerate(ranked) if place < 2 or votes[answer] >= least}
    return {answer: weight / sum(weights.values()) for answer, weight in weights.items()}
