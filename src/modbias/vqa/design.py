"""model.json: everything that is needed to build a classifier again."""

from typing import Any, Literal

from pydantic import BaseModel

PUBLISHED_WIDTH = 1024


class Design(BaseModel, frozen=True):
    format: Literal[1] = 1
    backbone: str
    method: str
    width: int
    word_size: int
    words: int
    unknown_word: int
    feature_size: int
    feature_dropout: float = 0
    answers: list[str]
    vision: str | None = None  # what makes features of a photo; None where they came in files
    vision_revision: str | None = None
    lxmert: dict[str, Any] | None = None  # the configuration of pre-trained weights

    def scaled(self, published: int) -> int:
        """A published size, in proportion to this width."""
        return max(1, round(published * self.width / PUBLISHED_WIDTH))
