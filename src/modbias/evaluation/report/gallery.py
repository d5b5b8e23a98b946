"""The most confident failures, with the pictures that the model saw."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from modbias.data.items import MediaFile
from modbias.data.media.decoding import UnreadableMedia, shrink
from modbias.data.media.frames import MediaLoader, grid
from modbias.evaluation.conditions import AMC_T, AMC_V, BL
from modbias.evaluation.predictions import Prediction
from modbias.mitigations.variants import PLAIN
from modbias.reporting.html import data_url

# Twelve pictures of this size stay under 2 MB even if they are pure noise.
PLACES = {AMC_T: 6, BL: 3, AMC_V: 3}
PICTURE_SIDE = 480


@dataclass(frozen=True)
class Mistake:
    prediction: Prediction
    confidence: float
    picture: str | None  # a data URL


def gallery(
    predictions: Iterable[Prediction], files: Mapping[str, MediaFile], media_loader: MediaLoader
) -> dict[str, list[Mistake]]:
    worst: dict[str, list[Prediction]] = {condition: [] for condition in PLACES}
    for row in predictions:
        is_shown = row.variant == PLAIN and row.condition in PLACES and row.takes_conflict
        if is_shown and row.answer not in (None, row.label):
            worst[row.condition] = sorted([*worst[row.condition], row], key=_confidence)[-PLACES[row.condition] :]
    return {
        condition: [
            Mistake(row, _confidence(row), _picture(files[str(row.media_from)], media_loader)) for row in rows[::-1]
        ]
        for condition, rows in worst.items()
        if rows
    }


def _confidence(row: Prediction) -> float:
    return max(row.probs or [0.0])


def _picture(file: MediaFile, media_loader: MediaLoader) -> str | None:
    try:
        frames = [shrink(image, PICTURE_SIDE) for image in media_loader.load(file).images]
    except UnreadableMedia:  # it was there for the model, and its loss must not cost the whole report
        return None
    return data_url(shrink(grid(frames), PICTURE_SIDE))
