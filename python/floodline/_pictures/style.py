"""What a user may choose about a picture, and its colours."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Document = dict[str, Any]


@dataclass(frozen=True)
class Theme:
    """The web page's colours. Those of series follow Okabe and Ito's, for colour-blind readers."""

    paper: str
    border: str
    grid: str
    text: str
    muted: str
    crowd: str
    danger: str
    series: list[str]
    fills: list[str]

    def colour(self, index: int) -> str:
        return self.series[index % len(self.series)]

    def slots(self, series: Sequence[Document]) -> list[int]:
        """An index for each. Among several ranks, each has the same in every panel and the page."""
        by_rank = len({one.get("rank") for one in series} - {None}) > 1
        own: dict[int, int] = {}
        for at, one in enumerate(series):
            ranked = by_rank and one.get("rank") is not None
            slot = (one["rank"] + 1) % len(self.series) if ranked else 0
            if (ranked or one.get("role") == "total") and slot not in own.values():
                own[at] = slot
        free = (slot for slot in itertools.count() if slot not in own.values())
        return [own[at] if at in own else next(free) for at in range(len(series))]

    def ink(self, colour: str) -> str:
        """A little nearer to the colour of text, so that small letters in it can be read."""
        pairs = zip(bytes.fromhex(colour[1:]), bytes.fromhex(self.text[1:]))
        return "#" + bytes((4 * own + plain) // 5 for own, plain in pairs).hex()

    def dashes(self, index: int) -> str:
        """Tells apart the series that share a colour."""
        return ("-", "--", ":", "-.")[index // len(self.series) % 4]


LIGHT = Theme(
    paper="#ffffff",
    border="#c3cad4",
    grid="#e9edf2",
    text="#1a2230",
    muted="#5a6678",
    crowd="#a9b3c1",
    danger="#c2381c",
    series=["#0072b2", "#e08e00", "#009e73", "#c4639a", "#45a8e0", "#d55e00", "#5b48b0", "#8a8420"],
    fills=["#9cc6e8", "#f5cd87", "#93d6bf", "#e8b6d2", "#c2b9ea", "#f2b08a", "#e0dc94"],
)
DARK = Theme(
    paper="#161b23",
    border="#3d4858",
    grid="#252e3a",
    text="#e3e8ef",
    muted="#98a4b5",
    crowd="#566274",
    danger="#ff8468",
    series=["#4a9fe8", "#f0a92e", "#2fc296", "#e08fbd", "#9ad8f7", "#f07a3a", "#a090f0", "#e0d84e"],
    fills=["#2a5f8f", "#86601a", "#1c6e57", "#86476b", "#574a9c", "#954a22", "#68651f"],
)


@dataclass(frozen=True)
class Style:
    title: str | None = None  # in place of the verdict
    dark: bool = False
    width: int = 1800  # pixels
    height: int | None = None  # or as high as its panels need
    dpi: float | None = None  # for a screen: the same sheet in more or fewer pixels
    legend: str = "above"  # or "none", or one of matplotlib's places inside a panel
    marks: Sequence[str] = ("peaks", "endings", "events", "output", "stacks")
    rotate_text: float = 0  # degrees; these three are for the labels of output and stacks
    trim_text: int = 40  # characters
    move_text: Sequence[float] = (0, 0)  # points

    @property
    def theme(self) -> Theme:
        return DARK if self.dark else LIGHT
