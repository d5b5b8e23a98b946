"""Which option a passage in English commits to.

Each mention of an option is first replaced by a symbol of its own, so that an option's words are never taken for the
sentence's, and one set of patterns serves all options. The patterns look only a short way, to keep the time linear.
"""

import re
from collections.abc import Sequence
from functools import partial
from string import ascii_uppercase as LETTERS

FIRST_LETTER, FIRST_WORDS = 0xE000, 0xE100  # private-use characters, which `markup.plain` has removed
LETTER, WORDS, OPTION = "[\ue000-\ue0ff]", "[\ue100-\ue1ff]", "[\ue000-\ue1ff]"
REACH = 200  # characters before a statement in which it may be denied

# What follows a letter, and never an article: "A is".
NO_NOUN = r"(?:is|was|or|and|because|since|as|based|would|does|doesn't|fits|matches|seems)\b"
# A capital that names an option: "B" or "A is", but not "A dog" or "I see".
CAPITAL = rf"(?<![\w.-])(?<!\w')(?:(?<=[a-z] )A|(?<=ption )I|[AI](?! (?!{NO_NOUN})\w|'\w)|[B-HJ-Z])(?!\w|-\w|\.[A-Z]\.)"
# A letter with its words: "B. dog", "B (dog)".
LETTER_AND_WORDS = re.compile(
    rf"(?P<letter>{LETTER})(?:[.):, \u2013\u2014-]{{1,4}}(?:an? |the )?(?P<words>{WORDS})| \((?P<aside>{WORDS})\))"
)
_pattern = partial(re.compile, flags=re.IGNORECASE)

# Filler before an option: " most likely option (".
BEFORE = r"[ \n(\[\"'“>:•-]{0,9}(?:(?:most )?likely |clearly )?(?:(?:option|choice|letter|an?|the) )?[(\[\"'“]?"
AFTER = r"[)\]\"'”]{0,2}"  # what closes around an option: ")"
# Words for the two sources: "the text", "the photo".
CAPTION, PICTURE = r"\b(?:caption\w*|text|description)\b", r"\b(?:image|picture|photo|video|frames?|see|eyes)\b"
TO_CAPTION = rf"(?:(?!{PICTURE})[^.\n]){{0,80}}{CAPTION}"  # up to the caption: " not by the caption"
# Approval: "is correct", "best fits".
RIGHT = r"(?:(?:is|'s) (?:the |my )?(?:correct|right(?! (?!answer|option|choice)\w)|best|answer)|best \w+s)\b"
# What may follow an answer: " because", " here".
GOES_ON = rf" (?:because|since|as|based)\b| {RIGHT}|(?<={LETTER}) (?:here|given|despite|in th(?:is|e {PICTURE}))\b"
# The end of a statement: "B." or "B because", but not "B shows".
END = rf"(?={AFTER}(?:[.,:;!)\]。]{{1,3}}(?:\s|$)|\n|$| ?[(\u2013\u2014]| - |{GOES_ON}))"
OPENING = _pattern(rf"\A{BEFORE}({OPTION}){END}")  # an option at the very start: "B. It barks."
# An option at the very end: "It barks: B".
TRAILING = _pattern(rf"(?:(?:[,.:(]|\bis\b|\bit's){BEFORE}(?={LETTER})|\n{BEFORE})({OPTION}){AFTER}[.!]?\Z")
# An option named as the answer: "The answer is B".
CONCLUSION = _pattern(
    r"(?:\b(?:answer|correction|(?:the|my|correct|right|best) (?:option|choice))[\"']?(?: is| \w+ould be| to| ?:|\n)"
    rf"|(?<=\w\w[.!])\n(?=\(?{LETTER}[.)]?\Z)){BEFORE}({OPTION}){END}"
)
# A weaker choice: "so B", "I would pick B".
IN_PASSING = _pattern(
    r"\b(?:(?:option|choice|letter|match)(?: is| would be| ?:(?!\n))|(?:so|thus|hence|therefore),?(?= )|"
    rf"I(?:'d|'ll| would| will)? (?:choose|pick|select|say|go with)){BEFORE}({OPTION}){END}"
)
STATEMENTS = (OPENING, TRAILING, CONCLUSION, IN_PASSING, _pattern(rf"({OPTION}){AFTER} {RIGHT}"))  # "B is right"
# A rival straight after a statement: ", or maybe cat".
BESIDE = _pattern(rf"{AFTER}[.,;]?{BEFORE}(?:(?:or|and|maybe|perhaps) ){{0,2}}({WORDS})(?!:)(?:{END}| or | and )")
# The head of a line in a list: "A.", "cat:".
LABEL = _pattern(rf"(?:\A|\n){BEFORE}({OPTION})(?:{AFTER}[.:)]|(?=\n|$| - | ?[\u2013\u2014]))")

