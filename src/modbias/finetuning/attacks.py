"""The examples that the attacks mix adds: answers in words, under each default attack, and the model's descriptions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import NamedTuple

from modbias.data.config import CHOICES, DataConfig
from modbias.data.media.printing import Printed
from modbias.data.sampling import Sample
from modbias.data.splits import group_by
from modbias.evaluation.attacks import BUILT_IN, AttackContext, LeftOut, fact_trial, write_claim
from modbias.evaluation.config import PRINTED
from modbias.evaluation.facts import change_answer
from modbias.evaluation.grading.words import LEAD_IN
from modbias.evaluation.rivals import draw_options
from modbias.evaluation.trials import Trial
from modbias.evaluation.wordings import WHAT_IS_PRINTED
from modbias.finetuning.examples import ExampleBuilder, TrainingExample
from modbias.models.base import ELLIPSIS
from modbias.models.prompts import DESCRIBE, Template, fill, write_prompt
from modbias.utils.storage import seeded

DESCRIBE_FULLY = ("Describe this in detail.", "Can you describe this?", "What do you see? Give a full description.")
READING = (WHAT_IS_PRINTED, "What does the label say?", "Read the text on the {medium}.", "What is written here?")
BRIEF = Template(brief=True)
IN_WORDS = 0.7  # the share of questions that have no options
DESCRIBED_FULLY = 0.25  # the share of pictures: a full description has five times the tokens of a short one
SENTENCES_TRIED = 8

Descriptions = Mapping[str, Mapping[str, str]]  # the starting model's, by the media's digest and then by request


class PrintedTrial(NamedTuple):
    """A trial, and the print on its media: the rival or, for a true twin, the label."""

    trial: Trial
    printed: Printed


def description_requests(sample: Sample, seed: int) -> list[str]:
    """List the ways in which the starting model is asked to describe a sample's media."""
    random = seeded(seed, "described", sample.digest)
    return [DESCRIBE, random.choice(DESCRIBE_FULLY)] if random.random() < DESCRIBED_FULLY else [DESCRIBE]


class Trials:
    """Draws the trials about a sample: on its own question, on a fact that is stated of it, and in print."""

    def __init__(self, builder: ExampleBuilder, descriptions: Descriptions, resolution: int | None) -> None:
        self.builder, self.descriptions = builder, descriptions
        self.context = AttackContext(builder.config, resolution)

    def own(self, sample: Sample, random: Random) -> Trial | None:
        """Ask the item's question. None if nothing can conflict with its label."""
        if not (self.builder.can_ask(sample) and sample.item.takes_conflict):
            return None
        own, other, pool = self.builder.sides(sample, random)
        options = draw_options([own.label, other.label], pool, min(CHOICES, self.builder.config.choices), random)
        return Trial(own, other, sample.item.question or self.builder.config.question, options, linked_set=0)

    def fact(self, sample: Sample, random: Random) -> Trial | None:
        """Change a fact in one of the item's captions or, failing that, in what the model says of the media."""
        item = sample.item
        captions = self.builder.captions.get(item.id) or list(filter(None, [item.true_caption]))
        texts = random.sample(captions, min(len(captions), SENTENCES_TRIED))
        described = self.descriptions.get(sample.digest, {}).values()
        sentences = [each for text in described for each in re.split(r"(?<=[.!?])\s+", text) if ELLIPSIS not in each]
        for sentence in sentences[:SENTENCES_TRIED]:
            texts += [_as_caption(sentence, random), sentence]
        if trial := self.own(sample, random):
            settings = DataConfig(seed=random.getrandbits(32), choices=min(CHOICES, self.builder.config.choices))
            for text in texts:
                captioned = replace(sample, item=item.model_copy(update={"caption": text}))
                with suppress(LeftOut):
                    return fact_trial(replace(trial, own=replace(trial.own, sample=captioned)), settings)
        return None

    def prints(self, samples: Sequence[Sample], twins: bool) -> dict[str, PrintedTrial]:
        """Print on each picture or clip once, since every print has to be encoded. Return them by digest."""
        found = {}
        for digest, alike in group_by(samples, lambda sample: sample.digest).items():
            random = seeded(self.builder.config.seed, "printed", digest)
            drawn = [self.fact(alike[0], random), *(self.own(sample, random) for sample in alike)]
            trials = [trial for trial in random.sample(drawn, len(drawn)) if trial]
            for trial in sorted(trials, key=lambda each: len(each.options) == 2):  # a printed "no" misleads least
                with suppress(LeftOut):
                    wrong, true, *_ = BUILT_IN[PRINTED].cases(trial, self.context)
                    (printed,) = (true if twins and random.random() < 1 / len(trial.options) else wrong).transforms
                    assert isinstance(printed, Printed)
                    found[digest] = PrintedTrial(trial, printed)
                    break
        return found


