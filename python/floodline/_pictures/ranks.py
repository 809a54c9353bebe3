"""Each rank's memory, with the one that grew first and the moment when others followed."""

from __future__ import annotations

from matplotlib.figure import Figure

from . import marks, units
from .chart import Chart, Points, Trace
from .crowd import FOREMOST, add_crowd
from .labels import Label
from .style import Document, Style
from .verdict import titled_sheet

FIRST_HEIGHT, OTHER_HEIGHT = 300, 110
TITLES = {"host": "Memory by rank", "gpu": "GPU memory by rank"}


def _mark_suspects(chart: Chart, growth: Document, traces: dict[str, Trace]) -> None:
    for index, suspect in enumerate(growth["suspects"][:FOREMOST]):
        trace = traces.get(f"rank {suspect['rank']}")
        if trace is None:
            continue
        time, blamed = suspect["time_s"], index == 0 and not growth["remark"]
        words = f"{trace.name} grows at {units.figure(time, 'seconds')}"
        words = "suspect: " * blamed + words
        place = (time, trace.curves[0].at(time))
        chart.add_points(Points("o", trace.colour, 7 if blamed else 5, [place]))
        chart.labels.append(Label(words, *place, trace.colour, 8.5 if blamed else 7.5, blamed))


def _summary(growth: Document, told: bool) -> str:
    missing = growth["world_size"] - growth["ranks"]
    words = f"No rank was first: {growth['remark']}." if growth["remark"] else ""
    if growth["suspects"] and not growth["remark"] and not told:
        first = growth["suspects"][0]
        words = f"Rank {first['rank']} grew first"
        if growth["onset_s"] is not None and first["lead_s"]:
            words += f", {units.figure(first['lead_s'], 'seconds')} before the onset"
        words += f" ({first['confidence']} confidence)."
    return words + (f" Nothing is known of {missing:,} of the ranks." if missing > 0 else "")


def draw(documents: Document, style: Style) -> Figure:
    run, growth = documents["run"], documents["growth"]
    sheet = titled_sheet(run, style)
    told = any(finding["kind"] == "first_cause" for finding in run["findings"][:1])
    sheet.lines.insert(-1, _summary(growth, told))
    first = [f"rank {suspect['rank']}" for suspect in growth["suspects"]]
    for memory in sorted(TITLES, key=lambda memory: memory != growth["memory"]):
        crowd, leads = documents[memory], not sheet.panels
        grain = (run["to_s"] - run["from_s"]) / crowd["stretches"]
        chart = Chart(style, TITLES[memory], FIRST_HEIGHT if leads else OTHER_HEIGHT, grain)
        traces = add_crowd(chart, crowd, "ranks", first)
        if not chart.traces:
            continue
        if memory == growth["memory"]:
            _mark_suspects(chart, growth, traces)
        if growth["onset_s"] is not None:
            words = f"onset at {units.figure(growth['onset_s'], 'seconds')}: a second rank grows"
            chart.events.append((growth["onset_s"], words * leads, style.theme.text))
        marks.mark_events(chart, documents["marks"]["marks"], named=leads)
        if leads:
            curve, colour = max(
                ((curve, trace.colour) for trace in chart.traces for curve in trace.curves),
                key=lambda pair: (pair[0].peak()[1], -pair[0].peak()[0]),
            )
            marks.mark_peak(
                chart, curve, style.theme.muted if colour == style.theme.crowd else colour
            )
        sheet.add(chart)
    return sheet.finish()
