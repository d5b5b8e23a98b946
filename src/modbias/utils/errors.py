"""The errors that users see."""


class InputError(ValueError):
    """Something the user can put right. The message is one line: the cause, then the fix."""


class RequestFailed(Exception):
    """Raised by a scorer that cannot answer a batch, or returned for one prompt.

    Its items are left out and the audit goes on.
    """


class ModelError(RuntimeError):
    """The model or its server stopped working. The answers so far are kept, and the message is one line."""


def first_line(error: BaseException | str) -> str:
    """A library's error, cut down to fit into a one-line message."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def printable(text: str) -> str:
    """Users' text with nothing in it that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)