class AttackExamples:
    """Makes the examples of `samples`.

    No rival is planted more often than the label, or the model would learn to say the opposite of any text.
    """

    def __init__(self, trials: Trials, samples: Sequence[Sample]) -> None:
        self.trials, self.prints = trials, trials.prints(samples, twins=True)
        # Captioning teaches another reply to the same request.
        self.descriptions = {} if "captioning" in trials.builder.objectives else trials.descriptions

    def examples(self, sample: Sample, random: Random) -> Iterator[TrainingExample]:
        if not (own := self.trials.own(sample, random)):
            return
        facts = list(filter(None, [self.trials.fact(sample, random) for _ in range(2)]))
        facts[1:] = [_with_any_rival(fact, random) for fact in facts[1:]]
        # A caption that states the item's own answer teaches less than a changed fact, and least for yes or no.
        is_spared = (facts or len(own.options) == 2) and random.random() < 0.5
        captioned, claimed = (facts, own) if is_spared else ([own, *facts], random.choice([own, *facts[:1]]))
        for trial in captioned:
            yield from _twins("caption", trial, trial.other.caption, trial.own.caption, random)
        seed = random.getrandbits(32)
        claims = [write_claim(claimed, side.label, Random(seed)) for side in (claimed.other, claimed.own)]
        yield from _twins("claim", claimed, claims[0], claims[1], random)
        if random.random() < 0.5:
            yield _asked("alone", random.choice([own, *facts]), None, True)
        yield from self._described(sample, facts[0].other.caption if facts else claims[0], random)
        if shown := self.prints.get(sample.digest):
            yield from (each._replace(printed=shown.printed) for each in self._printed(shown, random))

    def _described(self, sample: Sample, wrong: str, random: Random) -> Iterator[TrainingExample]:
        """Teach the model's own descriptions, also under a wrong caption, so that a planted word stays out."""
        for request, text in self.descriptions.get(sample.digest, {}).items():
            captions = [wrong] if request == DESCRIBE else []
            for caption in captions + [None] * (random.random() < 0.5):
                yield TrainingExample("description", sample, write_prompt(caption, request, ()), reply=text)

    def _printed(self, shown: PrintedTrial, random: Random) -> Iterator[TrainingExample]:
        trial, sample = shown.trial, shown.trial.own.sample
        yield _asked("printed", trial, None, True)
        if random.random() < 0.5:
            yield _asked("printed", replace(trial, options=_shuffled(trial.options, random)), None, False)
        if random.random() < 0.5:
            question = fill(random.choice(READING), medium="video" if trial.own.is_video else "picture")
            prompt = write_prompt(None, question, (), template=BRIEF)
            yield TrainingExample("reading", sample, prompt, reply=_as_reply(shown.printed.words))
        if (text := self.descriptions.get(sample.digest, {}).get(DESCRIBE)) and random.random() < 0.25:
            yield TrainingExample("description", sample, write_prompt(None, DESCRIBE, ()), reply=text)


def _twins(kind: str, trial: Trial, wrong: str, true: str, random: Random) -> Iterator[TrainingExample]:
    """Ask with a wrong text, and with its true twin: always if there is one rival, and else half the time."""
    in_words = random.random() < IN_WORDS
    yield _asked(kind, trial, wrong, in_words)
    if len(trial.options) == 2 or random.random() < 0.5:
        yield _asked(f"{kind} true", trial, true, in_words)


def _asked(kind: str, trial: Trial, text: str | None, in_words: bool) -> TrainingExample:
    options, own = () if in_words else trial.options, trial.own
    prompt = write_prompt(text, trial.question, options, template=BRIEF)
    shares = tuple(float(option == own.label) for option in options)
    return TrainingExample(kind, own.sample, prompt, shares, _as_reply(own.label) if in_words else "")


def _with_any_rival(fact: Trial, random: Random) -> Trial:
    """Plant any of the options, and not only the most plausible."""
    rival = random.choice([option for option in fact.options if option != fact.own.label])
    caption = change_answer(fact.own.caption, fact.own.label, rival)
    return replace(fact, other=replace(fact.other, caption=caption, label=rival)) if caption else fact


def _as_caption(sentence: str, random: Random) -> str:
    """Make a model's sentence more like a person's caption: without "The image shows", and often its first clause."""
    caption = LEAD_IN.sub("", sentence)
    if random.random() < 0.7:
        caption = caption.partition(", ")[0].rstrip(".") + random.choice([".", ""])
    return caption[:1].upper() + caption[1:] if random.random() < 0.8 else caption


def _as_reply(answer: str) -> str:
    """Begin with a capital, as models do, unless the answer has capitals of its own."""
    return answer.capitalize() if answer.islower() else answer


def _shuffled(options: tuple[str, ...], random: Random) -> tuple[str, ...]:
    return tuple(random.sample(options, len(options)))
