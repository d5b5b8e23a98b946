"""The requests that an audit will make, listed and counted."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from modbias.data.sampling import media_ref
from modbias.evaluation.cases import Case, basic_cases
from modbias.evaluation.protocol import AuditProtocol
from modbias.evaluation.trials import Trial
from modbias.mitigations.wrapper import Mitigator, Question
from modbias.models.base import Request


class RequestCount(NamedTuple):
    requests: int
    checks: int  # a server gets one more request for each picture or video, to show that it arrived

    def sentence(self, has_server: bool) -> str:
        checks = f", and about {self.checks:,} more to check that the pictures arrive" if has_server else ""
        return f"Requests to make: {self.requests:,}{checks if self.requests else ''}."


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
        # Only the basic cases borrow a partner's clip.
        trials = self.involving[item]
        involved = chain(*(self.protocol.cases(each) if each.own.id == item else basic_cases(each) for each in trials))
        variants = variants or self.settings.variants
        questions = [self.question(case, variant) for case in involved for variant in variants]
        return list({each.key: each for each in self.mitigator.requests(questions, self.clips[item])}.values())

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
        return RequestCount(requests, checks)
