"""What a Profiler keeps, and the calls, blocks and operations that add to it."""

from __future__ import annotations

import inspect
import math
import operator
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from . import _results, _system
from ._decorate import BY_CALL, BY_HAND, BY_OPERATION, decorate
from ._native import StageCall, orders
from ._profiler import ABSENT
from ._results import Books, Record

if TYPE_CHECKING:
    from ._native import Site

_Function = TypeVar("_Function", bound=Callable[..., Any])

LONGEST_DURATION_S = 1e9


def _argument(given: Any, name: str, keywords: dict[str, Any], default: Any = ABSENT) -> Any:
    """A keyword names an argument only if that was not given by position; else it is metadata."""
    value = keywords.pop(name, default) if given is ABSENT else given
    if value is ABSENT:
        raise TypeError(f"missing required argument {name!r}")
    return value


def _text(given: Any, name: str, keywords: dict[str, Any], default: Any = ABSENT) -> str:
    value = _argument(given, name, keywords, default)
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value)!r}")
    return str.__str__(value)


def _seconds(duration: Any) -> float:
    if not hasattr(duration, "__float__"):
        raise TypeError(f"duration must be a number of seconds, not {type(duration)!r}")
    seconds = float(duration)
    if not 0 <= seconds <= LONGEST_DURATION_S:
        raise ValueError(f"duration must be from 0 to {LONGEST_DURATION_S:g} s, not {seconds!r}")
    return seconds


def _site_at(frame: FrameType, name: str, stage: str) -> Site:
    return name, stage, frame.f_code.co_filename, frame.f_lineno or 0


def _site_of(function: Any, stage: str) -> Site:
    body = inspect.unwrap(getattr(function, "__func__", function))
    body = getattr(body, "func", body)  # of a functools.partial
    name = str(getattr(function, "__name__", getattr(body, "__name__", type(body).__name__)))
    code = getattr(body, "__code__", None)
    return (name, stage, code.co_filename, code.co_firstlineno) if code else (name, stage, "", 0)


class _Call:
    """One entry in the making. It does nothing if it began while the profiler was disabled."""

    __slots__ = ("_call", "_ledger", "_marks_errors", "_metadata", "_waits")

    def __init__(
        self,
        ledger: Ledger,
        site: Site,
        metadata: dict[str, Any],
        hold: int,
        block: FrameType | None = None,
    ) -> None:
        self._ledger, self._metadata, self._marks_errors = ledger, metadata, block is None
        self._call = None
        if ledger.is_enabled():
            ledger.sampler.sample_if_due()
            stages = ledger.synchronize
            self._waits = stages if isinstance(stages, bool) else site[1] in stages
            if self._waits:
                _system.wait_for_gpus()
            self._call = StageCall(ledger, site, hold, block, _system.gpu_memory())

    def suspend(self) -> None:
        if self._call:
            self._call.suspend()

    def resume(self) -> None:
        if self._call:
            self._call.resume()

    def end(self, error: BaseException | None, /, call_id: str | None = None) -> None:
        if not self._call:
            return
        ledger = self._ledger
        marked = self._marks_errors and isinstance(error, Exception)
        text = _results.text_of(error) if marked else None
        try:
            # After a failure, the work may never end.
            if self._waits and error is None:
                _system.wait_for_gpus()
        finally:
            books = ledger.books if ledger.is_enabled() else None
            self._call.end(books, self._metadata, error, text, call_id, None, _system.gpu_memory)
        if books:
            ledger.sampler.sample_if_due()

    def discard(self) -> None:
        """Ends its span, and makes no entry."""
        if self._call:
            self._call.end(None, self._metadata, None, None, None, None, _system.gpu_memory)


class Block:
    """What profile_context returns. It may be used again, and by several threads or tasks."""

    def __init__(self, ledger: Ledger, site: Site, metadata: dict[str, Any]) -> None:
        self._ledger, self._site, self._metadata = ledger, site, metadata
        self._open: list[tuple[int, _Call]] = []

    def __enter__(self) -> None:
        frame = sys._getframe(1)
        call = _Call(self._ledger, self._site, self._metadata, BY_HAND, frame)
        self._open.append((id(frame), call))

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        frame, newest_first = id(sys._getframe(1)), self._open[::-1]
        if not newest_first:
            raise RuntimeError("this profile_context was not entered")
        opened = next((pair for pair in newest_first if pair[0] == frame), newest_first[0])
        self._open.remove(opened)
        opened[1].end(error)

    def __call__(self, function: _Function) -> _Function:
        return decorator(lambda: self._ledger, self._site[1], self._metadata)(function)


