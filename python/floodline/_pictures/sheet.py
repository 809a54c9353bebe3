"""A title, and panels one above another on one time axis. Lengths are points.

It does its own layout: matplotlib's would draw everything twice.
"""

from __future__ import annotations

from matplotlib.figure import Figure

from . import text, units
from .panel import Panel
from .style import Style

POINTS = 72
USUAL_DPI = 150
NARROWEST, WIDEST = 8 * POINTS, 16 * POINTS
EDGE, FOOT, BETWEEN = 14, 36, 9
SQUEEZED = 0.6  # of a panel's height, before the text shrinks too


class Sheet:
    def __init__(self, style: Style, title: str, begin: float, end: float) -> None:
        self.style = style
        self.title = title if style.title is None else style.title
        self.lines: list[str] = []  # under the title
        self.time_title = "Time since the start"
        self.begin, self.end = begin, max(end, begin + 1e-6)
        self.panels: list[Panel] = []

    def add(self, panel: Panel) -> None:
        self.panels.append(panel)

    def _heading(self, width: float) -> list[tuple[str, float, bool]]:
        """Each line, its size and whether it is the title's."""
        room = width - 2 * EDGE
        return [
            (line, text.LARGE, True) for line in text.wrap(self.title, room, text.LARGE, 2, True)
        ] + [
            (line, text.NORMAL, False)
            for whole in self.lines
            for line in text.wrap(whole, room, text.NORMAL, 2)
        ]

    def _margins(self, width: float) -> tuple[float, float]:
        left = max((panel.margin(width) for panel in self.panels), default=0)
        return EDGE + left, EDGE + (46 if any(panel.has_twin for panel in self.panels) else 8)

    def _fixed_height(self, width: float) -> float:
        heading = sum(size * text.LINE_HEIGHT for _, size, _ in self._heading(width))
        inner = width - sum(self._margins(width))
        return EDGE + heading + FOOT + sum(BETWEEN + p.head_height(inner) for p in self.panels)

    def _measure(self) -> tuple[float, float, float]:
        """Its width and height, and by how much the panels are stretched."""
        width = min(max(self.style.width / USUAL_DPI * POINTS, NARROWEST), WIDEST)
        panels = sum(panel.height for panel in self.panels)
        if self.style.height is None:
            return width, self._fixed_height(width) + panels, 1
        shape = self.style.height / self.style.width
        while width * shape < self._fixed_height(width) + SQUEEZED * panels:
            width *= 1.05
        return width, width * shape, (width * shape - self._fixed_height(width)) / (panels or 1)

    def finish(self) -> Figure:
        theme = self.style.theme
        self.lines += [] if self.panels else ["There is nothing to draw."]
        width, height, stretch = self._measure()
        inches = ((width + 0.01) / POINTS, (height + 0.01) / POINTS)  # pixels are rounded down
        dpi = self.style.dpi or self.style.width / width * POINTS
        figure = Figure(inches, dpi, facecolor=theme.paper)
        top = height - EDGE
        for line, size, bold in self._heading(width):
            look = text.look(size, theme.text if bold else theme.muted, bold)
            figure.text(EDGE / width, (top - size) / height, line, **look)
            top -= size * text.LINE_HEIGHT
        left, right = self._margins(width)
        inner = width - left - right
        spare = (self.end - self.begin) * 0.006
        ticks = self._time_ticks(inner)
        for panel in self.panels:
            top -= BETWEEN + panel.head_height(inner) + panel.height * stretch
            box = (left / width, top / height, inner / width, panel.height * stretch / height)
            axes = figure.add_axes(box, facecolor="none")
            axes.set_xlim(self.begin - spare, self.end + spare)
            panel.show(axes, inner, panel.height * stretch, ticks[0])
        if self.panels:
            axes.set_xticks(*ticks, **text.look(text.NORMAL, theme.muted))
            axes.set_xlabel(self.time_title, **text.look(text.NORMAL, theme.muted))
        return figure

    def _time_ticks(self, room: float) -> units.Ticks:
        for most in range(max(int(room / 55), 2), 1, -1):
            places, names = ticks = units.time_ticks(self.begin, self.end, most)
            widest = max((text.width(name, text.NORMAL) for name in names), default=0)
            if len(places) * (widest + 10) <= room:
                break
        return ticks
