"""Runs CPython's own tests bare and under floodline, and compares each case's outcome."""

import functools
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Bench, Figure

SUITES = (
    *("test_threading", "test_subprocess", "test_mmap", "test_signal", "test_os", "test_ctypes"),
    *(f"test_multiprocessing_{method}" for method in ("fork", "forkserver", "spawn")),
    *("test_faulthandler", "test_tracemalloc"),
)
QUICK_SUITES = ("test_mmap",)
CASE = re.compile(r'<testcase name="([^"]+)"[^>]*?(?:/>|>(.*?)</testcase>)', re.DOTALL)


@functools.cache
def python_with(suite: str) -> str | None:
    """Many installations leave out some or all of their tests."""
    others = sorted(Path.home().glob(".pyenv/versions/3.1[0-4]*/bin/python3"), reverse=True)
    check = f"import importlib.util as u; assert u.find_spec('test.{suite}')"
    for python in (sys.executable, *map(str, others), "/usr/bin/python3"):
        if subprocess.run([python, "-c", check], capture_output=True).returncode == 0:
            return python
    print(f"no Python here has {suite}", file=sys.stderr)
    return None


def outcomes(bench: Bench, suite: str, recorded: bool, cases: Sequence[str] = ()) -> dict[str, str]:
    report = bench.new_path(".xml")
    command = [str(python_with(suite)), "-m", "test", f"--junit-xml={report}", suite]
    command += [f"--match={case}" for case in cases]
    null = subprocess.DEVNULL
    subprocess.run(
        bench.recorded(command) if recorded else command, stdin=null, stdout=null, stderr=null
    )
    text = report.read_text(errors="replace") if report.exists() else ""
    return {
        name: " ".join(re.findall(r"<(skipped|failure|error)\b", body)) or "ok"
        for name, body in CASE.findall(text)
    }


def differences(bench: Bench, suite: str, cases: Sequence[str] = ()) -> tuple[int, list[str]]:
    """How many cases ran bare, and those that ended otherwise under floodline."""
    bare, recorded = (outcomes(bench, suite, recorded, cases) for recorded in (False, True))
    return len(bare), [name for name in bare | recorded if bare.get(name) != recorded.get(name)]


def harmless(bench: Bench) -> Iterator[Figure]:
    suites = list(filter(python_with, QUICK_SUITES if bench.quick else SUITES))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda suite: differences(bench, suite), suites))
    for suite, (count, different) in zip(suites, results, strict=True):
        # Some cases are timed, and fail now and then on a busy machine.
        if 0 < len(different) < count:
            print(f"{suite}: once more for", *different, file=sys.stderr)
            different = differences(bench, suite, different)[1]
        same = count - len(different)
        name = f"same, {suite.removeprefix('test_')}"
        yield Figure(name, same, "cases", "bare", count or 1, "all", count > 0 and not different)
