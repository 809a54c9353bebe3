"""Names the kernel under the pointer. It draws one label, however many kernels there are."""

from __future__ import annotations

import math
from typing import Any

import numpy
from matplotlib.axes import Axes
from matplotlib.text import Annotation

from . import text, units
from .lanes import Lanes
from .panel import Panel
from .style import Document, Theme

REACH = 5  # pixels
ROOM, MOST_LINES = 330, 3


def _are_in(lanes: Any, lane: str) -> Any:
    stream, track = map(int, lane.rstrip("o").split("."))
    return (lanes[0] == stream) & (lanes[1] == track)


class Hover:
    """The canvas holds it, for as long as the figure lives."""

    def __init__(
        self, documents: Document, theme: Theme, panels: dict[Axes, Panel], hidden: list[str]
    ) -> None:
        """It passes over the kernels of `hidden` lanes."""
        columns = numpy.array(documents["kernels"], float).reshape(-1, 6).T
        for lane in hidden:
            columns = columns[:, ~_are_in(columns[4:], lane)]
        self.begins, self.lengths, self.occupancies, self.numbers = columns[:4]
        self.lanes = columns[4:]
        self.names, self.theme, self.panels = documents["kernel_names"], theme, panels
        self.label: Annotation | None = None
        self.shown: tuple[Axes, int] | None = None

    def _in_lane(self, axes: Axes, row: float) -> Any:
        """Which kernels are in the lane there; all, if it has none."""
        panel = self.panels.get(axes)
        if not isinstance(panel, Lanes):
            return True
        inside = _are_in(self.lanes, panel.lane_at(row))
        return inside if inside.any() else True

    def _nearest(self, axes: Axes, x: float, y: float) -> int | None:
        (time, row), (reach, _) = axes.transData.inverted().transform([(x, y), (x + REACH, y)])
        aside = numpy.abs(time - self.begins)
        outside = numpy.maximum(self.begins - time, time - self.begins - self.lengths).clip(0)
        (near,) = ((outside <= abs(reach - time)) & self._in_lane(axes, row)).nonzero()
        # A short kernel beside a long one could not be reached otherwise.
        starting = near[aside[near] <= abs(reach - time)]
        near = starting if len(starting) else near
        return int(near[aside[near].argmin()]) if len(near) else None

    def _words(self, kernel: int) -> str:
        name, occupancy = self.names[int(self.numbers[kernel])], self.occupancies[kernel]
        figures = units.figure(self.lengths[kernel], "seconds")
        figures += "" if math.isnan(occupancy) else f", occupancy {occupancy:.1%}"
        return "\n".join([*text.wrap(name, ROOM, text.NORMAL, MOST_LINES), figures])

    def _annotate(self, axes: Axes, kernel: int, event: Any) -> Annotation:
        leftward = event.x > axes.bbox.x0 + axes.bbox.width / 2
        _, height = axes.transAxes.inverted().transform((event.x, event.y))
        return axes.annotate(
            self._words(kernel),
            (max(self.begins[kernel], min(axes.get_xlim())), height),
            (-10 if leftward else 10, -10),
            xycoords=axes.get_xaxis_transform(),
            textcoords="offset points",
            ha="right" if leftward else "left",
            va="top",
            zorder=20,
            annotation_clip=False,
            bbox={"fc": self.theme.paper, "ec": self.theme.colour(1), "boxstyle": "round"},
            arrowprops={"arrowstyle": "-", "color": self.theme.colour(1)},
            **text.look(text.NORMAL, self.theme.text),
        )

    def __call__(self, event: Any) -> None:
        axes = event.inaxes if event.name == "motion_notify_event" else None
        kernel = self._nearest(axes, event.x, event.y) if axes else None
        shown = None if axes is None or kernel is None else (axes, kernel)
        if shown == self.shown:
            return
        if self.label:
            self.label.remove()
        self.shown, self.label = shown, self._annotate(*shown, event) if shown else None
        for panel in self.panels:  # the label may reach over the others
            panel.set_zorder(0.5 if panel is axes else 0)
        event.canvas.draw_idle()
