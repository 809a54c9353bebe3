"""Loads one table, and shows parts of it."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._load import Time, _flags, _several
from ._asking import require
from ._documents import describe
from .reader import Paths, _load, _table
from .timeline import _plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame, Series

MOST_GROUPS = 256  # FL_MAX_GROUPS
_loaded: DataFrame | None = None


def init(log_pattern: Paths, **selection: Any) -> None:
    """Loads a file, glob, folder or recording, or a list of those. The keywords of floodline.load
    choose a part of a recording."""
    global _loaded
    require("pandas")
    _loaded = None
    events, notes = _load(log_pattern, selection)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    _loaded = _table(events)
    print(f"Loaded {len(_loaded)} events.")


def get_data() -> DataFrame:
    """The table that init() loaded. What you change in it shows in later figures."""
    if _loaded is None:
        raise RuntimeError("nothing is loaded: call viz.init(path) first")
    return _loaded


def _field(table: DataFrame, name: str, use: str) -> Series:
    if name not in table:
        known = sorted(map(str, table.columns))
        guess = "".join(f"; did you mean {n!r}?" for n in difflib.get_close_matches(name, known, 1))
        raise ValueError(f"no field {name!r} to {use}{guess or '.'} There are: {', '.join(known)}")
    return table[name]


def _texts(column: Series) -> Series:
    """gpufl writes an id as 7 in one event and as "7" in the next."""
    texts = column.dropna().astype(str)
    return texts.str.removesuffix(".0") if column.dtype.kind == "f" else texts


def _filtered(filters: Mapping[str, object]) -> DataFrame:
    table = get_data().reset_index(drop=True)
    for name, given in filters.items():
        column = _field(table, name, "filter by")
        wanted = [None] if given is None else _several(given)
        keep = column.isna() & (None in wanted)
        texts = [str(v).removesuffix(".0") if isinstance(v, float) else str(v) for v in wanted]
        keep[column.notna()] = _texts(column).isin(texts).to_numpy()
        table = table[keep]
    if table.empty:
        print("No data matching filters." if filters else "No events were loaded.")
    return table


def show(last: Time | None = None, **filters: object) -> Figure | None:
    """Shows the rows whose fields have these values, or one of a list. `last` is a time such as
    "500ms" or "1h30m", seconds or a timedelta. Returns None if no row matches."""
    require("matplotlib")
    from .._pictures import screen

    table = _filtered(filters)
    if table.empty:
        return None
    title = f"Timeline (last={last})" if last else "Full Timeline"
    return screen.show(_plot(table, title, "combined", None, *_flags({"last": last or None})))


def compare(group_by: str = "app", metric: str = "gpu", **filters: object) -> Figure | None:
    """Shows a line for each value of a field, each from its own time zero. `metric` is gpu, cpu,
    ram, or any other of `floodline compare`. Returns None if no row matches."""
    require("matplotlib")
    from .._pictures import overlay, screen

    _field(get_data(), group_by, "group by")
    table = _filtered(filters)
    if table.empty:
        return None
    values = _texts(table[group_by])
    groups = {label: table.loc[rows.index] for label, rows in values.groupby(values, sort=False)}
    if not 0 < len(groups) <= MOST_GROUPS:
        raise ValueError(
            f"{group_by!r} has {len(groups)} values in these rows, and needs 1 to {MOST_GROUPS}"
        )
    comparison = describe(list(groups.values()), f"--metric={metric}")
    assert comparison
    for label, group in zip(groups, comparison["groups"]):
        group["label"] = label or f"no {group_by}"
        # Some of a run's rows do not tell how it went.
        group["runs"] = [run | {"verdict": None, "documents": None} for run in group["runs"]]
    title = f"Comparison: {metric} by {group_by}"
    return screen.show(screen.new_figure(lambda style: overlay.draw(comparison, style), title))
