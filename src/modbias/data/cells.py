"""Reading a cell as text, a list, options or a path."""

import ast
import json
import math
import os
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from itertools import chain, count
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from modbias.data.formats.json_files import Number, parse
from modbias.data.options import Options
from modbias.utils.config import one_line
from modbias.utils.redaction import short_name

WEB = re.compile(r"\w{2,}://")
ON_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|\\\\")
NO_OPTIONS = "'options' has the wrong type; give a list of texts"
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


class LeftOut(Exception):
    """A row that is well formed, but cannot be asked as it was meant."""


class Unreachable(LeftOut):
    """A path that cannot lead to a file on this machine."""


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    if isinstance(value, list):
        return all(map(is_blank, value))
    if isinstance(value, float):
        return math.isnan(value)
    return value is None


def is_number(value: object) -> bool:
    """Whether the file itself types a cell as a number. CSV never does."""
    return isinstance(value, Number | int | float | Decimal) and not isinstance(value, bool)


def as_text(value: object) -> object:
    """Turn numbers and booleans into text, inside lists too."""
    if isinstance(value, str):
        # Text cut short in JavaScript can end in half an emoji, which no file or tokenizer takes.
        return str(value) if value.isascii() else re.sub(r"[\ud800-\udfff]", "\ufffd", value)
    if isinstance(value, list):
        return list(map(as_text, value))
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int | float | Decimal):
        return None if is_blank(value) else str(value)
    return value


def as_structure(value: Any) -> Any:
    """Parse a cell that holds JSON as text, as the exports of labelling tools to CSV do."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            return parse(value)
    return value


def as_texts(value: Any) -> list[Any]:
    """Read one text or several. A text that only starts with a bracket, such as "[Music]", is one."""
    if isinstance(value, str) and "[" not in value:
        return [] if is_blank(value) else [value]
    listed = _quoted_list(value) if isinstance(value, str) else value
    return [text for text in (listed if isinstance(listed, list) else [value]) if not is_blank(text)]


def as_options(value: Any) -> Options:
    """Read a list, a mapping from letters, or a text that spells either or has | or line breaks between them."""
    if isinstance(value, str):
        value = as_structure(value)
    if isinstance(value, str):
        value = _quoted_list(value) or value.split("|" if "|" in value else "\n")
    keys: Iterable[str]
    if isinstance(value, dict):
        keys, value = map(str.lower, value), list(value.values())
    elif isinstance(value, list):
        keys = chain(ascii_lowercase, map(str, count(-len(value))))
    else:
        raise ValueError(NO_OPTIONS)
    options = {}
    for key, cell in zip(keys, value, strict=False):
        if isinstance(text := as_text(cell), str) and (text := one_line(text)):
            options[key] = text
        elif not is_blank(cell):
            raise ValueError(NO_OPTIONS)
    return options


def as_path(text: str, folder: Path) -> Path:
    text = text.strip()
    if "://" in text and WEB.match(text):
        raise Unreachable("its media is a web address; download the file and give its folder with --media-dir")
    if os.name != "nt" and ON_WINDOWS.match(text):
        raise Unreachable(f"{short_name(text)} is on a Windows machine; give its folder on this one with --media-dir")
    return folder / os.path.expanduser(text.replace("\\", "/"))


def _quoted_list(text: str) -> list[Any] | None:
    """Read a list of texts as JSON, Python or NumPy writes it into a cell."""
    if not re.fullmatch(rf"\s*\[\s*(?:(?:{QUOTED})[\s,]*)*\]\s*", text):
        return None
    with suppress(ValueError):
        return list(map(as_text, parse(text)))
    try:
        with warnings.catch_warnings(action="ignore"):
            return [as_text(ast.literal_eval(part)) for part in re.findall(QUOTED, text)]
    except (SyntaxError, ValueError):
        return None
