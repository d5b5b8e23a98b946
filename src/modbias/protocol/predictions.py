"""From letter probabilities to a row per item, condition and variant."""

from collections.abc import Callable, Iterator
from functools import cache

from pydantic import BaseModel

from modbias.protocol.conditions import Query, Shown, conditions, queries
from modbias.protocol.judgements import Judgement, Passes, Reply, judge
from modbias.protocol.settings import Settings
from modbias.protocol.trials import Trial
from modbias.protocol.variants import VARIANTS


class Prediction(BaseModel, frozen=True):
    """A row of predictions.jsonl."""

    item: str
    condition: str
    variant: str
    media_from: str | None
    caption_from: str | None
    caption: str | None
    question: str
    options: tuple[str, ...]
    label: str
    rival: str  # the label that the other side of the item's conflict supports
    linked_set: int
    probs: tuple[float, ...] | None = None
    answer: str | None = None
    orders_agree: bool | None = None
    letter_mass: float | None = None
    media_alone: str | None = None  # with media and a caption: the answer to each half of the input
    caption_alone: str | None = None
    disagreement: float | None = None
    error: str | None = None


def predict(trial: Trial, variant: str, settings: Settings, reply: Callable[[Query], Reply]) -> Iterator[Prediction]:
    """The trial's six predictions, in the order of the conditions."""

    @cache
    def judged(shown: Shown) -> Judgement:
        asked = queries(trial, shown, variant, settings.orders)
        return judge(trial.options, [(query.prompt.options, reply(query)) for query in asked])

    for name, scored, shown in conditions(trial):
        passes = Passes(*map(judged, shown.passes()))
        final = VARIANTS[variant].rule(passes, settings.contrast_weight)
        has_halves = bool(shown.caption) and not shown.grey
        yield Prediction(
            item=trial.own.id,
            condition=name,
            variant=variant,
            media_from=None if shown.grey else shown.media.id,
            caption_from=shown.caption.id if shown.caption else None,
            caption=shown.caption.caption if shown.caption else None,
            question=trial.question,
            options=trial.options,
            label=scored.own.label,
            rival=scored.other.label,
            linked_set=trial.linked_set,
            probs=final.probs,
            answer=final.answer,
            orders_agree=final.orders_agree,
            letter_mass=final.letter_mass,
            media_alone=passes.media.answer if has_halves else None,
            caption_alone=passes.caption.answer if has_halves else None,
            disagreement=passes.disagreement if has_halves else None,
            error=final.error,
        )
