"""The points of a `series` document as lines. All curves of one look are one artist."""

from __future__ import annotations

from collections.abc import Sequence

import numpy
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from numpy.typing import NDArray

from .style import Document

Floats = NDArray[numpy.float64]
DENSE = 30  # times its height that a line travels
DENSE_WIDTH = 0.6


class Curve:
    """Each point holds until the next, and covers the values from `low` to `high`. NaN is a gap."""

    def __init__(self, series: Document) -> None:
        self.times: Floats = numpy.array(series["time_s"], float)
        self.low: Floats = numpy.array(series["min"], float)
        self.high: Floats = numpy.array(series["max"], float)
        self.last: Floats = numpy.array(series["last"], float)
        self.known = numpy.flatnonzero(numpy.isfinite(self.high))
        end = max([series.get("end_s") or 0, *self.times[-1:]])
        self.ends: Floats = numpy.append(self.times[1:], end)[: len(self.times)]

    def __bool__(self) -> bool:
        return len(self.known) > 0

    def peak(self) -> tuple[float, float]:
        at = numpy.nanargmax(self.high)
        return float(self.times[at]), float(self.high[at])

    def ending(self) -> tuple[float, float]:
        at = self.known[-1]
        return float(self.ends[at]), float(numpy.fmin(self.last[at], self.high[at]))

    def at(self, time: float) -> float:
        """The latest known value."""
        index = numpy.searchsorted(self.times[self.known], time, side="right") - 1
        return float(self.high[self.known[max(int(index), 0)]])

    def outlines(self, grain: float) -> list[tuple[Floats, Floats, Floats]]:
        """The corners of its steps between gaps: times, lows and highs. A point's extremes lie
        within a `grain` of time; after that its last value holds."""
        settled = numpy.minimum(self.times + grain, self.ends)
        settled = numpy.where(self.ends - settled < grain, self.ends, settled)
        holds = (settled < self.ends) & numpy.isfinite(self.last)
        times = numpy.stack([self.times, settled, settled, self.ends], axis=1)
        lows, highs = (
            numpy.stack([edge, edge, *[numpy.where(holds, self.last, edge)] * 2], axis=1)
            for edge in (self.low, self.high)
        )
        pieces = numpy.split(self.known, numpy.flatnonzero(numpy.diff(self.known) > 1) + 1)
        return [
            (times[at].ravel(), lows[at].ravel(), highs[at].ravel()) for at in pieces if len(at)
        ]


def _corners(times: Floats, values: Floats) -> Floats:
    """Without those on a level line, which would only make the file larger."""
    needed = numpy.ones(len(values), bool)
    needed[1:-1] = (values[1:-1] != values[:-2]) | (values[1:-1] != values[2:])
    return numpy.column_stack([times[needed], values[needed]])


def _is_dense(line: Floats) -> bool:
    """Whether it goes up and down so often that a wide line would be a blot."""
    return bool(numpy.abs(numpy.diff(line[:, 1])).sum() > DENSE * numpy.abs(line[:, 1]).max())


def draw_lines(
    axes: Axes,
    curves: Sequence[Curve],
    grain: float,
    colour: str,
    *,
    width: float = 1.1,
    dashes: str = "-",
    filled: bool = False,
    layer: float = 3,
) -> None:
    """The line follows the maxima, so that no peak is lost, and a band reaches the minima."""
    outlines = [outline for curve in curves for outline in curve.outlines(grain)]
    lines = [_corners(times, highs) for times, _, highs in outlines]
    bands = [
        numpy.concatenate([line, _corners(times, lows)[::-1]])
        for line, (times, lows, highs) in zip(lines, outlines)
        if (lows < highs).any()
    ]
    areas = [numpy.vstack([line, (line[-1, 0], 0), (line[0, 0], 0)]) for line in lines if filled]
    # A crowd's bands lie on one another.
    for shapes, alpha in ((areas, 0.12), (bands, max(0.25 / len(curves), 0.02))):
        fill = PolyCollection(shapes, facecolors=colour, lw=0, alpha=alpha, zorder=layer - 1)
        if shapes:
            axes.add_collection(fill, autolim=False)
    widths = [min(width, DENSE_WIDTH) if _is_dense(line) else width for line in lines]
    strokes = LineCollection(lines, colors=colour, lw=widths, linestyles=dashes, zorder=layer)
    strokes.set_joinstyle("bevel")
    axes.add_collection(strokes, autolim=False)
    lonely = [
        (times[0], highs.max()) for times, _, highs in outlines if times[-1] - times[0] < grain
    ]
    if lonely:
        axes.plot(
            *zip(*lonely), ".", color=colour, markersize=3 * width, zorder=layer, clip_on=False
        )


def draw_dots(axes: Axes, curves: Sequence[Curve], colour: str) -> None:
    """For readings that do not hold, such as each kernel's occupancy."""
    times = [curve.times for curve in curves] + [c.times[c.low < c.high] for c in curves]
    values = [curve.high for curve in curves] + [c.low[c.low < c.high] for c in curves]
    places = numpy.concatenate(times), numpy.concatenate(values)
    axes.plot(*places, ".", color=colour, markersize=4.5, markeredgewidth=0, zorder=3.5)
