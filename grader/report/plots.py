"""Geometry for the figures, which the templates draw as inline SVG. Places are percentages."""

from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: tuple[float, ...]

    @classmethod
    def around(cls, values: ArrayLike) -> Self:
        """Wide enough for the values, with a few round ticks."""
        low, high = float(np.min(values)), float(np.max(values))
        margin = 0.05 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1)
        low, high = low - margin, high + margin
        power = 10.0 ** floor(log10((high - low) / 5))
        step = next(power * n for n in (1, 2, 5, 10) if (high - low) / (power * n) <= 6)
        ticks = range(ceil(low / step), floor(high / step) + 1)
        return cls(low, high, tuple(n * step for n in ticks))

    def place(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 1)

    def thousandths(self, values: ArrayLike) -> NDArray[Any]:
        """Held within a few widths of the frame, however wild a model's answers are."""
        shares = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return np.asarray(np.rint(np.clip(np.nan_to_num(shares), -9, 9) * 1000), int)


@dataclass(frozen=True)
class Frame:
    x: Axis
    y: Axis

    def dots(self, x: ArrayLike, y: ArrayLike) -> str:
        """One SVG path of empty strokes, whose caps are the dots."""
        return "".join(f"M{a} {b}h0" for a, b in self._points(x, y))

    def line(self, x: ArrayLike, y: ArrayLike) -> str:
        return "M" + " ".join(f"{a} {b}" for a, b in self._points(x, y))

    def _points(self, x: ArrayLike, y: ArrayLike) -> "zip[tuple[int, int]]":
        across, down = self.x.thousandths(x), 1000 - self.y.thousandths(y)
        return zip(across.tolist(), down.tolist(), strict=True)


@dataclass(frozen=True)
class Plot:
    frame: Frame
    round_dots: str
    square_dots: str
    line: str = ""
    x_labels: tuple[str, ...] = ()
    """What the ticks read, if not their own values."""
