"""Loads the probe into a job's Python. `floodline run` puts this folder first on PYTHONPATH.

Every Python reads this file, 2.7 included, so its types are comments. It imports nothing that
start-up has not, and may be compiled anew by each process, so it stays short.
"""

import os
import sys

BOOT = os.path.dirname(os.path.normpath(__file__))
PACKAGE = os.path.dirname(BOOT)
# The package is loaded under this name, as the job may have a floodline of its own.
ALIAS = "_floodline"


def load(name):
    # type: (str) -> Any
    __import__(ALIAS + "." + name)
    return sys.modules[ALIAS + "." + name]


def quietly(action):
    # type: (Callable[[], object]) -> object
    try:
        return action()
    except Exception:
        if os.environ.get("FLOODLINE_DEBUG"):
            sys.excepthook(*sys.exc_info())
        return None


def patch(name):
    # type: (str) -> None
    quietly(lambda: load("_" + name).install())


class Watcher:
    """First on sys.meta_path. It asks the others for a few packages, and checks their answer."""

    searching = False

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name not in ("torch", "nvtx", "floodline") or self.searching:
            return None
        self.searching = True
        try:
            spec = sys.modules["_frozen_importlib"]._find_spec(name, path, target)
        finally:
            self.searching = False
        is_found = spec and spec.origin  # not just a folder of that name
        if name != "floodline" and is_found:
            quietly(lambda: load("_native").call_after_import(spec.loader, lambda: patch(name)))
        if name == "floodline" and not is_found:
            machinery = sys.modules["_frozen_importlib_external"]
            return machinery.spec_from_file_location(name, os.path.join(PACKAGE, "__init__.py"))
        return spec

    def invalidate_caches(self):
        # type: () -> None
        pass


def probe():
    # type: () -> bool
    if sys.hexversion < 0x03090000 or sys.implementation.name != "cpython":
        return False
    if "t" in sys.abiflags or ALIAS in sys.modules:  # free-threaded, or under two floodlines
        return False
    package = sys.modules[ALIAS] = type(sys)(ALIAS)
    package.__path__ = [PACKAGE]
    package.__spec__ = sys.modules["_frozen_importlib"].ModuleSpec(ALIAS, None, is_package=True)
    load("_native").announce(1)  # FL_TRAIT_PYTHON
    sys.meta_path.insert(0, Watcher())
    if "torch" in sys.modules:  # a .pth file has imported it
        patch("torch")
    return True


def start():
    # type: () -> None
    for entry in [entry for entry in sys.path if os.path.normpath(entry) == BOOT]:
        sys.path.remove(entry)
        sys.path_importer_cache.pop(entry, None)
    probed = quietly(probe)
    # Python 2 empties a module that nothing refers to.
    _this_module = sys.modules.pop("sitecustomize")
    try:
        # Whatever this raises is site.py's to handle, as it would have been: even "no such module".
        __import__("sitecustomize")
    finally:
        if probed and os.environ.get("FLOODLINE_TRACE"):
            quietly(lambda: load("_trace").install())


TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable  # noqa: F401

if __name__ == "sitecustomize":
    start()
