"""summary.json: every figure and verdict, worked out from the predictions alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from modbias.data.items import Skipped
from modbias.evaluation.attacks import LeftOutItem
from modbias.evaluation.metrics.core import (
    Change,
    Metrics,
    OverallMetrics,
    PairMetrics,
    compute_metrics,
    compute_overall_metrics,
    compute_pair_metrics,
    paired_change,
)
from modbias.evaluation.metrics.flag import ConflictFlag, compute_flag_metrics
from modbias.evaluation.metrics.gate import Gate
from modbias.evaluation.metrics.indices import harm, lean
from modbias.evaluation.metrics.outcomes import Facets, Outcomes, Tally
from modbias.evaluation.metrics.ranking import Fix, rank
from modbias.evaluation.metrics.sample_size import SampleSize, items_to_settle
from modbias.evaluation.protocol import AuditProtocol
from modbias.mitigations.variants import PLAIN
from modbias.utils.stats import ALPHA, Figure, estimate

MAX_LABELS = 1000  # free-text answers are nearly all different, and each label costs two dozen intervals


class Stated(BaseModel, frozen=True):
    """The figures when every wrong caption is a template that states its answer."""

    harm: Figure | None
    lean: Figure | None


class VariantMetrics(OverallMetrics, frozen=True):
    stated: Stated | None = None  # only under a gate
    change: Change | None
    to_settle: SampleSize | None
    labels: dict[str, Metrics]
    difficulties: dict[str, Metrics]
    question_types: dict[str, Metrics]
    pairs: dict[str, PairMetrics]  # of each kind that has no conflict


class Summary(BaseModel, frozen=True):
    skipped: list[Skipped]
    left_out: dict[str, list[LeftOutItem]] = {}  # of one attack alone, by its name
    variants: dict[str, VariantMetrics]
    conflict_flag: ConflictFlag
    ranking: list[Fix]  # empty unless a variant was tried
    gate: Gate | None


def summarise(
    counts: Tally, protocol: AuditProtocol, skipped: Sequence[Skipped] = (), stated: Tally | None = None
) -> Summary:
    plain = counts.variants[PLAIN]
    alpha = ALPHA / max(1, len(counts.variants) - 1)
    labels, difficulties, question_types = (
        _rows_by(facet, counts.items.values()) for facet in ("label", "conflict_difficulty", "question_type")
    )
    variants = {}
    for name, outcomes in counts.variants.items():
        change = None if name == PLAIN else paired_change(outcomes, plain, alpha, protocol.attacks.values())
        overall = compute_overall_metrics(outcomes, protocol)
        variants[name] = VariantMetrics(
            **dict(overall),
            stated=stated and _stated_metrics(stated.variants[name], protocol.alpha),
            change=change,
            to_settle=items_to_settle(overall),
            labels={label: compute_metrics(outcomes.take(rows), overall.above_blind) for label, rows in labels.items()},
            difficulties={each: compute_metrics(outcomes.take(rows)) for each, rows in difficulties.items()},
            question_types={each: compute_metrics(outcomes.take(rows)) for each, rows in question_types.items()},
            pairs={kind: compute_pair_metrics(pairs) for kind, pairs in counts.pairs[name].items()},
        )
    return Summary(
        skipped=[*skipped, *counts.unanswered],
        variants=variants,
        conflict_flag=compute_flag_metrics(plain),
        ranking=rank(counts.variants, list(protocol.attacks.values()), alpha) if len(variants) > 1 else [],
        gate=None,
    )


def _stated_metrics(everything: Outcomes, alpha: float) -> Stated:
    counted = everything.take(everything.complete)
    return Stated(harm=estimate(harm(counted), counted.sets, alpha), lean=estimate(lean(counted), counted.sets, alpha))


def _rows_by(facet: str, items: Iterable[Facets]) -> dict[str, NDArray[np.int64]]:
    """Return the rows of each of a facet's commonest values, in alphabetical order."""
    rows = defaultdict(list)
    for row, facets in enumerate(items):
        if value := getattr(facets, facet):
            rows[value].append(row)
    commonest = sorted(rows, key=lambda value: (-len(rows[value]), value))[:MAX_LABELS]
    return {value: np.array(rows[value]) for value in sorted(commonest)}
