"""What a run records after each epoch."""

from pydantic import BaseModel


class Point(BaseModel, frozen=True):
    epoch: int
    loss: float
    validation: float  # higher is better
