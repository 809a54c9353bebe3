"""The flight recorder for training and HPC jobs."""

# Importing this loads nothing but the extension, not even typing. The rest loads when first used.
from ._native import counter, mark, scope
from ._native import version as __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._profiler import Profiler, profile, profile_context
    from ._recording import start, stop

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

_HOMES = {
    "Profiler": "_profiler",
    "profile": "_profiler",
    "profile_context": "_profiler",
    "start": "_recording",
    "stop": "_recording",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(__import__(_HOMES[name], globals(), level=1), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
