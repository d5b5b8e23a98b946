"""From letter probabilities to a row per item, condition and variant."""

from collections.abc import Callable, Iterator
from functools import cache

from pydantic import BaseModel

from modbias.evaluation.conditions import Query, Shown, conditions, queries
from modbias.evaluation.trials import Trial
from modbias.mitigations.scores import MitigationContext, OptionScores, Passes, average_orders
from modbias.mitigations.variants import VARIANTS
from modbias.models.base import Reply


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
    pair_kind: str | None = None
    conflict_difficulty: str | None = None
    question_type: str | None = None
    probs: tuple[float, ...] | None = None
    answer: str | None = None
    orders_agree: bool | None = None
    orders_right: float | None = None
    letter_mass: float | None = None
    media_alone: str | None = None  # with media and a caption: the answer to each half of the input
    caption_alone: str | None = None
    disagreement: float | None = None
    error: str | None = None


def predict(
    trial: Trial, variant: str, orders: int | None, context: MitigationContext, reply: Callable[[Query], Reply]
) -> Iterator[Prediction]:
    """The trial's predictions, in the order of the conditions."""
    item = trial.own.sample.item

    @cache
    def judged(shown: Shown) -> OptionScores:
        asked = queries(trial, shown, variant, orders)
        return average_orders(trial.options, [(query.prompt.options, reply(query)) for query in asked])

    for name, scored, shown in conditions(trial):
        has_halves = bool(shown.caption) and not shown.grey
        both, media, caption = map(judged, shown.passes())
        final = VARIANTS[variant].rule(passes := Passes(both, media, caption, has_halves), context)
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
            pair_kind=item.pair_kind,
            conflict_difficulty=item.conflict_difficulty,
            question_type=item.question_type,
            probs=final.probs,
            answer=final.answer,
            orders_agree=final.orders_agree,
            orders_right=final.share_of_orders(scored.own.label),
            letter_mass=final.letter_mass,
            media_alone=passes.media.answer if has_halves else None,
            caption_alone=passes.caption.answer if has_halves else None,
            disagreement=passes.disagreement if has_halves else None,
            error=final.error,
        )
