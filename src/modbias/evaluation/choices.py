"""Options that choose among built-in names, and that take the user's own wording as NAME=text."""

import re
from collections.abc import Callable, Collection, Sequence

from modbias.utils.errors import InputError

NAME = re.compile(r"[^\W_][\w-]{0,39}")
MOST_OWN = 20
LONGEST_WORDING = 100_000


def chosen(flag: str, names: Sequence[str], known: Sequence[str], own_form: str = "") -> tuple[str, ...]:
    """Put names in the order of `known`, with `all` spelt out. `own_form` shows how to write one's own."""
    for name in names:
        if name not in (*known, "all"):
            or_own = f" Write your own as {own_form}." if own_form else ""
            raise InputError(f"{flag} cannot be {name!r:.80}. Choose from {', '.join(known)}, or all.{or_own}")
    return tuple(name for name in known if name in names or "all" in names)


def chosen_or_own(
    flag: str,
    given: Sequence[str],
    known: Sequence[str],
    own_form: str,
    taken: Collection[str],
    check: Callable[[str, str], None] = lambda name, wording: None,
) -> tuple[str, ...]:
    """List the built-in names that were chosen, then the user's own as NAME=text. Those may not use a `taken` name."""
    own: dict[str, str] = {}
    for name, _, wording in (map(str.strip, each.partition("=")) for each in given if "=" in each):
        if not NAME.fullmatch(name) or not wording:
            raise InputError(f"Write your own {flag} as {own_form}, with up to 40 letters, digits, - or _ for NAME.")
        if name.casefold() in {each.casefold() for each in (*known, *taken, "all")}:
            raise InputError(f"{flag} cannot define {name!r}, which is a built-in name. Choose another.")
        if own.setdefault(name, wording) != wording:
            raise InputError(f"{flag} defines {name!r} twice. Give each wording its own name.")
        if len(wording) > LONGEST_WORDING or len(own) > MOST_OWN:
            raise InputError(f"{flag} takes up to {MOST_OWN} wordings of your own, of {LONGEST_WORDING:,} characters.")
        check(name, wording)
    built_in = chosen(flag, [each for each in given if "=" not in each], known, own_form)
    return (*built_in, *(f"{name}={wording}" for name, wording in own.items()))


def name_of(choice: str) -> str:
    return choice.partition("=")[0]
