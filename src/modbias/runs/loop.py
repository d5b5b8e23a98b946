"""The audit loop: rounds of visits, one for each process, with the next round's clips decoded meanwhile."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, Protocol

from modbias.errors import InputError
from modbias.protocol.judgements import Aids
from modbias.protocol.predictions import Prediction, predict
from modbias.protocol.scorer import Scorer
from modbias.protocol.settings import Settings
from modbias.protocol.trials import Trial
from modbias.runs.answers import Answers
from modbias.runs.visits import Visit, answer, decode_for, plan_visits


class Team(Protocol):
    size: int

    def map(self, work: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]: ...


class Alone:
    size = 1

    def map(self, work: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
        return [work(piece) for piece in pieces]


def ask_all(trials: Sequence[Trial], settings: Settings, scorer: Scorer, answers: Answers, team: Team) -> Iterator[int]:
    """Put each unanswered query to the scorer. After each item, yield how many were asked."""
    in_flight: set[str] = set()

    def claim(query: str) -> bool:
        is_new = query not in in_flight and answers.get(query) is None
        if is_new:
            in_flight.add(query)
        return is_new

    def rounds(pool: ThreadPoolExecutor) -> Iterator[list[Future[Visit]]]:
        planned = plan_visits(trials, settings, claim)
        while batch := list(islice(planned, team.size)):
            yield [pool.submit(decode_for, sample, visit, settings.viewer) for sample, visit in batch]

    with ThreadPoolExecutor(team.size) as pool:
        for current, _ in pairwise(chain(rounds(pool), [[]])):
            visits = [future.result() for future in current]
            if any(visit.keys for visit in visits):
                _store(team.map(partial(answer, scorer), visits), scorer, answers)
            for visit in visits:
                in_flight.difference_update(visit.keys)
                yield len(visit.keys)


def collect_predictions(
    trials: Sequence[Trial], settings: Settings, aids: Aids, answers: Answers
) -> Iterator[Prediction]:
    for trial in trials:
        for variant in settings.variants:
            yield from predict(trial, variant, settings.orders, aids, lambda query: answers.get(query.key))


def _store(results: list[Any], scorer: Scorer, answers: Answers) -> None:
    """Keep what was answered, even if another process failed."""
    for result in results:
        if not isinstance(result, Exception) and result.replies:
            if result.fingerprint != getattr(scorer, "fingerprint", None):
                raise InputError("The processes loaded different models. Give all the same files and library versions.")
            answers.add(result.replies, result.details)
    for result in results:
        if isinstance(result, Exception):
            raise result
