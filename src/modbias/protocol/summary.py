"""summary.json: every figure and verdict, worked out from the predictions alone."""

from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import BaseModel

from modbias.data.items import Skipped
from modbias.protocol.decisions import Gate, Settling, check_gate, items_to_settle
from modbias.protocol.findings import Change, Findings, examine, paired_change
from modbias.protocol.flag import ConflictFlag, examine_flag
from modbias.protocol.outcomes import Outcomes, tally
from modbias.protocol.predictions import Prediction
from modbias.protocol.ranking import Fix, rank
from modbias.protocol.variants import PLAIN
from modbias.stats import ALPHA

MAX_LABELS = 1000  # free-text answers are nearly all different, and each label costs two dozen intervals


class VariantFindings(Findings, frozen=True):
    change: Change | None
    to_settle: Settling | None
    labels: dict[str, Findings]


class Summary(BaseModel, frozen=True):
    skipped: list[Skipped]
    variants: dict[str, VariantFindings]
    conflict_flag: ConflictFlag
    ranking: list[Fix]  # empty unless a variant was tried
    gate: Gate | None


def summarise(
    predictions: Iterable[Prediction], skipped: Sequence[Skipped], unreadable: int, max_text_lean: float | None
) -> Summary:
    counts = tally(predictions)
    plain = counts.variants[PLAIN]
    alpha = ALPHA / max(1, len(counts.variants) - 1)
    variants = {}
    for name, outcomes in counts.variants.items():
        change = None if name == PLAIN else paired_change(outcomes, plain, alpha)
        overall = examine(outcomes)
        parts = {counts.labels[part.labels[0]]: part for part in _by_label(outcomes)}
        commonest = sorted(parts, key=lambda label: (-len(parts[label]), label))[:MAX_LABELS]
        labels = {label: examine(parts[label], overall.above_blind) for label in sorted(commonest)}
        variants[name] = VariantFindings(
            **dict(overall), change=change, to_settle=items_to_settle(overall), labels=labels
        )
    gate = None if max_text_lean is None else check_gate(variants[PLAIN], plain, unreadable, max_text_lean)
    return Summary(
        skipped=[*skipped, *counts.unanswered],
        variants=variants,
        conflict_flag=examine_flag(plain),
        ranking=rank(counts.variants, alpha) if len(variants) > 1 else [],
        gate=gate,
    )


def _by_label(outcomes: Outcomes) -> list[Outcomes]:
    order = np.argsort(outcomes.labels, kind="stable")
    return [outcomes.take(rows) for rows in np.split(order, np.flatnonzero(np.diff(outcomes.labels[order])) + 1)]
