"""modbias ask."""

import os
from dataclasses import dataclass, replace
from typing import Any

from cachetools import LRUCache

from modbias.data.media.decoding import UnreadableMedia
from modbias.data.media.frames import Media
from modbias.evaluation.config import AskOptions
from modbias.evaluation.report.notes import layout_notes
from modbias.evaluation.visits import ask_batch
from modbias.mitigations.scores import OptionScores, Passes, average_orders
from modbias.mitigations.variants import AVERAGE, BARYCENTRE, CONTRAST, DROP_CAPTION, PLAIN, VARIANTS
from modbias.mitigations.wrapper import mitigation_context
from modbias.models.auto import choose_model
from modbias.models.base import Scorer
from modbias.models.config import MODEL, InferenceConfig
from modbias.models.prompts import rotations, write_prompt
from modbias.reporting.html import notebook_tables
from modbias.reporting.scales import SHARE
from modbias.reporting.tables import Table, TextReport
from modbias.reporting.terminal import announce, as_text
from modbias.utils.config import command, user_path
from modbias.utils.errors import InputError, RequestFailed, first_line
from modbias.utils.storage import key

_loaded: LRUCache[str, tuple[Scorer, list[str]]] = LRUCache(maxsize=1)


@dataclass(frozen=True)
class Said:
    answer: str
    probs: dict[str, float] | None = None  # by option


@dataclass(frozen=True, repr=False)
class Answer:
    """What a model answers. Without a caption, `both` is `media_alone`, and there is no `caption_alone`."""

    mitigation: str | None
    final: Said  # with the mitigation
    both: Said  # without it
    media_alone: Said
    caption_alone: Said | None
    disagreement: float | None = None  # from 0 to 1; it needs a caption and options
    notes: tuple[str, ...] = ()

    @property
    def answer(self) -> str:
        return self.final.answer

    @property
    def probs(self) -> dict[str, float] | None:
        return self.final.probs

    @property
    def conflict(self) -> bool | None:
        """Whether the media alone and the caption alone pick different options."""
        if self.caption_alone is None or self.disagreement is None:
            return None
        return self.media_alone.answer != self.caption_alone.answer

    def __repr__(self) -> str:
        return as_text(self._digest())

    def _repr_html_(self) -> str:
        return notebook_tables(self._digest())

    def _digest(self) -> TextReport:
        shown = {"media alone": self.media_alone, "caption alone": self.caption_alone}
        shown |= {
            "both": self.caption_alone and self.both,
            f"with {self.mitigation}": self.final if self.mitigation else None,
        }
        rows = [
            (name, said.answer, *([SHARE.number(said.probs[said.answer])] if said.probs else []))
            for name, said in shown.items()
            if said
        ]
        table = Table("What the model answers", ("From", "Answer", "Probability")[: len(rows[0])], rows)
        notes = list(self.notes)
        if self.disagreement is not None:
            finding = (
                "Conflict: the media and the caption disagree" if self.conflict else "The media and the caption agree"
            )
            notes.append(f"{finding} (disagreement {self.disagreement:.2f}, on a scale from 0 to 1).")
        return TextReport([self.answer], [table] if len(rows) > 1 or self.probs else [], notes)


@command(AskOptions)
def ask(settings: AskOptions) -> Answer:
    """Ask about one picture or video, and see what the media and the caption each contribute.

    With `option`, a list of answers, the model picks one; without, it answers in words. `model` is as for `audit`, and
    the last one given by name stays loaded. Wrong input raises `InputError`.
    """
    asked, media, model, processor, progress = (
        settings,
        settings.media,
        settings.model,
        settings.processor,
        settings.progress,
    )
    if settings.mitigate in (AVERAGE, BARYCENTRE) and not asked.option:
        raise InputError(
            f"--mitigate {settings.mitigate} combines the probabilities of options. Add --option for each answer."
        )
    try:
        shown = settings.media_loader.show(user_path(media))
    except UnreadableMedia as error:
        raise InputError(f"Cannot show {error}. Give a picture or a video.") from None
    scorer, notes = _scorer(model, processor, settings, progress)
    answering = _choose if asked.option else _in_words
    try:
        return replace(answering(scorer, shown, asked, settings), notes=tuple(notes))
    except RequestFailed as error:
        raise InputError(f"The model gave no answer: {first_line(error)}.") from None


