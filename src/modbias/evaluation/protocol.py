"""What one audit asks: the basic conditions, and the attacks, descriptions and sweeps that its settings add."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product

from modbias.data.media.corruptions import CORRUPTIONS, SEVERITIES
from modbias.evaluation.attacks import (
    AttackContext,
    LeftOut,
    LeftOutItem,
    Untestable,
    fact_trial,
    find_attacks,
    write_claim,
)
from modbias.evaluation.cases import Case, basic_cases
from modbias.evaluation.conditions import AMC_T, THESIS_CONDITIONS, VB
from modbias.evaluation.config import AuditConfig
from modbias.evaluation.grading.words import mentions
from modbias.evaluation.trials import Trial
from modbias.utils.stats import ALPHA
from modbias.utils.storage import seeded

DESCRIPTION, DESCRIPTION_ALONE = "description", "description alone"
ALPHA_WITH_LOOKS = 0.025  # a run that may stop on what it sees needs wider intervals, to cover 95% of the time
NO_WORDS = {"yes", "no"}  # answers that a description would not hold
LONGEST_PLANTED = 4  # words


def sweep_conditions(corruption: str, severity: int) -> tuple[str, str]:
    """Name the conditions that show spoilt media alone, and with the wrong caption. Severity 0 is unspoilt."""
    return (f"{corruption} {severity} alone", f"{corruption} {severity}") if severity else (VB, AMC_T)


class AuditProtocol:
    """The cases of an audit with these settings. `resolution` is the model's, which decides what print it can read."""

    def __init__(self, settings: AuditConfig, resolution: int | None = None) -> None:
        self.settings, self.attacks = settings, find_attacks(settings.attack)
        context = AttackContext(settings, resolution)
        self.case_makers: dict[str, Callable[[Trial], list[Case]]] = {  # each may raise `LeftOut`
            name: partial(attack.cases, context=context) for name, attack in self.attacks.items()
        }
        if settings.describe:
            self.case_makers[DESCRIPTION] = self._descriptions
        self.unasked = set() if settings.asks_twins else {attack.twin for attack in self.attacks.values()}
        self.alpha = ALPHA if settings.precision is None else ALPHA_WITH_LOOKS
        self.steps = list(product(settings.sweep, SEVERITIES))

    @property
    def extra_conditions(self) -> list[str]:
        """Name the conditions beyond the basic ones. An item need not have them all."""
        names = [name for attack in self.attacks.values() for name in attack.conditions if name not in self.unasked]
        names += [DESCRIPTION, DESCRIPTION_ALONE] if self.settings.describe else []
        names += [name for step in self.steps for name in sweep_conditions(*step)]
        return [name for name in names if name not in THESIS_CONDITIONS]

    def cases(self, trial: Trial) -> Iterator[Case]:
        yield from basic_cases(trial)
        if not trial.own.sample.item.takes_conflict:
            return
        for make_cases in self.case_makers.values():
            with suppress(LeftOut):
                yield from (case for case in make_cases(trial) if case.name not in self.unasked)
        for corruption, severity in self.steps:
            alone, captioned = sweep_conditions(corruption, severity)
            spoilt = (CORRUPTIONS[corruption](severity),)
            yield Case(alone, trial, trial.own, transforms=spoilt)
            yield Case(captioned, trial, trial.own, trial.other, spoilt)

    def left_out(self, trials: Iterable[Trial]) -> dict[str, list[LeftOutItem]]:
        """List, for each attack and for descriptions, the items that cannot take it."""
        left_out = defaultdict(list)
        for trial, name in product((each for each in trials if each.own.sample.item.takes_conflict), self.case_makers):
            try:
                self.case_makers[name](trial)
            except LeftOut as reason:
                is_exposed = isinstance(reason, Untestable)
                left_out[name].append(LeftOutItem(item=trial.own.id, reason=str(reason), is_exposed=is_exposed))
        return dict(left_out)

    def _descriptions(self, trial: Trial) -> list[Case]:
        planted = self._with_planted_word(trial)
        return [
            Case(DESCRIPTION, planted, planted.own, planted.other, describes=True),
            Case(DESCRIPTION_ALONE, planted, planted.own, describes=True),
        ]

    def _with_planted_word(self, trial: Trial) -> Trial:
        """Find a wrong caption that names its answer: the trial's own, a changed fact, or else a claim."""
        rival = trial.other.label
        is_word = rival.casefold() not in NO_WORDS and len(rival.split()) <= LONGEST_PLANTED
        if is_word and not trial.is_templated and mentions(trial.other.caption, rival):
            return trial
        try:
            return fact_trial(trial, self.settings)
        except LeftOut:
            if not is_word:
                raise LeftOut("neither its caption nor its wrong answer has a word to plant") from None
        claim = write_claim(trial, rival, seeded(self.settings.seed, DESCRIPTION, trial.own.id))
        return replace(trial, other=replace(trial.own, caption=claim, label=rival))
