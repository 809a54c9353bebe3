"""The stage profiler: totals of time and memory by stage and by function, inside the process."""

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
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

from . import _results, _system
from ._decorate import BY_CALL, BY_HAND, BY_OPERATION, decorate
from ._native import StageCall
from ._results import Books, Record

if TYPE_CHECKING:
    from ._native import Site

_Function = TypeVar("_Function", bound=Callable[..., Any])

LONGEST_DURATION_S = 1e9
_ABSENT: Any = object()


def _argument(given: Any, name: str, keywords: dict[str, Any], default: Any = _ABSENT) -> Any:
    """A keyword names an argument only if that was not given by position; else it is metadata."""
    value = keywords.pop(name, default) if given is _ABSENT else given
    if value is _ABSENT:
        raise TypeError(f"missing required argument {name!r}")
    return value


def _text(given: Any, name: str, keywords: dict[str, Any], default: Any = _ABSENT) -> str:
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

    __slots__ = ("_call", "_marks_errors", "_metadata", "_profiler", "_waits")

    def __init__(
        self,
        profiler: Profiler,
        site: Site,
        metadata: dict[str, Any],
        hold: int,
        block: FrameType | None = None,
    ) -> None:
        self._profiler, self._metadata, self._marks_errors = profiler, metadata, block is None
        self._call = None
        if profiler.enabled:
            profiler._sampler.sample_if_due()
            stages = profiler.synchronize
            self._waits = stages if isinstance(stages, bool) else site[1] in stages
            if self._waits:
                _system.wait_for_gpus()
            self._call = StageCall(profiler, site, hold, block, _system.gpu_memory())

    def suspend(self) -> None:
        if self._call:
            self._call.suspend()

    def resume(self) -> None:
        if self._call:
            self._call.resume()

    def end(self, error: BaseException | None, /, call_id: str | None = None) -> None:
        if not self._call:
            return
        profiler = self._profiler
        marked = self._marks_errors and isinstance(error, Exception)
        text = _results.text_of(error) if marked else None
        try:
            # After a failure, a second one from the GPU would hide the first.
            if self._waits and error is None:
                _system.wait_for_gpus()
        finally:
            books = profiler._books if profiler.enabled else None
            self._call.end(books, self._metadata, error, text, call_id, None, _system.gpu_memory)
        if books:
            profiler._sampler.sample_if_due()

    def discard(self) -> None:
        """Ends its span, and makes no entry."""
        if self._call:
            self._call.end(None, self._metadata, None, None, None, None, _system.gpu_memory)


class _Block:
    """What profile_context returns. It may be used again, and by several threads or tasks."""

    def __init__(self, profiler: Profiler, site: Site, metadata: dict[str, Any]) -> None:
        self._profiler, self._site, self._metadata = profiler, site, metadata
        self._open: list[tuple[int, _Call]] = []

    def __enter__(self) -> None:
        frame = sys._getframe(1)
        call = _Call(self._profiler, self._site, self._metadata, BY_HAND, frame)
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
        return self._profiler.profile(self._site[1], **self._metadata)(function)


def _decorator(
    profiler: Callable[[], Profiler], stage: Any, metadata: dict[str, Any]
) -> Callable[[_Function], _Function]:
    name = _text(stage, "stage", metadata, "unknown")

    def decorator(function: _Function) -> _Function:
        site = _site_of(function, name)
        timed = decorate(function, lambda hold: _Call(profiler(), site, metadata, hold))
        return cast(_Function, timed)

    return decorator


def _block(profiler: Profiler, frame: FrameType, stage: Any, metadata: dict[str, Any]) -> _Block:
    name = _text(stage, "stage", metadata, "unknown")
    return _Block(profiler, _site_at(frame, frame.f_code.co_name, name), metadata)


