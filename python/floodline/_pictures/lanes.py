"""A panel of the scopes of threads, or of the kernels and copies of streams, from `spans`."""

from __future__ import annotations

import functools
import re
from collections import Counter
from typing import Any

import numpy
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from . import text
from .panel import Panel
from .style import Document, Style

ROW = 11.5
LANE_GAP = 0.3  # of a row
MOST_ROWS, DEEPEST = 26, 6
MOST_LABELS = 50
THINNEST, LABELLED = 0.5, 28  # points


class Lanes(Panel):
    """Its boxes are one artist, however many they are."""

    holds_legend = False

    def __init__(self, style: Style, title: str, lanes: list[Document], spans: list[Document]):
        self.lanes: list[tuple[str, float, int]] = []  # the name, first row and rows of each
        tops: dict[str, float] = {}
        self.tops = tops
        self.rows = 0.0
        self.thinned: list[tuple[float, float, float]] = []  # the begin, length and row of each
        deepest = max(DEEPEST, MOST_ROWS // len(lanes))
        for lane in lanes:
            rows = min(max(lane["rows"], 1), deepest)
            if self.rows + rows <= MOST_ROWS + 1:
                tops[lane["id"]] = self.rows
                self.lanes.append((_lane_name(lane), self.rows, rows))
                self.thinned += [
                    (part["from_s"], part["to_s"] - part["from_s"], self.rows + row)
                    for part in lane["totals_only"]
                    for row in range(rows)
                ]
                self.rows += rows + LANE_GAP
        if len(tops) < len(lanes):
            title += f" (the first {len(tops)} of {len(lanes)} lanes)"
        if any(lane["rows"] > deepest for lane in lanes):
            title += f", {deepest} deep"
        super().__init__(style, title, self.rows * ROW)
        self.boxes = [
            (span, tops[span["lane"]] + span["depth"])
            for span in spans
            if span["lane"] in tops and span["depth"] < deepest
        ]
        self.colours = self._choose_colours()

    def lane_at(self, row: float) -> str:
        """Its id."""
        return [lane for lane, top in self.tops.items() if top <= max(row, 0)][-1]

    def _choose_colours(self) -> dict[str, str]:
        """The names that took longest get one each. Copies are never lost among the rest."""
        times: Counter[str] = Counter()
        for span, _ in self.boxes:
            times[_key_of(span)] += span.get("busy_s") or span["duration_s"]
        moves = {"copies": self.theme.colour(5), "memsets": self.theme.colour(6)}
        moves = {name: colour for name, colour in moves.items() if name in times}
        names = [name for name, _ in times.most_common() if name not in moves]
        colours = dict(zip(names, self.theme.fills[: 5 if moves else None])) | moves
        for name, colour in colours.items():
            self.add_entry(Patch(facecolor=colour), text.fit(name, 160, text.SMALL))
        if len(times) > len(colours):
            self.add_entry(Patch(facecolor=self.theme.border), f"{len(times) - len(colours)} more")
        if self.thinned:
            self.add_entry(Patch(**self._hatching()), "kept only as totals")
        return colours

    def _hatching(self) -> dict[str, Any]:
        return {"hatch": "////", "facecolor": "none", "edgecolor": self.theme.border, "lw": 0}

    def _names(self, sheet_width: float) -> list[str]:
        return [text.fit(name, sheet_width / 7, text.SMALL) for name, _, _ in self.lanes]

    def margin(self, sheet_width: float) -> float:
        return 5 + max(text.width(name, text.SMALL) for name in self._names(sheet_width))

    def draw(self, axes: Axes, width: float, height: float) -> None:
        axes.set_ylim(self.rows - LANE_GAP / 2, -LANE_GAP / 2)
        size = min(text.SMALL, height / self.rows * 0.8)
        names = self._names(width / axes.get_position().width)
        middles = [top + rows / 2 for _, top, rows in self.lanes]
        axes.set_yticks(middles, names, **text.look(size, self.theme.muted))
        begin, end = axes.get_xlim()
        point = (end - begin) / width
        alike: dict[tuple[str, float], list[tuple[float, float, float]]] = {}
        roomy = []
        for span, row in self.boxes:
            left = max(span["begin_s"], begin)
            length = min(span["begin_s"] + span["duration_s"], end) - left
            colour = self.colours.get(_key_of(span), self.theme.border)
            alike.setdefault((colour, _strength(span)), []).append((left, length, row))
            if length > LABELLED * point:
                roomy.append((length, left, row, _caption(span)))
        # Those too thin to see are widened, and must not cover what took longer.
        looks = sorted(alike, key=lambda look: sum(length for _, length, _ in alike[look]))
        boxes = PathCollection([_outline(alike[look], point) for look in looks], lw=0, zorder=2)
        boxes.set_facecolor([to_rgba(*look) for look in looks])
        axes.add_collection(boxes, autolim=False)
        if self.thinned:
            axes.add_artist(PathPatch(_outline(self.thinned, point), zorder=1, **self._hatching()))
        look = text.look(size, self.theme.text)
        for length, left, row, words in sorted(roomy)[-MOST_LABELS:]:
            words = text.fit(words, length / point - 5, size)
            axes.text(left + 2.5 * point, row + 0.55, words, va="center", zorder=3, **look)


def _strength(span: Document) -> float:
    """A block of merged spans is paler where they fill little of it."""
    if span["count"] == 1 or not span["duration_s"]:
        return 1
    return min(0.4 + round(5 * float(span["busy_s"] / span["duration_s"])) / 5, 1)


def _outline(boxes: list[tuple[float, float, float]], point: float) -> Path:
    """One path for all, with a hairline between neighbours that are wide enough to spare it."""
    left, length, row = numpy.array(boxes).T
    right = left + numpy.maximum(length - 0.6 * point * (length > 3 * point), THINNEST * point)
    top, bottom = row + 0.05, row + 0.95
    corners = numpy.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    return Path.make_compound_path_from_polys(corners.transpose(2, 0, 1))


def _lane_name(lane: Document) -> str:
    owner = f"rank {lane['rank']}" if lane.get("rank") is not None else f"pid {lane.get('pid')}"
    return f"{owner} · {lane['label']}" if lane.get("pid") is not None else str(lane["label"])


def _key_of(span: Document) -> str:
    return {"copy": "copies", "memset": "memsets"}.get(span["kind"], _name_of(span))


def _name_of(span: Document) -> str:
    return _short_kernel(span["name"]) if span["kind"] == "kernel" else str(span["name"])


@functools.lru_cache(maxsize=4096)
def _short_kernel(name: str) -> str:
    """Without its namespaces, which would be all that fits."""
    return re.sub(r"^void |\(anonymous namespace\)::|\b\w+::", "", name)


def _caption(span: Document) -> str:
    if span["count"] > 1:
        return f"{span['count']:,}, mostly {_name_of(span)}"
    return _name_of(span) + " (never ended)" * bool(span.get("open"))
