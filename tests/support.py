"""What the end-to-end tests share. The program under test is $FLOODLINE, or build/floodline."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
FLOODLINE = Path(os.environ.get("FLOODLINE", ROOT / "build" / "floodline")).resolve()
os.environ["FLOODLINE"] = str(FLOODLINE)  # for scripts that import this from another folder
PACKAGE_PATH = FLOODLINE.parent / "python"  # where the built Python package is
MIB = 1 << 20
TIMEOUT = 60  # seconds for a command; conftest.py raises it for `heavy` tests

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def run(argv, **options):
    """subprocess.run with output captured as text, unless `options` say otherwise."""
    defaults = {"timeout": TIMEOUT, "text": True}
    if "capture_output" not in options:
        defaults |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    if "input" not in options:
        defaults["stdin"] = subprocess.DEVNULL
    words = [word if isinstance(word, bytes) else str(word) for word in argv]
    return subprocess.run(words, **(defaults | options))


def succeed(argv, **options):
    """Runs a command that must exit with 0, and returns its stdout."""
    result = run(argv, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def floodline(*args, **options):
    return run([FLOODLINE, *args], **options)


def analyze(path):
    result = floodline("analyze", path, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def python(code):
    """The command line that runs `code`, which may be indented."""
    return [sys.executable, "-c", textwrap.dedent(code)]


def wait_until(predicate, timeout=30):
    """Returns the first true value of predicate(), or fails the test."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {predicate}"
        time.sleep(0.01)
    return value


def _stat(pid):
    """The name, state and parent of a process, or None once it is gone."""
    try:
        text = Path(f"/proc/{pid}/stat").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return None
    head, _, tail = text.rpartition(") ")
    state, parent = tail.split()[:2]
    return head.partition("(")[2], state, int(parent)


def alive(pid):
    """A zombie is not alive."""
    stat = _stat(pid)
    return stat is not None and stat[1] not in "ZX"


def descendants(pid):
    """{pid: name} of the living processes below `pid`."""
    stats = {int(entry): _stat(entry) for entry in os.listdir("/proc") if entry.isdigit()}
    found, parents = {}, {pid}
    while parents:
        children = {
            child: stat[0]
            for child, stat in stats.items()
            if stat and stat[2] in parents and stat[1] not in "ZX" and child not in found
        }
        found |= children
        parents = set(children)
    return found


def pythons():
    """The CPython interpreters from 3.9 on that can be found, as {"3.12": path}."""
    patterns = [
        (ROOT / "build" / "pythons", "*/bin/python3"),
        (Path.home() / ".pyenv" / "versions", "*/bin/python3"),
        (Path("/usr/bin"), "python3"),
    ]
    found = {}
    for path in [*(p for at, like in patterns for p in sorted(at.glob(like))), sys.executable]:
        version = run([path, "-S", "-c", "import sys; print(*sys.version_info[:2])"]).stdout
        major, minor = map(int, version.split() or (0, 0))
        if (major, minor) >= (3, 9):
            found.setdefault(f"{major}.{minor}", Path(path))
    return found


PYTHONS = pythons()
every_python = pytest.mark.parametrize("interpreter", PYTHONS.values(), ids=PYTHONS.keys())
