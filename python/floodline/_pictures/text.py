"""Makes a job's text safe to draw, and measures it. Sizes are points."""

from __future__ import annotations

import functools
import unicodedata
from typing import Any

from matplotlib import font_manager

FAMILY = "DejaVu Sans"  # it comes with matplotlib
FALLBACKS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Droid Sans Fallback")
LONGEST = 1000
SMALL, NORMAL, LARGE = 7.0, 8.5, 12.0
LINE_HEIGHT = 1.35


@functools.cache
def _families() -> list[str]:
    """One without a bold face would make matplotlib warn in a title."""
    bold = {font.name for font in font_manager.fontManager.ttflist if font.weight == 700}
    return [FAMILY, *[name for name in FALLBACKS if name in bold][:1]]


@functools.cache
def _font(family: str, bold: bool) -> Any:
    wanted = font_manager.FontProperties(family=[family], weight="bold" if bold else "normal")
    return font_manager.get_font(font_manager.findfont(wanted))


@functools.cache
def _advance(character: str, bold: bool) -> float | None:
    """As a share of the font's size; None if no font has the character."""
    for family in _families():
        font = _font(family, bold)
        if font.get_char_index(ord(character)):
            font.set_size(100, 72)
            return float(font.load_char(ord(character)).linearHoriAdvance) / 65536 / 100
    return None


def _shown(character: str) -> str:
    if character in " \t\n":
        return " "
    hidden = unicodedata.category(character)[0] in "CZ"
    if hidden or _advance(character, False) is None or _advance(character, True) is None:
        return character.encode("unicode_escape").decode()
    return character


def clean(text: str) -> str:
    """One line, with control characters and those that the fonts lack spelled out."""
    return "".join(map(_shown, text[:LONGEST]))


def width(text: str, size: float, bold: bool = False) -> float:
    """Of clean text, with a little to spare for hinting."""
    return 1.03 * size * sum(_advance(character, bold) or 0 for character in text)


def fit(text: str, room: float, size: float, bold: bool = False) -> str:
    """Cleans the text, and cuts it to the room."""
    text = clean(text)
    if width(text, size, bold) <= room:
        return text
    room -= width("…", size, bold)
    for count, character in enumerate(text):
        room -= width(character, size, bold)
        if room < 0:
            return text[:count].rstrip() + "…"
    return text


def wrap(text: str, room: float, size: float, most: int, bold: bool = False) -> list[str]:
    """Clean lines, of which the last is cut if there would be more than `most`."""
    lines = [""]
    for word in clean(text).split():
        joined = f"{lines[-1]} {word}".lstrip()
        if not lines[-1] or len(lines) == most or width(joined, size, bold) <= room:
            lines[-1] = joined
        else:
            lines.append(word)
    return [fit(line, room, size, bold) for line in lines if line]


def look(size: float, colour: str, bold: bool = False) -> dict[str, Any]:
    """Properties for any Text. With them a `$` is only a dollar."""
    return {
        "fontfamily": _families(),
        "fontsize": size,
        "fontweight": "bold" if bold else "normal",
        "color": colour,
        "parse_math": False,
        "usetex": False,
    }
