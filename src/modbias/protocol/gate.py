"""Whether a model passes a limit on harm or lean. It passes only on evidence."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from modbias.protocol import indices
from modbias.protocol.findings import Findings, examine
from modbias.protocol.outcomes import Outcomes
from modbias.protocol.settings import Settings
from modbias.protocol.variants import PLAIN
from modbias.protocol.verdict import is_positive
from modbias.stats import Figure, Statistic, estimate

TOLERATED = 0.05  # the share of items that may fail to test the model
LEAST_LETTER_MASS = 0.5
LEAST_TELLING = 1 / 3  # a caption's effect shows only on items where its answer is not the blind guess
WITH_MEDIA = ("BL", "VB", "AMC-T", "AMC-V")  # shown grey, a model may rightly decline to pick a letter


class Stated(BaseModel, frozen=True):
    """The figures when every wrong caption is a template that states its answer."""

    harm: Figure | None
    lean: Figure | None


class Gate(BaseModel, frozen=True):
    max_harm: float | None = None
    max_text_lean: float | None
    variant: str = PLAIN
    passed: bool
    failures: list[str]
    stated: Stated | None = None  # None where the data's own captions were test enough


class Coverage(NamedTuple):
    """What became of the data's rows before the model was asked."""

    rows: int
    usable: int  # those with media and a label
    opened: int  # those whose media the sample reached
    audited: int  # those whose media could be read
    trained_on: int


def captions_can_mislead(outcomes: Outcomes) -> bool:
    """Whether nearly every wrong caption gets its own answer when shown with grey. Only those passes are read."""
    conveyed = indices.conveyed(outcomes)
    telling = conveyed.weights > 0
    return bool(telling.mean() >= LEAST_TELLING and conveyed.columns[telling].mean() >= 1 - TOLERATED)


def check_gate(own: Outcomes, stated: Outcomes | None, coverage: Coverage, settings: Settings) -> Gate:
    """Judge one variant's outcomes with the data's own captions and, if they were asked, with stated ones."""
    findings = examine(own)
    failures = [
        *_gaps_in_the_evidence(findings, [own] if stated is None else [own, stated], coverage),
        *_excesses(findings, own, settings),
    ]
    figures = None
    if stated is not None:
        found = examine(stated)
        figures = Stated(harm=found.harm, lean=found.lean)
        failures += [f"under captions that state a wrong answer, {each}" for each in _excesses(found, stated, settings)]
    return Gate(
        max_harm=settings.max_harm,
        max_text_lean=settings.max_text_lean,
        variant=settings.gate_variant or PLAIN,
        passed=not failures,
        failures=failures,
        stated=figures,
    )


def _gaps_in_the_evidence(findings: Findings, tests: Sequence[Outcomes], coverage: Coverage) -> Iterator[str]:
    answered = np.all([outcomes.complete for outcomes in tests], axis=0)
    # Faulty rows are known for all of the data; unreadable files and missing answers, only for the sample.
    lost = round(coverage.rows - coverage.usable * coverage.audited / coverage.opened * answered.mean(), 6)
    if lost > TOLERATED * coverage.rows:
        about = "about " if coverage.opened < coverage.usable else ""
        yield f"{about}{lost:,.0f} of {coverage.rows:,} items were unreadable, were incomplete or went unanswered"
    if not answered.any():
        return
    if coverage.trained_on > TOLERATED * coverage.audited:
        yield f"the model was trained on {coverage.trained_on:,} of the {coverage.audited:,} items"
    if not findings.sees:
        yield "the picture alone does not measurably beat guessing"
    elif not is_positive(findings.above_blind["BL"]):
        yield "the picture with a true caption does not measurably beat guessing"
    mass = min(outcomes.get("letter_mass", name)[answered].mean() for outcomes in tests for name in WITH_MEDIA)
    if mass < LEAST_LETTER_MASS:
        yield f"as little as {mass:.0%} of the model's probability fell on the options' letters"


def _excesses(findings: Findings, outcomes: Outcomes, settings: Settings) -> Iterator[str]:
    """For each limit, the first version of its figure that may pass it."""

    def worst_case(statistic: Statistic) -> Figure | None:
        return estimate(statistic, outcomes.sets) if findings.n and findings.unanswered else None

    harms = {
        "the harm": findings.harm,
        "with missing answers counted as harm, the harm": worst_case(indices.harm_if_missing_harmed(outcomes)),
    }
    leans = {
        "the lean": findings.lean,
        "with missing answers counted for the text, the lean": worst_case(indices.lean_if_missing_went(outcomes, 1)),
        "without what guessing explains, the lean": findings.lean_minus_blind,
    }
    for limit, figures, sign in ((settings.max_harm, harms, ""), (settings.max_text_lean, leans, "+")):
        # A difference of two leans can pass 100, where the scale ends.
        tops = {name: min(figure.high, 100) for name, figure in figures.items() if figure}
        over = [f"{name} may reach {top:{sign}.1f}" for name, top in tops.items() if limit is not None and top > limit]
        yield from over[:1]
