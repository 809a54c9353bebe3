"""The flight recorder for training and HPC jobs."""

# Importing this loads no standard module that costs time, not even typing. It has no __getattr__,
# which would stop the interpreter from caching `floodline.scope` and slow each use by a sixth.
from __future__ import annotations

from . import _dynamo, viz
from ._native import counter, mark, scope
from ._native import version as __version__
from ._profiler import Profiler, profile, profile_context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from os import PathLike

    from ._load import Path, Run, Time

__all__ = [
    "Profiler",
    "__version__",
    "counter",
    "load",
    "mark",
    "profile",
    "profile_context",
    "scope",
    "start",
    "stop",
    "viz",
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


def load(
    path: Path | Iterable[Path] | None = None,
    *,
    run: str | None = None,
    last: Time | None = None,
    from_: Time | None = None,
    to: Time | None = None,
    rank: int | str | Iterable[int] | None = None,
    host: str | Iterable[str] | None = None,
    filter: Mapping[str, object] | str | Iterable[str] | None = None,
) -> Run:
    """Reads a recording or other tools' files: by default, the newest recording here.

    The result has analyze(), and pandas tables such as series, spans, marks and findings. The
    keywords are the flags of `floodline analyze`.
    """
    from ._load import Run

    selection = {"run": run, "last": last, "from": from_, "to": to, "rank": rank, "host": host}
    return Run(path, {**selection, "filter": filter})
