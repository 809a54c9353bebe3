"""The flight recorder for training and HPC jobs."""

# Importing this loads no standard module that costs time, not even typing. It has no __getattr__,
# which would stop the interpreter from caching `floodline.scope` and slow each use by a sixth.
from __future__ import annotations

from . import _dynamo
from ._native import counter, mark, scope
from ._native import version as __version__
from ._profiler import Profiler, profile, profile_context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike

__all__ = [
    "Profiler",
    "__version__",
    "counter",
    "mark",
    "profile",
    "profile_context",
    "scope",
    "start",
    "stop",
]

_dynamo.install_when_loaded()


def start(output: str | PathLike[str] | None = None) -> str:
    """Records this process and its children until stop() or exit. Returns the recording's path."""
    from . import _recording

    return _recording.start(output)


def stop() -> str | None:
    """Waits until the recording is complete, and returns its path; None if there never was one."""
    from . import _recording

    return _recording.stop()
