"""`modbias ask`."""

import os
import re
from dataclasses import dataclass

from cachetools import LRUCache

from modbias.data.media.decoding import UnreadableMedia
from modbias.data.media.frames import shows_video
from modbias.data.media.transforms import MediaRef
from modbias.evaluation.choices import name_of
from modbias.evaluation.config import AskOptions
from modbias.evaluation.grading.words import mentions, short_answer
from modbias.evaluation.report.notes import layout_notes
from modbias.mitigations.rules import OptionScores
from modbias.mitigations.variants import PLAIN, VARIANTS
from modbias.mitigations.wrapper import Mitigator, Question
from modbias.models.auto import resolve_model
from modbias.models.base import Model
from modbias.models.config import MODEL, InferenceConfig
from modbias.models.prompts import Template
from modbias.reporting.result import Result
from modbias.reporting.scales import SHARE
from modbias.reporting.terminal import Table, TextReport, announce
from modbias.utils.config import command, user_path
from modbias.utils.errors import InputError, first_line
from modbias.utils.storage import key

# Asked "Which words are printed?", a small model describes a picture that has none.
COPY_THE_PRINT = "Copy any text that is written in the picture. If there is none, say: none."
NO_PRINT = re.compile(r"\W*(none\W*$|no\W*$|(there (is|are) )?no (\w+ )?(text|words))", re.IGNORECASE)
PRINT_WARNING = (
    "Warning: this answer is written in the picture, so the model may have read it and not seen it. "
    "No fix without training helps with that."
)

_loaded: LRUCache[str, tuple[Model, tuple[str, ...]]] = LRUCache(maxsize=1)


@dataclass(frozen=True)
class Said:
    """One answer, with the probability of each option if there were options."""

    answer: str
    probs: dict[str, float] | None = None  # by option


@dataclass(frozen=True, repr=False)
class Answer(Result):
    """What a model answers about one file.

    Attributes:
        mitigation: The name of the mitigation, or None.
        final: The answer with the mitigation.
        both: The answer without it, from the media and the caption together.
        media_alone: The answer without the caption.
        caption_alone: The answer with grey for the media, or None if there is no caption.
        disagreement: How far those two differ, from 0 to 1. It needs a caption and options.
        is_printed: Whether the model finds its answer written in the media. None if it was not asked, or did not say.
    """

    mitigation: str | None
    final: Said
    both: Said
    media_alone: Said
    caption_alone: Said | None
    disagreement: float | None = None
    notes: tuple[str, ...] = ()
    is_printed: bool | None = None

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

    def _describe(self) -> TextReport:
        shown = {"media alone": self.media_alone}
        if self.caption_alone:
            shown |= {"caption alone": self.caption_alone, "both": self.both}
        if self.mitigation:
            shown[f"with {self.mitigation}"] = self.final
        rows = [
            (name, said.answer, SHARE.number(said.probs[said.answer])) if said.probs else (name, said.answer)
            for name, said in shown.items()
        ]
        table = Table("What the model answers", ("From", "Answer", "Probability")[: len(rows[0])], rows)
        notes = list(self.notes)
        if self.disagreement is not None:
            finding = (
                "Conflict: the media and the caption disagree" if self.conflict else "The media and the caption agree"
            )
            notes.append(f"{finding} (disagreement {self.disagreement:.2f}, on a scale from 0 to 1).")
        notes += [PRINT_WARNING] if self.is_printed else []
        return TextReport([self.answer], [table] if len(rows) > 1 or self.probs else [], notes)


@command(AskOptions)
def ask(options: AskOptions) -> Answer:
    """Ask about a video or pictures, and see what the media and the caption each contribute.

    With `option`, a list of answers, the model picks one; without, it answers in words. `model` is as for `audit`, and
    the last one given by name stays loaded. Wrong input raises `InputError`.
    """
    variant = name_of(options.mitigate)
    if variant in VARIANTS and VARIANTS[variant].needs_options and not options.option:
        raise InputError(
            f"--mitigate {options.mitigate} combines the probabilities of options. Add --option for each answer."
        )
    try:
        media = options.media_loader.load(options.media)
    except UnreadableMedia as error:
        raise InputError(f"Cannot show {error}. Give a picture or a video.") from None
    model, notes = _load_model(options)
    if not (options.option or model.can_generate):
        raise InputError("This scorer only picks among options. Add --option for each answer.")

    question = Question(MediaRef.of(media), options.caption, options.question, options.option)
    question = question._replace(
        template=options.own_template, is_video=shows_video(options.media, media.shape, media.cells)
    )
    questions = [question._replace(variant=variant), question._replace(explain=True)]
    if options.check_print and model.can_generate:
        questions.append(Question(question.media, None, COPY_THE_PRINT, (), template=Template(brief=True)))
    mitigated, plain, *copied = Mitigator(options, [options.mitigate]).answer(model, questions)
    final, halves = _said(mitigated.final), plain.passes
    return Answer(
        mitigation=None if variant == PLAIN else variant,
        final=final,
        both=_said(plain.final),
        media_alone=_said(halves.media if halves else plain.final),
        caption_alone=_said(halves.caption) if halves else None,
        disagreement=halves.disagreement if halves else None,
        notes=notes,
        is_printed=_is_printed(final.answer, copied[0].final.text) if copied else None,
    )


def _is_printed(answer: str, copied: str | None) -> bool | None:
    """Whether the print holds a short answer, or a long answer holds the print."""
    if not copied:
        return None
    return not NO_PRINT.match(copied) and (mentions(copied, short_answer(answer)) or mentions(answer, copied))


def _load_model(options: AskOptions) -> tuple[Model, tuple[str, ...]]:
    """Return the model, with what the user should know about it. The last one given by name stays loaded."""
    if not isinstance(options.model, str | os.PathLike | None):
        return resolve_model(options.model, options.processor, options).load(), ()
    place = user_path(options.model or MODEL)
    files = sorted(
        (str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in place.rglob("*") if path.is_file()
    )
    name = key(str(place), files, options.pick(*InferenceConfig.names()))
    if options.processor is not None or name not in _loaded:
        spec = resolve_model(options.model, options.processor, options)
        _loaded.clear()  # first, since two models may not fit
        announce(f"Loading {spec.name}", options.progress and spec.loads_weights)
        trained = spec.trained and spec.trained.metadata
        _loaded[name] = spec.load(), tuple(layout_notes(trained.layout, trained.frames, options)) if trained else ()
    return _loaded[name]


def _said(scores: OptionScores) -> Said:
    if scores.answer is None:
        cause = str(scores.error) if scores.options else str(scores.error).removeprefix("request failed: ")
        raise InputError(f"The model gave no answer: {first_line(cause)}.")
    return Said(scores.answer, dict(zip(scores.options, scores.probs, strict=True)) if scores.probs else None)
