"""One run: memory, GPUs, hosts, counters, scopes and kernels, under its verdict."""

from __future__ import annotations

from matplotlib.figure import Figure

from . import marks
from .chart import Chart, Trace
from .crowd import add_crowd
from .curves import Curve
from .lanes import Lanes
from .sheet import Sheet
from .style import Document, Style
from .verdict import titled_sheet

FIRST_HEIGHT, MEMORY_HEIGHT, USUAL_HEIGHT, LEAST_TOTAL = 150, 90, 54, 300
MOST_MOMENTS = 30
GPU_TITLES = {
    "busy": "Utilisation",
    "temperature": "Temperature",
    "power": "Power",
    "clock": "Core clock",
    "pcie_received": "PCIe, to the GPU",
    "pcie_sent": "PCIe, from the GPU",
    "pcie": "PCIe, both ways",
}


def _chart(info: Document, curves: dict[str, Curve], style: Style, grain: float) -> Chart:
    title = info["title"]
    if info["kind"].startswith(("gpu", "pcie")) and info["section"] != "All GPUs":
        title = f"{info['section'].split(' · ')[0]} · {title.replace('GPU memory', 'Memory')}"
    tall = info["kind"] in ("memory", "gpu_memory")
    chart = Chart(style, title, MEMORY_HEIGHT if tall else USUAL_HEIGHT, grain)
    drawn = [series for series in info["series"] if series["id"] in curves]
    if len({series["unit"] for series in drawn}) == 1:
        drawn.sort(key=lambda s: (s["role"] == "band", -1 if s["rank"] is None else s["rank"]))
    for index, series in zip(style.theme.slots(drawn), drawn):
        role = series["role"]
        trace = Trace(
            series["label"], series["unit"], [curves[series["id"]]], style.theme.colour(index)
        )
        trace.name *= series["label"] != info["title"]
        trace.dashes = style.theme.dashes(index)
        trace.role = "area" if role == "total" else role
        trace.width = 1.7 if series["suspect"] and role in ("rank", "process") else 1.0
        if role == "band":
            trace.colour, trace.role, trace.dashes = style.theme.crowd, "crowd", "-"
        chart.add(trace)
    for limit in info["limits"]:
        chart.add_limit(limit["label"], limit["unit"], limit["value"])
    return chart


def _gpu_crowds(crowds: Document, style: Style, span: float) -> list[Chart]:
    charts = []
    for quantity, crowd in crowds.items():
        title = f"{len(crowd['members']):,} GPUs · {GPU_TITLES[quantity]}"
        charts.append(Chart(style, title, USUAL_HEIGHT, span / crowd["stretches"]))
        add_crowd(charts[-1], crowd, "GPUs", [])
    return charts


def _charts(documents: Document, style: Style) -> list[Chart]:
    """The first is the one that best shows how the run went."""
    run = documents["run"]
    span = run["to_s"] - run["from_s"]
    curves = {series["id"]: Curve(series) for series in documents["series"]}
    infos = [info for info in run["charts"] if not info["folded"]]
    wanted = [finding["chart"] for finding in run["findings"][:1]]
    memories = [info for info in infos if info["kind"] in ("memory", "gpu_memory")]
    lead = [info for info in memories if info["id"] in wanted] + memories
    infos.sort(key=lambda info: info not in lead[:1])
    charts = [_chart(info, curves, style, span / documents["stretches"]) for info in infos]
    hosts = next((at for at, info in enumerate(infos) if info["section"] == "Host"), len(infos))
    charts[hosts:hosts] = _gpu_crowds(documents["gpus"], style, span)
    return [chart for chart in charts if chart.traces]


def _mark(charts: list[Chart], documents: Document) -> None:
    first = charts[0]
    first.height = max(FIRST_HEIGHT, LEAST_TOTAL - sum(chart.height for chart in charts[1:]))
    trace = max(first.traces, key=lambda t: (t.unit == first.units[0], t.curves[0].peak()[1]))
    marks.mark_peak(first, trace.curves[0], trace.colour)
    marks.mark_texts(first, trace.curves[0], first.theme.muted, documents)
    for chart in charts:
        marks.mark_events(chart, documents["marks"]["marks"], named=chart is first)


def add_lanes(sheet: Sheet, document: Document, some_ranks: bool) -> None:
    outermost = {s["begin_s"] for s in document["spans"] if s["kind"] == "scope" and not s["depth"]}
    for panel in sheet.panels:
        panel.moments = sorted(outermost) if len(outermost) <= MOST_MOMENTS else []
    for title, on_gpu in (("Scopes", False), ("Kernels and copies", True)):
        lanes = [lane for lane in document["lanes"] if (lane["kind"] == "gpu") == on_gpu]
        if lanes:
            sheet.add(
                Lanes(sheet.style, title + " of some ranks" * some_ranks, lanes, document["spans"])
            )


def draw(documents: Document, style: Style) -> Figure:
    sheet = titled_sheet(documents["run"], style)
    charts = _charts(documents, style)
    if charts:
        _mark(charts, documents)
    for chart in charts:
        sheet.add(chart)
    add_lanes(sheet, documents["spans"], documents["some_ranks"])
    return sheet.finish()
