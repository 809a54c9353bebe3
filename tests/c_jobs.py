"""Builds programs that use libfloodline, and records them."""

import functools
import shutil

import pytest
from support import (
    FLOODLINE,
    ROOT,
    analyze,
    floodline,
    succeed,
)

JOBS = ROOT / "tests" / "jobs" / "scopes"
BUILD = FLOODLINE.parent
LIBRARY = BUILD / "libfloodline.so"
INCLUDE = f"-I{ROOT / 'include'}"
LINK = [f"-L{BUILD}", "-lfloodline", f"-Wl,-rpath,{BUILD}"]
RECORDING = "job.flood"


def build(compiler, source, program, *options):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    succeed([compiler, source, "-o", program, *options])
    return program


@functools.cache
def built_jobs(parent):
    """A folder with a program for each of these sources."""
    folder = parent / "c-jobs"
    folder.mkdir(exist_ok=True)
    options = ["-O2", "-D_GNU_SOURCE", "-pthread", INCLUDE, f"-I{ROOT / 'src'}"]
    for name in ("basics", "lifetimes", "table"):
        build("cc", JOBS / f"{name}.c", folder / name, *options, *LINK)
    build("cc", JOBS / "plugin.c", folder / "plugin", "-shared", "-fPIC", *options, *LINK)
    build("cc", JOBS / "host.c", folder / "host", *options, "-ldl")
    return folder


class Recorded:
    def __init__(self, stdout=""):
        self.stdout = stdout
        self.report = analyze(RECORDING)
        self.scopes = {scope["name"]: scope for scope in self.report["scopes"]}
        self.counts = {name: s["count"] for name, s in self.scopes.items() if s["count"]}
        self.open = sorted(scope["name"] for scope in self.report["open_scopes"])
        self.lost = self.report["lost_events"]


def record(*command, status=0, lost=0, options=()):
    """Pass None for `lost` where the test looks at it itself."""
    result = floodline("run", "--quiet", "-o", RECORDING, *options, "--", *command)
    assert (result.returncode, result.stderr) == (status, "")
    recorded = Recorded(result.stdout)
    assert lost is None or recorded.lost == lost
    return recorded


def close_to(seconds):
    return pytest.approx(seconds, rel=0.01, abs=2e-5)


every_clock = pytest.mark.parametrize("clock", ["best", "monotonic"])