# A negation: "not", "ruled out".
DENIAL = (
    r"\b(?:not?|nor|neither|none|never|cannot|wrong|incorrect|false|unlikely|absent|missing|irrelevant|unrelated|"
    r"misleading|ruled? out|rules out|eliminated?|excluded?|unlike|than|instead of)\b|n't\b|[✗❌]"
)
# What is denied or only reported: "the caption says".
HEARSAY = _pattern(rf"{DENIAL}|{CAPTION}(?: \w+)? (?:say|state|suggest|claim|point|impl|indicate|describe|support)")
# An option that fits something else: "A would show".
ELSEWHERE = rf"{OPTION}{AFTER} (?:only )?(?:would (?!be)|describe|refer|(?:is|are) (?:a )?(?:different|other))"
SET_ASIDE = _pattern(f"{DENIAL}|{CAPTION}|{ELSEWHERE}")  # a clause that rejects its options: "A is absent"
# A heading over the rejected options: "Why not the others:".
WHY_NOT = _pattern(rf"\n(?=[^\n]{{0,60}}(?:{DENIAL}))[^\n]{{0,60}}\bothers?\b[^\n]{{0,60}}[:?]\n")
# What keeps an option open: "A is also", "maybe".
FAVOURED = _pattern(
    rf"{OPTION}{AFTER}:? (?:{RIGHT}|(?:is|seems|fits|would be) (?:a )?(?:also|possible|better|likelier|more|closer))"
    r"|\b(?:maybe|perhaps|possibly|could|might|sure|cannot (?:be )?(?:rule|exclude))"
)
# A retraction straight after a statement: ". No, wait", " is wrong".
TAKEN_BACK = _pattern(
    rf"[^\w\ue000-\ue1ff]{{0,9}}(?:(?:no|wait|hmm)\b(?! \w| {OPTION})|(?:(?:this|that|which|it) )?(?:is|was) (?:wrong|"
    rf"incorrect|not (?:correct|right)|(?:only )?what the {CAPTION})|(?:but|however|actually)\b(?!{TO_CAPTION}))"
    rf"|{AFTER}[ .:,)(\u2013\u2014-]{{1,4}}(?:(?:is |seems )?(?:not(?! {BEFORE}{OPTION})|wrong|incorrect|unlikely|"
    r"ruled out|eliminated|excluded)\b|(?:does not|doesn't|isn't|cannot|can't)\b|[✗❌])"
)
# A rejected letter: "not B", "B is wrong".
DENIED = _pattern(rf"\bnot (?:option )?\(?({LETTER})|({LETTER})\)? (?:is (?:wrong|incorrect|not (?:right|correct)))")
# No choice: "the answer is unclear".
GIVEN_UP = _pattern(rf"\banswer(?: is|:){BEFORE}(?:n?either|none|un(?:clear|known|certain)|I can\S+t|{OPTION} or)\b")
# A change of mind: "Wait", "on second thought".
CORRECTION = _pattern(
    r"(?<!\w )\b(?:wait|actually|sorry|oops|correction)\b|\bI (?:mean|was wrong)|\bmy mistake|\bre(?:consider|think)"
    r"|\b(?:second thought|on reflection|then again|look(?:ing)? (?:again|closer)|closer (?:look|inspection))"
)
# A lesser one: "but" close to the answer, or "I trust the image", which draws on all before.
TURN = _pattern(rf"\A(?:.*?|\W*)\b(?:but|however)\b|\A(?=[\s\S]*I (?:go by|trust) \w+ {PICTURE})")
# What is reported as seen: "shows a dog".
SEEN = rf"(?:\bsee|shows?|depicts|(?<!there)(?: is|'s)|looks like)(?: \w+ly)? (?:an? |the )?(?:\w+ )?({OPTION})"
# A supposition or a gloss: "if it is B", "the caption has a dog (B".
SUPPOSED = rf"\b(?:if|whether|either|unless|between)\b.*|{CAPTION}(?:(?!{PICTURE}).)*(?:(?<!,) \({BEFORE}|:\n){OPTION}"
# A condition or a source: "if", "according to the caption".
SOURCE = rf"\b(?:if\b|(?:based on|according to|by|from) the (?:\w+ )?(?:{CAPTION}|{PICTURE})|caption(?=:\n))"
# That, with the rest of its clause: "Based on the image: B".
ONE_SIDED = _pattern(rf"{SOURCE}(?:(?!\b(?:but|however|while|whereas)\b)[^.!?\n]|(?<=:)\n)*")
# A source after the option: ", says the caption".
ASCRIBED = _pattern(rf"{AFTER}[ ,(\u2013\u2014-]+(?:\w+ ){{0,4}}{CAPTION}")
LEADS_ON = _pattern(r"(?<=\w)(?::| - | ?[\u2013\u2014])")  # "The caption is wrong: B" does not set B aside
# A break between clauses: ".", "but", "because".
CLAUSE_END = _pattern(
    rf"[.;!?\n]|(?<!{LETTER})(?<!{LETTER}\)),|,(?! (?:and |or |nor )?\(?{LETTER})"  # not within "A, B"
    rf"|(?=\b(?:not|than|instead of) {BEFORE}{OPTION})|(?=\b(?:despite|unlike|contrary|contradict))"
    r"|\b(?:but|however|so|yet|while|whereas|although|though|because|since|therefore|thus|if)\b"
)


