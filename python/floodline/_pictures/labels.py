"""Places labels in a panel so that none covers another. Lengths are points."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy
from matplotlib.axes import Axes

from . import text
from .curves import Curve
from .style import Theme

CELL = 1.5
GAP = 4.0
TOLERATED = 0.04  # of a label that is not needed may lie on curves: about one that it crosses


@dataclass(frozen=True)
class Label:
    words: str
    time: float
    value: float
    colour: str
    size: float = text.SMALL
    bold: bool = False
    needed: bool = True  # it may cross a curve, and stray from its point, rather than be left out
    angle: float = 0
    shift: tuple[float, float] = (0, 0)


class Board:
    """Which cells of a panel have a label in them, and which a curve."""

    def __init__(self, axes: Axes, width: float, height: float, theme: Theme) -> None:
        self.axes, self.width, self.height, self.theme = axes, width, height, theme
        shape = (int(width / CELL) + 1, int(height / CELL) + 1)
        self.labelled = numpy.zeros(shape, bool)
        self.drawn = numpy.zeros(shape, bool)

    def _x(self, times: Any) -> Any:
        low, high = self.axes.get_xlim()
        return (times - low) / (high - low) * self.width

    def _y(self, values: Any, axes: Axes) -> Any:
        low, high = axes.get_ylim()
        return (values - low) / (high - low) * self.height

    def avoid_curve(self, curve: Curve, axes: Axes) -> None:
        columns, rows = self.drawn.shape
        at = curve.known
        lefts = numpy.clip(self._x(curve.times[at]) // CELL, 0, columns - 1).astype(int)
        held = numpy.searchsorted(lefts, numpy.arange(columns), side="left") - 1
        before = numpy.where(held >= 0, curve.last[at][held], numpy.nan)
        before[int(self._x(curve.ending()[0]) // CELL) + 1 :] = numpy.nan
        lows, highs = before.copy(), before.copy()
        numpy.fmin.at(lows, lefts, curve.low[at])
        numpy.fmax.at(highs, lefts, curve.high[at])
        bottoms = numpy.arange(rows) * CELL
        self.drawn |= (self._y(lows, axes)[:, None] <= bottoms + CELL) & (
            self._y(highs, axes)[:, None] >= bottoms
        )

    def avoid_level(self, value: float, axes: Axes) -> None:
        row = int(self._y(value, axes) // CELL)
        self.drawn[:, max(row, 0) : row + 1] = True

    def avoid_moment(self, time: float) -> None:
        column = int(self._x(time) // CELL)
        self.drawn[max(column, 0) : column + 1] = True

    def reserve(self, left: float, bottom: float, right: float, top: float) -> None:
        first, last, low, high = (max(int(edge // CELL), 0) for edge in (left, right, bottom, top))
        self.labelled[first : last + 1, low : high + 1] = True

    def _cells(self, x: float, y: float, length: float, label: Label) -> tuple[Any, Any] | None:
        """Those under a label whose lower left corner is there; None if it leaves the panel."""
        along = numpy.arange(-2, length + 2 + CELL / 2, CELL / 2)[:, None]
        up = numpy.arange(-0.5, label.size * 1.2 + CELL / 2, CELL / 2)
        cos, sin = math.cos(math.radians(label.angle)), math.sin(math.radians(label.angle))
        xs, ys = x + along * cos - up * sin, y + along * sin + up * cos
        if xs.min() < 0 or ys.min() < 0 or xs.max() > self.width or ys.max() > self.height:
            return None
        return (xs / CELL).astype(int), (ys / CELL).astype(int)

    def _offsets(self, length: float, label: Label) -> list[tuple[float, float]]:
        """From the point to the label's corner, the best first."""
        cos, sin = math.cos(math.radians(label.angle)), math.sin(math.radians(label.angle))
        line = label.size * 1.2 + 2 * CELL
        offsets = []
        for away in range(6 if label.needed else 2):
            above, below = GAP + away * line, -(GAP / 2 + (away + 1) * line)
            for y in (above, below):
                offsets += [(GAP, y), (-GAP - length * cos, y - length * sin)]
                offsets += [(-length * cos / 2, y - length * sin / 2)] if label.needed else []
        return [(x + label.shift[0], y + label.shift[1]) for x, y in offsets]

    def place(self, label: Label) -> bool:
        """False if there is no room for it."""
        words = text.fit(label.words, self.width * 0.45, label.size, label.bold)
        length = text.width(words, label.size, label.bold)
        x, y = self._x(label.time), self._y(label.value, self.axes)
        free: list[tuple[float, int, float, float, Any]] = []
        for right, up in self._offsets(length, label):
            cells = self._cells(x + right, y + up, length, label)
            if cells is not None and not self.labelled[cells].any():
                free.append((float(self.drawn[cells].mean()), len(free), right, up, cells))
                if not free[-1][0]:
                    break
        if not free or (min(free)[0] > TOLERATED and not label.needed):
            return False
        crosses, _, right, up, cells = min(free)
        self.labelled[cells] = True
        backing = {"fc": self.theme.paper, "ec": "none", "alpha": 0.7, "pad": 0.5}
        self.axes.annotate(
            words,
            (label.time, label.value),
            (right, up),
            textcoords="offset points",
            ha="left",
            va="bottom",
            rotation=label.angle,
            rotation_mode="anchor",
            annotation_clip=False,
            zorder=8,
            bbox=backing if crosses else None,
            **text.look(label.size, self.theme.ink(label.colour), label.bold),
        )
        if (
            label.shift == (0, 0)
            and not label.angle
            and not -2 * label.size - GAP < up < label.size + GAP
        ):
            self._lead(label, up if up > 0 else up + label.size)
        return True

    def _lead(self, label: Label, up: float) -> None:
        low, high = self.axes.get_ylim()
        values = [label.value, label.value + up / self.height * (high - low)]
        self.axes.plot([label.time] * 2, values, color=label.colour, linewidth=0.4, zorder=2)
