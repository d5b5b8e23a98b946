"""Rivals: the wrong answers that are offered beside an item's label."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from random import Random

from modbias.data.config import CHOICES
from modbias.data.items import Frames, Item, Segment
from modbias.data.labels import YES_AND_NO
from modbias.evaluation.vocabulary import KINDS_OF, MEMBERS, SENSES, kinds_of, meanings, plain_words, plural, singular
from modbias.utils.errors import InputError

DRAWS = 30  # from each source of answers, so that time grows only with the items
MOST_PARTS = 8  # of an answer that is a list
POLAR = frozenset(chain(*YES_AND_NO))
DENIALS = frozenset((*(no for _, no in YES_AND_NO), "0", "zero", "none"))
# Answers that could be true of almost any picture.
VAGUE = meanings(
    "nothing nowhere unknown none neither both many lot several some other all person food color multicolored"
)
FOODS = frozenset(("fruit", "vegetable", "dish", "dessert"))
ASKED_KIND = re.compile(r"\b(?:what|which) (?:(?:is|are) the (\w+) of|(?:(?:kind|type|sort)s? of )?(\w+))")
NAMING = re.compile(r"\b(brand|company|logo|says?|written|words?)\b")
ONE_DIGIT = "0"


class Rivals:
    """Finds, among the labels of `items`, the answers from which each item's options are drawn."""

    def __init__(self, items: Sequence[Item], choices: int | None = None) -> None:
        self.items, self.choices = items, choices or CHOICES
        by_type: dict[str | None, set[str]] = defaultdict(set)
        for item in items:
            by_type[_question_type(item)].add(item.label)
        self._by_type = {kind: sorted(labels) for kind, labels in by_type.items()}

    @property
    def topics(self) -> Sequence[str]:
        """The labels of the items without a question."""
        return self._by_type.get(None, [])

    def pool(self, item: Item, random: Random, chosen: Sequence[str] = ()) -> Sequence[str]:
        """Return the answers to offer. Rivals that must be found overlap no right answer, nor those `chosen`."""
        if item.options:
            return item.options
        right = item.other_labels or ()
        if item.conflict_label or not item.question:
            alike = self._by_type[_question_type(item)]
            if not right:
                return alike
            drawn = random.sample(alike, min(DRAWS, len(alike)))
            return [item.label, *(each for each in drawn if each != item.label and not _overlaps_any(each, right))]
        opposite = self._opposite(item.label) or _alternative(item.question, item.label)
        if opposite and not _overlaps_any(opposite, right):
            return [item.label, opposite]
        for shown in (self._shown[_scene(item)], set[str]()):  # where all is shown, only the label can rule one out
            for candidates in self._candidates(item, random):
                wrong = (answer for answer in candidates if not _overlaps_any(answer, right))
                if len(pool := self._distinct([item.label, *chosen], wrong, shown)) > 1:
                    return pool
        raise InputError(
            f"Every question has the answer {item.label!r}, so there is no wrong one to offer. Add 'options'."
        )

    def _candidates(self, item: Item, random: Random) -> Iterator[Iterable[str]]:
        """Yield streams of answers, from the most alike. A later one serves only if those before it give no rival."""

        def drawn(*keys: Hashable) -> Iterator[str]:
            for each in keys:
                common, distinct = self._answers.get(each, ([], []))
                # A rival is as common as a label is, or the usual answer could be picked blind.
                yield from (random.choice(common) for _ in range(min(DRAWS, len(common))))
                yield from random.sample(distinct, min(DRAWS, len(distinct)))

        same, *similar, same_start, any_question = _question_keys(item)
        if kind := _asked_kind(item):
            yield chain(drawn((kind, same), kind, same), _built_in(kind, item.label, random))
        yield drawn(same, *similar)
        yield drawn(same_start, any_question)
        yield drawn(None)

    def _distinct(self, pool: list[str], candidates: Iterable[str], shown: set[str]) -> list[str]:
        """Add the candidates that are not known to be true and that overlap no other, until there are enough."""
        for answer in candidates:
            if len(pool) >= self.choices:
                break
            if not (answer in pool or any(part <= shown for part in _parts(answer)) or _overlaps_any(answer, pool)):
                pool.append(answer)
        return pool

    def _opposite(self, label: str) -> str | None:
        """Return "no" for "yes", in the language and the spelling that the data uses most."""
        word = _bare(label)
        if not (opposites := [pair[pair[0] == word] for pair in YES_AND_NO if word in pair]):
            return None
        used = (spelling for spelling, _ in self._polar.most_common() if _bare(spelling) in opposites)
        return next(used, _cased(opposites[0], label))

    @cached_property
    def _polar(self) -> Counter[str]:
        return Counter(sorted(item.label for item in self.items if _bare(item.label) in POLAR))

    @cached_property
    def _answers(self) -> dict[Hashable, tuple[list[str], list[str]]]:
        """The labels of each kind and of each sort of question: with repeats, and without. None has them all."""
        answers: dict[Hashable, list[str]] = defaultdict(list)
        for item in sorted((item for item in self.items if item.question and item.label), key=lambda item: item.label):
            answers[None].append(item.label)
            if _bare(item.label) in POLAR:
                continue
            (same, *others), kind = _question_keys(item), _asked_kind(item)
            keys = [same]
            if kind in _label_kinds(item.label):
                keys += [(kind, same), kind]
            # A colour or a number answers only its own kind of question.
            is_general = kind not in ("colour", "number") and ONE_DIGIT not in (kind or "")
            if is_general and not any(part <= VAGUE for part in _parts(item.label)):
                keys += others
            for each in keys:
                answers[each].append(item.label)
        return {each: (labels, list(dict.fromkeys(labels))) for each, labels in answers.items()}

    @cached_property
    def _shown(self) -> dict[Hashable, set[str]]:
        """What each picture or clip is known to show, from its captions, its questions and their answers."""
        shown: dict[Hashable, set[str]] = defaultdict(set)
        for item in self.items:
            is_denied = _bare(item.label) in DENIALS
            for text in filter(None, (item.true_caption, None if is_denied else item.question, item.label)):
                shown[_scene(item)] |= meanings(text)
        return shown


