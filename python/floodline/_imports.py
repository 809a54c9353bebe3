"""Answers for the few packages that phase_import.c watches. It imports only built-ins."""

import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_searching: set[str] = set()  # the import lock guards this


def _ask(finders: "list[Any]", name: str, path: object, target: object) -> "Any":
    for finder in finders:
        if hasattr(finder, "find_spec"):
            spec = finder.find_spec(name, path, target)
        elif sys.version_info < (3, 12):
            spec = sys.modules["_frozen_importlib"]._find_spec_legacy(finder, name, path)
        else:
            spec = None
        if spec is not None:
            return spec
    return None


def ask_the_rest(watcher: "Any", name: str, path: object, target: object) -> "Any":
    """Asks the finders after the watcher. Those before it have declined, or are the ones asking."""
    if name in _searching or watcher not in sys.meta_path:
        return None
    _searching.add(name)
    try:
        return _ask(sys.meta_path[sys.meta_path.index(watcher) + 1 :], name, path, target)
    finally:
        _searching.remove(name)


def find_spec(watcher: "Any", name: str, path: object, target: object) -> object:
    if name in _searching:
        return None
    spec = ask_the_rest(watcher, name, path, target)
    is_found = spec and spec.origin  # not just a folder of that name
    if name == "floodline":
        location = __file__.rpartition("/")[0] + "/__init__.py"
        machinery = sys.modules["_frozen_importlib_external"]
        return spec if is_found else machinery.spec_from_file_location(name, location)
    if is_found and name == "multiprocessing.process":
        _native.call_after_import(spec.loader, _native.watch_workers)
    elif is_found:
        part = "cells" if name.startswith("IPython.") else name
        _native.call_after_import(spec.loader, lambda: _native.install(part))
    return spec
