"""`python -m floodline` becomes the native program, for when its folder is not on PATH."""

from __future__ import annotations

import os
import signal
import sys
from importlib.metadata import files
from pathlib import Path


def find_program() -> Path | None:
    """The program that was installed with this package, not whichever is first on PATH."""
    candidates = [
        Path(file.locate())
        for file in files("floodline") or []
        if file.parts[-2:] == ("bin", "floodline")
    ]
    # `pip install --target` moves the program here, and leaves its record behind.
    candidates.insert(0, Path(__file__).parent.parent / "bin" / "floodline")
    return next((path for path in candidates if path.is_file()), None)


def main() -> None:
    program = find_program()
    if program is None:
        sys.exit("floodline: the program is missing from this installation; reinstall the package")
    # Python ignores these two at start-up, and the job would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
