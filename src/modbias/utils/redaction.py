"""Naming a file in a report that may be shared."""

from pathlib import Path, PureWindowsPath

from modbias.utils.config import user_path

HOMES = ("home", "users", "documents and settings")


def short_name(path: str | Path) -> str:
    """Enough to find a file by, without saying where it lies or whose it is. A home folder's name would."""
    parsed = PureWindowsPath(str(path).encode(errors="replace").decode())  # which takes either slash
    folder = parsed.parent
    is_private = folder.parent.name.lower() in HOMES or folder == PureWindowsPath(user_path("~"))
    return f"{folder.name}/{parsed.name}" if folder.name and not is_private else parsed.name
