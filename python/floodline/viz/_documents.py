"""Gives a table's rows to the program, which pairs, joins and thins them."""

from __future__ import annotations

import ast
import json
import re
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._asking import ask, no_collecting, require
from ._events import STARTS, Event, is_time, own_time

if TYPE_CHECKING:
    from pandas import DataFrame, Series

LONGEST_PAUSE = 60 * 10**9  # between sessions; and ten times their length
_SCOPES = {"scope_begin", "scope_start", "scope_end", "scope_event", "nvtx_marker_event"}
_MOMENTS = ("ts_ns", "ts_start_ns", "ts_end_ns", "start_ns", "end_ns", "original_start_ns")
_FILE = "table"
_PIECE = 2000  # events that are made text at once


def _parsed(cell: str) -> Any:
    try:
        return ast.literal_eval(cell)
    except (SyntaxError, ValueError):
        return cell


def _is_filled(name: str, column: Series) -> Any:
    """fillna(0) gives each row every kind of time."""
    filled = column.notna() & (column != 0) if name in _MOMENTS[1:] else column.notna()
    return filled.to_numpy(bool)


def _restored(name: str, cells: Series) -> list[Any]:
    """Undoes what joining tables, to_datetime or a trip through CSV does to a column."""
    values: list[Any] = cells.tolist()
    if name in _MOMENTS and cells.dtype.kind in "Mm":
        return [value.value for value in values]
    if name in ("host", "devices"):
        return [_parsed(value) if type(value) is str else value for value in values]
    if float in set(map(type, values)):
        return [int(v) if type(v) is float and v.is_integer() else v for v in values]
    return values


def _events(table: DataFrame) -> list[Event]:
    """In order of time, without empty cells."""
    if not isinstance(table, require("pandas").DataFrame):
        raise TypeError(f"expected a DataFrame, as from read_df, not {type(table).__name__}")
    if len(table) and "type" not in table:
        raise ValueError("the table has no column 'type', which says what each row is")
    if table.index.name == "ts_ns" and "ts_ns" not in table:
        table = table.reset_index()
    events: list[Event] = [{} for _ in range(len(table))]
    for name, column in table.items():
        key = str(name)
        (rows,) = _is_filled(key, column).nonzero()
        for row, value in zip(rows.tolist(), _restored(key, column.iloc[rows])):
            events[row][key] = value
    for event in events:
        event["ts_ns"] = own_time(event)
    timed = [event for event in events if event["ts_ns"] is not None and "type" in event]
    if events and not timed:
        raise ValueError("no row has a time: keep the column 'ts_ns', as integers")
    if len(timed) < len(events):
        warnings.warn(f"left out {len(events) - len(timed)} rows without a time", stacklevel=5)
    return sorted(timed, key=lambda event: event["ts_ns"])


def _sessions(events: list[Event]) -> list[list[Event]]:
    sessions: dict[object, list[Event]] = {}
    for event in events:
        sessions.setdefault(str(event.get("session_id", event.get("pid"))), []).append(event)
    return list(sessions.values())


def _end(session: list[Event]) -> int:
    return max(max(e["ts_ns"], e["end_ns"] if is_time(e.get("end_ns")) else 0) for e in session)


def _close_pauses(sessions: list[list[Event]]) -> bool:
    """Sessions of different days, or clocks, would each be a hairline. True if any was moved."""
    if len(sessions) == 1:
        return False
    ends = list(map(_end, sessions))
    length = sum(end - session[0]["ts_ns"] for session, end in zip(sessions, ends))
    shift, latest = 0, ends[0]
    for session, end in zip(sessions, ends):
        pause = session[0]["ts_ns"] - latest
        shift += pause - length // 50 - 1 if pause > max(LONGEST_PAUSE, 10 * length) else 0
        latest = max(latest, end)
        for event in session if shift else []:
            event.update({key: event[key] - shift for key in _MOMENTS if is_time(event.get(key))})
    return shift > 0


def _whole_scopes(session: list[Event]) -> list[Event]:
    """A log without scopes has one, named after its app."""
    if "recording" in session[0] or any(str(event["type"]) in _SCOPES for event in session):
        return []
    starts = [event for event in session if event["type"] in STARTS][:1]
    ends = [event for event in session if starts and event["type"] == "shutdown"][-1:]
    return [
        event | {"type": kind, "name": starts[0].get("app")}
        for kind, event in zip(("scope_begin", "scope_end"), starts + ends)
    ]


def _last_readings(sessions: list[list[Event]]) -> list[Event]:
    """Empty ones, so that a session's last values do not hold into the next session."""
    readings, latest = [], 0
    for session, following in zip(sessions, sessions[1:]):
        latest = max(latest, _end(session))
        if latest >= following[0]["ts_ns"]:
            continue
        lists = [e["devices"] for e in session if isinstance(e.get("devices"), list)]
        gpus = {str(gpu.get("id")) for each in lists for gpu in each if isinstance(gpu, dict)}
        gpus |= {str(e.get("device_id")) for e in session if e["type"] == "device_metric_sample"}
        reading: Event = {
            key: session[0][key] for key in ("session_id", "pid") if key in session[0]
        }
        reading |= {"type": "system_sample", "ts_ns": latest + 1, "host": {"cpu_pct": None}}
        readings.append(reading | {"devices": [{"id": gpu} for gpu in gpus if gpu.isdigit()]})
    return readings


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _write(path: Path, events: list[Event]) -> None:
    encoder = json.JSONEncoder(
        skipkeys=True, check_circular=False, separators=(",", ":"), default=_plain
    )
    with path.open("w") as file:
        for at in range(0, len(events), _PIECE):
            file.write(("," if at else "[") + encoder.encode(events[at : at + _PIECE])[1:-1])
        file.write("]")


def describe(tables: Sequence[DataFrame], *flags: str) -> dict[str, Any] | None:
    """None if a table has no rows."""
    with tempfile.TemporaryDirectory(prefix="floodline-") as folder, no_collecting():
        names, moved = [f"{_FILE}{number or ''}" for number in range(len(tables))], False
        for name, table in zip(names, tables):
            events = _events(table)
            if not events:
                return None
            sessions = _sessions(events)
            moved |= _close_pauses(sessions)
            events += [edge for session in sessions for edge in _whole_scopes(session)]
            events += _last_readings(sessions)
            _write(Path(folder, name), events)
        output, notes = ask("viz-documents", *flags, "--", *names, folder=folder)
        documents: dict[str, Any] = json.loads(output)
    for note in notes:
        plain = re.sub(rf"^{_FILE}\d*(, line \d+)?: ", "", note)
        warnings.warn(plain.replace("these files", "these rows"), stacklevel=4)
    return documents | {"pauses_closed": moved}
