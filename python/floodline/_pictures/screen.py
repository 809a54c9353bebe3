"""Hands a figure to pyplot, for a window or a notebook."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import Locator

from . import units
from .style import Style

WIDTH, DPI = 1600, 110  # a sheet for so many pixels, shown smaller so that it fits on a screen
TICK_ROOM = 1.0  # inches


class _TimeTicks(Locator):
    """They follow a zoom."""

    def __init__(self, axes: Axes) -> None:
        self.panel = axes
        self.names: dict[float, str] = {}

    def __call__(self) -> Sequence[float]:
        low, high = sorted(self.panel.get_xlim())
        most = max(int(self.panel.bbox.width / self.panel.figure.dpi / TICK_ROOM), 2)
        self.names = dict(zip(*units.time_ticks(low, high, most)))
        return list(self.names)

    def name(self, time: float, _: object) -> str:
        """Between ticks, it is for the toolbar."""
        return self.names.get(time) or f"{time:.9g}s"


def _follow(zoomed: Axes) -> None:
    for axes in zoomed.figure.axes:
        axes.set_xlim(zoomed.get_xlim(), emit=False)


def _allow_zoom(figure: Figure) -> None:
    for axes in figure.axes:
        axes.callbacks.connect("xlim_changed", _follow)
        for label in axes.texts:
            label.set_clip_on(label.get_transform() is axes.transData)
        if axes.get_xlabel():
            ticks = _TimeTicks(axes)
            axes.xaxis.set_major_locator(ticks)
            axes.xaxis.set_major_formatter(ticks.name)


def new_figure(draw: Callable[[Style], Figure], title: str) -> Figure:
    # The sheet has its own layout and colours. A backend must not start in here, where the
    # settings that it makes would be undone.
    with matplotlib.style.context("default"):
        figure = draw(Style(title=str(title), width=WIDTH, dpi=DPI))
        _allow_zoom(figure)
    maker: Any = lambda *_, **__: figure  # noqa: E731
    return pyplot.figure(FigureClass=maker)


def _hide_as_this_cells_value(figure: Figure, shell: Any) -> None:
    cell = shell.execution_count

    def display() -> None:
        if shell.execution_count != cell:
            raise NotImplementedError  # IPython then shows it as usual

    vars(figure)["_ipython_display_"] = display


def show(figure: Figure) -> Figure:
    """A backend that only writes files has nothing to show, and would warn."""
    backend = matplotlib.get_backend().lower()
    if backend not in ("agg", "cairo", "pdf", "pgf", "ps", "svg", "template"):
        pyplot.show()
    if "inline" in backend and (shell := sys.modules["IPython"].get_ipython()):
        _hide_as_this_cells_value(figure, shell)  # or it would be shown twice
    return figure
