"""A panel of one quantity, with a line for each rank or GPU."""

from __future__ import annotations

from .chart import Chart, Trace
from .curves import Curve
from .style import Document

TOLD_APART = 8
FOREMOST = 3  # of more than those, so many get a colour


def add_crowd(chart: Chart, crowd: Document, noun: str, first: list[str]) -> dict[str, Trace]:
    """Those in `first`, and other suspects, stand out. Returns those with a colour, by label."""
    members = [
        (member, curve)
        for member, curve in zip(crowd["members"], map(Curve, crowd["series"]))
        if curve
    ]
    if not members:
        return {}
    theme, unit = chart.theme, members[0][0]["unit"]
    first = first or [member["label"] for member, _ in members if member["suspect"]]
    first = first[:FOREMOST]
    few = len(members) <= TOLD_APART
    if not few and not first:
        peaks = sorted((curve.peak()[1], member["label"]) for member, curve in members)
        first = [peaks[-1][1]] if peaks[-1][0] > 1.1 * peaks[len(peaks) // 2][0] else []
    traces, rest = {}, []
    for index, (member, curve) in zip(theme.slots([member for member, _ in members]), members):
        label = member["label"]
        if few or label in first:
            colour = theme.colour(index if few else (5, 0, 2)[first.index(label)])
            width = 1.9 if label in first[:1] else 1.0
            traces[label] = Trace(label, unit, [curve], colour, width=width)
            chart.add(traces[label])
        else:
            rest.append(curve)
    name = f"{len(rest):,} {'other ' * bool(traces)}{noun}"
    chart.add(Trace(name, unit, rest, theme.crowd if traces else theme.colour(0), "crowd"))
    return traces
