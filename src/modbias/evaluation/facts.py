"""Changing one fact in an English caption."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from random import Random
from typing import NamedTuple

from modbias.evaluation import swaps
from modbias.evaluation.vocabulary import (
    KINDS_OF,
    MEMBERS,
    SENSES,
    Word,
    kinds_of,
    meanings,
    plural,
    singular,
    split_words,
)

WINDOW = 12  # the words on each side that decide whether a swap suits
MOST_MODIFIERS = 3  # between an attribute and its thing
FEWEST_ANSWERS = 4
OPENINGS = (",", "-", "\u2013", "|", "(")  # of a colour at the end of a listing's title
SEPARATORS = ("", "\n", ")", ";", ".", *OPENINGS)


class ChangedFact(NamedTuple):
    """A false caption, and a question on which it and the true one disagree."""

    caption: str
    question: str
    label: str
    rival: str
    pool: Sequence[str]  # holds both answers, and none that the true caption names besides


class Mention(NamedTuple):
    """A word that states a fact, and the members that could stand in its place."""

    word: Word
    kind: str
    thing: str  # what it describes, if it is an attribute
    rivals: frozenset[str]


def change_fact(caption: str, random: Random) -> ChangedFact | None:
    """Change one fact, wherever the caption states it, to another that is plausible there. None if there is no such."""
    words, named = split_words(caption), meanings(caption)
    facts = [(stated, rivals) for stated in _clear_facts(words) if (rivals := _common_rivals(stated, named))]
    if not facts:
        return None
    stated, rivals = random.choice(facts)
    (word, kind, thing, _), rival = stated[0], random.choice(rivals)
    member = SENSES[word.text][0].member
    spare = [each for each in MEMBERS[kind] if each not in named and not _is_near(member, each)]
    others = list(dict.fromkeys(rivals + random.sample(spare, len(spare))))[: max(len(rivals), FEWEST_ANSWERS - 1)]
    label = word.text.split()[-1] if kind == "colour" else swaps.NOUNS.get(word.text, word.text)
    question = swaps.QUESTIONS.get(kind) or swaps.ATTRIBUTES[kind].format(thing=thing, be=_verb(thing))
    pool = [label, *(_inflected(each, word) for each in others)]
    return ChangedFact(_rewritten(caption, words, stated, rival), question, label, _inflected(rival, word), pool)


def change_answer(caption: str, label: str, rival: str) -> str | None:
    """Put the rival in the label's place, in a caption that states the label once and never the rival."""
    if occurrences(label, caption) != 1 or occurrences(rival, caption) or label.casefold() in ("yes", "no"):
        return None

    def with_rival(found: re.Match[str]) -> str:
        return f"{_article(found['article'], rival)} {rival}" if found["article"] else rival

    return re.sub(rf"(?P<article>\ban? )?{_whole(label)}", with_rival, caption, flags=re.IGNORECASE)


def occurrences(words: str, text: str) -> int:
    """Count how often a text holds the words."""
    return len(re.findall(_whole(words), text, re.IGNORECASE))


def _whole(words: str) -> str:
    """Return a pattern that matches the words, but not within a longer word, a compound or a number."""
    return rf"(?<![\w-])(?<!\d[.,]){re.escape(words)}(?![\w-]|[.,]\d)"


def _clear_facts(words: list[Word]) -> Iterator[list[Mention]]:
    """Yield the mentions of each fact whose question has one answer, and of which a change would leave no trace."""
    texts = [""] * WINDOW + [word.text for word in words] + [""] * WINDOW
    product = _product(texts[WINDOW : 2 * WINDOW + 1])
    by_member: dict[str, list[Mention | None]] = defaultdict(list)
    answers: dict[tuple[str, frozenset[str]], set[str]] = defaultdict(set)
    for at, word in enumerate(words):
        text = word.text.removesuffix("'s")
        before, after = texts[at : at + WINDOW], texts[at + WINDOW + 1 : at + 2 * WINDOW + 1]
        for sense in SENSES.get(text, ()):
            kinds = KINDS_OF[sense.member]
            thing = _described(kinds[-1], before, after, product) if kinds[-1] in swaps.ATTRIBUTES else ""
            kind = kinds[-1] if thing else kinds[0]
            if kind == "number" and not thing:  # a size or a price, which no count contradicts
                continue
            answers[kind, meanings(thing)].add(sense.member)
            is_plain = sense.is_name and text == word.text and not _is_listed(kinds[-1], before, after)
            is_clear = is_plain and _stands_alone(kind, thing, before, after)
            rivals = _rivals(kind, sense.member, thing or " ".join([*before, "_", *after]).strip()) if is_clear else []
            by_member[sense.member].append(Mention(word, kind, thing, frozenset(rivals)) if rivals else None)
    for found in by_member.values():
        stated = [mention for mention in found if mention]
        asked = {(mention.kind, meanings(mention.thing)) for mention in stated}
        if len(stated) == len(found) and len(asked) == 1 and len(answers[asked.pop()]) == 1:
            yield stated


def _product(title: list[str]) -> str:
    """Name the thing that a listing is about, from its first phrase."""
    for text, following in pairwise(title):
        if _is_thing(text) and _is_head(following):
            return text
        if text in ("\n", ".", "with", "for"):
            break
    return "product"


