"""Several runs, each from its own time zero."""

from __future__ import annotations

from matplotlib.figure import Figure

from . import marks
from .chart import Chart, Trace
from .curves import Curve
from .sheet import Sheet
from .style import Document, Style
from .verdict import sentence

HEIGHT = 340
STRETCHES = 1000  # FL_PICTURE_STRETCHES
MOST_NAMED, MOST_MARKED = 16, 8
FOREMOST = 5  # of more than are named, the highest


def _add_limits(chart: Chart, groups: list[Document]) -> None:
    owners: dict[float, list[str]] = {}
    for group in groups:
        for limit in {run["limit"] for run in group["runs"]} - {None}:
            owners.setdefault(limit, []).append(group["label"])
    for value, names in sorted(owners.items())[:MOST_MARKED]:
        whose = "" if len(names) == len(groups) else f" of {', '.join(names)}:"
        chart.add_limit(f"limit{whose}", chart.units[0], value)


def _mark(chart: Chart, marked: list[tuple[Document, Curve, str]]) -> None:
    for _, curve, colour in marked:
        marks.mark_peak(chart, curve, colour)
    for run, curve, colour in marked:
        if run["documents"]:
            marks.mark_ending(chart, curve, colour, run["ending"], run["failed"])
            marks.mark_texts(chart, curve, colour, run["documents"], run["zero_s"])


def draw(comparison: Document, style: Style) -> Figure:
    metric, theme = comparison["metric"], style.theme
    groups = [group for group in comparison["groups"] if group["metric_peak"] is not None]
    end = max((run["series"][0]["end_s"] for group in groups for run in group["runs"]), default=0)
    sheet = Sheet(style, sentence(comparison["headline"]), 0, end)
    sheet.time_title = "Time since each one's start"
    runs = [(group["label"], run) for group in comparison["groups"] for run in group["runs"]]
    if len(runs) <= MOST_MARKED:
        sheet.lines = [f"{label}: {run['verdict']}" for label, run in runs if run["verdict"]]
    if not groups:
        return sheet.finish()
    title = metric["title"] + " (the highest where a run has several)" * metric["joined"]
    chart = Chart(style, title, HEIGHT, end / STRETCHES)
    highest = sorted(groups, key=lambda group: -group["metric_peak"])
    named = groups if len(groups) <= MOST_NAMED else highest[:FOREMOST]
    marked = []
    for index, group in enumerate(named):
        curves = [Curve(run["series"][0]) for run in group["runs"]]
        role, colour = "dots" if metric["dots"] else "line", theme.colour(index)
        chart.add(
            Trace(group["label"], metric["unit"], curves, colour, role, 1.3, theme.dashes(index))
        )
        marked += [(run, curve, colour) for run, curve in zip(group["runs"], curves) if curve]
    rest = [Curve(run["series"][0]) for group in highest[len(named) :] for run in group["runs"]]
    role = "dots" if metric["dots"] else "crowd"
    chart.add(Trace(f"{len(groups) - len(named)} others", metric["unit"], rest, theme.crowd, role))
    _add_limits(chart, groups)
    if len(marked) > MOST_MARKED or rest:
        marked = [max(marked, key=lambda each: each[1].peak()[1])]
    _mark(chart, marked)
    sheet.add(chart)
    return sheet.finish()
