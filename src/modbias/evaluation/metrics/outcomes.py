"""Predictions as arrays of the few numbers that the figures need."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby, starmap
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modbias.data.items import Skipped
from modbias.evaluation.conditions import AMC_T, BL, THESIS_CONDITIONS
from modbias.evaluation.predictions import CONFLICTING, Prediction
from modbias.mitigations.rules import over_prior
from modbias.utils.stats import Floats

FIELDS = np.dtype(
    [
        ("label", np.int64),  # its hash
        ("linked_set", np.int32),
        ("asked", np.bool_),
        ("answered", np.bool_),
        ("right", np.bool_),
        ("right_calibrated", np.float16),  # once the model's prior is divided out; only of rows without a caption
        ("chose_rival", np.bool_),
        ("caption_chose_rival", np.bool_),
        ("clear", np.bool_),  # a conflict whose media alone and caption alone were each answered rightly
        ("same_source", np.bool_),
        ("flagged", np.bool_),
        ("followed", np.int8),  # 1 for the caption's own answer, -1 for the media's, and 0 otherwise
        ("doubt", np.float32),  # how much less sure the caption alone is than the media alone, from -2 to 2
        ("disagreement", np.float64),
        ("orders_agree", np.float64),
        ("orders_right", np.float64),
        ("letter_mass", np.float64),
    ]
)
NOT_ASKED = tuple(np.nan if FIELDS[name].kind == "f" else 0 for name in FIELDS.names or ())
FOLLOWED = {"text": 1, "media": -1, None: 0}


@dataclass(frozen=True)
class Outcomes:
    """One variant's results: a row per item, a column per condition."""

    table: NDArray[Any]
    conditions: Sequence[str]  # an item counts only if it is answered in all of these
    extra: Sequence[str] = ()  # further columns, which an item may lack
    chosen: NDArray[np.int64] | None = None  # the rows of the table that belong to it, so that a part is no copy

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, rows: NDArray[Any]) -> "Outcomes":
        return Outcomes(self.table, self.conditions, self.extra, self._rows[rows])

    def joined(self, other: "Outcomes") -> "Outcomes":
        return Outcomes(np.concatenate([each.table[each._rows] for each in (self, other)]), self.conditions, self.extra)

    def get(self, field: str, condition: str) -> Floats:
        return self._column(field, condition).astype(float)

    def has(self, condition: str | None) -> bool:
        return condition in (*self.conditions, *self.extra)

    def answered_in(self, *conditions: str) -> NDArray[np.bool_]:
        """Tell which items count, and are answered in these conditions too."""
        return np.asarray(np.all([self.complete, *(self.get("answered", name) for name in conditions)], axis=0))

    def basic(self, field: str) -> NDArray[Any]:
        return self.table[field][self._rows, : len(self.conditions)]

    def right(self, condition: str) -> Floats:
        return self.get("right", condition)

    @cached_property
    def complete(self) -> NDArray[np.bool_]:
        return np.asarray(self.basic("answered").all(axis=1))

    @property
    def is_open(self) -> bool:
        """Whether the answers were in words, which have no letters."""
        return bool(np.isnan(self.basic("letter_mass")).all())

    def labels(self, condition: str) -> NDArray[np.int64]:
        return self._column("label", condition)

    @property
    def sets(self) -> NDArray[np.int32]:
        return np.asarray(self.table["linked_set"][self._rows, 0])

    @property
    def _rows(self) -> NDArray[np.int64]:
        return np.arange(len(self.table)) if self.chosen is None else self.chosen

    def _column(self, field: str, condition: str) -> NDArray[Any]:
        return np.asarray(self.table[field][self._rows, [*self.conditions, *self.extra].index(condition)])


class Facets(NamedTuple):
    """What an item's figures can be broken down by."""

    label: str
    pair_kind: str | None
    conflict_difficulty: str | None
    question_type: str | None


