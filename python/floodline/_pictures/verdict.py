"""The heading of one run's picture."""

from __future__ import annotations

from .sheet import Sheet
from .style import Document, Style


def sentence(words: str) -> str:
    first = words.partition(" ")[0].rstrip(":,")
    return words[:1].upper() + words[1:] if first.isalpha() and first != "gpufl" else words


def titled_sheet(run: Document, style: Style) -> Sheet:
    sheet = Sheet(style, sentence(run["verdict"]["headline"]), run["from_s"], run["to_s"])
    sheet.lines += [sentence(each["summary"]) for each in run["findings"][:1] if not each["minor"]]
    facts = [f"{fact['label']} {fact['text']}" for fact in run["facts"]]
    only = [f"Only {line['text']}" for line in run["verdict"]["lines"] if line["label"] == "only"]
    sheet.lines.append(" · ".join([*only, run["title"], *facts]))
    return sheet
