"""The flight recorder for training and HPC jobs."""

from importlib.metadata import version

__all__ = ["__version__"]

__version__: str = version("floodline")