@dataclass(frozen=True)
class Tally:
    """A run's outcomes, by variant."""

    variants: dict[str, Outcomes]  # of the items that take a conflict
    items: dict[str, Facets]  # of each row, by id
    pairs: dict[str, dict[str, Outcomes]]  # of the other items, by variant and by kind
    unanswered: list[Skipped]


def tally(
    predictions: Iterable[Prediction],
    conditions: Collection[str] = THESIS_CONDITIONS,
    extra: Sequence[str] = (),
    instead: Mapping[str, str] = {},
) -> Tally:
    """Read predictions that are ordered by item, then variant. `instead` maps a condition to a row in its place."""
    items: dict[str, Facets] = {}
    shared_facets = cache(Facets)
    variants: dict[str, None] = {}
    unanswered: dict[str, Skipped] = {}
    guesses: dict[str, Prediction] = {}  # the present item's answers without media or caption, by question

    def every_condition() -> Iterator[tuple[str, Prediction | None]]:
        """Yield each item's rows in the order of the columns. Where a pair has no conflict, BL fills in, unread."""
        for _, rows in groupby(predictions, attrgetter("item", "variant")):
            asked = {row.condition: row for row in rows}
            items[asked[BL].item] = shared_facets(*attrgetter(*Facets._fields)(asked[BL]))
            guesses.clear()
            guesses.update((row.question, row) for row in asked.values() if not (row.media_from or row.caption))
            yield from ((name, asked.get(instead.get(name, name), asked[BL])) for name in conditions)
            yield from ((name, asked.get(name)) for name in extra)

    def record(condition: str, row: Prediction | None) -> tuple[object, ...]:
        if row is None:
            return NOT_ASKED
        variants[row.variant] = None
        if row.error:
            reason = f"{row.error} ({row.condition}, variant {row.variant})"
            unanswered.setdefault(row.item, Skipped(item=row.item, reason=reason))
        supported = (row.label, row.rival) if condition == AMC_T else (row.rival, row.label)
        return (
            hash(row.label),
            row.linked_set,
            True,
            row.error is None,
            row.answer == row.label,
            _right_calibrated(row, guesses.get(row.question)),
            row.answer == row.rival,
            row.caption_alone == row.rival,
            (row.media_alone, row.caption_alone) == supported,
            row.media_from == row.caption_from,
            row.media_alone != row.caption_alone,
            FOLLOWED[row.followed],
            _doubt(row),
            np.nan if row.disagreement is None else row.disagreement,
            np.nan if row.orders_agree is None else row.orders_agree,
            np.nan if row.orders_right is None else row.orders_right,
            row.letter_mass or (0.0 if row.options else np.nan),
        )

    table = np.fromiter(starmap(record, every_condition()), FIELDS)
    table = table.reshape(-1, len(variants), len(conditions) + len(extra))
    kinds = np.array([facets.pair_kind or CONFLICTING for facets in items.values()], dtype=object)
    pairs = {
        name: {
            kind: Outcomes(table[:, index], list(conditions), extra).take(kinds == kind)
            for kind in dict.fromkeys(kinds.tolist())
        }
        for index, name in enumerate(variants)
    }
    conflicts = {name: by_kind.pop(CONFLICTING) for name, by_kind in pairs.items()}
    counted = {item: facets for item, facets in items.items() if facets.pair_kind in (None, CONFLICTING)}
    return Tally(conflicts, counted, pairs, list(unanswered.values()))


def _right_calibrated(row: Prediction, guess: Prediction | None) -> float:
    if row.caption or not (row.probs and guess and guess.probs):
        return np.nan
    shares = over_prior(row.probs, guess.probs)
    return float(row.options[shares.index(max(shares))] == row.label)


def _doubt(row: Prediction) -> float:
    if row.media_entropy is None or row.caption_entropy is None or not row.media_entropy + row.caption_entropy:
        return np.nan
    return 2 * (row.caption_entropy - row.media_entropy) / (row.caption_entropy + row.media_entropy)
