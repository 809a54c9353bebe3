"""The source depends one way, in the order of the tables in docs/architecture.md."""

import re

from support import ROOT

SOURCE = ROOT / "src"


def test_a_folder_includes_only_those_above_it():
    page = (ROOT / "docs/architecture.md").read_text()
    order = re.findall(r"^\| `src/(\w+)`", page, re.MULTILINE)
    assert sorted(order) == sorted(folder.name for folder in SOURCE.iterdir())
    upward = []
    for file in SOURCE.rglob("*.[ch]"):
        name = file.relative_to(SOURCE)
        allowed = order[: order.index(name.parts[0]) + 1]
        for folder in re.findall(r'^#include "([^/"]+)/', file.read_text(), re.MULTILINE):
            if folder not in allowed:
                upward.append(f"{name} includes {folder}/")
    assert upward == []