def decorator(
    ledger: Callable[[], Ledger], stage: Any, metadata: dict[str, Any]
) -> Callable[[_Function], _Function]:
    name = _text(stage, "stage", metadata, "unknown")

    def apply(function: _Function) -> _Function:
        site = _site_of(function, name)
        timed = decorate(function, lambda hold: _Call(ledger(), site, metadata, hold))
        return cast(_Function, timed)

    return apply


class Ledger:
    """`caller` is always the frame of the user's code."""

    def __init__(self, enabled: bool, synchronize: bool | Collection[str]) -> None:
        self.switch(enabled)
        self.wait_in(synchronize)
        self._start_books(None)
        self._operations: dict[str, _Call] = {}

    def _start_books(self, max_entries: int | None, ordered_at: int = 0) -> None:
        self._started_at = max(time.monotonic_ns(), ordered_at)
        self.books = Books(deque(maxlen=max_entries), {}, {}, {})
        self.sampler = _system.Sampler()

    def switch(self, enabled: bool, ordered_at: int = 0) -> None:
        self._enabled, self._switched_at = enabled, max(time.monotonic_ns(), ordered_at)

    def is_enabled(self) -> bool:
        """First obeys what was ordered through the HTTP API."""
        given = orders()
        if not given:
            return self._enabled
        reset_at, enabled_at, disabled = given
        if reset_at > self._started_at:
            self._start_books(self.books.entries.maxlen, reset_at)
        if enabled_at > self._switched_at:
            self.switch(True, enabled_at)
        return self._enabled and not disabled

    def _books_now(self) -> Books:
        self.is_enabled()
        return self.books

    def wait_in(self, stages: bool | Collection[str]) -> None:
        if isinstance(stages, str):
            raise TypeError("synchronize must be True, False or a collection of stages, not a str")
        self.synchronize = stages if isinstance(stages, bool) else frozenset(stages)

    def keep_entries(self, count: int) -> None:
        if operator.index(count) < 0:
            raise ValueError(f"max_entries must be 0 or more, not {count}")
        self.books = self.books._replace(entries=deque(self.books.entries, int(count)))

    def record(
        self, caller: FrameType, name: Any, stage: Any, duration: Any, metadata: dict[str, Any]
    ) -> None:
        name = _text(name, "function_name", metadata)
        site = _site_at(caller, name, _text(stage, "stage", metadata))
        seconds = _seconds(_argument(duration, "duration", metadata))
        call = StageCall(self, site, BY_CALL, None, _system.gpu_memory())
        call.end(self.books, metadata, None, None, None, seconds, None)
        self.sampler.sample_if_due()

    def block(self, caller: FrameType, stage: Any, metadata: dict[str, Any]) -> Block:
        stage = _text(stage, "stage", metadata, "unknown")
        return Block(self, _site_at(caller, caller.f_code.co_name, stage), metadata)

    def start_operation(
        self, caller: FrameType, name: Any, stage: Any, metadata: dict[str, Any]
    ) -> str:
        name = _text(name, "function_name", metadata)
        site = _site_at(caller, name, _text(stage, "stage", metadata, "unknown"))
        call, now = _Call(self, site, metadata, BY_OPERATION), time.time()
        while True:
            call_id = _results.call_id(name, now, threading.get_ident())
            if self._operations.setdefault(call_id, call) is call:
                return call_id
            now = math.nextafter(now, math.inf)

    def end_operation(self, call_id: str) -> None:
        call = self._operations.pop(call_id, None)
        if call:
            call.end(None, call_id)

    def entries(self) -> list[Record]:
        return [_results.entry(values) for values in list(self._books_now().entries)]

    def metrics(self) -> dict[str, Any]:
        books = self._books_now()
        stages, functions = books.stages.copy(), _results.function_stats(books)
        return {
            "enabled": bool(self.is_enabled()),
            "total_entries": len(books.entries),
            "stage_stats": {name: dict(_results.stats(name, stages[name])) for name in stages},
            "function_stats": {name: dict(stats) for name, stats in functions.items()},
            "hot_paths": _results.hot_paths(functions),
            "system_metrics": [dict(sample) for sample in list(self.sampler.samples)],
        }

    def latency_breakdown(self) -> dict[str, Any]:
        return _results.latency_breakdown(self._books_now())

    def stage_stats(self, stage: str) -> Record | None:
        tally = self._books_now().stages.get(stage)
        return _results.stats(stage, tally) if tally else None

    def reset(self) -> None:
        operations, self._operations = self._operations, {}
        for call in operations.copy().values():
            call.discard()
        self._start_books(self.books.entries.maxlen)
