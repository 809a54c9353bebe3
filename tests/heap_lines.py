"""Watches the live heap of a running job through `analyze`."""

import contextlib
import json
import subprocess

from support import FLOODLINE, floodline, wait_until

RECORDING = "job.flood"


def line_of(source, comment):
    """The number of the one line that ends with this comment."""
    lines = source.read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.rstrip(" */").endswith(f" {comment}")]
    return number


def heap_lines(moment="at_end", recording=RECORDING):
    """Empty while there is no recording, or no heap in it."""
    result = floodline("analyze", recording, "--json")
    heap = json.loads(result.stdout)["heap"] if result.returncode == 0 else None
    return ((heap or {}).get(moment) or {}).get("lines", [])


def await_line(wanted):
    """Waits for a line of the live heap that is `wanted`, and returns it."""
    return wait_until(lambda: next(filter(wanted, heap_lines()), None))


@contextlib.contextmanager
def running(*command, wrap=list, program=FLOODLINE, options=(), env=None):
    """Records a job that ends when its input does."""
    argv = wrap([program, "run", "--quiet", "-o", RECORDING, *options, "--", *command])
    with subprocess.Popen(argv, stdin=subprocess.PIPE, bufsize=0, env=env) as job:
        yield job
