"""Makes each of a log's events stand by itself, so that any can be filtered out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

Event = dict[str, Any]

STARTS = ("init", "job_start")
_IN_EACH_CHANNEL = (*STARTS, "shutdown", "dictionary_update", "segment_start", "segment_end")
_ROW_TYPES = {"device_metric": "device_metric_sample", "host_metric": "host_metric_sample"}
_NAMED = {  # a column of numbers: its dictionary, and the key of the text
    "kernel_id": ("kernel_dict", "name"),
    "name_id": ("scope_name_dict", "name"),
    "function_id": ("function_dict", "function_name"),
    "metric_id": ("metric_dict", "metric_name"),
    "source_file_id": ("source_file_dict", "source_file"),
}
_TIMES = ("ts_end_ns", "ts_start_ns", "start_ns", "end_ns")


def is_time(value: object) -> bool:
    return type(value) is int and 0 <= value < 1 << 63


def own_time(event: Event) -> int | None:
    time: int | None = event.get("ts_ns")
    if is_time(time):
        return time
    keys = _TIMES if event.get("type") == "scope_end" else _TIMES[1:]
    return next((event[key] for key in keys if is_time(event.get(key))), None)


def _without_copies(events: list[Event]) -> Iterator[Event]:
    seen = set()
    for event in events:
        if event.get("type") in _IN_EACH_CHANNEL:
            if repr(event) in seen:
                continue
            seen.add(repr(event))
        yield event


def _gather_sessions(events: list[Event]) -> dict[str, Event]:
    """Whose each is, and its dictionaries."""
    sessions: dict[str, Event] = {}
    for event in events:
        session = sessions.setdefault(str(event.get("session_id")), {"whose": {}})
        if event.get("type") in STARTS:
            whose = {key: event[key] for key in ("pid", "app", "hostname") if key in event}
            session["whose"] = whose | session["whose"]
        elif event.get("type") == "dictionary_update":
            for dictionary, _ in _NAMED.values():
                if isinstance(event.get(dictionary), dict):
                    session.setdefault(dictionary, {}).update(event[dictionary])
    return sessions


def _is_batch(event: Event) -> bool:
    columns = event.get("columns")
    return (
        str(event.get("type")).endswith("_batch")
        and is_time(event.get("base_time_ns"))
        and isinstance(event.get("rows"), list)
        and isinstance(columns, list)
        and "dt_ns" in columns
        and all(isinstance(column, str) for column in columns)
    )


def _rows(batch: Event, session: Event) -> Iterator[Event]:
    shared = session["whose"] | batch
    columns, rows, base = shared.pop("columns"), shared.pop("rows"), shared.pop("base_time_ns")
    kind = batch["type"].removesuffix("_batch")
    shared["type"] = _ROW_TYPES.get(kind, kind)
    named = [(column, *_NAMED[column]) for column in columns if column in _NAMED]
    for row in rows:
        if not isinstance(row, list) or len(row) != len(columns):
            continue
        event = shared | dict(zip(columns, row))
        if type(event["dt_ns"]) is not int:
            continue
        time = event["ts_ns"] = base + event.pop("dt_ns")
        for column, dictionary, key in named:
            event[key] = session.get(dictionary, {}).get(str(event[column]), f"#{event[column]}")
        if type(event.get("duration_ns")) is int:
            event.update(start_ns=time, end_ns=time + event["duration_ns"])
        elif kind == "memory_alloc_event":
            event["start_ns"] = time
        elif kind == "scope_event" and event.get("event_type") in (0, 1):
            event["type"] = "scope_end" if event["event_type"] else "scope_begin"
            if event.get("original_start_ns", time) not in (0, time):
                event["ts_start_ns"] = event["original_start_ns"]
        yield event


def _with_details(events: list[Event]) -> Iterator[Event]:
    def identity(event: Event) -> str:
        return f"{event.get('session_id')} {event.get('corr_id')}"

    details = {identity(event): event for event in events if event.get("type") == "kernel_detail"}
    used = set()
    for event in events if details else []:
        if event.get("type") == "kernel_event" and identity(event) in details:
            used.add(identity(event))
            event.update(details[identity(event)] | event)
    for event in events:
        if event.get("type") != "kernel_detail" or identity(event) not in used:
            yield event


def flatten(records: list[Event]) -> list[Event]:
    """A batch becomes its rows, and a kernel gets its details. Copies count once."""
    records = list(_without_copies(records))
    sessions = _gather_sessions(records)
    events: list[Event] = []
    for record in records:
        session = sessions[str(record.get("session_id"))]
        if _is_batch(record):
            events += _rows(record, session)
        elif "version" in record and "session_id" in record:
            events.append(session["whose"] | record)
        else:
            events.append(record)
    return list(_with_details(events))
