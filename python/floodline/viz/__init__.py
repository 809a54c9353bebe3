"""gpufl's viewer, for its logs and for floodline's recordings: docs/viz.md."""

# Every job that imports floodline imports this, so the parts load only when they are used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .reader import read_df, read_events
    from .timeline import (
        plot_combined_timeline,
        plot_host_timeline,
        plot_kernel_timeline,
        plot_memory_timeline,
        plot_scope_timeline,
        plot_utilization_timeline,
    )
    from .visualizer import compare, get_data, init, show

__all__ = [
    "compare",
    "get_data",
    "init",
    "plot_combined_timeline",
    "plot_host_timeline",
    "plot_kernel_timeline",
    "plot_memory_timeline",
    "plot_scope_timeline",
    "plot_utilization_timeline",
    "read_df",
    "read_events",
    "show",
]


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name in ("reader", "timeline", "visualizer"):
        return import_module(f".{name}", __name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    part = {"read": "reader", "plot": "timeline"}.get(name[:4], "visualizer")
    return getattr(__getattr__(part), name)


def __dir__() -> "list[str]":
    return sorted({*globals(), *__all__})
