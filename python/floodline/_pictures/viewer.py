"""The figures of floodline.viz: few enough panels for a screen, and no verdict."""

from __future__ import annotations

from dataclasses import dataclass

from matplotlib.figure import Figure

from . import marks, units
from .chart import Chart, Trace
from .crowd import add_crowd
from .curves import Curve
from .hover import Hover
from .lanes import Lanes
from .sheet import Sheet
from .style import Document, Style
from .timeline import add_lanes

APART = 2  # more GPUs or hosts share a panel for each quantity
LEAST_HEIGHT, TOTAL_HEIGHT = 44, 330
MOST_KERNEL_LINES = 60


@dataclass(frozen=True)
class Quantity:
    label: str
    colour: int
    role: str = "line"


QUANTITIES = {
    "memory": Quantity("memory", 0, "area"),
    "cpu": Quantity("cores used", 2),
    "rank.memory": Quantity("memory", 0),
    "host.memory": Quantity("memory", 0),
    "host.cpu": Quantity("CPU", 5),
    "host.ram": Quantity("RAM", 0, "area"),
    "gpu.busy": Quantity("utilisation", 2),
    "gpu.memory_busy": Quantity("memory bus", 3),
    "gpu.occupancy": Quantity("kernel occupancy", 1, "dots"),
    "gpu.used": Quantity("memory used", 0, "area"),
    "gpu.reserved": Quantity("reserved", 6),
    "gpu.allocated": Quantity("allocated", 5),
    "gpu.traced": Quantity("traced allocations", 7),
    "gpu.temperature": Quantity("temperature", 5),
    "gpu.clock": Quantity("SM clock", 6),
    "gpu.pcie_received": Quantity("RX, to the GPU", 0),
    "gpu.pcie_sent": Quantity("TX, from the GPU", 4),
    "gpu.pcie": Quantity("RX and TX", 2),
}


@dataclass(frozen=True)
class Plan:
    """A panel, or with `each` one for each GPU."""

    title: str
    quantities: tuple[str, ...]
    weight: float = 1
    each: bool = False
    limit: str = ""  # the kind or id of the chart that has it


PARTS = ("host.memory", "rank.memory")  # of the job's, which says as much as one alone
USE = ("gpu.busy", "gpu.memory_busy", "gpu.occupancy")
HELD = ("gpu.used", "gpu.reserved", "gpu.allocated", "gpu.traced")
PLANS = {
    "combined": [
        Plan("GPU", USE + HELD, 2, each=True),
        Plan("GPU temperature and clock", ("gpu.temperature", "gpu.clock")),
        Plan("PCIe", ("gpu.pcie_received", "gpu.pcie_sent", "gpu.pcie")),
        Plan("Job", ("memory", "cpu"), 1.5, limit="memory"),
        Plan("Job by host", ("host.memory",), 1.5, limit="memory.hosts"),
        Plan("Host", ("host.cpu", "host.ram")),
    ],
    "memory": [
        Plan("GPU", HELD, 2, each=True, limit="gpu_memory"),
        Plan("Job", ("memory",), 2, limit="memory"),
        Plan("Job by host", ("host.memory",), 2, limit="memory.hosts"),
        Plan("Memory by rank", ("rank.memory",), 2),
        Plan("Host", ("host.ram",), limit="host_ram"),
    ],
    "utilisation": [
        Plan("GPU", USE, 2, each=True),
        Plan("Job", ("cpu",)),
        Plan("Host", ("host.cpu",)),
    ],
}


def _name_owners(crowds: Document) -> None:
    """Labels each series with whose it is. The GPUs of two logs may have one number."""
    names: dict[str, str] = {}
    for quantity, crowd in crowds.items():
        for member, series in zip(crowd["members"], crowd["series"]):
            owner = series["id"].rpartition(".")[0]
            name = (member["host"] or "host") if quantity.startswith("host.") else member["label"]
            if owner not in names:
                namesakes = sum(known.partition(" (")[0] == name for known in names.values())
                names[owner] = f"{name} ({namesakes + 1})" if namesakes else name
            member["label"] = names[owner]


def _is_on(subject: Document, gpu: int | None) -> bool:
    return gpu is None or subject["gpu"] in (gpu, None)


def _only_gpu(crowd: Document, gpu: int | None) -> Document:
    kept = [at for at, one in enumerate(crowd["members"]) if _is_on(one, gpu)]
    return crowd | {key: [crowd[key][at] for at in kept] for key in ("members", "series")}


