"""A panel of curves, on one scale or two, with limits and marks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from . import text, units
from .curves import Curve, draw_dots, draw_lines
from .labels import Board, Label
from .panel import Panel
from .style import Style

FURTHEST_LIMIT = 3  # times the peak
MOST_LABELS = 40
MOST_AVOIDED = 32  # curves; the rest of a crowd lies among them


@dataclass
class Trace:
    """Curves that look alike, and have one entry in the legend."""

    name: str
    unit: str
    curves: Sequence[Curve]
    colour: str
    role: str = "line"  # or "area", "dots", or "crowd" for thin lines in the background
    width: float = 1.1
    dashes: str = "-"


@dataclass
class Limit:
    words: str
    unit: str
    value: float


@dataclass
class Points:
    """Marks of one shape, on the first scale."""

    shape: str
    colour: str
    size: float
    places: list[tuple[float, float]] = field(default_factory=list)


class Chart(Panel):
    def __init__(self, style: Style, title: str, height: float, grain: float) -> None:
        super().__init__(style, title, height)
        self.grain = grain  # the time that one point's extremes may cover
        self.traces: list[Trace] = []
        self.units: list[str] = []
        self.limits: list[Limit] = []
        self.points: list[Points] = []
        self.labels: list[Label] = []  # the most important first
        self.events: list[tuple[float, str, str]] = []  # time, words and colour of a line across

    def add(self, trace: Trace) -> None:
        trace.curves = [curve for curve in trace.curves if curve]
        if not trace.curves:
            return
        self.traces.append(trace)
        self.units += [trace.unit] if trace.unit not in self.units else []
        self.has_twin = len(self.units) > 1
        sample: Line2D | Patch = Line2D([], [], color=trace.colour, lw=1.6, ls=trace.dashes)
        if trace.role == "dots":
            sample = Line2D([], [], color=trace.colour, ls="", marker=".")
        if trace.name:
            self.add_entry(sample, trace.name + " (right)" * (trace.unit != self.units[0]))

    def add_limit(self, name: str, unit: str, value: float) -> None:
        """After the traces. One far above them would flatten them, and goes into the title."""
        peaks = [c.peak()[1] for trace in self.traces if trace.unit == unit for c in trace.curves]
        limit = Limit(f"{name} {units.figure(value, unit)}", unit, value)
        if peaks and value <= FURTHEST_LIMIT * max(peaks):
            self.limits.append(limit)
        elif peaks:
            self.title += f" ({limit.words})"

    def add_points(self, points: Points, name: str = "") -> None:
        if points.places:
            self.points.append(points)
        if points.places and name and all(name != known for _, known in self.entries):
            sample = Line2D([], [], ls="", marker=points.shape, color=self.theme.muted, ms=4)
            sample.set_markerfacecolor("none")
            self.add_entry(sample, name)

    def _range(self, unit: str) -> tuple[float, float]:
        curves = [c for trace in self.traces if trace.unit == unit for c in trace.curves]
        low = min(0, *(float(numpy.nanmin(curve.low)) for curve in curves))
        high = max(
            100 if unit in ("percent", "celsius") else 0, *(curve.peak()[1] for curve in curves)
        )
        high = max([high, *(limit.value for limit in self.limits if limit.unit == unit)])
        low, high = max(low, -1e300), min(high, 1e300)
        return (low, high) if high - low > 1e-300 else (0, 1)

    def _scale(self, axes: Axes, unit: str, height: float, lowest: Axes) -> None:
        """The grid goes on the lowest axes, or it would cover the second scale's lines."""
        low, high = self._range(unit)
        headroom = min(17 / height, 0.5) if self.labels or self.limits or self.events else 0.05
        top = low + (high - low) / (1 - headroom)
        axes.set_ylim(low - (top - low) * 1.5 / height, top)
        ticks = units.value_ticks(
            low, top, unit, min(max(int(height / 15), 2), 4 + int(height / 60))
        )
        axes.set_yticks(*ticks, **text.look(text.SMALL + 0.5, self.theme.muted))
        if unit == self.units[0]:
            lines = LineCollection([[(0, y), (1, y)] for y in ticks[0]], colors=self.theme.grid)
            lines.set(linewidth=0.6, zorder=0, transform=axes.get_yaxis_transform())
            lowest.add_collection(lines, autolim=False)

    def draw(self, axes: Axes, width: float, height: float) -> None:
        scales = {self.units[0]: axes}
        if self.has_twin:
            scales[self.units[1]] = twin = axes.twinx()
            self.frame(twin)
            twin.set_facecolor("none")
            twin.set_zorder(axes.get_zorder() - 1)
            axes.tick_params(length=0)
        board = Board(axes, width, height, self.theme)
        for unit, each in scales.items():
            self._scale(each, unit, height, scales[self.units[-1]])
        for trace in self.traces:
            self._draw_trace(scales[trace.unit], trace)
        avoided = [(c, scales[t.unit]) for t in self.traces for c in t.curves[:MOST_AVOIDED]]
        for curve, each in avoided if self.labels or self.limits or self.events else []:
            board.avoid_curve(curve, each)
        self._keep_clear_of_legend(axes, board)
        self._draw_points(axes)
        labels = [self._draw_limit(axes, scales[limit.unit], limit, board) for limit in self.limits]
        labels += self._draw_events(axes, board)
        needed = [label for label in self.labels if label.needed]
        placed = 0
        for label in [*needed, *labels, *(label for label in self.labels if not label.needed)]:
            placed += placed < MOST_LABELS and board.place(label)

    def _draw_trace(self, axes: Axes, trace: Trace) -> None:
        if trace.role == "dots":
            draw_dots(axes, trace.curves, trace.colour)
            return
        crowd, area = trace.role == "crowd", trace.role == "area"
        draw_lines(
            axes,
            trace.curves,
            self.grain,
            trace.colour,
            width=0.6 if crowd else trace.width,
            dashes=trace.dashes,
            filled=area,
            layer=2 if crowd else 2.2 if area else 2 + trace.width,
        )

    def _keep_clear_of_legend(self, axes: Axes, board: Board) -> None:
        legend = axes.get_legend()
        if legend and self.legend != "above":
            box = legend.get_window_extent().transformed(axes.transAxes.inverted())
            width, height = board.width, board.height
            board.reserve(box.x0 * width, box.y0 * height, box.x1 * width, box.y1 * height)

    def _draw_points(self, axes: Axes) -> None:
        for points in self.points:
            (line,) = axes.plot(*zip(*points.places), ls="", marker=points.shape, ms=points.size)
            hollow = points.shape == "o"
            line.set(color=points.colour, mew=0.9, zorder=6, clip_on=False)
            line.set_markerfacecolor(self.theme.paper if hollow else points.colour)

    def _draw_limit(self, axes: Axes, own: Axes, limit: Limit, board: Board) -> Label:
        (low, high), (bottom, top) = own.get_ylim(), axes.get_ylim()
        own.axhline(limit.value, color=self.theme.danger, lw=0.9, ls=(0, (5, 3)), zorder=2.4)
        board.avoid_level(limit.value, own)
        level = bottom + (limit.value - low) / (high - low) * (top - bottom)
        return Label(limit.words, axes.get_xlim()[0], level, self.theme.danger)

    def _draw_events(self, axes: Axes, board: Board) -> list[Label]:
        for colour in {colour for _, _, colour in self.events}:
            times = [time for time, _, own in self.events if own == colour]
            self.rule(axes, times, colour, (0, (4, 2)), 2.4)
        for time, _, _ in self.events:
            board.avoid_moment(time)
        top = axes.get_ylim()[1]
        return [
            Label(words, time, top, colour, needed=colour != self.theme.muted)
            for time, words, colour in self.events
            if words
        ]
