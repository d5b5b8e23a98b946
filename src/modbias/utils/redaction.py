"""Keeping private paths and keys out of files that may be shared."""

import re
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import urlsplit

from modbias.utils.config import user_path

HOMES = ("home", "users", "documents and settings")
LOCAL = "./"
HIDDEN = "…"
USUAL_SEGMENT = re.compile(r"|api|openai|chat|completions|v\d{1,2}(alpha|beta)?\d?")
SECRET = re.compile(r"key|secret|passw|auth|credential|token(?!s)", re.IGNORECASE)


def short_name(path: str | Path) -> str:
    """Shorten a file's path for a message, to its name and its folder's. A home folder's name stays private."""
    parsed = PureWindowsPath(str(path).encode(errors="replace").decode())  # which takes either slash
    folder = parsed.parent
    is_private = folder.parent.name.lower() in HOMES or folder == PureWindowsPath(user_path("~"))
    return f"{folder.name}/{parsed.name}" if folder.name and not is_private else parsed.name


def redact_model_path(name: str) -> str:
    """Shorten a local model's path for a saved record, to ./name. A Hub name stays."""
    path = Path(name)
    return LOCAL + path.absolute().name if path.is_absolute() or path.is_dir() else name


def redact_path(name: str) -> str:
    """Shorten an absolute path for a page, to its last part. Any other name stays, a relative path included."""
    return f"{HIDDEN}/{Path(name).name}" if Path(name).is_absolute() else name


def redact_url(url: str) -> str:
    """Redact a server's address. Gateways put keys into the path, so only its usual parts stay."""
    parts = urlsplit(url.strip())
    path = "/".join(segment if USUAL_SEGMENT.fullmatch(segment) else HIDDEN for segment in parts.path.split("/"))
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"


def hide_secrets(value: Any, hide: Callable[[str], object] = lambda _: HIDDEN, is_secret: bool = False) -> Any:
    """Copy a JSON value, with `hide` applied to each text that stands below a name such as api_key."""
    if isinstance(value, dict):
        return {name: hide_secrets(each, hide, is_secret or bool(SECRET.search(name))) for name, each in value.items()}
    if isinstance(value, list):
        return [hide_secrets(each, hide, is_secret) for each in value]
    return hide(value) if is_secret and isinstance(value, str) else value
