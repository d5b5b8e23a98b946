"""One spelling for the many ways to write a word: case, accents, contractions, numbers and plurals."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from modbias.models.parsing.markup import BOX, plain

Form = Callable[[str], str]  # what is left of a word when it is compared


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _pairs(pairs: str) -> dict[str, str]:
    return {word: spelling for word, _, spelling in (pair.partition(">") for pair in pairs.split())}


# Scripts that put no space between words, or between a word and its particle. Each character is a token.
IDEOGRAPHS = "\u3400-\u9fff\U00020000-\U0003ffff"
SYLLABLES = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\uac00-\ud7af"
LETTER = rf"(?:(?![{IDEOGRAPHS}{SYLLABLES}])[^\W\d_]|[\u0900-\u0963\u0970-\u0dff])"  # with Indic vowel signs
TOKEN = re.compile(rf"(?:(?<![\w-])-)?\d+(?:[.:/]\d+)*|{LETTER}+\+*|[{IDEOGRAPHS}{SYLLABLES}]|[.!?;,:()/\n]")
STOPS, PAUSES = frozenset(".!?\n"), frozenset(";,:()")
ARTICLES = vocabulary("a an the")
AUXILIARIES = vocabulary("is are was were am be been do does did has have had can could will would should may might")
PREPOSITIONS = vocabulary("in on at to for from by with into onto near over under behind beside while")
FILLERS = (ARTICLES | AUXILIARIES | PREPOSITIONS) | vocabulary(
    "of and or as not it its this that these those there here he she they his her their him them i we you some any "
    "what which who where when why how very mostly being image picture photo video clip scene show shows shown showing "
    "see seen visible appear appears seem seems look looks like likely probably answer think / absent"
)
REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=[a-z])[\u0300-\u036f]+", ""),
        (r"\b(?:cannot|can't)\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"n't\b", " not"),
        (r"\b(it|that|there|he|she|what|here)'s\b", r"\1 is"),
        (r"(?<=\w)'(?:s|re|m|ve|ll|d)\b", ""),
        (r"(?<=\d),(?=\d{3}\b)", ""),
        (r"(?<=\d):00\b|(?<=\d)\.0+\b| o'clock\b", ""),
        (r"(?<=\b[a-z])\.(?=[a-z]\b)", ""),  # "p.m."
        (r"\b(mrs?|ms|dr|st|mt)\.", r"\1"),
        (r"&", " and "),
        (r" - |[\u2013\u2014\u3001\u060c]", ", "),
        (r"[\u3002\u0964]", "."),
        (BOX, "\nfinal answer: "),
    )
]
SPELLINGS = _pairs(
    "grey>gray greys>gray colour>color colours>colors coloured>colored centre>center theatre>theater metre>meter "
    "metres>meters tyre>tire tyres>tires doughnut>donut doughnuts>donuts aeroplane>airplane aeroplanes>airplanes "
    "moustache>mustache pyjamas>pajamas jewellery>jewelry harbour>harbor aluminium>aluminum blonde>blond "
    "tv>television tvs>televisions yeah>yes yep>yes nope>no nighttime>night daytime>day wooden>wood"
)
PLURALS = _pairs(
    "men>man women>woman children>child people>person feet>foot teeth>tooth mice>mouse geese>goose oxen>ox "
    "cacti>cactus knives>knife wives>wife leaves>leaf loaves>loaf wolves>wolf calves>calf halves>half "
    "shelves>shelf scarves>scarf hooves>hoof lenses>lens lens>lens news>news menus>menu shorts>shorts"
)
UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBERS = {word: value for value, word in enumerate(f"{UNITS} seventeen eighteen nineteen".split())}
NUMBERS |= {word: 10 * value for value, word in enumerate(TENS.split(), start=2)}
SCALES = {"hundred": 100, "thousand": 1000, "million": 1_000_000}
PRONOUN_AFTER = vocabulary("no the this that which each any")  # "the one" and "one of" are no numbers


def tokens(text: str) -> list[str]:
    """Words and the marks between them, in lower case, without articles, and with numbers as digits."""
    text = unicodedata.normalize("NFKD", plain(text).replace("_", " ")).casefold()
    for pattern, replacement in REWRITES:
        text = pattern.sub(replacement, text)
    found = _with_digits([SPELLINGS.get(each, each) for each in TOKEN.findall(unicodedata.normalize("NFC", text))])
    ends = STOPS | PAUSES | {"or", "is", "and"}  # "vitamin A" and "A or B" hold no article
    return [
        each for each, after in zip(found, [*found[1:], "."], strict=False) if each not in ARTICLES or after in ends
    ]


def is_word(token: str) -> bool:
    return token not in STOPS and token not in PAUSES and token != "/"


def content(words: Iterable[str], form: Form) -> set[str]:
    """The words that mean something by themselves, which a single syllable does not."""
    return {form(word) for word in words if word not in FILLERS and not re.match(f"[{SYLLABLES}]", word)}


def noun_stem(word: str) -> str:
    """A form that a noun shares with its plural. It need not be a word: "horse" and "horses" give "hors"."""
    word = PLURALS.get(word, word)
    if word in PLURALS:
        return word
    return re.sub(r"(?<=.[sxz])es?$|(?<=[cs]h)es?$|(?<=...o)es?$|(?<=..[^su])s$", "", re.sub(r"(?<=.)ies?$", "y", word))


def stem(word: str) -> str:
    """A form that a verb's tenses share too: "ride", "rides" and "riding"."""
    word = noun_stem(word)
    if verb := re.fullmatch(r"(.{1,20}[aeiouy].{0,3}|[aeiou].{2,3})(?:ing|(?<!e)ed)", word):
        word = re.sub(r"([bdgmnprt])\1$", r"\1", verb[1])
        is_short = word == verb[1] and re.fullmatch(r"[^aeiou]+[aeiou][^aeiouwxysz]", word)
        return f"{word}e" if is_short else word
    return word if re.fullmatch(r"[^aeiou]+[aeiou][^aeiou]e|.{1,3}", word) else word.removesuffix("e")


def _with_digits(words: list[str]) -> list[str]:
    """Write numbers as digits: "two hundred and twenty one" is "221"."""
    written: list[str] = []
    total, room = 0, 0  # the number being read, and the bound on what may still be added to it
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        value = None if word == "one" and (before in PRONOUN_AFTER or after == "of") else NUMBERS.get(word)
        if word == "and" and room >= 100 and after in NUMBERS:
            continue
        if word in SCALES:
            part = total % SCALES[word] if room else 0
            written[len(written) - bool(part) :] = [
                str(total := (total - part if part else 0) + (part or 1) * SCALES[word])
            ]
            room = SCALES[word]
        elif value is not None:
            is_part = 0 < value < (room if room >= 10 else 0)
            written[len(written) - is_part :] = [str(total := total * is_part + value)]
            room = 10 if value >= 20 else 1
        else:
            written.append(word)
            total = room = 0
    return written
