"""Runs the program, and finds the optional packages."""

from __future__ import annotations

import contextlib
import gc
import importlib
import importlib.util
import shlex
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from .._program import MISSING, find_program


def require(name: str) -> Any:
    package = name.partition(".")[0]
    if importlib.util.find_spec(package) is None:
        raise ModuleNotFoundError(
            f"floodline.viz needs {package}; install it with: "
            f"{shlex.quote(sys.executable)} -m pip install pandas matplotlib",
            name=package,
        )
    return importlib.import_module(name)


@contextlib.contextmanager
def no_collecting() -> Iterator[None]:
    """Python would go through all events again and again while they are made."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def ask(command: str, *words: str, folder: str | None = None) -> tuple[bytes, list[str]]:
    """Its output, and its notes."""
    program = find_program()
    if program is None:
        raise RuntimeError(MISSING)
    result = subprocess.run(
        [str(program), command, *words], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
    )
    lines = result.stderr.decode(errors="replace").splitlines()
    notes = [line.removeprefix("floodline: ") for line in lines if f"{command} --help" not in line]
    if result.returncode in (1, 2):
        raise ValueError("\n".join(notes).replace("--last", "last"))
    if result.returncode:
        raise RuntimeError("\n".join([f"{program} ended with {result.returncode}", *notes]))
    return result.stdout, notes