def _scorer(model: Any, processor: Any, settings: AskOptions, progress: bool) -> tuple[Scorer, list[str]]:
    """With what the user should know about it."""
    if not isinstance(model, str | os.PathLike | None):
        return choose_model(model, processor, settings).load(), []
    place = user_path(model or MODEL)
    files = sorted(
        (str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in place.rglob("*") if path.is_file()
    )
    name = key(str(place), files, settings.pick(*InferenceConfig.names()))
    if processor is not None or name not in _loaded:
        choice = choose_model(model, processor, settings)
        _loaded.clear()  # first, since two models may not fit
        announce(f"Loading {choice.name}", progress and choice.loads_weights)
        trained = choice.trained and choice.trained.description
        _loaded[name] = choice.load(), list(layout_notes(trained.layout, trained.frames, settings)) if trained else []
    return _loaded[name]


def _choose(scorer: Scorer, media: Media, asked: AskOptions, settings: AskOptions) -> Answer:
    variant, orders = settings.mitigate, rotations(asked.option, settings.orders)

    def judged(shown: Media, *wanted: tuple[str | None, str]) -> list[OptionScores]:
        """For each caption and variant."""
        prompts = [[write_prompt(c, settings.question, order, VARIANTS[v]) for order in orders] for c, v in wanted]
        replies = ask_batch(scorer, shown, {repr(prompt): prompt for each in prompts for prompt in each})
        return [
            average_orders(asked.option, [(prompt.options, replies[repr(prompt)]) for prompt in each])
            for each in prompts
        ]

    both, seen, reworded = judged(media, (asked.caption, PLAIN), (None, PLAIN), (asked.caption, variant))
    needs_grey = asked.caption or variant == CONTRAST
    (read,) = judged(Media.grey(media.shape), (asked.caption, PLAIN)) if needs_grey else [seen]
    passes = Passes(reworded, seen, read, has_halves=bool(asked.caption))
    return Answer(
        mitigation=None if variant == PLAIN else variant,
        final=_said(
            VARIANTS[variant].rule(
                passes, mitigation_context([settings.mitigate], settings.contrast_weight, settings.encoder)
            )
        ),
        both=_said(both),
        media_alone=_said(seen),
        caption_alone=_said(read) if asked.caption else None,
        disagreement=passes.disagreement if asked.caption else None,
    )


def _in_words(scorer: Scorer, media: Media, asked: AskOptions, settings: AskOptions) -> Answer:
    if (say := getattr(scorer, "say", None)) is None:
        raise InputError("This scorer only picks among options. Add --option for each answer.")
    variant, caption = settings.mitigate, asked.caption

    def said(shown: Media, caption: str | None, variant: str = PLAIN) -> Said:
        weight = settings.contrast_weight if variant == CONTRAST else 0.0
        return Said(say(shown, write_prompt(caption, settings.question, (), VARIANTS[variant]), weight))

    mitigated = None if variant in (PLAIN, DROP_CAPTION) else said(media, caption, variant)
    seen = said(media, None)
    both = said(media, caption) if caption else seen
    return Answer(
        mitigation=None if variant == PLAIN else variant,
        final=mitigated or (both if variant == PLAIN else seen),
        both=both,
        media_alone=seen,
        caption_alone=said(Media.grey(media.shape), caption) if caption else None,
    )


def _said(judgement: OptionScores) -> Said:
    if not (judgement.probs and judgement.answer):
        raise RequestFailed(judgement.error)
    return Said(judgement.answer, dict(zip(judgement.options, judgement.probs, strict=True)))
