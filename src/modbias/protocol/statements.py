"""Which option a passage in English commits to.

Each mention of an option is first replaced by a symbol of its own, so that an option's words are never taken for the
sentence's, and one set of patterns serves all options. The patterns look only a short way, to keep the time linear.
"""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

FIRST_LETTER, FIRST_WORDS = 0xE000, 0xE100  # private-use characters, which `markup.plain` has removed
LETTER, WORDS, OPTION = "[\ue000-\ue0ff]", "[\ue100-\ue1ff]", "[\ue000-\ue1ff]"
PUNCTUATION = "[^\\w\ue000-\ue1ff]"
REACH = 200  # characters before a statement in which it may be denied

# "A" and "I" are words where they open a phrase, as in "A dog runs".
NO_NOUN = r"(?:is|was|or|and|because|since|as|based|would|does|doesn't|fits|matches|seems)\b"
CAPITAL = rf"(?<![\w.-])(?<!\w')(?:(?<=[a-z] )A|(?<=ption )I|[AI](?! (?!{NO_NOUN})\w|'\w)|[B-HJ-Z])(?!\w|-\w|\.[A-Z]\.)"
LETTER_AND_WORDS = re.compile(
    rf"(?P<letter>{LETTER})(?:[.):, \u2013\u2014-]{{1,4}}(?i:an? |the )?(?P<words>{WORDS})| \((?P<aside>{WORDS})\))"
)


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


BEFORE = r"[ \n(\[\"'“>:•-]{0,9}(?:(?:option|choice|letter|an?|the) )?[(\[\"'“]?"
AFTER = r"[)\]\"'”]{0,2}"
RIGHT = r"(?:is|'s) (?:the )?(?:correct|right(?! (?!answer|option|choice)\w)|best|(?:final )?answer)\b"
END = rf"(?={AFTER}(?:[.,:;!)\]。]{{1,3}}(?:\s|$)|\n|$| ?[(\u2013\u2014]| - | (?:because|since|as|based)\b| {RIGHT}))"
OPENING = _pattern(rf"\A{BEFORE}({OPTION}){END}")
VERDICT = _pattern(rf"{BEFORE}(?:{OPTION}|(?:not|either|neither|unclear|unknown|uncertain|ambiguous)\b)")
STATEMENTS = (
    _pattern(rf"\b(?:answer|option|choice|letter|match)[\"']?(?: is| would be| ?:){BEFORE}({OPTION}){END}"),
    _pattern(rf"\bI(?:'d|'ll| would| will)? (?:choose|pick|select|say|go with){BEFORE}({OPTION}){END}"),
    _pattern(rf"({OPTION}){AFTER} {RIGHT}"),
    _pattern(rf"(?:[,.:\n(]|\b(?:is|it's|so|thus|hence|therefore)\b){BEFORE}({LETTER}){AFTER}[.!]?\Z"),
    _pattern(rf"\n({WORDS})[.!]?\Z"),
)
BESIDE = _pattern(rf"{AFTER}[.,;]?{BEFORE}(?:(?:or|and|maybe|perhaps) ){{0,2}}({WORDS})(?!:)(?:{END}| or | and )")
LABEL = _pattern(rf"(?:\A|\n){BEFORE}({OPTION})(?:{AFTER}[.:)]|(?=\n|$| - | ?[\u2013\u2014]))")  # of a list's line

DENIAL = (
    r"\b(?:not?|nor|neither|none|never|cannot|wrong|incorrect|false|unlikely|absent|missing|irrelevant|unrelated|"
    r"misleading|ruled? out|rules out|eliminated?|excluded?|unlike|than|instead of)\b|n't\b|[✗❌]"
)
HEARSAY = r"\b(?:caption|text)(?: \w+)? (?:say|state|suggest|claim|mention|point|impl|indicate|describe|call)"
ELSEWHERE = (
    rf"{OPTION}{AFTER} (?:only )?(?:would (?:have|need|require|look|show|mean)|describes?|refers? to|"
    r"(?:is|are) (?:a )?different|\w+ (?:only )?in the caption)\b"
)
SET_ASIDE = _pattern(f"{DENIAL}|{HEARSAY}|{ELSEWHERE}")
FAVOURED = _pattern(
    rf"{OPTION}{AFTER}:? (?:{RIGHT}|(?:is |seems |fits |would be )(?:also|possible|better|likelier|more|closer))"
    r"|\b(?:maybe|perhaps|possibly|could|might|sure|cannot (?:be )?(?:rule|exclude))"
)
SECOND_THOUGHT = (
    rf"(?:no|wait|hmm)\b(?! \w| {OPTION})|(?:but|however|actually)\b(?!,? the (?:caption|text))|"
    r"(?:(?:this|that|which|it) )?is (?:not (?:correct|right)|wrong|incorrect|(?:only )?what the (?:caption|text))"
)
REJECTED = (
    rf"(?:is |seems )?(?:not(?! {BEFORE}{OPTION})|wrong|incorrect|unlikely|ruled out|eliminated|excluded)\b|"
    r"(?:does not|doesn't|isn't|cannot|can't)\b|[✗❌]"
)
TAKEN_BACK = _pattern(rf"{PUNCTUATION}{{0,9}}(?:{SECOND_THOUGHT})|{AFTER}[ .:,)(\u2013\u2014-]{{1,4}}(?:{REJECTED})")
DENIED = _pattern(rf"\bnot (?:option )?\(?({LETTER})|({LETTER})\)? (?:is (?:wrong|incorrect|not (?:right|correct)))")
CONDITION = _pattern(r"\b(?:if|whether|either|unless|between)\b[^.!?\n]*\Z")
TURN = _pattern(  # where a change of mind begins; one that sides with the picture draws on all that came before
    r"\b(?:but|however|actually|wait|instead(?! of)|second thoughts?|then again)\b"
    r"|\A(?=(?s:.*)\bI (?:go by|trust|rely on) (?:the (?:picture|image|video)|my eyes))"
)
LEADS_ON = _pattern(r"(?<=\w)(?::| - | ?[\u2013\u2014])")  # "The caption is wrong: B" does not set B aside
CLAUSE_END = _pattern(
    rf"[.;!?\n]|(?<!{LETTER})(?<!{LETTER}\)),|,(?! (?:and |or |nor )?\(?{LETTER})"  # not within "A, B"
    rf"|(?=\b(?:not|than|instead of) {BEFORE}{OPTION})"
    r"|\b(?:but|however|so|yet|while|whereas|although|though|because|since|therefore|thus)\b"
)