def _described(kind: str, before: list[str], after: list[str], product: str) -> str:
    """Find the thing that an attribute describes: in "a red wool hat", "the hat is red" or a listing's "Color: red"."""
    if kind == "movement":
        mover = before[-2] if before[-1] in ("is", "are") else before[-1]
        return mover if _is_person(mover) and (after[0] in swaps.GOES or after[0] in SEPARATORS) else ""
    for text, following in pairwise(after[: MOST_MODIFIERS + 2]):
        if (_is_counted(text) if kind == "number" else _is_thing(text) or _has_coat(text)) and _is_head(following):
            return text
        if not _is_modifier(text, kind):
            break
    if kind == "number" or not (after[0] in SEPARATORS or after[1] == ":"):
        return ""
    if before[-1] in ("is", "are", "in") and _is_thing(before[-2]):
        return before[-2]
    is_field = before[-1] == ":" and before[-2].replace("color", "colour") == kind and before[-3] not in swaps.PARTS
    is_suffix = kind == "colour" and before[-1] in OPENINGS and product != "product"
    return product if is_field or is_suffix else ""


def _is_listed(kind: str, before: list[str], after: list[str]) -> bool:
    """Tell whether an attribute stands beside another of its kind, as in "black and white"."""
    joined = [far for near, far in (before[:-3:-1], after[:2]) if near in ("and", "or", "to", "&", "/", ",")]
    return kind in swaps.ATTRIBUTES and any(kind in kinds_of(text) for text in (before[-1], after[0], *joined))


def _stands_alone(kind: str, thing: str, before: list[str], after: list[str]) -> bool:
    """Tell whether a word states a fact by itself: it is not denied, and not part of a longer name."""
    if not swaps.DOUBTS.isdisjoint(before[-2:]):
        return False
    if kind in swaps.ATTRIBUTES:
        return bool(thing)
    if kind == "sport":  # its swaps say what may stand beside it
        return True
    lead, kinds = before[-1], set(kinds_of(before[-1]))
    suits = {"number", "colour", "material", "pattern"} if kind in swaps.MADE else {"number"}
    is_led = lead in swaps.LEADS or lead.endswith("ing") or not lead[:1].isalnum() or bool(kinds & suits)
    return is_led and lead not in swaps.USES and _is_head(after[0]) and after[0] != "of"


def _is_head(following: str) -> bool:
    """Tell from the next word whether a noun ends its phrase, as "bus" does not in "bus stop"."""
    is_verb = following.endswith(("ing", "ed")) and not following.startswith("colo")
    return is_verb or following in swaps.LINKS or following in swaps.FIELDS or not following[:1].isalpha()


def _is_thing(text: str) -> bool:
    return not swaps.THINGS.isdisjoint((text, singular(text))) or not swaps.MADE.isdisjoint(kinds_of(text))


def _has_coat(text: str) -> bool:
    return "animal" in kinds_of(text) and bool(re.match(swaps.COATED, text))


def _is_person(text: str) -> bool:
    return "person" in kinds_of(text) or singular(text) in swaps.PEOPLE


def _is_counted(text: str) -> bool:
    kinds = set(kinds_of(text))
    is_known = _is_thing(text) or _is_person(text) or kinds & {"animal", "fruit", "dessert"}
    return bool(is_known) and (singular(text) != text or text == "sheep")


def _is_modifier(text: str, kind: str) -> bool:
    kinds = set(kinds_of(text))
    if kind == "number":
        return text in swaps.LEADS - swaps.LINKS or "colour" in kinds
    is_verb = text in swaps.LINKS or (text.endswith(("ing", "s")) and not text.endswith(("ss", "sports")))
    is_being = "animal" in kinds or _is_person(text) or text in ("hair", "haired", "skinned")
    return text in swaps.USES or (text[:1].isalpha() and not is_verb and not is_being and "'" not in text)


def _rivals(kind: str, member: str, place: str) -> list[str]:
    for swap in swaps.SWAPS:
        if swap.kind == kind and member in (members := swap.members.split(", ")) and re.search(swap.when, place):
            if re.search(rf"\b(?:{swap.unless})", place):
                continue
            return [each for each in members if not _is_near(member, each)]
    return []


def _common_rivals(stated: list[Mention], named: frozenset[str]) -> list[str]:
    return sorted(frozenset.intersection(*(mention.rivals for mention in stated)) - named)


def _is_near(member: str, other: str) -> bool:
    return member == other or f"{member} {other}" in swaps.NEAR or f"{other} {member}" in swaps.NEAR


def _verb(thing: str) -> str:
    return "is" if singular(thing) == thing else "are"


def _inflected(member: str, like: Word) -> str:
    if like.text.isdigit():
        return next(text for text, senses in SENSES.items() if text.isdigit() and senses[0].member == member)
    return plural(member) if SENSES[like.text][0].is_plural else member


def _article(article: str, noun: str) -> str:
    return article[0] + ("n" if noun[0].casefold() in "aeiou" else "")


def _rewritten(caption: str, words: list[Word], stated: list[Mention], rival: str) -> str:
    """Put the rival in place of each mention, in its number and letter case, and mend the article before it."""
    changed, parts, done = {mention.word for mention in stated}, [], 0
    for previous, word, following in zip([None, *words], words, [*words[1:], None], strict=False):
        if word not in changed:
            continue
        old, new = caption[word.start : word.end], _inflected(rival, word)
        if following and following.text[0].isalpha() and not (previous and previous.text == ":"):
            new = swaps.ADJECTIVES.get(new, new)
        new = new.upper() if old.isupper() else new.title() if old[0].isupper() else new
        if previous and previous.text in ("a", "an"):
            article = _article(caption[previous.start], new)
            parts += [caption[done : previous.start], article.upper() if old.isupper() else article]
            done = previous.end
        parts += [caption[done : word.start], new]
        done = word.end
    return "".join([*parts, caption[done:]])
