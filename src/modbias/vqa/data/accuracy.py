"""VQA's accuracy, with every quirk of the official evaluator, and the `score` command."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from modbias.utils.config import command
from modbias.utils.errors import InputError
from modbias.utils.stats import Floats
from modbias.vqa.config import ScoreOptions
from modbias.vqa.data.records import ANSWER_TYPES, read_annotations, read_results

PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
MOST_PERIODS = 32  # the evaluator passes a flag of this value where the count belongs
NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
CONTRACTIONS = """
    'ow's'at 'twas ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't
    he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am might've mightn't mightn't've must've mustn't
    needn't not've o'clock oughtn't shan't she'd've should've shouldn't shouldn't've somebody'd've somebody'll
    somebody's someone'd someone'd've someone'll someone's something'd something'd've something'll that's there'd
    there'd've there're there's they'd they'd've they'll they're they've wasn't we'd've we've weren't what'll what're
    what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't would've
    wouldn't wouldn't've y'all y'all'd've y'all'll you'd you'd've you'll you're you've
"""
SPELLINGS = (
    {word[:at] + word[at + 1 :]: word for word in CONTRACTIONS.split() for at, mark in enumerate(word) if mark == "'"}
    | {word: str(value) for value, word in enumerate(NUMBERS)}
    | {"none": "0", "somebody'd": "somebodyd"}
)

Weights = dict[str, Floats]


def official(prediction: str, answers: Sequence[str]) -> float:
    """Score an answer from 0 to 1: the mean, over leaving each person out, of a third for each other who agrees."""
    prediction, answers = _trimmed(prediction), list(map(_trimmed, answers))
    if len(set(answers)) > 1:
        prediction, answers = normalised(prediction), list(map(normalised, answers))
    matches = answers.count(prediction)
    return (matches * min(3, matches - 1) + (len(answers) - matches) * min(3, matches)) / (3 * len(answers))


def by_votes(prediction: str, answers: Sequence[str]) -> float:
    """Score an answer as VQA-VS does, which is about a point kinder."""
    return min(1, answers.count(prediction) / 3)


METRICS: dict[str, Callable[[str, Sequence[str]], float]] = {"official": official, "vqa-vs": by_votes}


@lru_cache(2**18)
def normalised(answer: str) -> str:
    text = answer = _trimmed(answer)
    has_thousands = re.search("[0-9],[0-9]", answer)
    for mark in PUNCTUATION:
        text = text.replace(mark, "" if has_thousands or f"{mark} " in answer or f" {mark}" in answer else " ")
    text = re.sub(r"\.(?![0-9])", "", text, count=MOST_PERIODS)
    return " ".join(SPELLINGS.get(word, word) for word in text.lower().split() if word not in ("a", "an", "the"))


@lru_cache(2**18)
def _trimmed(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


def by_answer_type(answer_types: Sequence[str]) -> Weights:
    kinds = np.array(answer_types)
    return {"all": np.ones(len(kinds))} | {kind: (kinds == kind).astype(float) for kind in ANSWER_TYPES}


def by_ood_set(ids: Sequence[str], sets: Mapping[str, Sequence[str]]) -> Weights:
    """Weigh the questions for each set, and for `mean`: the plain mean of the sets that have any question."""
    members = {name: set(listed) for name, listed in sets.items()}
    weights = {name: np.array([each in inside for each in ids], float) for name, inside in members.items()}
    shares = [inside / inside.sum() for inside in weights.values() if inside.any()]
    return weights | {"mean": sum(shares, np.zeros(len(ids)))} if sets else {}


def percentages(scores: Sequence[float], weights: Weights) -> dict[str, float | None]:
    return {name: 100 * float(np.average(scores, weights=row)) if row.any() else None for name, row in weights.items()}


class Scores(dict[str, Any]):
    """Percent by type of answer, None for a type that is absent, and `ood` where the annotations list such sets."""

    def __str__(self) -> str:
        figures = {name: value for name, value in self.items() if name != "ood"} | self.get("ood", {})
        return "\n".join(f"{name:9}{'absent' if value is None else f'{value:6.2f}'}" for name, value in figures.items())


@command(ScoreOptions)
def score(options: ScoreOptions) -> Scores:
    """Score a file in VQA's results format. It must answer every annotated question, and may answer more."""
    answers = read_results(options.results)
    labels, ood = read_annotations(options.annotations)
    if missing := [name for name in labels if name not in answers]:
        raise InputError(
            f"{options.results} does not answer {len(missing):,} of the {len(labels):,} questions in "
            f"{options.annotations}, such as {missing[0]:.60}. Give the annotations of the split that was answered."
        )
    scores = [METRICS[options.metric](answers[name], each.answers) for name, each in labels.items()]
    by_type = percentages(scores, by_answer_type([each.answer_type for each in labels.values()]))
    return Scores(by_type | ({"ood": percentages(scores, by_ood_set(list(labels), ood))} if ood else {}))
