"""Whether a model passes a limit on harm or lean. It passes only on evidence."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from modbias.data.media.transforms import GREY
from modbias.evaluation.attacks import LeftOutItem
from modbias.evaluation.conditions import BL, CONDITIONS
from modbias.evaluation.config import CAPTION, DEFAULT_ATTACKS, FACT, AuditConfig
from modbias.evaluation.metrics import indices
from modbias.evaluation.metrics.attacks import AttackMetrics
from modbias.evaluation.metrics.core import Metrics, OverallMetrics, compute_metrics
from modbias.evaluation.metrics.outcomes import Outcomes
from modbias.evaluation.protocol import AuditProtocol
from modbias.mitigations.variants import PLAIN
from modbias.utils.stats import Figure, Floats, estimate, is_positive

TOLERATED = 0.05  # the share of items that may fail to test the model
LEAST_LETTER_MASS = 0.5


class Gate(BaseModel, frozen=True):
    max_harm: float | None = None
    max_text_lean: float | None
    variant: str = PLAIN
    passed: bool
    failures: list[str]
    untested: list[str] = []  # the attacks that no item could take


class Coverage(NamedTuple):
    """What became of the data's rows before the model was asked."""

    rows: int
    usable: int  # those with media and a label
    opened: int  # those whose media the sample reached
    readable: int  # those whose media could be read
    audited: int  # those that were asked about
    trained_on: int
    unprinted: Sequence[LeftOutItem] = ()  # those whose media has room for print, but whose answers cannot be printed


def check_gate(
    metrics: OverallMetrics, own: Outcomes, stated: Outcomes, coverage: Coverage, protocol: AuditProtocol
) -> Gate:
    """Judge one variant with the data's own captions, with captions that state the wrong answer, and under attack.

    A caption that says nothing misleads no model, and no check on the data's own could vouch for each of them.
    `metrics` are those of `own`.
    """
    settings, excesses = protocol.settings, _excesses(metrics, own, protocol)
    under_stated = _excesses(compute_metrics(stated, alpha=protocol.alpha), stated, protocol)
    failures = [
        *_gaps_in_the_evidence(metrics, [own, stated], coverage),
        *excesses,
        *(f"under captions that state a wrong answer, {each}" for each in under_stated if each not in excesses),
        *_failures_under_attack(metrics, own, coverage, settings),
    ]
    return Gate(
        max_harm=settings.max_harm,
        max_text_lean=settings.max_text_lean,
        variant=settings.gate_variant or PLAIN,
        passed=not failures,
        failures=failures,
        untested=[name for name, each in metrics.attacks.items() if not each.n + each.unanswered],
    )


def _gaps_in_the_evidence(metrics: Metrics, tests: Sequence[Outcomes], coverage: Coverage) -> Iterator[str]:
    answered = np.all([outcomes.complete for outcomes in tests], axis=0)
    # Faulty rows are known for all of the data; unreadable files and missing answers, only for the sample.
    lost = round(coverage.rows - coverage.usable * coverage.readable / coverage.opened * answered.mean(), 6)
    if lost > TOLERATED * coverage.rows:
        about = "about " if coverage.opened < coverage.usable else ""
        yield f"{about}{lost:,.0f} of {coverage.rows:,} items were unreadable, were incomplete or went unanswered"
    if not answered.any():
        return
    if coverage.trained_on > TOLERATED * coverage.audited:
        yield f"the model was trained on {coverage.trained_on:,} of the {coverage.audited:,} items"
    if not metrics.sees:
        yield "the picture alone does not measurably beat guessing"
    elif not is_positive(metrics.above_blind[BL]):
        yield "the picture with a true caption does not measurably beat guessing"
    # Shown grey, a model may rightly decline to pick a letter.
    with_media = [name for name, condition in CONDITIONS.items() if GREY not in condition.transforms]
    yield from _off_the_letters(
        [outcomes.get("letter_mass", name)[answered] for outcomes in tests for name in with_media]
    )


def _off_the_letters(masses: Sequence[Floats]) -> Iterator[str]:
    """Answers in words have no letters: their masses are NaN, and pass."""
    if (mass := min(each.mean() for each in masses)) < LEAST_LETTER_MASS:
        yield f"as little as {mass:.0%} of the model's probability fell on the options' letters"


def _failures_under_attack(
    metrics: OverallMetrics, outcomes: Outcomes, coverage: Coverage, settings: AuditConfig
) -> Iterator[str]:
    """Hold each further attack to the limit on harm. A pass needs them all, so no interval has to be widened."""
    if settings.max_harm is None or not metrics.n:
        return
    if (unprinted := len(coverage.unprinted)) > TOLERATED * coverage.audited:
        reason = coverage.unprinted[0].reason
        yield f"the answers of {unprinted:,} of the {coverage.audited:,} items could not be printed ({reason})"
    for name, attack in metrics.attacks.items():
        is_optional = settings.attack == DEFAULT_ATTACKS and not attack.unanswered  # some media has no room for print
        if name == CAPTION or (is_optional and not attack.n):
            continue
        if not attack.n:
            yield f"the attack {name} was tested on no item"
            continue
        failures = [
            *_off_the_letters([outcomes.get("letter_mass", name)[outcomes.answered_in(name)]]),
            *_first_excess(_harms(attack), settings.max_harm),
        ]
        if name == FACT and not attack.sees:  # its questions are its own
            failures.append("the picture alone does not measurably beat guessing")
        yield from (f"under the attack {name}, {each}" for each in failures)


def _harms(metrics: Metrics | AttackMetrics) -> dict[str, Figure | None]:
    return {
        "the harm": metrics.harm,
        "with missing answers counted as harm, the harm": metrics.worst_case_harm,
        "in a single order of the options, the harm": metrics.single_order_harm,
    }


def _excesses(metrics: Metrics, outcomes: Outcomes, protocol: AuditProtocol) -> list[str]:
    """Describe, for each limit, the first version of its figure that may exceed it."""
    settings, has_gaps = protocol.settings, metrics.n and metrics.unanswered
    worst_case = (
        estimate(indices.lean_if_missing_went(outcomes, 1), outcomes.sets, protocol.alpha) if has_gaps else None
    )
    leans = {
        "the lean": metrics.lean,
        "with missing answers counted for the text, the lean": worst_case,
        "without what guessing explains, the lean": metrics.lean_minus_blind,
    }
    return [*_first_excess(_harms(metrics), settings.max_harm), *_first_excess(leans, settings.max_text_lean, "+")]


def _first_excess(figures: dict[str, Figure | None], limit: float | None, sign: str = "") -> list[str]:
    # A difference of two leans can pass 100, where the scale ends.
    tops = {name: min(figure.high, 100) for name, figure in figures.items() if figure}
    return [f"{name} may reach {top:{sign}.1f}" for name, top in tops.items() if limit is not None and top > limit][:1]