class _Charts:
    def __init__(self, documents: Document, style: Style, gpu: int | None) -> None:
        self.run, self.style = documents["run"], style
        _name_owners(documents["quantities"])
        self.crowds = {id: _only_gpu(crowd, gpu) for id, crowd in documents["quantities"].items()}
        gpus = {one["gpu"] for each in documents["quantities"].values() for one in each["members"]}
        if gpu is not None and gpu not in gpus and gpus - {None}:
            known = ", ".join(map(str, sorted(gpus - {None})))
            raise ValueError(f"these rows have nothing of GPU {gpu}, only of {known}")

    def _new(self, plan: Plan, title: str, quantity: str) -> Chart:
        span = self.run["to_s"] - self.run["from_s"]
        return Chart(self.style, title, plan.weight, span / self.crowds[quantity]["stretches"])

    def _crowd(self, plan: Plan, quantity: str) -> Chart:
        noun = {"gpu": "GPUs", "host": "hosts", "rank": "ranks"}[quantity.partition(".")[0]]
        label, crowd = QUANTITIES[quantity].label, self.crowds[quantity]
        title = f"{plan.title.split()[0]} · {label}" if len(plan.quantities) > 1 else plan.title
        chart = self._new(plan, title, quantity)
        add_crowd(chart, crowd, noun, [])
        for trace in chart.traces if QUANTITIES[quantity].role == "dots" else []:
            trace.role = "dots"
        return chart

    def _joint(self, plan: Plan, owners: list[str]) -> Chart:
        chart = self._new(plan, owners[0] if plan.each else plan.title, plan.quantities[0])
        for quantity in plan.quantities:
            look, crowd = QUANTITIES[quantity], self.crowds[quantity]
            for member, series in zip(crowd["members"], crowd["series"]):
                curve, name = Curve(series), look.label
                if member["label"] not in owners or not curve:
                    continue
                colour = chart.theme.colour(look.colour)
                if len(owners) > 1:
                    name, colour = (
                        f"{member['label']} {name}",
                        chart.theme.colour(len(chart.traces)),
                    )
                elif look.role == "area" and chart.units[:1] == ["percent"]:  # behind the lines
                    name += f", peak {units.figure(curve.peak()[1], 'bytes')}"
                    colour = chart.theme.crowd
                chart.add(Trace(name, member["unit"], [curve], colour, look.role))
        return chart

    def _mark(self, chart: Chart, plan: Plan) -> None:
        """The peak of memory, and its limit."""
        infos = [info for info in self.run["charts"] if plan.limit in (info["kind"], info["id"])]
        own = [info for info in infos if info["section"].split(" · ")[0] == chart.title]
        for limit in (own or infos or [{"limits": []}])[0]["limits"]:
            chart.add_limit(limit["label"], limit["unit"], limit["value"])
        if plan.limit and chart.units[0] == "bytes":
            peaks = [(c, t) for t in chart.traces if t.unit == "bytes" for c in t.curves]
            curve, trace = max(peaks, key=lambda each: each[0].peak()[1])
            marks.mark_peak(chart, curve, trace.colour)

    def of(self, plan: Plan) -> list[Chart]:
        ids = [id for id in plan.quantities if self.crowds[id]["members"]]
        owners = list({one["label"]: None for id in ids for one in self.crowds[id]["members"]})
        parts = plan.quantities[0] in PARTS
        if parts and len(owners) < 2:
            return []
        if parts or len(owners) > APART:
            charts = [self._crowd(plan, id) for id in ids]
        else:
            groups = [[owner] for owner in owners] if plan.each else [owners] * bool(owners)
            charts = [self._joint(plan, group) for group in groups]
        charts = [chart for chart in charts if chart.traces]
        for chart in charts:
            self._mark(chart, plan)
        return charts


def draw(documents: Document | None, style: Style, kind: str, gpu: int | None) -> Figure:
    """Without documents, the figure says that it is empty."""
    if documents is None:
        return Sheet(style, "", 0, 1).finish()
    run, spans = documents["run"], documents["spans"]
    sheet = Sheet(style, "", run["from_s"], run["to_s"])
    sheet.lines += ["Long pauses between sessions are left out."] * documents["pauses_closed"]
    maker = _Charts(documents, style, gpu)
    charts = [chart for plan in PLANS[kind] for chart in maker.of(plan)]
    weights = max(sum(chart.height for chart in charts), 2)
    for chart in charts:
        chart.height = max(LEAST_HEIGHT, TOTAL_HEIGHT * chart.height / weights)
        sheet.add(chart)
    lanes = [
        lane
        for lane in spans["lanes"]
        if lane["kind"] != "gpu" or (kind != "memory" and _is_on(lane, gpu))
    ]
    add_lanes(sheet, spans | {"lanes": lanes}, documents["some_ranks"])
    figure = sheet.finish()
    panels = dict(zip((axes for axes in figure.axes if axes.get_zorder() == 0), sheet.panels))
    if kind != "memory":
        others = [lane["id"] for lane in spans["lanes"] if lane not in lanes]
        hover = Hover(documents, style.theme, panels, others)
        figure.canvas.mpl_connect("motion_notify_event", hover)
        figure.canvas.mpl_connect("figure_leave_event", hover)
        for axes, panel in panels.items():
            if len(hover.begins) <= MOST_KERNEL_LINES and not isinstance(panel, Lanes):
                panel.rule(axes, hover.begins.tolist(), style.theme.fills[1], "-", 1)
    return figure
