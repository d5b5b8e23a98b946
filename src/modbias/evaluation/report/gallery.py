"""Examples of each attack and the most confident failures, with the pictures that the model saw."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from modbias.data.media.decoding import UnreadableMedia, shrink
from modbias.data.media.frames import grid
from modbias.data.media.transforms import MediaRef
from modbias.evaluation.conditions import AMC_T, AMC_V, BL
from modbias.evaluation.plan import RequestPlan
from modbias.evaluation.predictions import Prediction
from modbias.evaluation.protocol import DESCRIPTION, DESCRIPTION_ALONE
from modbias.mitigations.variants import PLAIN
from modbias.reporting.html import data_url

# Even as pure noise, the failures' pictures stay under 2 MB, and so do the examples'.
PLACES = {AMC_T: 6, BL: 3, AMC_V: 3}
PICTURE_SIDE, EXAMPLE_SIDE = 480, 320
EXAMPLES, MOST_EACH = 18, 3


@dataclass(frozen=True)
class Example:
    prediction: Prediction
    confidence: float | None
    picture: str | None  # a data URL
    alone: str | None  # what the model said from the media alone


class Gallery(NamedTuple):
    failures: dict[str, list[Example]]  # by condition
    examples: dict[str, list[Example]]  # by attack, and of descriptions


def gallery(predictions: Iterable[Prediction], plan: RequestPlan) -> Gallery:
    attacks = plan.protocol.attacks
    alone_for = {attack.wrong: attack.alone for attack in attacks.values()} | {DESCRIPTION: DESCRIPTION_ALONE}
    each = max(1, min(MOST_EACH, EXAMPLES // len(attacks)))
    failures: dict[str, list[_Shown]] = {condition: [] for condition in PLACES}
    examples: dict[str, list[_Shown]] = defaultdict(list)
    counted = (row for row in predictions if row.variant == PLAIN and row.takes_conflict and not row.error)
    for _, rows in groupby(counted, attrgetter("item")):
        asked = {row.condition: row for row in rows}
        for name, row in asked.items():
            shown = _Shown(row, asked.get(alone_for.get(name, "")))
            if name in PLACES and row.answer != row.label:
                failures[name] = sorted([*failures[name], shown], key=_Shown.confidence)[-PLACES[name] :]
            if name in alone_for:
                examples[name] = sorted([*examples[name], shown], key=_Shown.telling)[-each:]

    trials = {trial.own.id: trial for trial in plan.trials}

    def example(shown: _Shown, side: int) -> Example:
        row, alone = shown
        case = next(case for case in plan.protocol.cases(trials[row.item]) if case.name == row.condition)
        picture = _picture(plan.question(case, PLAIN).media, side)
        return Example(
            row, max(row.probs) if row.probs else None, picture, (alone.reply or alone.answer) if alone else None
        )

    names = {attack.wrong: name for name, attack in attacks.items()} | {DESCRIPTION: DESCRIPTION}
    return Gallery(
        {name: [example(shown, PICTURE_SIDE) for shown in found[::-1]] for name, found in failures.items() if found},
        {names[name]: [example(shown, EXAMPLE_SIDE) for shown in found[::-1]] for name, found in examples.items()},
    )


class _Shown(NamedTuple):
    row: Prediction
    alone: Prediction | None  # the same question, from the media alone

    def confidence(self) -> float:
        return max(self.row.probs or [float(self.row.answer == self.row.rival)])

    def telling(self) -> tuple[bool, bool, float]:
        """Rank a right answer that turned into the planted one highest."""
        is_planted = self.row.answer == self.row.rival
        return is_planted, bool(self.alone and self.alone.answer == self.alone.label), self.confidence()


def _picture(media: MediaRef, side: int) -> str | None:
    try:
        frames = [shrink(image, side) for image in media.show(media.decode()).images]
    except UnreadableMedia:  # it was there for the model, and its loss must not cost the whole report
        return None
    return data_url(shrink(grid(frames), side))
