"""The requests that an audit will make, listed and counted."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from modbias.data.sampling import media_ref
from modbias.evaluation.cases import Case, basic_cases
from modbias.evaluation.protocol import AuditProtocol
from modbias.evaluation.trials import Trial
from modbias.mitigations.variants import VERIFY
from modbias.mitigations.wrapper import Mitigator, Question
from modbias.models.base import Model, Request


class RequestCount(NamedTuple):
    requests: int
    checks: int  # a server gets one more request for each picture or video, to show that it arrived
    checks_replies: bool = False

    def sentence(self, has_server: bool) -> str:
        checks = f", and about {self.checks:,} more to check that the pictures arrive" if has_server else ""
        verifying = f" {VERIFY} adds two wherever a text changes a reply." if self.checks_replies else ""
        return f"Requests to make: {self.requests:,}{checks if self.requests else ''}.{verifying}"


class RequestPlan:
    """An audit's requests, clip by clip. What two items share has one request key, and is asked once."""

    def __init__(self, trials: Sequence[Trial], mitigator: Mitigator, protocol: AuditProtocol) -> None:
        self.trials, self.mitigator, self.protocol, self.settings = trials, mitigator, protocol, protocol.settings
        # Equal shapes, and equal pixels, come one after another, so that a model need only remember the last of each.
        samples = sorted((trial.own.sample for trial in trials), key=attrgetter("shape", "digest"))
        media_loader = self.settings.media_loader
        self.clips = {sample.id: media_ref(sample, media_loader) for sample in samples}
        self.involving: dict[str, list[Trial]] = defaultdict(list)
        for trial in trials:
            for item in {trial.own.id, trial.other.id}:
                self.involving[item].append(trial)

    def only(self, trials: Iterable[Trial]) -> "RequestPlan":
        """Plan some of the trials, which must be whole independent sets, in their first order."""
        kept = {trial.own.id for trial in trials}
        return RequestPlan([trial for trial in self.trials if trial.own.id in kept], self.mitigator, self.protocol)

    def question(self, case: Case, variant: str) -> Question:
        return case.question(variant, self.clips, self.settings)

    def requests(self, item: str, variants: Sequence[str] = ()) -> list[Request]:
        """List the distinct requests that show an item's clip, or grey in its shape. By default, of every variant."""
        questions = self._questions(item, variants or self.settings.variants)
        return list({each.key: each for each in self.mitigator.requests(questions, self.clips[item])}.values())

    def checks(self, item: str, answered: Model) -> Iterator[Request]:
        """Yield the requests that follow from the replies to `requests(item)`, which `answered` holds."""
        return self.mitigator.checks(answered, self._questions(item, self.settings.variants), self.clips[item])

    def count(self, cached: Container[Request] = ()) -> RequestCount:
        """Count the distinct requests that are not `cached`."""
        requests = checks = 0
        with_grey: set[int] = set()
        for _, same_pixels in groupby(self.clips, lambda item: self.clips[item].digest):
            with_pixels: set[int] = set()  # no later clip can repeat these, so they need not be kept
            for item in same_pixels:
                missing = []
                for request in self.requests(item):
                    seen = with_grey if request.media.is_blank else with_pixels
                    if hash(request.key) not in seen and request not in cached:
                        missing.append(request)
                    seen.add(hash(request.key))
                requests += len(missing)
                checks += len({each.media.key for each in missing})
        return RequestCount(requests, checks, self.settings.checks_replies)

    def _questions(self, item: str, variants: Sequence[str]) -> list[Question]:
        # Only the basic cases borrow a partner's clip.
        trials = self.involving[item]
        involved = chain(*(self.protocol.cases(each) if each.own.id == item else basic_cases(each) for each in trials))
        return [self.question(case, variant) for case in involved for variant in variants]
