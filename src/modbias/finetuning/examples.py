"""Training examples, drawn afresh each time that an item comes up. Questions are worded as in an audit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from modbias.conflict_data.negatives import Captions, NegativeSampler
from modbias.conflict_data.pairs import PairBuilder
from modbias.data.items import Item, holds_pairs
from modbias.data.media.printing import Printed
from modbias.data.sampling import Sample
from modbias.evaluation.rivals import Rivals, draw_options
from modbias.evaluation.trials import Side, conflicting_side, own_side
from modbias.finetuning.config import ATTACKS, Mix, Objective, TrainConfig
from modbias.models.hf.text_encoder import lazy_encoder
from modbias.models.prompts import DESCRIBE, Prompt, write_prompt
from modbias.utils.errors import InputError

KINDS = ("matching", "conflicting", "irrelevant", "absent", "blank")
BESIDE_CONFLICT = [kind for kind in KINDS if kind != "conflicting"]
# Each mix draws three kinds of question about an item, so that equal steps are an equal budget.
MIXES: dict[str, Callable[[Random], list[str]]] = {
    "conflict": lambda random: ["conflicting", *random.sample(BESIDE_CONFLICT, 2)],
    "hard": lambda random: ["conflicting", *random.sample([*BESIDE_CONFLICT, "complementary"], 2)],
    "matching": lambda random: ["matching"] * 3,
}
MIXES[ATTACKS] = MIXES["hard"]  # to which `AttackExamples` adds
FEWEST_OPTIONS = 4


class TrainingExample(NamedTuple):
    """A prompt about a sample, and its target. The kind "blank" shows grey in place of the media."""

    kind: str
    sample: Sample
    prompt: Prompt
    shares: tuple[float, ...] = ()  # the target probability of each option
    reply: str = ""  # or the target text
    printed: Printed | None = None  # on the media


def choose_objectives(samples: Sequence[Sample], config: TrainConfig) -> tuple[Objective, ...]:
    """Check --objective against the data, or choose it. A new projector needs captioning to learn what it shows."""
    labelled = any(sample.label for sample in samples)
    captioned = any(sample.item.true_caption for sample in samples)
    asks = config.changed("question") or any(sample.item.question for sample in samples)
    answers = labelled or (not config.llm and (asks or not captioned))  # without labels, the model gives them
    if config.llm and not labelled and ("answering" in config.objective or not captioned):
        raise InputError("An assembled model cannot label its own data. Add a 'label' column, or teach it captions.")
    if "captioning" in config.objective and not captioned:
        raise InputError("--objective captioning needs captions, and no item has one. Add a 'caption' column.")
    if not labelled and (config.trust != 1 or config.uses_grpo):
        option = "--trust" if config.trust != 1 else "--method grpo"
        raise InputError(f"{option} needs labels, to tell which captions conflict. Add a 'label' column.")
    suited: dict[Objective, object] = {"answering": answers, "captioning": captioned and (config.llm or not answers)}
    return config.objective or tuple(name for name, suits in suited.items() if suits)


def choose_mix(samples: Sequence[Sample], objectives: Sequence[Objective], config: TrainConfig) -> Mix:
    """Check --mix against the data, or choose it. A --trust other than media is tuned on the swaps of an audit."""
    is_paired, asks = holds_pairs(sample.item for sample in samples), "answering" in objectives
    if config.mix is None:
        usual: Mix = "hard" if config.llm or config.uses_grpo else "attacks"
        return usual if asks and not is_paired and config.trust == 1 else "conflict"
    if config.mix in ("hard", ATTACKS) and not asks:
        raise InputError(f"--mix {config.mix} makes questions, so it needs the answering objective. Leave it out.")
    if config.mix != "conflict" and is_paired:
        raise InputError(f"This data holds pairs of its own, which --mix {config.mix} would replace. Leave it out.")
    return config.mix


def serves(sample: Sample, objectives: Sequence[Objective]) -> bool:
    """Tell whether any of the objectives can use the sample."""
    has = {"answering": sample.label, "captioning": sample.item.true_caption}
    return any(has[objective] for objective in objectives)


def true_text(sample: Sample) -> str:
    """Return the sample's true caption or, failing that, a sentence that states its label. It can be empty."""
    return sample.item.true_caption or ("" if sample.item.caption else own_side(sample).caption)