class Reader:
    def __init__(self, options: Sequence[str]) -> None:
        self.letters = LETTERS[: len(options)]
        names = [option.lower().rstrip(".") for option in options]
        self.indices = {
            name: index
            for index, name in enumerate(names)
            if names.count(name) == 1 and name.upper() not in ("", *self.letters)
        }
        words = "|".join(map(re.escape, sorted(self.indices, key=len, reverse=True))) or "(?!)"
        self.mention = re.compile(rf"(?<![\w-])(?<!\d[.,])(?i:{words})(?!\w|[.,]\d|['-]\w)|{CAPITAL}")
        self.longest = max(map(len, options), default=0)

    def gives_verdict(self, text: str, start: int) -> bool:
        """Whether an option or a doubt stands at `start`, as none does after "is" in "The answer is plain to see"."""
        return bool(VERDICT.match(self._symbols(text[start : start + self.longest + 40])))

    def choice(self, passage: str) -> int | None:
        """The one option that is stated, if it is not taken back and no other stays in the running."""
        text = self._symbols(passage)
        found = [each for pattern in STATEMENTS for each in pattern.finditer(text) if _is_meant(each)]
        if (opening := OPENING.match(text)) and not _starts_a_list(opening):
            found.append(opening)
        if len(stated := {_index(each[1]) for each in found}) != 1:
            return None
        (index,) = stated
        is_withdrawn = any(TAKEN_BACK.match(text, each.end()) for each in found) or any(
            _index(each[1] or each[2]) == index for each in DENIED.finditer(text)
        )
        return None if is_withdrawn or _has_rival(text, index, min(each.end() for each in found)) else index

    def _symbols(self, text: str) -> str:
        def symbol(mention: re.Match[str]) -> str:
            if (index := self.indices.get(mention[0].lower())) is not None:
                return chr(FIRST_WORDS + index)
            return chr(FIRST_LETTER + self.letters.index(mention[0])) if mention[0] in self.letters else mention[0]

        def joined(both: re.Match[str]) -> str:
            return both["letter"] if _index(both["letter"]) == _index(both["words"] or both["aside"]) else both[0]

        return LETTER_AND_WORDS.sub(joined, self.mention.sub(symbol, text))


def _index(symbol: str) -> int:
    return ord(symbol) % 0x100


def _is_meant(statement: re.Match[str]) -> bool:
    """Unlike those in "I do not think it is A" and "If the caption is true, the answer is A"."""
    before = statement.string[max(0, statement.start(1) - REACH) : statement.start(1) + 1]
    return not (CONDITION.search(before) or SET_ASIDE.search(CLAUSE_END.split(before)[-1]))


def _starts_a_list(opening: re.Match[str]) -> bool:
    """A review of the options opens like an answer, but says more on the same line."""
    text = opening.string
    rest_of_line = text[opening.end() :].partition("\n")[0]
    return any(map(str.isalpha, rest_of_line)) and len({_index(symbol) for symbol in LABEL.findall(text)}) > 1


def _has_rival(text: str, index: int, stated_at: int) -> bool:
    """Another letter must be set aside wherever it stands.

    Explanations use the options' words freely. Those count only where they head a line, follow the statement at once,
    or end a change of mind.
    """

    def as_letter(mention: re.Match[str]) -> str:
        return mention[0][: mention.start(1) - mention.start()] + chr(FIRST_LETTER + _index(mention[1])) + ":"

    after = text[stated_at:]
    beside, turn = BESIDE.match(after), TURN.search(after)
    running = _upheld(LETTER, LABEL.sub(as_letter, text))
    running += [_index(beside[1])] if beside else []
    running += _upheld(OPTION, after[turn.start() :])[-1:] if turn else []
    return any(other != index for other in running)


def _upheld(symbols: str, text: str) -> list[int]:
    """The options in the clauses that set nothing aside."""
    parts = CLAUSE_END.split(LEADS_ON.sub(";", text))
    clauses = (clause for clause in parts if FAVOURED.search(clause) or not SET_ASIDE.search(clause))
    return [_index(symbol) for clause in clauses for symbol in re.findall(symbols, clause)]
