"""`python -m floodline` becomes the native program, for when its folder is not on PATH."""

import os
import signal
import sys

from ._program import MISSING, find_program


def main() -> None:
    program = find_program()
    if program is None:
        sys.exit(f"floodline: {MISSING}")
    # Python ignores these two at start-up, and the job would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
