"""What all panels have: a title, a legend, a frame and the grid of time. Lengths are points."""

from __future__ import annotations

import abc
import math
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.legend import Legend

from . import text
from .style import Style

LEGEND_SIZE = 7.5
KEY_WIDTH = 3.6 * LEGEND_SIZE  # of a sample, with the space on both sides
LONGEST_ENTRY = 260
ROW = LEGEND_SIZE * 1.45
TITLE_ROW = 14


class Panel(abc.ABC):
    has_twin = False  # a second scale, on the right
    holds_legend = True  # it may be put inside

    def __init__(self, style: Style, title: str, height: float) -> None:
        self.style, self.theme, self.title, self.height = style, style.theme, title, height
        self.legend = style.legend if self.holds_legend or style.legend == "none" else "above"
        self.entries: list[tuple[Artist, str]] = []
        self.moments: list[float] = []  # faint lines, as where scopes begin

    def margin(self, sheet_width: float) -> float:
        """What it needs on its left."""
        return 46

    @abc.abstractmethod
    def draw(self, axes: Axes, width: float, height: float) -> None:
        """Fills the axes, whose size and range of time are final."""

    def add_entry(self, sample: Artist, name: str) -> None:
        self.entries.append((sample, text.fit(name, LONGEST_ENTRY, LEGEND_SIZE)))

    def _legend_shape(self, width: float) -> tuple[int, int]:
        """Its columns, and the rows that it takes below the title: none if it fits beside that."""
        if self.legend != "above" or not self.entries:
            return 1, 0
        widths = [KEY_WIDTH + text.width(name, LEGEND_SIZE) for _, name in self.entries]
        if sum(widths) <= width - text.width(text.clean(self.title), text.NORMAL, True) - 12:
            return len(widths), 0
        columns = len(widths) if sum(widths) <= width else max(int(width / max(widths)), 1)
        return columns, math.ceil(len(widths) / columns)

    def head_height(self, width: float) -> float:
        return TITLE_ROW + ROW * self._legend_shape(width)[1]

    def show(self, axes: Axes, width: float, height: float, grid: list[float]) -> None:
        self.frame(axes)
        self.rule(axes, grid, self.theme.grid, "-", 0)
        self.rule(axes, self.moments, self.theme.crowd, (0, (2, 3)), 1)
        axes.text(
            0,
            1 + (self.head_height(width) - TITLE_ROW + 5) / height,
            text.fit(self.title, width, text.NORMAL, True),
            transform=axes.transAxes,
            **text.look(text.NORMAL, self.theme.text, True),
        )
        if self.entries and self.legend != "none":
            self._add_legend(axes, width, height)
        self.draw(axes, width, height)

    def frame(self, axes: Axes) -> None:
        axes.set_autoscale_on(False)
        axes.set_xticks([])
        axes.tick_params(length=0, pad=4)
        axes.grid(False)
        for side, spine in axes.spines.items():
            spine.set(visible=side == "bottom", color=self.theme.border, linewidth=0.7)

    @staticmethod
    def rule(axes: Axes, times: list[float], colour: str, dashes: object, layer: float) -> None:
        """Lines from top to bottom."""
        if times:
            lines = LineCollection([[(time, 0), (time, 1)] for time in times], colors=colour)
            lines.set(linewidth=0.6, linestyle=dashes, zorder=layer)
            lines.set_transform(axes.get_xaxis_transform())
            axes.add_collection(lines, autolim=False)

    def _add_legend(self, axes: Axes, width: float, height: float) -> None:
        above = self.legend == "above"
        columns, rows = self._legend_shape(width)
        if not above:
            columns = math.ceil(len(self.entries) / max(int(height / ROW) - 1, 1))
        place: Any = ("lower left" if rows else "lower right") if above else self.legend
        legend = Legend(
            axes,
            [sample for sample, _ in self.entries],
            ["."] * len(self.entries),  # it would leave out a name that begins with _
            loc=place,
            bbox_to_anchor=(0, 1 + 2 / height, 1, 0) if above else None,
            ncols=columns,
            fontsize=LEGEND_SIZE,
            frameon=not above,
            facecolor=self.theme.paper,
            edgecolor=self.theme.border,
            borderaxespad=0 if above else 0.6,
            borderpad=0 if above else 0.5,
            handlelength=1.6,
            handletextpad=0.5,
            columnspacing=1.4,
            labelspacing=0.35,
        )
        for shown, (_, name) in zip(legend.get_texts(), self.entries):
            shown.set(text=name, **text.look(LEGEND_SIZE, self.theme.text))
        legend.set_zorder(9)
        axes.legend_ = legend
