"""Running an audit's trials: their requests go through a model into the cache, and the cache gives the predictions."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, count, islice, product
from operator import attrgetter
from statistics import mean

from modbias.evaluation.grading.base import Grader
from modbias.evaluation.plan import RequestPlan
from modbias.evaluation.predictions import Answered, Prediction, predictions
from modbias.evaluation.stopping import Settled, StoppingRule, stages
from modbias.evaluation.trials import Trial
from modbias.mitigations.variants import PLAIN
from modbias.mitigations.wrapper import is_answered, option_probs, why_unanswered
from modbias.models.base import Model, Request, Response
from modbias.models.cache import ResponseCache
from modbias.utils.storage import Store, seeded

GRADED_AT_ONCE = 32  # items
LEAST_BLOCK = 32  # items
MOST_FAILURES = 100  # before any item has had all its replies
CHECKED_ITEMS, CHECKED_WITH_MEDIA, CHECKED_WITH_GREY = 4, 3, 1  # the size of a spot check


class AuditRunner:
    """Asks a model about each clip in turn, and keeps its responses in `store`."""

    def __init__(self, model: Model, plan: RequestPlan, store: Store) -> None:
        self.model, self.plan, self.settings, self.clips = model, plan, plan.settings, plan.clips
        self.cache = self._open_cache(store)
        self.settled: Settled | None = None

    def find_hopeless_failure(self) -> str | None:
        """Ask until one item has all its replies. If too many fail first, return the commonest reason.

        After the first, the items are taken at random, since those of one size may fail together.
        """
        first, *others = self.clips
        seeded(self.settings.seed, "pilot").shuffle(others)
        reasons: Counter[str] = Counter()
        for item in (first, *others):
            requests = [request for request in self.plan.requests(item, [PLAIN]) if request not in self.cache]
            answered = zip(requests, self.cache.ask(self.model, requests), strict=True)
            failed = [why_unanswered(response) for request, response in answered if not is_answered(request, response)]
            if not failed:
                break
            reasons.update(failed)
            if reasons.total() >= MOST_FAILURES:
                return reasons.most_common(1)[0][0]
        return None

    def ask_all(self, grader: Grader) -> Iterator[None]:
        """Ask whatever the cache lacks, and yield once for each item, as the model gets to it.

        Under `precision` it asks in stages. If it stops early, `settled` says why, and `plan` holds what was asked.
        """
        if self.settings.precision is None:
            yield from self._ask(self.plan)
            return
        rule, asked = StoppingRule(self.plan.protocol), []
        for stage in stages(self.plan.trials, self.settings.seed):
            yield from self._ask(part := self.plan.only(stage))
            asked += stage
            if len(asked) < len(self.plan.trials) and (settled := rule.settled_by(list(self._rows(part, grader)))):
                self.plan, self.settled = self.plan.only(asked), settled
                return

    def predictions(self, grader: Grader) -> Iterator[Prediction]:
        """Yield the rows, ordered by item, then variant, then condition."""
        return self._rows(self.plan, grader)

    def _ask(self, plan: RequestPlan) -> Iterator[None]:
        places = {clip.decode: place for place, clip in enumerate(plan.clips.values(), start=1)}
        reached = (places[request.media.decode] for request in self._fill(plan))
        done = 0
        for place in chain(reached, [len(places)]):
            yield from [None] * (place - done)
            done = max(done, place)

    def _fill(self, plan: RequestPlan) -> Iterator[Request]:
        """Yield each request as it is answered. Checks of replies follow in blocks, large enough to fill a batch."""
        items, has_checks = list(plan.clips), self.settings.checks_replies
        size = max(LEAST_BLOCK, 4 * self.model.clips_at_once) if has_checks else len(items)
        for start in range(0, len(items), size):
            block = items[start : start + size]
            yield from self.cache.fill(self.model, chain.from_iterable(map(plan.requests, block)))
            if has_checks:
                checks = chain.from_iterable(plan.checks(item, self.cache) for item in block)
                yield from self.cache.fill(self.model, checks)

    def _rows(self, plan: RequestPlan, grader: Grader) -> Iterator[Prediction]:
        for start in range(0, len(plan.trials), GRADED_AT_ONCE):
            trials = plan.trials[start : start + GRADED_AT_ONCE]
            yield from predictions([each for trial in trials for each in self._answered(trial)], grader)

    def _answered(self, trial: Trial) -> Iterator[Answered]:
        variants, cases = zip(*product(self.settings.variants, self.plan.protocol.cases(trial)), strict=True)
        questions = list(map(self.plan.question, cases, variants))
        return map(Answered, cases, questions, self.plan.mitigator.answer(self.cache, questions))

    def _open_cache(self, store: Store) -> ResponseCache:
        """Open the response cache.

        If weights can change behind the model's name, an unfinished run resumes, but a finished one is reused only on
        request. A model with a `tolerance` gets a spot check instead, and a new set of responses if it has drifted.
        """
        fingerprint, tolerance = self.model.fingerprint, self.model.tolerance
        if not fingerprint or tolerance is None:
            return ResponseCache(store, fingerprint, reuse_finished=self.settings.reuse or not self.model.may_change)
        caches = (ResponseCache(store, f"{fingerprint}/{number}") for number in count())
        return next(cache for cache in caches if not cache.details or self._drift(cache) <= tolerance)

    def _drift(self, cache: ResponseCache) -> float:
        """Return how far some stored responses move, on average, when asked again; 1 if none can be compared."""
        everything = (self.plan.requests(item) for item in self.clips)
        stored = ([request for request in requests if request in cache] for requests in everything)
        gaps: list[float] = []
        for requests in islice(filter(None, stored), CHECKED_ITEMS):
            requests.sort(key=attrgetter("key"))  # keys are digests, so the first few are a random few
            checked = [each for each in requests if not each.media.is_blank][:CHECKED_WITH_MEDIA]
            checked += [each for each in requests if each.media.is_blank][:CHECKED_WITH_GREY]
            found = self._gaps(cache, checked)
            if any(gap > 0.5 for gap in found.values()):  # a model that answers in words can flip a close call
                found |= {name: min(gap, found.get(name, gap)) for name, gap in self._gaps(cache, checked).items()}
            gaps += found.values()
        return mean(gaps or [1.0])

    def _gaps(self, cache: ResponseCache, requests: list[Request]) -> dict[str, float]:
        answered = self.model.respond(requests)
        return {request.key: _gap(request, cache.get(request), new) for request, new in answered if not new.failure}


def _gap(request: Request, before: Response, after: Response) -> float:
    """Return the most that any option's probability moved. An answer in words moves by 0 or 1."""
    if not request.prompt.options:
        return float(before.text != after.text)
    old, new = option_probs(request, before), option_probs(request, after)
    return max(abs(p - q) for p, q in zip(old, new, strict=True)) if old and new else float(old != new)
