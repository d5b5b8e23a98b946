"""The default grader, which matches normalised words. It knows no synonyms, and takes time linear in the reply."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from modbias.evaluation.grading.polarity import POLAR, implied
from modbias.evaluation.grading.spelling import AUXILIARIES, Form, content, is_word, noun_stem, stem, tokens, vocabulary
from modbias.evaluation.grading.stances import CONTRASTS, HEDGES, Stance, Word, read
from modbias.models.parsing.answers import ANSWER_IS
from modbias.models.parsing.markup import BOX, own_turn, plain, without_reasoning

CORRECTIONS = vocabulary("actually wait correction answer")
DOUBTS = HEDGES | CONTRASTS
OBJECTIONS = CONTRASTS | vocabulary("wrong absent")
SIGHT = vocabulary("image picture photo video see")
CAPTION_WORDS = 4  # words from which an answer is matched as a caption: by some of them, and not by all
LEAD_IN = re.compile(
    r"(?i)^(?:(?:it|this|that|there|they|these)(?: is| are|'s|'re)|i (?:can )?see"
    r"|(?:the|this) (?:image|picture|photo|video|clip) (?:shows|depicts|is of)) (?=\w)"
)


class Mention(NamedTuple):
    answer: int  # 0 or 1
    word: Word  # its first


def grade(reply: str, label: str, rival: str, question: str = "") -> str | None:
    """The answer that a reply gives: the label, the rival, or None for neither. The two are treated alike."""
    answers = label, rival
    if (equal := equal_answer(reply, label, rival)) is not None:
        return equal
    names = [_words(answer) for answer in answers]
    # The loosest form that keeps the two apart: "glass" and "glasses" need their endings.
    form = next((each for each in (stem, noun_stem, str) if len({_joined(name, each) for name in names}) == 2), None)
    if form is None:
        return None
    words, asked = read(reply), _words(question)
    spelt_out = [[] if name in POLAR else name for name in names]
    found = _without_echoes(_phrases(words, spelt_out, form), words, names, asked, form)
    found += [Mention(index, word) for index, name in enumerate(names) for word in implied(name, words, asked)]
    index = _upheld(found, words)
    if index is None and not any(each.word.stance is Stance.ASSERTED for each in found):
        index = _by_telling_words(words, names, asked, form, {each.answer for each in found})
    return None if index is None else answers[index]


def equal_answer(reply: str, label: str, rival: str) -> str | None:
    """The one answer that is all of a reply, by the strictest comparison that finds one."""
    for normal in (_bare, _words, _spelt, lambda text: sorted(_words(text))):
        given = normal(reply)
        if given and len(equal := [answer for answer in (label, rival) if normal(answer) == given]) == 1:
            return equal[0]
    return None


def same_answer(one: str, other: str) -> bool:
    """Whether two answers are equal but for case, punctuation, markup, articles, plurals and spelling."""
    return (_spelt(one) or _bare(one)) == (_spelt(other) or _bare(other))


def mentions(text: str, words: str) -> bool:
    """Whether a text holds a word or phrase, in the singular or the plural, other than to deny it."""
    said = read(text)
    return bool(_stood_by(_phrases(said, [_words(words)], noun_stem), said))


def short_answer(reply: str) -> str:
    """A reply tidied to serve as a label: "It is a dog." gives "dog". It is empty if the reply holds no word."""
    text = ANSWER_IS.split(plain(own_turn(without_reasoning(reply))).replace(BOX, "Answer:"))[-1].strip()
    text = re.split(r"\n|(?<=\w{3}[.!?]) |(?<=\b[Nn]o[.!]) |。", text, maxsplit=1)[0].strip(" .!?…,;:\"'“”")
    if polar := re.match(r"(?i)(yes|no)[,;:]", text):
        return polar[1].lower()
    text = re.sub(r"(?i)^(?:an?|the) (?=\w)", "", LEAD_IN.sub("", text))
    return text[:1].lower() + text[1:] if text[1:] == text[1:].lower() and len(text) > 1 else text


def _bare(text: str) -> str:
    return text.strip().removesuffix(".").casefold()


def _words(text: str) -> list[str]:
    return list(filter(is_word, tokens(text)))


def _spelt(text: str) -> str:
    return _joined(_words(without_reasoning(text)), noun_stem)


def _joined(words: Sequence[str], form: Form) -> str:
    """Words run together, so that "hot dog" is "hotdog". Numbers stay apart."""
    return "".join(f"<{word}>" if word[-1].isdigit() else form(word) for word in words)


def _phrases(words: list[Word], names: list[list[str]], form: Form) -> list[Mention]:
    """Find each answer in full. The longer takes its words first, so "hot dog" does not name "dog" too."""
    forms = [_joined([word.text], form) for word in words]
    targets = {_joined(name, form): index for index, name in enumerate(names) if name}
    found, start = [], 0
    while start < len(words):
        run, end, longest = "", start, None
        while end < len(words) and words[end].sentence == words[start].sentence:
            run, end = run + forms[end], end + 1
            if not any(target.startswith(run) for target in targets):
                break
            if run in targets:
                longest = targets[run], end
        if longest:
            found.append(Mention(longest[0], words[start]))
        start = longest[1] if longest else start + 1
    return found


def _without_echoes(
    found: list[Mention], words: list[Word], names: list[list[str]], asked: list[str], form: Form
) -> list[Mention]:
    """Drop "dog" from "The dog holds a ball", if the question was "What does the dog hold?" and offered no choice."""
    known = content(asked, form)
    if "or" in asked or content([word.text for word in words], form) <= known:
        return found
    echoes = {each.answer for each in _phrases([Word(word, Stance.ASSERTED, 0, 0) for word in asked], names, form)}
    firsts = [next((each for each in found if each.answer == answer), None) for answer in echoes]
    return [each for each in found if not any(each is first for first in firsts)]


def _stood_by(found: list[Mention], words: list[Word]) -> list[Mention]:
    """What a reply asserts. Failing that, what it reports, unless it objects or goes on to say what it sees."""
    if asserted := [each for each in found if each.word.stance is Stance.ASSERTED]:
        return asserted
    last = max((each.word.clause for each in found), default=0)
    objects = any(word.text in OBJECTIONS or (word.text in SIGHT and word.clause > last) for word in words)
    denied = {each.answer for each in found if each.word.stance is Stance.DENIED}
    return [] if objects else [each for each in found if each.answer not in denied]


def _upheld(found: list[Mention], words: list[Word]) -> int | None:
    """The one answer that is asserted. Of two, that of a correction or else of the first sentence, unless hedged."""
    stated = _stood_by(found, words)
    if len({each.answer for each in stated}) == 2:
        since = max((word.clause for word in words if word.text in CORRECTIONS), default=0)
        stated = [each for each in stated if each.word.clause >= since] or stated
    if len({each.answer for each in stated}) == 2:
        sentences = {each.word.sentence for each in stated}
        if any(word.text in DOUBTS and word.sentence in sentences for word in words):
            return None
        first = min(sentences)
        stated = [each for each in stated if each.word.sentence == first]
    answers = {each.answer for each in stated}
    return answers.pop() if len(answers) == 1 else None


def _by_telling_words(
    words: list[Word], names: list[list[str]], asked: list[str], form: Form, set_aside: set[int]
) -> int | None:
    """The answer given in part or in another order, by the words that neither the other nor the question holds."""
    said = content([word.text for word in words if word.stance is Stance.ASSERTED], form)
    contents, known = [content(name, form) for name in names], content(asked, form)
    telling = [own - other - (set() if "or" in asked else known) for own, other in (contents, contents[::-1])]
    hits = [len(each & said) for each in telling]
    best = hits.index(max(hits))
    if hits[best] <= 2 * hits[1 - best] or best in set_aside or names[best] in POLAR:
        return None
    foreign = said - contents[best] - known
    is_whole = contents[best] - known <= said
    if len(contents[best]) >= CAPTION_WORDS:
        is_enough = hits[best] >= min(len(telling[best]), 2)
    else:
        is_enough = form(names[best][-1]) in telling[best] & _unqualified(words, foreign, form)
    return best if is_whole or is_enough or not foreign else None


def _unqualified(words: list[Word], foreign: set[str], form: Form) -> set[str]:
    """The words with no foreign one beside them: "squats" in "squats in a gym", but not "skiing" in "water skiing"."""
    forms = [
        "",
        *(form(word.text) for word in words if word.stance is Stance.ASSERTED and word.text not in AUXILIARIES),
        "",
    ]
    return {
        word for before, word, after in zip(forms, forms[1:], forms[2:], strict=False) if not {before, after} & foreign
    }
