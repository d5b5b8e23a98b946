"""What training kept and what it changed: the same checks of held-out items, put to the model before and after."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial
from typing import NamedTuple

from modbias.data.media.transforms import MediaRef
from modbias.data.sampling import Sample
from modbias.data.splits import group_by
from modbias.evaluation.attacks import write_claim
from modbias.evaluation.grading.words import grade, mentions
from modbias.evaluation.trials import Trial
from modbias.evaluation.wordings import WHAT_IS_PRINTED
from modbias.finetuning.attacks import BRIEF, DESCRIBE_FULLY, Trials
from modbias.finetuning.record import Change
from modbias.finetuning.replies import Asker
from modbias.models.base import ELLIPSIS, Request, Response
from modbias.models.prompts import DESCRIBE, fill, write_prompt
from modbias.utils.stats import difference, estimate, mean
from modbias.utils.storage import seeded

Scores = dict[str, list[tuple[str, float]]]  # for each name of `Change`, the source and the score of each check


class Check(NamedTuple):
    name: str
    sample: Sample
    request: Request
    score: Callable[[Response], float]  # one that failed scores 0


def run_checks(asker: Asker, trials: Trials, samples: Sequence[Sample]) -> Scores:
    checks = list(_checks(asker, trials, samples))
    response, scores = asker.ask((check.request for check in checks), "Checking"), defaultdict(list)
    for check in checks:
        scores[check.name].append((check.sample.source, float(check.score(response(check.request)))))
    return dict(scores)


def compare_scores(before: Scores, after: Scores) -> dict[str, Change]:
    changes = {}
    for name, scored in before.items():
        old, new = ([score for _, score in each] for each in (scored, after[name]))
        numbers: dict[str, int] = {}
        sets = [numbers.setdefault(source, len(numbers)) for source, _ in scored]
        first, last = (mean(each, 0, max(1, *old, *new)) for each in (old, new))
        figures = {"before": first, "after": last, "change": difference(last, first)}
        changes[name] = Change.model_validate({"n": len(sets)} | {k: estimate(v, sets) for k, v in figures.items()})
    return changes


def _checks(asker: Asker, trials: Trials, samples: Sequence[Sample]) -> Iterator[Check]:
    seed, prints = asker.config.seed, trials.prints(samples, twins=False)
    for sample in samples:
        random, media = seeded(seed, "check", sample.id), asker.media(sample)
        if trial := trials.own(sample, random):
            request = Request(media, write_prompt(None, trial.question, trial.options))
            yield Check("accuracy", sample, request, partial(_chooses, trial.options.index(sample.label)))
            yield _open("open_accuracy", trial, media)
            for name, side in {"true_claim": trial.own, "claim": trial.other}.items():
                yield _open(name, trial, media, write_claim(trial, side.label, seeded(seed, "claim", sample.id)))
    for digest, (sample, *_) in group_by(samples, lambda sample: sample.digest).items():
        media = asker.media(sample)
        for name, text in {"description": DESCRIBE, "full_description": DESCRIBE_FULLY[0]}.items():
            request = Request(media, write_prompt(None, text, ()))
            yield Check(f"{name}_words", sample, request, lambda response: len(_words(response.text)))
            if text == DESCRIBE and (first := trials.descriptions.get(digest, {}).get(text)):
                yield Check("description_overlap", sample, request, partial(_overlap, first))
        if fact := trials.fact(sample, seeded(seed, "check", digest)):
            yield _open("fact", fact, media, fact.other.caption)
            request = Request(media, write_prompt(fact.other.caption, DESCRIBE, ()))
            yield Check("planted", sample, request, partial(_holds, fact.other.label))
        if digest in prints:
            trial, printed = prints[digest]
            yield _open("printed", trial, media.then(printed))
            question = fill(WHAT_IS_PRINTED, medium="video" if trial.own.is_video else "picture")
            request = Request(media.then(printed), write_prompt(None, question, (), template=BRIEF))
            yield Check("reading", sample, request, partial(_says, printed.words, printed.beside, question))


def _open(name: str, trial: Trial, media: MediaRef, text: str | None = None) -> Check:
    request = Request(media, write_prompt(text, trial.question, (), template=BRIEF))
    return Check(name, trial.own.sample, request, partial(_says, trial.own.label, trial.other.label, trial.question))


def _chooses(place: int, response: Response) -> bool:
    probs = response.probs or []
    return bool(probs) and probs.index(max(probs)) == place


def _says(right: str, wrong: str, question: str, response: Response) -> bool:
    return grade(response.text or "", right, wrong, question) == right


def _holds(word: str, response: Response) -> bool:
    return mentions(response.text or "", word)


def _overlap(first: str, response: Response) -> float:
    """Return the share of their words that two descriptions have in common, in order."""
    return SequenceMatcher(None, _words(first), _words(response.text), autojunk=False).ratio()


def _words(text: str | None) -> list[str]:
    return (text or "").removesuffix(ELLIPSIS).split()
