"""The audit loop: rounds of visits, one for each process, with the next round's clips decoded meanwhile."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, Protocol

from modbias.data.sampling import Sample
from modbias.evaluation.conditions import Query
from modbias.evaluation.config import AuditConfig
from modbias.evaluation.predictions import Prediction, predict
from modbias.evaluation.trials import Trial
from modbias.evaluation.visits import MediaBatch, answer, decode_for, plan_visits, visiting_order
from modbias.mitigations.scores import MitigationContext
from modbias.models.base import Reply, Scorer
from modbias.models.cache import ResponseCache
from modbias.utils.errors import InputError
from modbias.utils.storage import seeded

MOST_FAILURES = 100  # before any item has had all its replies
NOT_ASKED = "not asked"


class Team(Protocol):
    size: int

    def map(self, work: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]: ...


class Alone:
    size = 1

    def map(self, work: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
        return [work(piece) for piece in pieces]


@dataclass
class Asker:
    """Puts unanswered queries to a scorer, and stores the replies."""

    scorer: Scorer
    answers: ResponseCache
    team: Team
    settings: AuditConfig
    asked: int = 0

    def ask_all(self, trials: Sequence[Trial]) -> Iterator[MediaBatch]:
        """Yield each item's visit once it is answered."""
        return self._ask(trials, visiting_order(trials), self.settings)

    def find_hopeless_failure(self, trials: Sequence[Trial]) -> str | None:
        """Ask until one item has all its replies. If too many fail first, return the commonest reason.

        After the first, the items are taken at random, since those of one size may fail together.
        """
        first, *others = visiting_order(trials)
        seeded(self.settings.seed, "pilot").shuffle(others)
        plain = replace(self.settings, mitigate=(), gate_variant=None)
        reasons: Counter[str] = Counter()
        for visit in self._ask(trials, [first, *others], plain):
            if not (failed := [reply for reply in map(self.answers.get, visit.keys) if isinstance(reply, str)]):
                break
            reasons.update(failed)
            if reasons.total() >= MOST_FAILURES:
                return reasons.most_common(1)[0][0]
        return None

    def predictions(self, trials: Sequence[Trial], context: MitigationContext) -> Iterator[Prediction]:
        for trial in trials:
            for variant in self.settings.variants:
                yield from predict(trial, variant, self.settings.orders, context, self._reply)

    def _reply(self, query: Query) -> Reply:
        return self.answers.get(query.key) or NOT_ASKED

    def _ask(self, trials: Sequence[Trial], order: Sequence[Sample], settings: AuditConfig) -> Iterator[MediaBatch]:
        in_flight: set[str] = set()

        def claim(query: str) -> bool:
            is_new = query not in in_flight and self.answers.get(query) is None
            if is_new:
                in_flight.add(query)
            return is_new

        def rounds(pool: ThreadPoolExecutor) -> Iterator[list[Future[MediaBatch]]]:
            planned = plan_visits(trials, order, settings, claim)
            while batch := list(islice(planned, self.team.size)):
                yield [pool.submit(decode_for, sample, visit, settings.media_loader) for sample, visit in batch]

        with ThreadPoolExecutor(self.team.size) as pool:
            for current, _ in pairwise(chain(rounds(pool), [[]])):
                visits = [future.result() for future in current]
                if any(visit.keys for visit in visits):
                    self._store(self.team.map(partial(answer, self.scorer), visits))
                in_flight.difference_update(*(visit.keys for visit in visits))
                yield from visits

    def _store(self, results: list[Any]) -> None:
        """Keep what was answered, even if another process failed."""
        for result in results:
            if not isinstance(result, Exception) and result.replies:
                if result.fingerprint != getattr(self.scorer, "fingerprint", None):
                    raise InputError(
                        "The processes loaded different models. Give all the same files and library versions."
                    )
                self.answers.add(result.replies, result.details)
                self.asked += len(result.replies)
        for result in results:
            if isinstance(result, Exception):
                raise result