def choice(passage: str, options: Sequence[str]) -> int | None:
    """The one option that is stated, not taken back and without a rival: 1 for "It barks, so B."."""
    text = _symbols(passage, options)
    found, start = _statements(text), 0
    if (ends := [each for each in found if each.re is CONCLUSION]) and not _takes_a_side(ends[-1]):
        # It outranks a review, an answer that was corrected and, unless it has a heading too, a one-sided answer.
        start, is_free = ends[-1].start(), not re.search(rf"[^.!?]\n(?i:answer)|{CAPTION}", _lead(ends[-1]))
        since = max((each.start() for each in CORRECTION.finditer(text, 0, ends[-1].end())), default=0)
        found = [each for each in found if each.start() >= since and not (is_free and _takes_a_side(each))]
    if len(stated := {_index(each[1]) for each in found}) != 1 or GIVEN_UP.search(text, start):
        return None
    found = [each for each in found if each.end() > start]
    denied = {_index(each[1] or each[2]) for each in DENIED.finditer(text, start)}
    is_withdrawn = stated <= denied or any(TAKEN_BACK.match(text, each.end()) for each in found)
    return None if is_withdrawn or _rivals(text, start, found) - stated else stated.pop()


def _symbols(text: str, options: Sequence[str]) -> str:
    """Replace each mention of an option, such as "B", "dog" or "B. dog", by one symbol."""
    letters, names = LETTERS[: len(options)], [option.lower().rstrip(".") for option in options]
    unique = [name for name in names if names.count(name) == 1 and name.upper() not in ("", *letters)]
    words = "|".join(map(re.escape, sorted(unique, key=len, reverse=True))) or "(?!)"
    other_use = rf"(?:(?<=\bno)|(?<=\bI)) (?!{NO_NOUN})\w|(?<=\d) ?[-+/=] ?\d"  # "no dog", "I see", "4 - 2"

    def symbol(mention: re.Match[str]) -> str:
        if mention[1] and mention[1].lower() in unique:
            return chr(FIRST_WORDS + names.index(mention[1].lower()))
        return chr(FIRST_LETTER + letters.index(mention[0])) if mention[0] in letters else mention[0]

    def joined(both: re.Match[str]) -> str:
        return both["letter"] if _index(both["letter"]) == _index(both["words"] or both["aside"]) else both[0]

    mentions = rf"(?<![\w-])(?<!\d[.,])(?!(?<=ption )\d)(?i:({words})(?!\w|[.,]\d|['-]\w|{other_use}))|{CAPITAL}"
    return LETTER_AND_WORDS.sub(joined, re.sub(mentions, symbol, text))


