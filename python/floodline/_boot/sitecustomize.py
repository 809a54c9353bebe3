"""Loads the probe into a job's Python. `floodline run` puts this folder first on PYTHONPATH.

Every Python reads this file, 2.7 included, and each process may have to compile it. So it stays
short, with the rest in src/python/phase_import.c, and imports nothing that start-up has not.
"""

import os
import sys

if __name__ == "sitecustomize":
    boot = os.path.dirname(os.path.normpath(__file__))
    for entry in sys.path[:]:
        if os.path.normpath(entry) == boot:
            sys.path.remove(entry)
            sys.path_importer_cache.pop(entry, None)

    native = None
    # The package goes by another name here, as the job may have a floodline of its own.
    if (
        sys.hexversion >= 0x03090000
        and sys.implementation.name == "cpython"
        and "t" not in sys.abiflags  # free-threaded
        and "_floodline" not in sys.modules  # under two floodlines
    ):
        package = sys.modules["_floodline"] = type(sys)("_floodline")
        package.__path__ = [os.path.dirname(boot)]
        package.__spec__ = type(__spec__)("_floodline", None, is_package=True)
        try:
            native = __import__("_floodline._native")._native
            native.watch_imports()
        except Exception:
            if os.environ.get("FLOODLINE_DEBUG"):
                sys.excepthook(*sys.exc_info())

    this_module = sys.modules.pop(__name__)  # Python 2 empties a module that nothing refers to
    try:
        # Whatever this raises is site.py's to handle, as it would have been: even "no such module".
        __import__(__name__)
    finally:
        if native and os.environ.get("FLOODLINE_TRACE"):
            native.install("trace")
