"""Figures with their units, and round places for ticks."""

from __future__ import annotations

import math

BINARY = [
    (1024.0**power, name) for power, name in enumerate(["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
]
DECIMAL = [(1.0, ""), (1e3, "k"), (1e6, "M"), (1e9, "G"), (1e12, "T")]
TIMES = [(1e-6, "µs"), (1e-3, "ms"), (1.0, "s"), (60.0, "m"), (3600.0, "h"), (86400.0, "d")]
SCALES = {
    "bytes": [(size, f" {name}") for size, name in BINARY],
    "bytes_per_s": [(size, f" {name}/s") for size, name in BINARY],
    "seconds": TIMES,
    "percent": [(1.0, "%")],
    "celsius": [(1.0, " °C")],
    "watts": [(1.0, " W")],
    "mhz": [(1.0, " MHz")],
}
TIME_STEPS = [
    *(step * 10.0**power for power in range(-9, 0) for step in (1, 2, 5)),
    *(step * unit for unit in (1, 60) for step in (1, 2, 5, 10, 15, 30)),
    *(hours * 3600 for hours in (1, 2, 3, 6, 12)),
]

Ticks = tuple[list[float], list[str]]


def _scale(unit: str, value: float) -> tuple[float, str]:
    scales = SCALES.get(unit, DECIMAL)
    return max((scale for scale in scales if scale[0] <= abs(value)), default=scales[0])


def figure(value: float, unit: str) -> str:
    if unit == "seconds" and abs(value) >= 60:
        return clock(value, 1 if abs(value) < 3600 else 60)
    size, suffix = _scale(unit, value)
    value /= size
    return f"{value:.0f}{suffix}" if 99.95 <= abs(value) < 1e6 else f"{value:.3g}{suffix}"


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 2.5, 5, 10, 20) if step * power >= least)


def _multiples(step: float, low: float, high: float) -> list[float]:
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [step * count for count in range(first, last + 1)]


def value_ticks(low: float, high: float, unit: str, most: int) -> Ticks:
    size, suffix = _scale(unit, max(-low, high) / 2)
    least = max((high - low) / size / most, 1 / size if unit.startswith("bytes") else 0)
    places = _multiples(_round_step(least), low / size, high / size)
    return [place * size for place in places], [
        f"{place:g}{suffix}" if place else "0" for place in places
    ]


def clock(seconds: float, step: float) -> str:
    """Such as 1h30m or 2.5s, as exact as the step is."""
    if step < 0.1 and abs(seconds) < 1:
        return f"{round(seconds * 1000, 6):g}ms" if seconds else "0"
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    rest, words = round(round(abs(seconds) / step) * step, decimals), []
    for size, letter in ((86400, "d"), (3600, "h"), (60, "m")):
        count, rest = divmod(rest, size)
        words += [f"{count:.0f}{letter}"] if count else []
    words += [f"{rest:.{decimals}f}s"] if rest else []
    return "-" * (seconds < 0) + "".join(words) if words else "0"


def time_ticks(low: float, high: float, most: int) -> Ticks:
    least = (high - low) / most
    step = next((step for step in TIME_STEPS if step >= least), 0)
    step = step or 86400 * math.ceil(_round_step(least / 86400))
    places = _multiples(step, low, high)
    return places, [clock(place, step) for place in places]