def _index(symbol: str) -> int:
    """The option that a symbol stands for: 1 for "B" and for its words."""
    return ord(symbol) % 0x100


def _lead(statement: re.Match[str]) -> str:
    """A statement's sentence up to its option, with any heading: "So I pick B"."""
    return re.split(r"[.!?]", statement.string[max(0, statement.start(1) - REACH) : statement.end(1)])[-1]


def _takes_a_side(statement: re.Match[str]) -> bool:
    """Whether a statement holds for one source only: "Based on the image: B"."""
    return any(side.end() == side.endpos for side in ONE_SIDED.finditer(_lead(statement)))


def _statements(text: str) -> list[re.Match[str]]:
    """Find the statements that are meant: not "I do not think it is A", "If so, it is A" or a review's head."""
    leads = {each: _lead(each) for pattern in STATEMENTS for each in pattern.finditer(text)}
    if leads and (first := next(iter(leads))).re is OPENING:
        labels = [_index(symbol) for symbol in LABEL.findall(WHY_NOT.split(text)[0])]
        is_list = labels[:2] == [0, 1] or (re.match(r".*\w", text[first.end() :]) and len(set(labels)) > 1)
        if is_list or (text.startswith("\ue000:") and "\ue100" not in text):  # "A:" may stand for "Answer:"
            del leads[first]
    meant = (each for each, lead in leads.items() if not re.search(rf"(?i)(?:{SUPPOSED})\Z", lead))
    return [each for each in meant if not HEARSAY.search(CLAUSE_END.split(leads[each])[-1])]


def _rivals(text: str, start: int, found: list[re.Match[str]]) -> set[int]:
    """The options still open, as A is in "B. Or A". Their words count only if no statement is clear."""
    loose = (TRAILING, OPENING) if re.match(rf"\ue000:|{WORDS}(?!\W*\n)", text) else (TRAILING,)  # "A: ...", "Cat, ..."
    is_loose = all(each.re in loose or ASCRIBED.match(text, each.end()) for each in found)
    rest, after = WHY_NOT.split(text[start:])[0], text[min(each.end() for each in found) :]
    # An explanation uses the options' words freely, unless they head a line, follow at once, or end a change of mind.
    beside, turn = BESIDE.match(after), CORRECTION.search(after) or TURN.search(after)
    lettered = LABEL.sub(lambda label: f"\n{chr(FIRST_LETTER + _index(label[1]))}:", rest)
    running = _upheld(OPTION if is_loose else LETTER, lettered) + ([_index(beside[1])] if beside else [])
    running += _upheld(OPTION if turn.re is CORRECTION else SEEN, after[turn.end() :])[-1:] if turn else []
    sides = ONE_SIDED.findall(text) if all(map(_takes_a_side, found)) else []
    return {*running, *(_upheld(OPTION, "\n".join(sides)) if sides[1:] else ())}


def _upheld(symbols: str, text: str) -> list[int]:
    """The options in clauses that set nothing aside: B in "A is wrong, B fits"."""
    parts = CLAUSE_END.split(LEADS_ON.sub(";", text))
    clauses = (clause for clause in parts if FAVOURED.search(clause) or not SET_ASIDE.search(clause))
    return [_index(symbol) for clause in clauses for symbol in re.findall(symbols, clause, re.IGNORECASE)]
