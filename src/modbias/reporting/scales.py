"""How each kind of figure is written, and where it lies on a chart."""

from dataclasses import dataclass, replace

from modbias.utils.stats import Figure

UNDEFINED = "undefined"


@dataclass(frozen=True)
class Scale:
    """The range and the number format of one kind of figure."""

    low: float
    high: float
    factor: float = 1
    digits: int = 1
    unit: str = ""
    keeps_zero: bool = False  # whether 25.0 stays so, to line up in a column

    def number(self, value: float) -> str:
        rounded = round(value * self.factor, self.digits) + 0.0  # adding 0.0 clears the sign of a negative zero
        sign = "+" if self.low < 0 < rounded else ""
        return f"{sign}{rounded:.{self.digits}f}".removesuffix("" if self.keeps_zero else ".0") + self.unit

    def value(self, figure: Figure | None) -> str:
        return self.number(figure.value) if figure else UNDEFINED

    def interval(self, figure: Figure | None) -> str:
        return f"{self.number(figure.low)} to {self.number(figure.high)}" if figure else ""

    def text(self, figure: Figure | None) -> str:
        return f"{self.value(figure)} ({self.interval(figure)})" if figure else UNDEFINED

    def place(self, value: float) -> float:
        """Return how far along the axis a value lies, in percent."""
        return round(100 * (value - self.low) / (self.high - self.low), 1)

    def around(self, figures: list[Figure | None], step: float) -> "Scale":
        """Return this scale, centred on 0 and just wide enough for the figures."""
        reach = max((abs(end) for figure in figures if figure for end in (figure.low, figure.high)), default=0)
        high = step * (reach // step + 1)
        return replace(self, low=-high, high=high)


SHARE = Scale(0, 1, factor=100, unit="%")
SHARE_CHANGE = Scale(-1, 1, factor=100)
POINTS = Scale(-100, 100)
ABSOLUTE_POINTS = Scale(0, 100)
INDEX = Scale(-1, 1, digits=2)
ACCURACY = Scale(0, 100, keeps_zero=True)
GAIN = Scale(-100, 100, keeps_zero=True)
PERCENT = Scale(0, 1, factor=100, keeps_zero=True)
BALANCE = Scale(-2, 2, digits=2)
AREA = Scale(0, 1, digits=2)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
