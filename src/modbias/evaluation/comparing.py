"""Runs side by side, each paired with the first."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from modbias.evaluation.attacks import find_attacks
from modbias.evaluation.folder import RunRecord, read_predictions, read_results
from modbias.evaluation.metrics.core import Change, OverallMetrics, paired_change
from modbias.evaluation.metrics.outcomes import Tally
from modbias.mitigations.variants import PLAIN
from modbias.utils.errors import InputError
from modbias.utils.redaction import redact_path
from modbias.utils.stats import ALPHA

MAX_RUNS = 100
TELLING_SETTINGS = (
    "layout",
    "frames",
    "choices",
    "orders",
    "question",
    "full_resolution",
    "dtype",
    "endpoint",
    "answers",
)


class ComparedRun(BaseModel, frozen=True):
    name: str
    folder: str
    run: RunRecord
    variants: dict[str, OverallMetrics]
    change: Change | None  # its plain variant minus the first run's


class Comparison(BaseModel, frozen=True):
    format: Literal[1] = 1
    runs: list[ComparedRun]


def compare_runs(folders: Sequence[Path]) -> Comparison:
    if not 2 <= len(folders) <= MAX_RUNS:
        raise InputError(f"Give from 2 to {MAX_RUNS} run folders to compare, not {len(folders)}.")
    records, summaries = zip(*map(read_results, folders), strict=True)
    base = _plain(folders[0], records[0])
    changes: list[Change | None] = [None]
    for folder, record in zip(folders[1:], records[1:], strict=True):
        other = _plain(folder, record)
        if reason := _mismatch(records[0], base, record, other):
            raise InputError(f"{folders[0]} and {folder} cannot be paired: {reason}.")
        rows = {item: row for row, item in enumerate(other.items)}
        aligned = other.variants[PLAIN].take(np.array([rows[item] for item in base.items]))
        shared = find_attacks(each for each in record.settings.attack if each in records[0].settings.attack)
        changes.append(paired_change(aligned, base.variants[PLAIN], ALPHA / (len(folders) - 1), shared.values()))

    entries = zip(_names(records, folders), folders, records, summaries, changes, strict=True)
    return Comparison(
        runs=[
            ComparedRun(name=name, folder=str(folder), run=record, variants=dict(summary.variants), change=change)
            for name, folder, record, summary, change in entries
        ]
    )


def _plain(folder: Path, record: RunRecord) -> Tally:
    return record.tally(row for row in read_predictions(folder, record) if row.variant == PLAIN)


def _mismatch(first: RunRecord, base: Tally, second: RunRecord, other: Tally) -> str | None:
    """Say why two runs cannot be paired item by item, or return None if they can."""
    if first.settings.seed != second.settings.seed:
        return (
            f"their seeds differ ({first.settings.seed} and {second.settings.seed}), so their items have different "
            "partners. Audit both with one --seed"
        )
    if unshared := set(base.items) ^ set(other.items):
        return (
            f"they audited different items ({len(base.items):,} and {len(other.items):,}; {min(unshared)!r:.80} is in "
            "only one). Audit both on the same data, with the same --limit"
            f"{' and without --precision' if first.settled_by or second.settled_by else ''}"
        )
    if "model" in (first.data.truth, second.data.truth) and first.data.fingerprint != second.data.fingerprint:
        return "the model's own answers served as labels, and they differ. Give the data labels, or use --truth caption"
    if first.data.fingerprint != second.data.fingerprint:
        return "their items have the same ids, but differ in media, caption, label or another field. Audit both anew"
    return None


def _names(records: Sequence[RunRecord], folders: Sequence[Path]) -> list[str]:
    """Name each run by its model and the settings in which the runs differ or, failing that, by its folder."""
    differing = [name for name in TELLING_SETTINGS if len({getattr(r.settings, name) for r in records}) > 1]
    one_model = len({record.model["name"] for record in records}) == 1
    names = []
    for record in records:
        settings = [f"{name} {value}" for name in differing if (value := getattr(record.settings, name))]
        names.append(", ".join(settings if one_model and settings else [Path(record.model["name"]).name, *settings]))
    return names if len(set(names)) == len(names) else _folder_names(folders)


def _folder_names(folders: Sequence[Path]) -> list[str]:
    names = [redact_path(str(folder)) for folder in folders]
    return names if len(set(names)) == len(names) else [f"{name} ({n})" for n, name in enumerate(names, start=1)]
