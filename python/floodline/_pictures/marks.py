"""Marks on a curve: its peak and ending, and what the job printed or was doing."""

from __future__ import annotations

import math
from dataclasses import replace

from . import text, units
from .chart import Chart, Points
from .curves import Curve
from .labels import Label
from .style import Document

GRAVE = ["oom_kill", "gpu_oom", "gpu_fault", "crash", "killed", "failed"]  # the gravest first
MOST_EVENTS = 12
ALL_LABELLED, SOME_LABELLED = 20, 6  # of more marks than the first, only so many get words


def mark_peak(chart: Chart, curve: Curve, colour: str) -> None:
    if "peaks" in chart.style.marks:
        time, value = curve.peak()
        chart.add_points(Points("v", colour, 4.5, [(time, value)]))
        words = f"peak {units.figure(value, chart.units[0])}"
        chart.labels.append(Label(words, time, value, colour, 7.5, bold=True))


def mark_ending(chart: Chart, curve: Curve, colour: str, words: str, failed: bool) -> None:
    if "endings" in chart.style.marks:
        time, value = curve.ending()
        chart.add_points(
            Points("X" if failed else "s", colour, 7 if failed else 3.5, [(time, value)])
        )
        if words != "ended":  # the mark says that much
            chart.labels.append(Label(words, time, value, colour, 7.5, bold=failed))


def _gravity(mark: Document) -> tuple[int, float]:
    return GRAVE.index(mark["kind"]) if mark["kind"] in GRAVE else len(GRAVE), mark["time_s"]


def mark_events(chart: Chart, marks: list[Document], named: bool = True) -> None:
    """Lines across the panel, the gravest first."""
    if "events" not in chart.style.marks:
        return
    told = set()
    for mark in sorted(marks, key=_gravity)[:MOST_EVENTS]:
        grave, words = mark["kind"] in GRAVE, ""
        if named and mark["kind"] not in told:
            words = f"rank {mark['rank']}: " * (mark["rank"] is not None) + mark["text"]
        told |= {mark["kind"]} - {"mark"}  # the job's own marks each say something else
        if grave or named:
            colour = chart.theme.danger if grave else chart.theme.muted
            chart.events.append((mark["time_s"], text.fit(words, 230, text.SMALL), colour))


def mark_texts(
    chart: Chart, curve: Curve, colour: str, documents: Document, zero: float = 0
) -> None:
    """MOOSE's marks: x where the job printed, and o where a stack was taken on purpose."""
    output = [(line["time_s"], line["text"]) for line in documents["output"]["stretches"]]
    stacks = [
        (sample["time_s"], documents["stacks"]["stacks"][sample["stack"]]["place"])
        for sample in documents["stacks"]["samples"]
        if sample["reason"] != "sample" and sample["stack"] is not None
    ]
    style = chart.style
    shift = (style.move_text[0], style.move_text[1])
    for kind, shape, found in (("stacks", "o", stacks), ("output", "x", output)):
        if kind not in style.marks:
            continue
        places = [(time - zero, curve.at(time - zero + chart.grain)) for time, _ in found]
        chart.add_points(Points(shape, colour, 3.8, places), kind)
        before = ""
        stride = 1 if len(found) <= ALL_LABELLED else math.ceil(len(found) / SOME_LABELLED)
        for (time, value), (_, words) in list(zip(places, found))[::stride]:
            words = (words or "").strip()
            words = words[: style.trim_text] + "…" * (len(words) > style.trim_text)
            if style.trim_text and words and words != before:
                label = Label(words, time, value, colour, 6.5, needed=False)
                chart.labels.append(replace(label, angle=style.rotate_text, shift=shift))
            before = words
