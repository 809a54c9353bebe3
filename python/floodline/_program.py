"""Finds the native program."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

MISSING = "the program is missing from this installation; reinstall the package"


def _candidates() -> Iterator[Path]:
    above = Path(__file__).resolve().parent.parent
    # `pip install --target` moves the program here, and leaves its record behind.
    yield above / "bin" / "floodline"
    if above.parts[-3:] == ("lib", "floodline", "python"):
        yield above.parents[2] / "bin" / "floodline"
    if above.name == "python":  # of a build tree
        yield above.parent / "floodline"
    for distribution in distributions(name="floodline"):
        for file in distribution.files or []:
            if file.parts[-2:] == ("bin", "floodline"):
                yield Path(file.locate())


def find_program() -> Path | None:
    """The program that was installed with this package, not whichever is first on PATH."""
    return next((path for path in _candidates() if path.is_file()), None)
