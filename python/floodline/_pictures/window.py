"""The window of `floodline memory-logger --plot`. Its input is one JSON object with `look`,
`series` and `logs`, as src/views/moose/plot.c writes it."""

from __future__ import annotations

import json
import logging
import math
import re
import sys
import warnings
from typing import Any

import matplotlib
import numpy
from matplotlib import pyplot
from matplotlib.lines import Line2D
from matplotlib.text import Annotation

from . import text, units
from .curves import Curve, draw_lines
from .style import DARK, LIGHT, Document

WINDOWLESS = {"agg", "cairo", "pdf", "pgf", "ps", "svg", "template", "webagg"}
COLOUR_CODE = re.compile("\x1b\\[[0-9;:]*m")
FRAME_NUMBER = re.compile(r"^#0 +(0x[0-9a-f]+ in )?")
SHAPES = {"pstack": "o", "stdout": "x"}
REACH = 7  # points from a click to its mark
MOST_LABELS, MOST_LINES = 80, 14
LABEL_SIZE = 8
CROWD, CROWD_GAP = 200, 110  # among more marks than this, labels are so many points apart


def _lines(mark: Document) -> list[str]:
    return COLOUR_CODE.sub("", mark["text"]).strip().splitlines() or [""]


class Window:
    def __init__(self, request: Document) -> None:
        self.look: Document = request["look"]
        self.theme = theme = DARK if self.look["dark"] else LIGHT
        self.figure, self.axes = pyplot.subplots(figsize=(10, 6), facecolor=theme.paper)
        self.figure.subplots_adjust(0.085, 0.1, 0.97, 0.93)
        curves = [Curve(series) for series in request["series"]]
        peak = max(curve.peak()[1] for curve in curves)
        self.unit, unit_name = max(one for one in units.BINARY[1:] if one[0] <= max(peak, 1024))
        self.marks: list[Document] = []
        self.labels: list[Annotation] = []
        for index, (curve, log) in enumerate(zip(curves, request["logs"])):
            self._draw_log(index, curve, log)
        self.marks.sort(key=lambda mark: mark["time_s"])
        self.places = numpy.array([self._place(mark) for mark in self.marks]).reshape(-1, 2)
        end, top = max(curve.ends[-1] for curve in curves), max(peak / self.unit, 1)
        self.axes.set_xlim(-0.01 * end, end * (1.1 if self.marks else 1.01))
        # Curves start at the lower left, which is the legend's usual place.
        below = 0.05 * min(len(curves) + 1, 6) if self.look["legend"] == "lower left" else 0.02
        self.axes.set_ylim(-below * top, top * (1.18 if self.marks else 1.05))
        self._frame(f"Peak {units.figure(peak, 'bytes')}", unit_name)
        self._add_legend([log["name"] for log in request["logs"]])
        self.box = self._add_box()
        self.relabel()
        self.axes.callbacks.connect("xlim_changed", self.relabel)
        self.axes.callbacks.connect("ylim_changed", self.relabel)
        self.figure.canvas.mpl_connect("resize_event", self.relabel)
        self.figure.canvas.mpl_connect("button_press_event", self.click)

    def _place(self, mark: Document) -> tuple[float, float]:
        return mark["time_s"], mark["bytes"] / self.unit

    def _draw_log(self, index: int, curve: Curve, log: Document) -> None:
        colour = self.theme.colour(index)
        for values in (curve.low, curve.high, curve.last):
            values /= self.unit
        draw_lines(
            self.axes, [curve], curve.ends[-1], colour, width=1.4, dashes=self.theme.dashes(index)
        )
        self.marks += [{**mark, "log": log["name"], "colour": colour} for mark in log["marks"]]
        for kind, shape in SHAPES.items():
            places = [self._place(mark) for mark in log["marks"] if mark["kind"] == kind]
            if places:
                size = (8 if shape == "o" else 6) / (2 if len(places) > CROWD else 1)
                (line,) = self.axes.plot(*zip(*places), shape, color=colour, mfc="none", ms=size)
                line.set_zorder(4)

    def _frame(self, title: str, unit_name: str) -> None:
        axes, theme = self.axes, self.theme
        axes.set_facecolor(theme.paper)
        axes.grid(color=theme.grid)
        axes.set_axisbelow(True)
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:.6g}" * bool(value >= 0))
        axes.tick_params(colors=theme.muted, length=0, labelsize=9)
        for side, spine in axes.spines.items():
            spine.set(visible=side == "bottom", color=theme.border)
        axes.set_title(title, loc="left", **text.look(text.LARGE, theme.text, True))
        if self.marks:
            hint = "Click a mark: \N{MULTIPLICATION SIGN} is output, \N{WHITE CIRCLE} a stack"
            axes.set_title(hint, loc="right", **text.look(9, theme.muted))
        axes.set_xlabel("Time in seconds", **text.look(10, theme.muted))
        axes.set_ylabel(f"Memory in {unit_name}", **text.look(10, theme.muted))

    def _add_legend(self, names: list[str]) -> None:
        theme, place = self.theme, self.look["legend"]
        legend = self.axes.legend(
            [Line2D([], [], color=theme.colour(i), ls=theme.dashes(i)) for i in range(len(names))],
            ["."] * len(names),  # it would leave out a name that begins with _
            loc="center left" if place == "left" else place,
            ncols=math.ceil(len(names) / 20),
            fontsize=9,
            facecolor=theme.paper,
            edgecolor=theme.border,
        )
        for shown, name in zip(legend.get_texts(), names):
            shown.set(text=text.fit(name, 300, 9), **text.look(9, theme.text))

    def _add_box(self) -> Annotation:
        theme = self.theme
        return self.axes.annotate(
            "",
            (0, 0),
            (0, 0),
            textcoords="axes fraction",
            visible=False,
            zorder=9,
            bbox={"boxstyle": "round,pad=0.5", "fc": theme.paper, "ec": theme.border},
            arrowprops={"arrowstyle": "-", "color": theme.muted, "lw": 0.8},
            **text.look(LABEL_SIZE, theme.text),
        )

    def _points(self, pixels: Any) -> Any:
        return pixels * 72 / self.figure.dpi

    def relabel(self, _: object = None) -> None:
        """Labels the marks in view, but for those whose label would cover another."""
        while self.labels:
            self.labels.pop().remove()
        pixels = self.axes.transData.transform(self.places)
        box, angle = self.axes.bbox, math.radians(self.look["rotate_text"])
        free = ((pixels >= box.min) & (pixels <= box.max)).all(axis=1)
        along = self._points(pixels) @ (math.cos(angle), math.sin(angle))
        across = self._points(pixels) @ (-math.sin(angle), math.cos(angle))
        gap = CROWD_GAP * (free.sum() > CROWD)
        while self.look["trim_text"] and free.any() and len(self.labels) < MOST_LABELS:
            at = int(free.argmax())
            line = FRAME_NUMBER.sub("", _lines(self.marks[at])[0])
            words = text.clean(line[: self.look["trim_text"]])
            free &= abs(self._points(pixels[:, 0] - pixels[at, 0])) >= gap
            free &= (abs(across - across[at]) > LABEL_SIZE * text.LINE_HEIGHT) | (
                abs(along - along[at]) > text.width(words, LABEL_SIZE) + LABEL_SIZE
            )
            self.labels.append(self._label(self.marks[at], words))

    def _label(self, mark: Document, words: str) -> Annotation:
        return self.axes.annotate(
            f"  {words}",
            self._place(mark),
            self.look["move_text"],
            textcoords="offset points",
            va="bottom",
            rotation=self.look["rotate_text"],
            rotation_mode="anchor",
            zorder=5,
            **text.look(LABEL_SIZE, self.theme.ink(mark["colour"])),
        )

    def click(self, event: Any) -> None:
        """Prints the text of the nearest marks, and shows its start."""
        if not self.marks or self.figure.canvas.widgetlock.locked():  # by the toolbar's zoom
            return
        offsets = self.axes.transData.transform(self.places) - (event.x, event.y)
        distances = self._points(numpy.hypot(*offsets.T))
        nearest = numpy.flatnonzero((distances == distances.min()) & (distances <= REACH))
        shown = []
        for mark in (self.marks[at] for at in nearest):
            heading = (
                f"{mark['kind']} of {text.clean(mark['log'])} at {mark['time_s']:.3f}s, "
                f"{units.figure(mark['bytes'], 'bytes')}"
            )
            printed = re.sub(r"\r+\n?", "\n", mark["text"]).rstrip()  # none may draw over another
            sys.stdout.buffer.write(f"--- {heading}\n{printed}\n".encode())
            sys.stdout.buffer.flush()
            lines = _lines(mark)
            rest = [f"… {len(lines) - MOST_LINES} more lines"] * (len(lines) > MOST_LINES)
            shown += [f"— {heading}", *lines[:MOST_LINES], *rest]
            self.box.xy = self._place(mark)
        room = 0.9 * self._points(self.axes.bbox.width)
        fitted = [text.fit(line, room, LABEL_SIZE) for line in shown[: 2 * MOST_LINES + 4]]
        low = event.y < self.axes.bbox.y0 + self.axes.bbox.height / 2
        self.box.set(text="\n".join(fitted), visible=bool(shown), va="top" if low else "bottom")
        self.box.set_position((0.01, 0.98 if low else 0.02))
        self.figure.canvas.draw_idle()


def main() -> None:
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    backend = matplotlib.get_backend()
    if backend.lower() in WINDOWLESS:
        sys.exit(
            f"matplotlib in {sys.executable} chose {backend}: it needs a display that answers, "
            "and tkinter or Qt"
        )
    window = Window(json.load(sys.stdin.buffer))
    if manager := window.figure.canvas.manager:
        manager.set_window_title("floodline memory-logger")
    pyplot.show(block=True)


if __name__ == "__main__":
    main()
