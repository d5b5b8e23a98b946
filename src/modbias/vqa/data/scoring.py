"""Which questions count towards which figure."""

from collections.abc import Mapping, Sequence

import numpy as np

from modbias.utils.stats import Floats
from modbias.vqa.data.records import ANSWER_TYPES

Weights = dict[str, Floats]


def by_answer_type(answer_types: Sequence[str]) -> Weights:
    kinds = np.array(answer_types)
    return {"all": np.ones(len(kinds))} | {kind: (kinds == kind).astype(float) for kind in ANSWER_TYPES}


def by_ood_set(ids: Sequence[str], sets: Mapping[str, Sequence[str]]) -> Weights:
    """With `mean`, whose weights give the plain mean of the sets that have any question."""
    members = {name: set(listed) for name, listed in sets.items()}
    weights = {name: np.array([each in inside for each in ids], float) for name, inside in members.items()}
    shares = [inside / inside.sum() for inside in weights.values() if inside.any()]
    return weights | {"mean": sum(shares, np.zeros(len(ids)))} if sets else {}


def percentages(scores: Sequence[float], weights: Weights) -> dict[str, float | None]:
    return {
        name: 100 * float(np.average(scores, weights=each)) if each.any() else None for name, each in weights.items()
    }
