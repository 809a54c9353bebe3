"""Makes torch.compile see scopes, counters, marks and profiled stages as doing nothing.

Importing the package runs `install_when_loaded`, so the top of this file imports only built-ins.
"""

from __future__ import annotations

import sys

from . import _imports, _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

COMPILER = "torch._dynamo"

# True only in the eyes of the compiler. Until that is loaded, any quick way to say False.
compiling: Callable[[], bool] = bool


def _teach_compiler() -> None:
    """PyTorch has no public way to stand in for a class that is written in C."""
    global compiling
    from ._ledger import Block

    variables = sys.modules[f"{COMPILER}.variables"]
    builders = variables.builder.VariableBuilder
    guards = sys.modules[f"{COMPILER}.guards"].GuardBuilder
    no_block, constant = variables.ctx_manager.NullContextVariable, variables.ConstantVariable
    function = variables.misc.LambdaVariable

    def returning(result: Callable[[], object]) -> Callable[[Any, object], object]:
        def stand_in(builder: Any, _: object) -> object:
            builder.install_guards(guards.ID_MATCH)
            return function(lambda *_, **__: result(), source=builder.source)

        return stand_in

    def block(builder: Any, _: object) -> object:
        builder.install_guards(guards.TYPE_MATCH)
        return no_block(source=builder.source)

    by_id, by_type = builders._id_dispatch(), builders._type_dispatch()
    by_id[id(_native.scope)] = returning(no_block)
    by_id[id(_native.counter)] = by_id[id(_native.mark)] = returning(lambda: constant.create(None))
    by_type[_native.scope] = by_type[Block] = block
    compiling = sys.modules["torch"].compiler.is_dynamo_compiling


def _install() -> None:
    try:  # noqa: SIM105
        _teach_compiler()
    except Exception:  # a release that is laid out otherwise, where they break the graph
        pass


class _Watcher:
    """On sys.meta_path. It asks the others for the compiler, and passes on their answer."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != COMPILER:
            return None
        spec = _imports.ask_the_rest(self, name, path, target)
        # Only a loader that serves this one file: a frozen program's is shared by all.
        if spec and getattr(spec.loader, "name", None) == name:
            _native.call_after_import(spec.loader, self.retire)
        return spec

    def retire(self) -> None:
        """The compiler would be offered our frames. Another thread may be reading the old list."""
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        _install()

    def invalidate_caches(self) -> None:
        pass


def install_when_loaded() -> None:
    if COMPILER in sys.modules:
        _install()
    else:
        sys.meta_path.insert(0, _Watcher())
