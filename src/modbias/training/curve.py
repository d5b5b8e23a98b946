"""What a run records at each validation."""

from pydantic import BaseModel


class Point(BaseModel, frozen=True):
    step: int
    loss: float | None  # the mean since the point before; None before the first step
    validation: float  # higher is better
    details: dict[str, float] = {}