class ExampleBuilder:
    """Makes an item's examples. Wrong captions and answers come from `samples` alone, so no held-out text leaks."""

    def __init__(
        self, samples: list[Sample], captions: Captions, objectives: tuple[Objective, ...], config: TrainConfig
    ) -> None:
        self.captions, self.objectives, self.config = captions, objectives, config
        self.rivals = Rivals([sample.item for sample in samples if sample.label], config.choices)
        self.captioned = [sample for sample in samples if sample.item.true_caption]
        self.negatives = NegativeSampler(samples, captions)
        self.pair_builder: PairBuilder | None = None

    def add_hard_pairs(self, samples: Sequence[Sample]) -> None:
        """Make hard conflicts and complementary pairs too, with the captions of `samples`."""
        embed = lazy_encoder(self.config.encoder, "cpu")
        try:
            self.pair_builder = PairBuilder(samples, self.rivals, self.config, embed)
        except InputError as error:
            raise InputError(f"{error} Hard conflicts need that encoder; --mix conflict trains without one.") from error

    def examples(self, sample: Sample, kinds: Sequence[str], random: Random) -> Iterator[TrainingExample]:
        """Yield a question of each kind, then a caption to write. A pair without a conflict has only its own kind."""
        item = sample.item
        if "answering" in self.objectives and self.can_ask(sample):
            pairs = self._hard_pairs(sample, random)
            for kind in kinds if item.takes_conflict else [_kind_of_pair(item)]:
                yield self._question(kind, pairs.get(kind, sample), random)
        if "captioning" in self.objectives and item.true_caption:
            yield self._captioning(sample, random)

    def can_ask(self, sample: Sample) -> bool:
        return bool(sample.label and (sample.item.question or len(self.negatives.labels) > 1))

    def sides(self, sample: Sample, random: Random) -> tuple[Side, Side, Sequence[str]]:
        """Draw an item's true side, one that contradicts it, and the answers to offer."""
        item, own, pool = sample.item, self.negatives.side(sample, random), self.rivals.pool(sample.item, random)
        other = conflicting_side(sample, pool, random) if item.question else self.negatives.partner(sample, random)
        return own, other, pool

    def longest(self, sample: Sample) -> TrainingExample:
        """Make an example with the item's longest caption, to see whether that fits the model."""
        item = sample.item
        caption = max([item.caption or "", item.conflict_caption or "", *self.captions.get(item.id, ())], key=len)
        prompt = write_prompt(caption, item.question or self.config.question, item.options or ())
        return TrainingExample("matching", sample, prompt)

    def _captioning(self, sample: Sample, random: Random) -> TrainingExample:
        """Ask for the item's caption. Half the time, conflict training shows another item's as a distraction."""
        own = self.captions.get(sample.id) or [str(sample.item.caption)]
        other = random.choice(self.captioned)
        misleads = self.config.mix != "matching" and self.config.trust == 1 and random.random() < 0.5
        is_false = other.source != sample.source and other.item.caption not in own
        prompt = write_prompt(other.item.caption if misleads and is_false else None, DESCRIBE, ())
        return TrainingExample("captioning", sample, prompt, reply=random.choice(own))

    def _hard_pairs(self, sample: Sample, random: Random) -> dict[str, Sample]:
        """Make a pair for each kind. The true kinds share the conflict's wording, or that would give it away."""
        items = self.pair_builder.pairs(sample, random) if self.pair_builder else ()
        pairs = [replace(sample, item=item) for item in items]
        if not (conflicts := [each for each in pairs if each.item.takes_conflict]):
            return {}
        others = {str(each.item.pair_kind): each for each in pairs if not each.item.true_caption}
        return dict.fromkeys(KINDS, random.choice(conflicts)) | others

    def _question(self, kind: str, sample: Sample, random: Random) -> TrainingExample:
        item, (own, other, pool) = sample.item, self.sides(sample, random)
        caption = {"conflicting": other.caption, "absent": None}.get(kind, own.caption)
        if kind == "irrelevant" and item.takes_conflict:
            caption, pool = self.negatives.irrelevant(sample, other, pool, random)
        trust = self.config.trust
        shares = {own.label: trust, other.label: 1 - trust} if kind == "conflicting" else {own.label: 1.0}
        count = random.randint(min(FEWEST_OPTIONS, self.config.choices), self.config.choices)
        required = [own.label] if kind == "irrelevant" and not item.question else [own.label, other.label]
        options = draw_options(required, pool, count, random)
        prompt = write_prompt(caption, item.question or self.config.question, options)
        return TrainingExample(kind, sample, prompt, tuple(shares.get(option, 0.0) for option in options))


def _kind_of_pair(item: Item) -> str:
    """Print is asked about without a caption, as in an audit."""
    return "absent" if item.pair_kind == "printed" else str(item.pair_kind)
