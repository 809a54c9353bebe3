"""Logs and recordings as gpufl's events."""

from __future__ import annotations

import contextlib
import io
import json
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Union

from .._load import Path, _check, _expand, _flags, _several
from ._asking import ask, no_collecting, require
from ._events import Event, flatten, own_time

if TYPE_CHECKING:
    from pandas import DataFrame

Paths = Union[Path, Iterable[Path]]
_BROKEN = "lines that are not JSON objects"  # which gpufl skips silently
_PIECE = 1 << 20
_SELECTION = ("run", "last", "from_", "to", "rank", "host", "filter")


def _parse(lines: bytes) -> list[Event]:
    """In pieces, as the text would otherwise be held four times over."""
    events: list[Event] = []
    stream = io.BytesIO(lines)
    while piece := stream.readlines(_PIECE):
        events += json.loads(b"[%s]" % b",".join(piece))
    return events


def _load(patterns: Paths, selection: Mapping[str, Any]) -> tuple[list[Event], list[str]]:
    """The events, and notes on what could not be read."""
    for name in selection.keys() - _SELECTION:
        raise TypeError(f"unknown argument {name!r}; there are {', '.join(_SELECTION)}")
    paths = [path for pattern in _several(patterns) for path in _expand(pattern)]
    if not paths:
        raise ValueError("the list of paths is empty")
    for path in paths:
        if not os.path.exists(path):
            raise FileNotFoundError(f"no file matches {path!r}")
    flags = _flags({name.rstrip("_"): value for name, value in selection.items()})
    lines, notes = ask("viz-events", *flags, "--", *map(_check, paths))
    with no_collecting():
        return flatten(_parse(lines)), notes


def _column(name: str, filled: list[int], values: list[Any], count: int) -> Any:
    """Whole numbers stay exact beside missing values."""
    pandas, numpy = require("pandas"), require("numpy")
    rows = numpy.array(filled, numpy.int64)
    if set(map(type, values)) - {type(None)} == {int}:
        numbers, missing = numpy.zeros(count, numpy.int64), numpy.ones(count, bool)
        cells = numpy.array(values, object)
        missing[rows] = nulls = numpy.equal(cells, None)
        with contextlib.suppress(OverflowError):
            numbers[rows] = numpy.where(nulls, 0, cells)
            # A plain column would turn into doubles if it were joined with a table that lacks it.
            plain = name == "ts_ns" or not (missing.any() or name.endswith("_ns"))
            return numbers if plain else pandas.arrays.IntegerArray(numbers, missing)
    return pandas.Series(values, rows, dtype=None if values else object).reindex(range(count))


def _cells(events: list[Event]) -> dict[str, tuple[list[int], list[Any]]]:
    """The rows and values of each column. Most of a table is empty, and rows have few shapes."""
    shapes: dict[tuple[str, ...], list[int]] = {}
    for row, event in enumerate(events):
        shapes.setdefault(tuple(event), []).append(row)
    columns: dict[str, tuple[list[int], list[Any]]] = {"type": ([], []), "ts_ns": ([], [])}
    for names, rows in shapes.items():
        for name, values in zip(names, zip(*(events[row].values() for row in rows))):
            column = columns.setdefault(name, ([], []))
            column[0].extend(rows)
            column[1].extend(values)
    return columns


def _table(events: list[Event]) -> DataFrame:
    """Empties `events`, which take more room than their table."""
    times = list(map(own_time, events))
    time = next((time for time in times if time is not None), 0)
    for event, own in zip(events, times):
        event["ts_ns"] = time = time if own is None else own
    events.sort(key=lambda event: event["ts_ns"])
    with no_collecting():
        cells, count = _cells(events), len(events)
        events.clear()
        columns = {name: _column(name, *cells.pop(name), count) for name in list(cells)}
        return require("pandas").DataFrame(columns, copy=False)


def read_events(file_pattern: Paths, **selection: Any) -> list[Event]:
    """The events of a file, glob, folder or recording, or of a list of those. Broken lines are
    skipped. The keywords of floodline.load choose a part of a recording."""
    found = []
    for pattern in _several(file_pattern):
        if not os.path.exists(_expand(pattern)[0]):
            warnings.warn(f"no file matches {os.fsdecode(pattern)!r}", stacklevel=2)
        else:
            found.append(pattern)
    events, notes = _load(found, selection) if found else ([], [])
    for note in notes:
        if _BROKEN not in note:
            warnings.warn(note, stacklevel=2)
    return events


def read_df(file_pattern: Paths, **selection: Any) -> DataFrame:
    """The same events as a table, in the order of `ts_ns`."""
    require("pandas")
    return _table(read_events(file_pattern, **selection))
