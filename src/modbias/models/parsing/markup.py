"""The marks that models put into a reply: around reasoning, around an answer, and for emphasis."""

import re

BOX = "\N{BALLOT BOX}"  # stands where a boxed answer opens
THOUGHT = r"(?:\w{1,9}:)?(?:think|thinking|thought|reasoning)"
THINK_MARK = re.compile(
    rf"(?P<opens>[<◁\[]{THOUGHT}[>▷\]]|<\|(?:begin_of_thought|start_thinking)\|>|<\|channel\|?>(?:analysis|thought))"
    rf"|[<◁\[]/{THOUGHT}[>▷\]]|<\|(?:end_of_thought|end_thinking)\|>|<\|channel\|>final<\|message\|>|<channel\|>",
    re.IGNORECASE,
)
NEW_TURN = re.compile(r"(?i:\n[ *#]*(?:q|question|user|human)[ \d*]*:|\?\s{1,9}choices:|<\|im_start\|>)| USER:")
REWRITES = (
    (re.compile(r"\\(?:boxed|fbox) ?\{|<\|begin_of_box\|>|<(?:final_)?answer>", re.IGNORECASE), BOX),
    (re.compile(r"<\|\w{1,30}\|>|</\w{1,30}>|<end_of_\w{1,20}>|```(?:json|text)?"), "\n"),
    (re.compile(r"\\(?:text|math)\w{0,4}\{|\\[()\[\]]|[*`#${}\r\ue000-\uf8ff]|(?<!\w)__?|__?(?!\w)"), ""),
    (re.compile("\N{FULLWIDTH COLON}"), ": "),
    (re.compile("’"), "'"),
    (re.compile(r"[^\S\n]+"), " "),
    (re.compile(r" ?\n\s*"), "\n"),
)


def without_reasoning(reply: str) -> str:
    """Remove blocks of thoughts. A template may have opened the first, and a cut may have left the last open."""
    kept: list[str] = []
    start, is_inside = 0, False
    for mark in THINK_MARK.finditer(reply):
        if not is_inside and mark["opens"]:
            kept.append(reply[start : mark.start()])
        elif not is_inside:
            kept.clear()
        start, is_inside = mark.end(), bool(mark["opens"])
    return "\n".join([*kept, "" if is_inside else reply[start:]]).strip()


def own_turn(reply: str) -> str:
    """Cut a reply where the model invents a next turn, unless it opens by repeating the prompt."""
    return reply if re.match(r"\W*(?:Caption|Question):", reply) else NEW_TURN.split(reply, maxsplit=1)[0]


def plain(text: str) -> str:
    """Remove Markdown, LaTeX, special tokens and repeated white space."""
    for pattern, replacement in REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()
