"""The stage profiler's interface. Its workings are in _ledger, which loads on first use."""

from __future__ import annotations

import sys

from . import _dynamo
from ._native import scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from typing import Any, ClassVar, TypeVar

    from ._ledger import Block
    from ._results import Record

    _Function = TypeVar("_Function", bound=Callable[..., Any])

# Arguments are positional-only so that metadata may have their names. One that is absent is taken
# from the keywords.
ABSENT: Any = object()


def _no_block() -> Block:
    return scope("")  # type: ignore[return-value]  # it compiles to nothing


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
        from ._ledger import Ledger

        self._ledger = Ledger(enabled, synchronize)
        self.max_entries = max_entries

    @classmethod
    def get_instance(cls) -> Profiler:
        """The one that `profile` and `profile_context` use."""
        if Profiler._instance is None:
            made = cls()
            Profiler._instance = Profiler._instance or made  # another thread may have been faster
        return Profiler._instance

    @property
    def enabled(self) -> bool:
        return self._ledger.is_enabled()

    @enabled.setter
    def enabled(self, enabled: bool) -> None:
        self._ledger.switch(enabled)

    @property
    def synchronize(self) -> bool | Collection[str]:
        return self._ledger.synchronize

    @synchronize.setter
    def synchronize(self, stages: bool | Collection[str]) -> None:
        self._ledger.wait_in(stages)

    @property
    def max_entries(self) -> int:
        return self._ledger.books.entries.maxlen or 0

    @max_entries.setter
    def max_entries(self, count: int) -> None:
        self._ledger.keep_entries(count)

    @property
    def entries(self) -> list[Record]:
        """A copy of those that are kept, oldest first."""
        return self._ledger.entries()

    def record(
        self,
        function_name: str = ABSENT,
        stage: str = ABSENT,
        duration: float = ABSENT,
        /,
        **metadata: Any,
    ) -> None:
        """Adds an entry of `duration` seconds that ends now."""
        if not _dynamo.compiling() and self._ledger.is_enabled():
            self._ledger.record(sys._getframe(1), function_name, stage, duration, metadata)

    def profile(self, stage: str = ABSENT, /, **metadata: Any) -> Callable[[_Function], _Function]:
        """Like floodline.profile, for this profiler."""
        from ._ledger import decorator

        return decorator(lambda: self._ledger, stage, metadata)

    def profile_context(self, stage: str = ABSENT, /, **metadata: Any) -> Block:
        """Like floodline.profile_context, for this profiler."""
        if _dynamo.compiling():
            return _no_block()
        return self._ledger.block(sys._getframe(1), stage, metadata)

    def start_operation(
        self, function_name: str = ABSENT, stage: str = ABSENT, /, **metadata: Any
    ) -> str:
        """Returns the id to give to end_operation, on any thread; "" when disabled."""
        if _dynamo.compiling() or not self._ledger.is_enabled():
            return ""
        return self._ledger.start_operation(sys._getframe(1), function_name, stage, metadata)

    def end_operation(self, call_id: str) -> None:
        """Ignores an id that is empty, unknown or already ended."""
        if call_id:
            self._ledger.end_operation(call_id)

    def get_metrics(self) -> dict[str, Any]:
        return self._ledger.metrics()

    def get_latency_breakdown(self) -> dict[str, Any]:
        """Each stage's time outside the stages within it."""
        return self._ledger.latency_breakdown()

    def get_stage_stats(self, stage: str) -> Record | None:
        return self._ledger.stage_stats(stage)

    def reset(self) -> None:
        """Clears all data, and forgets operations that have not ended. Keeps the settings."""
        self._ledger.reset()


def profile(stage: str = ABSENT, /, **metadata: Any) -> Callable[[_Function], _Function]:
    """Records each call of a function under its name, in `stage` ("unknown" by default)."""
    from ._ledger import decorator

    return decorator(lambda: Profiler.get_instance()._ledger, stage, metadata)


def profile_context(stage: str = ABSENT, /, **metadata: Any) -> Block:
    """Records a `with` block under the name of the function that it is in."""
    if _dynamo.compiling():
        return _no_block()
    return Profiler.get_instance()._ledger.block(sys._getframe(1), stage, metadata)
