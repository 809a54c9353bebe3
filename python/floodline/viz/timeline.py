"""Figures of a table's rows. Each belongs to pyplot, so plt.show() and notebooks show it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._asking import require
from ._documents import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


def _plot(
    df: DataFrame, title: str, kind: str, gpu_id: int | str | None = None, *flags: str
) -> Figure:
    require("matplotlib")
    from .._pictures import screen, viewer

    documents, gpu = describe([df], *flags), None if gpu_id is None else int(gpu_id)
    return screen.new_figure(lambda style: viewer.draw(documents, style, kind, gpu), title)


def plot_combined_timeline(df: DataFrame, title: str = "GPUFL Timeline") -> Figure:
    """GPUs, PCIe, the host, scopes and kernels. Point at a kernel for its name and occupancy."""
    return _plot(df, title, "combined")


def plot_kernel_timeline(df: DataFrame, title: str = "Kernels") -> Figure:
    """The combined timeline, under another title."""
    return _plot(df, title, "combined")


def plot_scope_timeline(df: DataFrame, title: str = "Scopes") -> Figure:
    """The combined timeline, under another title."""
    return _plot(df, title, "combined")


def plot_host_timeline(df: DataFrame, title: str = "Host") -> Figure:
    """The combined timeline, under another title."""
    return _plot(df, title, "combined")


def plot_memory_timeline(
    df: DataFrame, gpu_id: int | str | None = None, title: str = "Memory"
) -> Figure:
    """The memory of one GPU or of all, of the job and of the host, above the scopes."""
    return _plot(df, title, "memory", gpu_id)


def plot_utilization_timeline(
    df: DataFrame, gpu_id: int | str | None = None, title: str = "Utilisation"
) -> Figure:
    """How busy one GPU or all were, and the host, above the scopes and kernels."""
    return _plot(df, title, "utilisation", gpu_id)
