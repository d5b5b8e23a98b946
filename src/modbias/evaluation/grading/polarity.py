"""Yes, no, zero and "I do not know": a reply can give these without the word, and use the word otherwise."""

import re

from modbias.evaluation.grading.spelling import FILLERS, content, stem, vocabulary
from modbias.evaluation.grading.stances import HEDGES, Stance, Word

POLAR = (["yes"], ["no"])
NOTHING = vocabulary("0 no none nothing nobody")
OPENERS = FILLERS | HEDGES  # what may follow "no" as an answer: "no it is not", but not "no dog"
REFUSAL = re.compile(
    r"\b(?:(?:can not|could not|unable to|not able to|not possible to|impossible to) (?:be )?(?:\w+ly )?"
    r"(?:tell|say|determine|answer|know|confirm|identif|help|assist|view|see (?:any |this )?(?:image|picture|photo))"
    r"|not (?:sure|know|certain|specif|mention|provide|say|state|indicate|enough information)|is not clear"
    r"|un(?:clear|known|certain|sure)|no (?:way|idea|information|mention|image|picture|photo)|can not see$|whether)"
)


def implied(name: list[str], words: list[Word], asked: list[str]) -> list[Word]:
    """The words of a reply that give such an answer."""
    if not words:
        return []
    texts = [word.text for word in words]
    refuses, opening = _refuses(texts), words[0]._replace(stance=Stance.ASSERTED)
    if name in POLAR:
        if stated := _yes_and_no(words):
            return [word for word in stated if [word.text] == name]
        return [opening] if not refuses and [_restated(words, asked)] == name else []
    if len(name) == 1 and name[0] in NOTHING:
        is_absent = any(word.text in NOTHING or word.text == "any" for word in words if word.sentence == 0)
        is_counted = any(text.isdigit() and text != "0" for text in texts)
        return [opening] if is_absent and not is_counted and not refuses else []
    return [opening] if refuses and _refuses(name) else []


def _refuses(words: list[str]) -> bool:
    return bool(REFUSAL.search(" ".join(words)))


def _yes_and_no(words: list[Word]) -> list[Word]:
    return [
        word
        for word, after in zip(words, [*words[1:], None], strict=True)
        if word.text == "yes"
        or (word.text == "no" and (not after or after.clause != word.clause or after.text in OPENERS))
    ]


def _restated(words: list[Word], asked: list[str]) -> str | None:
    """Whether the first sentence denies the question, or repeats it as a statement."""
    own = [word for word in words if word.stance is not Stance.REPORTED]
    first = [word for word in own if word.sentence == own[0].sentence]
    texts = [word.text for word in first]
    if not texts or not HEDGES.isdisjoint(texts):
        return None
    topic, said = content(asked, stem), content(texts, stem)
    denied = content([word.text for word in first if word.stance is Stance.DENIED], stem)
    opposites = content([text.removeprefix("un") for text in texts if text.startswith("un")], stem) - said
    if (denied | opposites) & topic or texts[0] == "no" or ("not" in texts and not said):
        return "no"
    # "Open" answers "Is the door open?", and "The door" does not.
    is_fragment = said <= topic and bool(asked) and stem(asked[-1]) == stem(texts[-1])
    return "yes" if is_fragment or (topic and topic <= said) else None