def overlap(answer: str, other: str) -> bool:
    """Tell whether both could be right at once, as with "red" and "red and white", "2" and "two", "dog" and "puppy"."""
    return any(_implies(one, two) or _implies(two, one) for one in _parts(answer) for two in _parts(other))


def draw_options(required: list[str], pool: Sequence[str], choices: int, random: Random) -> tuple[str, ...]:
    drawn = random.sample(pool, min(choices, len(pool)))
    options = list(dict.fromkeys(required + drawn))[:choices]
    random.shuffle(options)
    return tuple(options)


def _overlaps_any(answer: str, others: Iterable[str]) -> bool:
    return any(overlap(answer, other) for other in others)


def _implies(narrow: frozenset[str], broad: frozenset[str]) -> bool:
    """Tell whether the first holds all of the second, up to a short ending, as in "rot" and "rote"."""
    stems = {word[:-cut] for word in narrow - KINDS_OF.keys() for cut in (1, 2) if word.isalpha() and word[cut + 2 :]}
    kinds = {kind for word in narrow for kind in KINDS_OF.get(word, ())}
    return broad <= narrow | stems | kinds | ({"food"} if kinds & FOODS else set())


@lru_cache(maxsize=2**16)
def _parts(answer: str) -> list[frozenset[str]]:
    """Return the meanings of each thing that an answer lists."""
    parts = re.split(r", | and | or | & |(?<=[^\W\d])/", answer, maxsplit=MOST_PARTS - 1, flags=re.IGNORECASE)
    return [meanings(part) for part in parts]


