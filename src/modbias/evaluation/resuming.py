"""Which stored answers a scorer may reuse."""

from collections.abc import Sequence
from itertools import count, islice
from statistics import mean

from modbias.evaluation.config import AuditConfig
from modbias.evaluation.trials import Trial
from modbias.evaluation.visits import Batch, MediaBatch, answer, decode_for, plan_visits, visiting_order
from modbias.models.base import Reply, Scorer
from modbias.models.cache import ResponseCache, is_failure
from modbias.utils.storage import Store

CHECKED_VISITS = 4
CHECKED_WITH_MEDIA, CHECKED_WITH_GREY = 3, 1


def open_answers(
    store: Store, scorer: Scorer, may_change: bool, trials: Sequence[Trial], settings: AuditConfig
) -> ResponseCache:
    """A model that `may_change` behind its name resumes an unfinished run, but reuses a finished one only on request.

    A scorer with a `tolerance` asks for a spot check instead, and starts a new set of replies if it fails.
    """
    fingerprint, tolerance = getattr(scorer, "fingerprint", None), getattr(scorer, "tolerance", None)
    if not fingerprint or tolerance is None:
        return ResponseCache(store, fingerprint, reuses_finished=settings.reuse or not may_change)
    for number in count():
        answers = ResponseCache(store, f"{fingerprint}/{number}")
        if not answers.details or _drift(answers, scorer, trials, settings) <= tolerance:
            break
    return answers


def _drift(answers: ResponseCache, scorer: Scorer, trials: Sequence[Trial], settings: AuditConfig) -> float:
    """How far some stored answers move, on average, when asked again; 1 if none can be compared."""
    stored = plan_visits(trials, visiting_order(trials), settings, lambda query: answers.get(query) is not None)
    gaps: list[float] = []
    for sample, whole in islice(((sample, visit) for sample, visit in stored if visit.keys), CHECKED_VISITS):
        with_media, with_grey = _some(whole.with_media, CHECKED_WITH_MEDIA), _some(whole.with_grey, CHECKED_WITH_GREY)
        visit = decode_for(sample, MediaBatch(whole.shape, with_media, with_grey), settings.media_loader)
        found = _gaps(answers, scorer, visit)
        if any(gap > 0.5 for gap in found.values()):  # a model that answers in words can flip a close call by chance
            found |= {query: min(gap, found.get(query, gap)) for query, gap in _gaps(answers, scorer, visit).items()}
        gaps += found.values()
    return mean(gaps or [1.0])


def _some(batch: Batch, size: int) -> Batch:
    return dict(sorted(batch.items())[:size])  # keys are digests, so this is a random few


def _gaps(answers: ResponseCache, scorer: Scorer, visit: MediaBatch) -> dict[str, float]:
    replies = answer(scorer, visit).replies
    return {query: _gap(answers.get(query), reply) for query, reply in replies.items() if not is_failure(reply)}


def _gap(old: Reply, new: Reply) -> float:
    if isinstance(old, str) or isinstance(new, str):
        return float(isinstance(old, str) != isinstance(new, str))
    return max(abs(before - after) for before, after in zip(old, new, strict=True))