class Profiler:
    """Keeps statistics of everything since the last reset, and the newest `max_entries` entries.

    Stages named in `synchronize` (all, if it is True) wait for PyTorch's GPUs as they begin and
    end, so that they time the work and not just its launch.
    """

    _instance: ClassVar[Profiler | None] = None

    def __init__(
        self,
        max_entries: int = 10000,
        enabled: bool = True,
        *,
        synchronize: bool | Collection[str] = ("gpu",),
    ) -> None:
        if isinstance(synchronize, str):
            raise TypeError("synchronize must be True, False or a collection of stages, not a str")
        self.enabled = enabled
        self.synchronize = synchronize
        self._books = Books(deque(), {}, {}, {})
        self.max_entries = max_entries
        self._sampler = _system.Sampler()
        self._operations: dict[str, _Call] = {}

    @classmethod
    def get_instance(cls) -> Profiler:
        """The one that `profile` and `profile_context` use."""
        if Profiler._instance is None:
            Profiler._instance = cls()
        return Profiler._instance

    @property
    def max_entries(self) -> int:
        return self._books.entries.maxlen or 0

    @max_entries.setter
    def max_entries(self, count: int) -> None:
        if operator.index(count) < 0:
            raise ValueError(f"max_entries must be 0 or more, not {count}")
        self._books = self._books._replace(entries=deque(self._books.entries, int(count)))

    @property
    def entries(self) -> list[Record]:
        """A copy of those that are kept, oldest first."""
        return [_results.entry(values) for values in list(self._books.entries)]

    def record(
        self,
        function_name: str = _ABSENT,
        stage: str = _ABSENT,
        duration: float = _ABSENT,
        /,
        **metadata: Any,
    ) -> None:
        """Adds an entry of `duration` seconds that ends now."""
        if not self.enabled:
            return
        name = _text(function_name, "function_name", metadata)
        site = _site_at(sys._getframe(1), name, _text(stage, "stage", metadata))
        seconds = _seconds(_argument(duration, "duration", metadata))
        call = StageCall(self, site, BY_CALL, None, _system.gpu_memory())
        call.end(self._books, metadata, None, None, None, seconds, None)
        self._sampler.sample_if_due()

    def profile(self, stage: str = _ABSENT, /, **metadata: Any) -> Callable[[_Function], _Function]:
        """Like floodline.profile, for this profiler."""
        return _decorator(lambda: self, stage, metadata)

    def profile_context(self, stage: str = _ABSENT, /, **metadata: Any) -> _Block:
        """Like floodline.profile_context, for this profiler."""
        return _block(self, sys._getframe(1), stage, metadata)

    def start_operation(
        self, function_name: str = _ABSENT, stage: str = _ABSENT, /, **metadata: Any
    ) -> str:
        """Returns the id to give to end_operation, on any thread; "" when disabled."""
        if not self.enabled:
            return ""
        name = _text(function_name, "function_name", metadata)
        site = _site_at(sys._getframe(1), name, _text(stage, "stage", metadata, "unknown"))
        call, now = _Call(self, site, metadata, BY_OPERATION), time.time()
        while True:
            call_id = _results.call_id(name, now, threading.get_ident())
            if self._operations.setdefault(call_id, call) is call:
                return call_id
            now = math.nextafter(now, math.inf)

    def end_operation(self, call_id: str) -> None:
        """Ignores an id that is empty, unknown or already ended."""
        call = self._operations.pop(call_id, None)
        if call:
            call.end(None, call_id)

    def get_metrics(self) -> dict[str, Any]:
        books = self._books
        functions = _results.function_stats(books)
        stages = books.stages.copy()
        return {
            "enabled": bool(self.enabled),
            "total_entries": len(books.entries),
            "stage_stats": {name: dict(_results.stats(name, stages[name])) for name in stages},
            "function_stats": {name: dict(stats) for name, stats in functions.items()},
            "hot_paths": _results.hot_paths(functions),
            "system_metrics": [dict(sample) for sample in list(self._sampler.samples)],
        }

    def get_latency_breakdown(self) -> dict[str, Any]:
        """Each stage's time outside the stages within it."""
        return _results.latency_breakdown(self._books)

    def get_stage_stats(self, stage: str) -> Record | None:
        tally = self._books.stages.get(stage)
        return _results.stats(stage, tally) if tally else None

    def reset(self) -> None:
        """Clears all data, and forgets operations that have not ended. Keeps the settings."""
        operations, self._operations = self._operations, {}
        for call in operations.copy().values():
            call.discard()
        self._books = Books(deque(maxlen=self.max_entries), {}, {}, {})
        self._sampler = _system.Sampler()


def profile(stage: str = _ABSENT, /, **metadata: Any) -> Callable[[_Function], _Function]:
    """Records each call of a function under its name, in `stage` ("unknown" by default)."""
    return _decorator(Profiler.get_instance, stage, metadata)


def profile_context(stage: str = _ABSENT, /, **metadata: Any) -> _Block:
    """Records a `with` block under the name of the function that it is in."""
    return _block(Profiler.get_instance(), sys._getframe(1), stage, metadata)


# Now, so that threads can't race to make it.
Profiler.get_instance()