def _scene(item: Item) -> Hashable:
    """Name what the item shows. Pictures inside a table have no path, so their group stands in."""
    has_path = isinstance(item.media, Path | Frames | Segment)
    return item.media if has_path else (item.group, None if item.group else item.id)


def _question_type(item: Item) -> str | None:
    return item.question and (item.question_type or " ".join(item.question.lower().split()[:2]))


def _question_keys(item: Item) -> list[Hashable]:
    """Name ever wider sets of questions like the item's, from that question alone to all."""
    words, given = _question_words(str(item.question)), item.question_type
    starts = [(given, words[:length]) for length in (5, 4, 3, 2)]
    of_type = [("type", given, ())] if given else []
    return [words, (given, words[:2], words[-1:]), *starts, *of_type, ("start", words[:1], None), ("any", None)]


@lru_cache(maxsize=2**16)
def _question_words(question: str) -> tuple[str, ...]:
    """List the words, from the end that says what is asked. Chinese and Japanese, which have no spaces, say it last."""
    return tuple(plain_words(question))[:: 1 if " " in question else -1]


@lru_cache(maxsize=2**16)
def _label_kinds(label: str) -> list[str]:
    """Return the kinds of its last word or, for a label with digits, its form: "0:00" for "3:45"."""
    if re.search(r"\d", label):
        return [re.sub(r"\d", ONE_DIGIT, label.casefold())]
    kinds = [kind for word in list(plain_words(label))[-1:] for kind in kinds_of(word)]
    return [kind for kind in kinds if kind != "number" or _bare(label) in MEMBERS[kind]]


def _asked_kind(item: Item) -> str | None:
    """Return the kind of the label. The question settles it where the label has two, or none."""
    question = " ".join(_question_words(str(item.question))).replace("color", "colour")
    kinds, named = _label_kinds(item.label), ASKED_KIND.search(question)
    asked = ONE_DIGIT if "how many" in question else singular(named[1] or named[2]) if named else ""
    if asked in kinds or asked == "colour" or (not kinds and asked in ("animal", "sport", "room", ONE_DIGIT)):
        return asked
    if "colour" in kinds and "colour" in question:
        return "colour"
    # "Apple" is no fruit where a brand, or a kind of phone, is asked for.
    is_name = NAMING.search(question) or "device" in kinds_of(asked)
    return next((kind for kind in kinds if not (is_name and kind in MEMBERS)), None)


def _built_in(kind: str, label: str, random: Random) -> Iterator[str]:
    """Yield answers of a known kind in the label's style, for data that has too few. Numbers are near the label."""
    steps, members = random.sample([-3, -2, -1, 1, 2, 3], 6), MEMBERS.get(kind, [])
    if kind == "number":
        counts = (members.index(_bare(label)) + step for step in steps)
        yield from (_cased(members[count], label) for count in counts if 0 <= count < len(members))
    elif members:
        is_plural = any(sense.is_plural for sense in SENSES.get(label.casefold(), ()))
        for member in random.sample(members, len(members)):
            yield _cased(plural(member) if is_plural else member, label)
    elif number := re.fullmatch(r"(\W?)(\d{1,9})(\D.*)?", label if kind in _label_kinds(label) else "3"):
        sign, count, unit = number.groups("")
        yield from (f"{sign}{int(count) + step}{unit}" for step in steps if int(count) + step >= 0)


def _alternative(question: str, label: str) -> str | None:
    """Return the other answer that a question such as "Is it sunny or overcast?" offers."""
    found = re.search(r"(?<![\w-])([\w-]+) or (?:an? |the )?([\w-]+)\W*$", question.casefold())
    if not found or label.casefold() not in found.groups() or "," in question or overlap(found[1], found[2]):
        return None
    return _cased(found[2] if found[1] == label.casefold() else found[1], label)


def _bare(label: str) -> str:
    return label.casefold().rstrip(".。")


def _cased(answer: str, like: str) -> str:
    return answer.upper() if like.isupper() else answer.capitalize() if like[0].isupper() else answer
