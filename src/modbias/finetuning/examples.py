"""What a model is taught about an item each time it comes up. Questions are worded as in an audit."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from modbias.data.sampling import Sample
from modbias.errors import InputError
from modbias.finetuning.settings import Objective, Settings
from modbias.protocol.prompts import Prompt, write_prompt
from modbias.protocol.trials import Side, answers_by_type, conflicting_side, distractors, draw_options, own_side

KINDS = ("matching", "conflicting", "irrelevant", "absent", "blank")
# The kinds of an item's turn. Every mix has three, so that equal steps are an equal budget.
MIXES: dict[str, Callable[[Random], list[str]]] = {
    "conflict": lambda random: ["conflicting", *random.sample([kind for kind in KINDS if kind != "conflicting"], 2)],
    "matching": lambda random: ["matching"] * 3,
}
FEWEST_OPTIONS = 4
DESCRIBE = "Describe this in one sentence."
# For data with so few labels that every real caption supports an option.
SAYS_NOTHING = ("Uploaded last week.", "Part two of three.", "Thanks for watching.", "From the archive.")


@dataclass(frozen=True)
class Example:
    kind: str
    sample: Sample
    prompt: Prompt
    shares: tuple[float, ...] = ()  # the wanted probability of each option
    reply: str = ""  # or the wanted words

    @property
    def grey(self) -> bool:
        return self.kind == "blank"


def choose_objectives(samples: Sequence[Sample], settings: Settings) -> tuple[Objective, ...]:
    """A new projector needs captioning to learn what pictures mean."""
    labelled = any(sample.label for sample in samples)
    captioned = any(sample.item.caption for sample in samples)
    if "answering" in settings.objective and not labelled:
        raise InputError("--objective answering needs labels. Data without labels serves only to train captioning.")
    if "captioning" in settings.objective and not captioned:
        raise InputError("--objective captioning needs captions, and no item has one. Add a 'caption' column.")
    if not labelled and settings.trust != 1:
        raise InputError("--trust needs labels, to tell which captions conflict. Add a 'label' column.")
    suited: dict[Objective, bool] = {
        "answering": labelled,
        "captioning": captioned and (not labelled or bool(settings.llm)),
    }
    return settings.objective or tuple(name for name, suits in suited.items() if suits)


def serves(sample: Sample, objectives: Sequence[Objective]) -> bool:
    return bool(("answering" in objectives and sample.label) or ("captioning" in objectives and sample.item.caption))


class Writer:
    """Wrong captions and answers come from `samples` alone, so training never reads the words of a held-out item."""

    def __init__(
        self,
        samples: Sequence[Sample],
        captions: Mapping[str, list[str]],
        objectives: Sequence[Objective],
        settings: Settings,
    ) -> None:
        self.captions, self.objectives, self.settings = captions, objectives, settings
        labelled = [sample for sample in samples if sample.label]
        self.answers = answers_by_type([sample.item for sample in labelled])
        self.captioned = [sample for sample in samples if sample.item.caption]
        self.asked = [sample for sample in labelled if sample.item.question]
        self.classified: dict[str, list[Sample]] = defaultdict(list)
        for sample in labelled:
            if not sample.item.question:
                self.classified[sample.label].append(sample)

    def examples(self, sample: Sample, kinds: Sequence[str], random: Random) -> Iterator[Example]:
        if "answering" in self.objectives and sample.label and (sample.item.question or len(self.classified) > 1):
            yield from (self._question(kind, sample, random) for kind in kinds)
        if "captioning" in self.objectives and sample.item.caption:
            yield self._description(sample, random)

    def longest(self, sample: Sample) -> Example:
        """The item with its longest caption, to see whether that fits the model."""
        item = sample.item
        caption = max([item.caption or "", item.conflict_caption or "", *self.captions.get(item.id, ())], key=len)
        return Example(
            "matching", sample, write_prompt(caption, item.question or self.settings.question, item.options or ())
        )

    def _description(self, sample: Sample, random: Random) -> Example:
        """Half the time, conflict training puts another item's caption in the way."""
        own = self.captions.get(sample.id) or [str(sample.item.caption)]
        stranger = random.choice(self.captioned)
        misleads = self.settings.mix == "conflict" and self.settings.trust == 1 and random.random() < 0.5
        wrong = stranger.item.caption if misleads and stranger.source != sample.source else None
        prompt = write_prompt(None if wrong in own else wrong, DESCRIBE, ())
        return Example("captioning", sample, prompt, reply=random.choice(own))

    def _question(self, kind: str, sample: Sample, random: Random) -> Example:
        item, own = sample.item, self._side(sample, random)
        pool: Sequence[str] = (item.options or distractors(item, self.answers)) if item.question else self.answers[None]
        other = conflicting_side(sample, pool, random) if item.question else self._partner(sample, random)
        caption = {"conflicting": other.caption, "absent": None}.get(kind, own.caption)
        if kind == "irrelevant":
            caption, pool = self._irrelevant(sample, other, pool, random)
        shares = {own.label: 1.0}
        if kind == "conflicting":
            shares = {own.label: self.settings.trust, other.label: 1 - self.settings.trust}
        count = random.randint(min(FEWEST_OPTIONS, self.settings.choices), self.settings.choices)
        required = [own.label] if kind == "irrelevant" and not item.question else [own.label, other.label]
        options = draw_options(required, pool, count, random)
        prompt = write_prompt(caption, item.question or self.settings.question, options)
        return Example(kind, sample, prompt, tuple(shares.get(option, 0.0) for option in options))

    def _side(self, sample: Sample, random: Random) -> Side:
        side = own_side(sample)
        if sample.id in self.captions and side.caption == sample.item.caption:
            return Side(sample, random.choice(self.captions[sample.id]), side.label)
        return side

    def _partner(self, sample: Sample, random: Random) -> Side:
        label = next(label for label in random.sample(self.answers[None], 2) if label != sample.label)
        return self._side(random.choice(self.classified[label]), random)

    def _irrelevant(
        self, sample: Sample, other: Side, pool: Sequence[str], random: Random
    ) -> tuple[str, Sequence[str]]:
        """A caption that supports none of the options, and the answers from which to draw those."""
        if sample.item.question:
            stranger = random.choice(self.asked or [sample])
            if stranger.label not in (*pool, sample.label, other.label):
                return self._side(stranger, random).caption, pool
        elif len(pool) > 2:
            return other.caption, [label for label in pool if label != other.label]
        return random.choice(SAYS_NOTHING), pool
