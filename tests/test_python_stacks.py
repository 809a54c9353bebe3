"""Python's stacks, read from outside and at an allocation, against what Python itself says."""

import errno
import json
import re
import subprocess
from collections import Counter

import pytest
from c_jobs import BUILD, RECORDING, build
from support import FLOODLINE, ROOT, every_python, run, succeed, wait_until

JOBS = ROOT / "tests" / "jobs" / "python"


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    program = tmp_path_factory.mktemp("python-stacks") / "read_stacks"
    options = ["-D_GNU_SOURCE", f"-I{ROOT / 'src'}", BUILD / "libcore.a"]
    return build("cc", JOBS / "read_stacks.c", program, *options)


@every_python
def test_stacks_from_outside_are_pythons_own(reader, interpreter):
    """The job compares each with its own, and then has a busy thread read 1000 times."""
    seen = json.loads(succeed([interpreter, "-B", JOBS / "read_from_outside.py", reader]))
    assert seen["places"] > 100
    assert seen["reads"] <= 2 * 35, "for 35 frames that were seen before"
    assert seen["taken"] > 500
    assert seen["wrong"] < 40


def folded_python_calls(line):
    """The Python frames outside `here`, innermost first, or None if that is not among them."""
    frames = line.rpartition(" ")[0].split(";")
    calls = [re.fullmatch(r"(.*) \((.*):(\d+)\)", frame) for frame in frames]
    names = [call and call[1] for call in calls]
    if "here" not in names:
        return None
    return tuple((c[1], c[2], int(c[3])) for c in reversed(calls[: names.index("here")]) if c)


@every_python
def test_stacks_of_allocations_are_pythons_own(interpreter):
    """In a fork's child, with and without the GIL, and where sitecustomize does not run."""
    job = [interpreter, "-IB", JOBS / "allocate_everywhere.py"]
    command = [FLOODLINE, "run", "--quiet", "-o", RECORDING, "--", *job]
    export = [FLOODLINE, "export", RECORDING, "--format", "folded", "--at", "end"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        stacks = json.loads(process.stdout.readline())
        # Only a living process shows that its blocks were touched.
        wait_until(lambda: "last.py" in run(export).stdout)
    held = Counter()
    for line in succeed(export).splitlines():
        if calls := folded_python_calls(line):
            held[calls[:100]] += int(line.rpartition(" ")[2])
    expected = Counter(tuple(map(tuple, stack[:100])) for stack in stacks)
    # A small object may have been sampled there too.
    assert all(held[stack] >= count * (320 << 10) for stack, count in expected.items())
    assert set(held) == set(expected)


@pytest.mark.parametrize(
    ("defines", "error"),
    [
        (["-DVERSION=0x030c01f0", "-Wl,--hash-style=sysv"], 0),
        (["-DVERSION=0x036300f0"], errno.ENOTSUP),
        (["-DVERSION=0x030c00a3"], errno.ENOTSUP),
        (["-DVERSION=0x030c01f0", "-DMARK=_Py_NegativeRefcount"], errno.ENOTSUP),
        (["-DVERSION=0x030d00f0", "-DMARK=_Py_DecRefShared"], errno.ENOTSUP),
        ([], errno.ENOTSUP),
        (["-D_PyEval_EvalFrameDefault=other"], errno.ENOENT),
    ],
    ids=["known", "future", "alpha", "debug", "free-threaded", "old", "no Python"],
)
def test_other_builds_are_left_alone(reader, defines, error):
    program = build("cc", JOBS / "other_build.c", "./other", "-rdynamic", *defines)
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert run([reader, process.pid]).returncode == error
