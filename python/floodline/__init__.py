"""The flight recorder for training and HPC jobs."""

# Every Python process of a recorded job imports this, so it loads nothing but the extension.
from ._native import counter, mark, scope
from ._native import version as __version__

__all__ = ["__version__", "counter", "mark", "scope"]
