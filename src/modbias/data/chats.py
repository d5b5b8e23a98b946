"""Chat records, as LLaVA, ShareGPT and OpenAI write them. Each question and its reply make a row."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from modbias.data.cells import as_structure, as_texts, is_blank
from modbias.data.parts import first_rows
from modbias.data.table import RawRow, RawRows, RawTable, column_name

TURNS = ("conversations", "conversation", "messages")
ASKS, REPLIES = ("human", "user"), ("gpt", "assistant", "model")
PLACEHOLDER = re.compile(r"[ \t]*<(?:image|video)>\s*")


def chat_table(table: RawTable, renamed: Mapping[str, str]) -> tuple[RawTable, Mapping[str, str]]:
    """If the records are chats with no label of their own, split them. Return the table, and --column for it."""
    first = {name: cell for row in first_rows(lambda: table) for name, cell in row.items() if not is_blank(cell)}
    given = {field: column_name(renamed.get(field, "")) for field in ("question", "label")}
    column = next((name for name in (*given.values(), *TURNS) if any(map(_role, _turns(first.get(name))))), None)
    has_own = "label" in first or "answer" in first or given["label"]
    if column is None or (has_own and column not in given.values()):
        return table, renamed

    def rows() -> RawRows:
        uses: Counter[str] = Counter()  # LLaVA gives one id to all records about a picture
        for number, (place, row) in enumerate(table.rows(), start=1):
            if not row:  # it could not be parsed
                yield place, row
                continue
            name = str(number if is_blank(row.get("id")) else row["id"])
            record = {other: cell for other, cell in row.items() if other != column}
            for exchange in list(_exchanges(_turns(row.get(column)), record)) or [{}]:
                uses[name] += 1
                yield place, record | exchange | {"id": name if uses[name] == 1 else f"{name}#{uses[name]}"}

    return replace(table, rows=rows), {field: name for field, name in renamed.items() if given.get(field) != column}


def _turns(cell: Any) -> list[dict[str, Any]]:
    cell = as_structure(cell)
    if isinstance(cell, dict) and all(isinstance(each, list) for each in cell.values()):  # as `datasets` keeps them
        cell = [dict(zip(cell, turn, strict=True)) for turn in zip(*cell.values(), strict=False)]
    return [turn for turn in cell if isinstance(turn, dict)] if isinstance(cell, list) else []


def _role(turn: dict[str, Any]) -> str | None:
    role = str(turn.get("from") or turn.get("role")).strip().lower()
    return role if role in (*ASKS, *REPLIES) else None


def _exchanges(turns: list[dict[str, Any]], record: RawRow) -> Iterator[RawRow]:
    """Yield each reply with the turn before it. Media that a turn names stays in view until another names some."""
    question, shown = None, RawRow()
    for turn in turns:
        text, files = _content(turn.get("value", turn.get("content")))
        if _role(turn) in ASKS:
            shown = {"media": files} if files else shown
            # Placeholders for more pictures than there are stay, so that the row is seen to lack some.
            given = max(len(files), *(len(as_texts(record.get(name))) for name in ("image", "images")), 1)
            question = PLACEHOLDER.sub(" ", text) if len(PLACEHOLDER.findall(text)) <= given else text
        elif _role(turn) in REPLIES and question is not None:
            has_media = any(not is_blank(record.get(name)) for name in ("image", "images", "video"))
            yield {"question": question, "label": text} | ({} if has_media else shown)
            question = None


def _content(content: Any) -> tuple[str, list[Any]]:
    """Return a turn's text, and the media that its parts name."""
    if not isinstance(content, list):
        return "" if content is None else str(content), []
    parts = [part if isinstance(part, dict) else {"text": part} for part in content]
    named = (part.get(name) for part in parts for name in ("image", "video", "image_url", "video_url", "url", "path"))
    files = [each.get("url") if isinstance(each, dict) else each for each in named if each]
    return "\n".join(str(part["text"]) for part in parts if part.get("text")), files
