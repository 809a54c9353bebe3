"""Makes a scope of each cell that IPython runs, since a cell's file has a hash for a name."""

from __future__ import annotations

import functools
import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Cells:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._running: dict[int, _native.ScopeRun] = {}

    def begin(self, info: Any) -> None:
        # Releases differ in when they raise execution_count. The history gains the cell later.
        inputs = getattr(self._shell.history_manager, "input_hist_raw", None)
        if inputs and info.store_history:
            self._running[id(info)] = _native.scope(f"In[{len(inputs)}]")._begin_run(False)

    def end(self, result: Any) -> None:
        if run := self._running.pop(id(getattr(result, "info", None)), None):
            run.end(result.error_before_exec or result.error_in_exec)


def _watch(shell: Any) -> None:
    if "_floodline_cells" not in vars(shell):
        cells = shell._floodline_cells = _Cells(shell)
        shell.events.register("pre_run_cell", cells.begin)
        shell.events.register("post_run_cell", cells.end)


def watch_running_shell() -> None:
    module = sys.modules.get("IPython.core.interactiveshell")
    if module and module.InteractiveShell.initialized():
        _watch(module.InteractiveShell.instance())


def install() -> None:
    """For the shells that are yet to be made."""
    shells = sys.modules["IPython.core.interactiveshell"].InteractiveShell
    init_events = shells.init_events

    @functools.wraps(init_events)
    def init_and_watch(shell: Any) -> None:
        init_events(shell)
        _watch(shell)

    shells.init_events = init_and_watch
