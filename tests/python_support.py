"""What the tests of the Python package share."""

import os
import sys
import textwrap

from support import FLOODLINE, PACKAGE_PATH, analyze, run

if str(PACKAGE_PATH) not in sys.path:
    sys.path.insert(0, str(PACKAGE_PATH))

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(PACKAGE_PATH), "PYTHONMALLOC": "debug"}


def script(code, interpreter=sys.executable):
    return [interpreter, "-c", textwrap.dedent(code)]


def output_of(command, status=0, **variables):
    """Of a job that must write nothing on stderr."""
    result = run(command, env=ENVIRONMENT | variables)
    assert (result.returncode, result.stderr) == (status, ""), result.stderr
    return result.stdout


def recorded(command, status=0, path="job.flood", **variables):
    """The analysis of a job under `floodline run`."""
    output_of([FLOODLINE, "run", "--quiet", "-o", path, "--", *command], status, **variables)
    return analyze(path)


def scopes_of(report):
    return {scope["name"]: scope for scope in report["scopes"]}
