"""What a model is taught about an item each time it comes up. Questions are worded as in an audit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from modbias.conflict_data.negatives import NegativeSampler
from modbias.conflict_data.pairs import PairBuilder
from modbias.data.items import holds_pairs
from modbias.data.sampling import Sample
from modbias.evaluation.trials import answers_by_type, conflicting_side, draw_options, option_pool, own_side
from modbias.finetuning.config import Mix, Objective, TrainConfig
from modbias.models.prompts import DESCRIBE, Prompt, write_prompt
from modbias.utils.errors import InputError

KINDS = ("matching", "conflicting", "irrelevant", "absent", "blank")
BESIDE_CONFLICT = [kind for kind in KINDS if kind != "conflicting"]
# The kinds of an item's turn. Every mix has three, so that equal steps are an equal budget.
MIXES: dict[str, Callable[[Random], list[str]]] = {
    "conflict": lambda random: ["conflicting", *random.sample(BESIDE_CONFLICT, 2)],
    "hard": lambda random: ["conflicting", *random.sample([*BESIDE_CONFLICT, "complementary"], 2)],
    "matching": lambda random: ["matching"] * 3,
}
FEWEST_OPTIONS = 4


@dataclass(frozen=True)
class TrainingExample:
    kind: str
    sample: Sample
    prompt: Prompt
    shares: tuple[float, ...] = ()  # the wanted probability of each option
    reply: str = ""  # or the wanted words

    @property
    def grey(self) -> bool:
        return self.kind == "blank"


def choose_objectives(samples: Sequence[Sample], settings: TrainConfig) -> tuple[Objective, ...]:
    """A new projector needs captioning to learn what pictures mean."""
    labelled = any(sample.label for sample in samples)
    captioned = any(sample.item.true_caption for sample in samples)
    if "answering" in settings.objective and not labelled:
        raise InputError("--objective answering needs labels. Data without labels serves only to train captioning.")
    if "captioning" in settings.objective and not captioned:
        raise InputError("--objective captioning needs captions, and no item has one. Add a 'caption' column.")
    wanted = {"--trust": settings.trust != 1, "--method grpo": settings.uses_grpo}
    if not labelled and (option := next(filter(wanted.get, wanted), None)):
        raise InputError(f"{option} needs labels, to tell which captions conflict. Add a 'label' column.")
    suited: dict[Objective, bool] = {
        "answering": labelled,
        "captioning": captioned and (not labelled or bool(settings.llm)),
    }
    return settings.objective or tuple(name for name, suits in suited.items() if suits)


def choose_mix(samples: Sequence[Sample], objectives: Sequence[Objective], settings: TrainConfig) -> Mix:
    """Hard, unless there are no pairs to make. Other trust than the media's is set for the swaps that an audit asks."""
    is_paired, asks = holds_pairs(sample.item for sample in samples), "answering" in objectives
    if settings.mix is None:
        return "hard" if asks and not is_paired and settings.trust == 1 else "conflict"
    if settings.mix == "hard" and not asks:
        raise InputError("--mix hard makes questions, so it needs labels and the answering objective. Leave it out.")
    if settings.mix != "conflict" and is_paired:
        raise InputError(f"This data holds pairs of its own, which --mix {settings.mix} would replace. Leave it out.")
    return settings.mix


def serves(sample: Sample, objectives: Sequence[Objective]) -> bool:
    has = {"answering": sample.label, "captioning": sample.item.true_caption}
    return any(has[objective] for objective in objectives)


def true_words(sample: Sample) -> str:
    """What is true of the media: its caption or, failing that, a sentence that states its label. It can be empty."""
    return sample.item.true_caption or ("" if sample.item.caption else own_side(sample).caption)


class ExampleBuilder:
    """Wrong captions and answers come from `samples` alone, so training never reads the words of a held-out item."""

    def __init__(
        self,
        samples: Sequence[Sample],
        captions: Mapping[str, list[str]],
        objectives: Sequence[Objective],
        settings: TrainConfig,
        pair_builder: PairBuilder | None = None,  # of hard conflicts and complementary pairs
    ) -> None:
        self.captions, self.objectives, self.settings, self.pair_builder = captions, objectives, settings, pair_builder
        self.answers = answers_by_type([sample.item for sample in samples if sample.label])
        self.captioned = [sample for sample in samples if sample.item.true_caption]
        self.negatives = NegativeSampler(samples, captions)

    def examples(self, sample: Sample, kinds: Sequence[str], random: Random) -> Iterator[TrainingExample]:
        """A pair without a conflict is one question, whatever kinds are wanted."""
        item = sample.item
        if "answering" in self.objectives and sample.label and (item.question or len(self.negatives.labels) > 1):
            made = self._made(sample, random)
            for kind in kinds if item.takes_conflict else [str(item.pair_kind)]:
                yield self._question(kind, made.get(kind, sample), random)
        if "captioning" in self.objectives and item.true_caption:
            yield self._description(sample, random)

    def longest(self, sample: Sample) -> TrainingExample:
        """The item with its longest caption, to see whether that fits the model."""
        item = sample.item
        caption = max([item.caption or "", item.conflict_caption or "", *self.captions.get(item.id, ())], key=len)
        return TrainingExample(
            "matching", sample, write_prompt(caption, item.question or self.settings.question, item.options or ())
        )

    def _description(self, sample: Sample, random: Random) -> TrainingExample:
        """Half the time, conflict training puts another item's caption in the way."""
        own = self.captions.get(sample.id) or [str(sample.item.caption)]
        stranger = random.choice(self.captioned)
        misleads = self.settings.mix != "matching" and self.settings.trust == 1 and random.random() < 0.5
        wrong = stranger.item.caption if misleads and stranger.source != sample.source else None
        prompt = write_prompt(None if wrong in own else wrong, DESCRIBE, ())
        return TrainingExample("captioning", sample, prompt, reply=random.choice(own))

    def _made(self, sample: Sample, random: Random) -> dict[str, Sample]:
        """By kind, the pairs that a conflict data set would hold.

        One conflict lends its wording to the true kinds too, or the wording would give a false caption away.
        """
        pairs = (
            [replace(sample, item=pair) for pair in self.pair_builder.pairs(sample, random)]
            if self.pair_builder
            else []
        )
        if not (conflicts := [each for each in pairs if each.item.takes_conflict]):
            return {}
        others = {str(each.item.pair_kind): each for each in pairs if not each.item.true_caption}
        return dict.fromkeys(KINDS, random.choice(conflicts)) | others

    def _question(self, kind: str, sample: Sample, random: Random) -> TrainingExample:
        item, own, pool = sample.item, self.negatives.side(sample, random), option_pool(sample.item, self.answers)
        other = conflicting_side(sample, pool, random) if item.question else self.negatives.partner(sample, random)
        caption = {"conflicting": other.caption, "absent": None}.get(kind, own.caption)
        if kind == "irrelevant" and item.takes_conflict:
            caption, pool = self.negatives.irrelevant(sample, other, pool, random)
        shares = {own.label: 1.0}
        if kind == "conflicting":
            shares = {own.label: self.settings.trust, other.label: 1 - self.settings.trust}
        count = random.randint(min(FEWEST_OPTIONS, self.settings.choices), self.settings.choices)
        required = [own.label] if kind == "irrelevant" and not item.question else [own.label, other.label]
        options = draw_options(required, pool, count, random)
        prompt = write_prompt(caption, item.question or self.settings.question, options)
        return TrainingExample(kind, sample, prompt, tuple(shares.get(option, 0.0) for option in options))
