"""Gives the stage profiler's figures the shapes that it publishes."""

from __future__ import annotations

import math
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ._native import Site, Tally

HOT_PATHS = 20
DEEPEST_METADATA = 8
_ENTRY_KEYS = (
    "function_name",
    "stage",
    "start_time",
    "end_time",
    "duration",
    "memory_before",
    "memory_after",
    "gpu_memory_before",
    "gpu_memory_after",
    "metadata",
    "thread_id",
    "call_id",
)


class Books(NamedTuple):
    """What the extension writes to. Any thread may do so meanwhile, so read from copies."""

    entries: deque[tuple[Any, ...]]
    stages: dict[str, Tally]
    functions: dict[str, Tally]
    sites: dict[Site, Tally]


class Record(dict[str, Any]):
    """A dict whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def text_of(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def _for_json(value: Any, depth: int = DEEPEST_METADATA) -> Any:
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if depth and isinstance(value, (list, tuple)):
        return [_for_json(item, depth - 1) for item in value]
    if depth and isinstance(value, dict):
        return {text_of(key): _for_json(item, depth - 1) for key, item in value.copy().items()}
    return text_of(value)


def _figures(tally: Tally) -> dict[str, Any]:
    figures = tally.read()
    figures["last_metadata"] = _for_json(figures["last_metadata"])
    return figures


def stats(name: str, tally: Tally) -> Record:
    return Record(stage_name=name, **_figures(tally))


def function_stats(books: Books) -> dict[str, Record]:
    sites: dict[str, list[dict[str, Any]]] = {}
    for (name, stage, file, line), tally in books.sites.copy().items():
        site = {"stage": stage, "file": file, "line": line, **_figures(tally)}
        del site["metadata"]
        sites.setdefault(name, []).append(site)
    return {
        name: Record(stats(name, tally), sites=sites.get(name, []))
        for name, tally in books.functions.copy().items()
    }


def hot_paths(functions: dict[str, Record]) -> list[dict[str, Any]]:
    hottest = sorted(functions.values(), key=lambda function: -function.total_time)[:HOT_PATHS]
    return [
        {
            "function": function.stage_name,
            "total_time": function.total_time,
            "call_count": function.call_count,
            "avg_time": function.avg_time,
        }
        for function in hottest
    ]


def latency_breakdown(books: Books) -> dict[str, Any]:
    stages = {stage: tally.read() for stage, tally in books.stages.copy().items()}
    total = sum(figures["self_time"] for figures in stages.values())
    breakdown = {
        stage: {
            "total_time": figures["self_time"],
            "avg_time": figures["self_time"] / max(figures["call_count"], 1),
            "call_count": figures["call_count"],
            "percentage": figures["self_time"] / total * 100 if total else 0,
        }
        for stage, figures in stages.items()
    }
    return {"total_time": total, "breakdown": breakdown}


def call_id(name: str, unix_time: float, thread: int) -> str:
    return f"{name}_{unix_time}_{thread}"


def entry(values: tuple[Any, ...]) -> Record:
    """The values are followed by the text of an error, or None."""
    result = Record(zip(_ENTRY_KEYS, values))
    error = values[-1]
    result["metadata"] = {**result.metadata, **({} if error is None else {"error": error})}
    if result.call_id is None:
        result["call_id"] = call_id(result.function_name, result.end_time, result.thread_id)
    return result
