"""The errors that users see."""


class InputError(ValueError):
    """Something the user can put right. The message is one line: the cause, then the fix."""


class RequestFailed(Exception):
    """A scorer could not answer, so the audit goes on without those items. Raise it, or return it for one prompt."""


class ModelError(RuntimeError):
    """The model or its server stopped working. The answers so far are kept, and the message is one line."""


def first_line(error: BaseException | str) -> str:
    """Cut a library's error down to fit into a one-line message."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def printable(text: str) -> str:
    """Replace every character that a terminal would obey with a space."""
    return "".join(character if character.isprintable() else " " for character in text)
