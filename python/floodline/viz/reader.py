"""Logs and recordings as gpufl's events."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import TYPE_CHECKING, Any, Union

from .._load import Path, _check, _expand, _flags, _several
from ._asking import ask, no_collecting, require
from ._events import Event, flatten, own_time

if TYPE_CHECKING:
    from pandas import DataFrame

Paths = Union[Path, Iterable[Path]]
_SELECTION = ("run", "last", "from_", "to", "rank", "host", "filter")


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
        return flatten(json.loads(b"[%s]" % lines.rstrip().replace(b"\n", b","))), notes


def _column(values: list[Any], name: str) -> Any:
    """Whole numbers stay exact beside missing values."""
    pandas, numpy = require("pandas"), require("numpy")
    if set(map(type, values)) - {type(None)} != {int}:
        return values
    cells = numpy.array(values, object)
    missing = numpy.equal(cells, None)
    try:
        numbers = numpy.where(missing, 0, cells).astype(numpy.int64)
    except OverflowError:
        return cells
    # A plain column would turn into doubles if it were joined with a table that lacks it.
    if name == "ts_ns" or not (missing.any() or name.endswith("_ns")):
        return numbers
    return pandas.arrays.IntegerArray(numbers, missing)


def _table(events: list[Event]) -> DataFrame:
    pandas = require("pandas")
    times = list(map(own_time, events))
    time = next((time for time in times if time is not None), 0)
    for event, own in zip(events, times):
        event["ts_ns"] = time = time if own is None else own
    events.sort(key=lambda event: event["ts_ns"])
    names = dict.fromkeys(name for keys in dict.fromkeys(map(tuple, events)) for name in keys)
    with no_collecting():
        return pandas.DataFrame(
            {
                name: _column(list(map(dict.get, events, repeat(name))), name)
                for name in {"type": None, **names, "ts_ns": None}
            }
        )


def read_events(file_pattern: Paths, **selection: Any) -> list[Event]:
    """The events of a file, glob, folder or recording, or of a list of those. Broken lines are
    skipped. The keywords of floodline.load choose a part of a recording."""
    found = []
    for pattern in _several(file_pattern):
        if not os.path.exists(_expand(pattern)[0]):
            warnings.warn(f"no file matches {os.fsdecode(pattern)!r}", stacklevel=2)
        else:
            found.append(pattern)
    return _load(found, selection)[0] if found else []


def read_df(file_pattern: Paths, **selection: Any) -> DataFrame:
    """The same events as a table, in the order of `ts_ns`."""
    require("pandas")
    return _table(read_events(file_pattern, **selection))
