"""Python's small objects: the right line and about the right size, and no harm done.
bench/python_heap.py measures the size closely."""

import os
import sys
from pathlib import Path

import pytest
from c_jobs import build, record
from support import MIB, PYTHONS, ROOT, every_python, succeed

JOBS = ROOT / "tests" / "jobs" / "python"
JOB = JOBS / "small_objects.py"
LEAKING_LINE = JOB.read_text().partition("# leaks")[0].count("\n") + 1
LEAK_MIB = 32


def assert_leak_is_found(interpreter, case):
    first, *others = record(interpreter, JOB, case, LEAK_MIB).report["heap"]["at_end"]["lines"]
    assert (first["file"], first["line"], first["allocator"]) == (str(JOB), LEAKING_LINE, "python")
    assert 0.4 < first["bytes"] / MIB / LEAK_MIB < 1.7
    assert all(line["bytes"] < 12 * MIB for line in others)


@every_python
def test_a_temporary_is_not_blamed_for_what_a_leak_reuses(interpreter):
    assert_leak_is_found(interpreter, "under_churn")


@pytest.mark.parametrize("case", ["in_holes", "after_sawtooth", "in_threads", "in_fork", "traced"])
def test_a_leak_that_begins_late_is_found(case):
    assert_leak_is_found(sys.executable, case)


@pytest.mark.parametrize("allocator", ["debug", "malloc", "mimalloc"])
def test_other_allocators_count_nothing_twice(monkeypatch, allocator):
    newest = max(PYTHONS, key=lambda version: int(version.partition(".")[2]))
    if allocator == "mimalloc" and int(newest.partition(".")[2]) < 13:
        pytest.skip("mimalloc came with Python 3.13")
    monkeypatch.setenv("PYTHONMALLOC", allocator)
    report = record(PYTHONS[newest], JOB, "plain", LEAK_MIB).report
    heap = report["heap"]["at_end"]
    assert 0.4 * LEAK_MIB * MIB < heap["bytes"] < 1.5 * report["memory"]["peak_bytes"]
    if allocator != "mimalloc":
        assert heap["lines"][0]["line"] == LEAKING_LINE


@pytest.fixture(scope="module")
def allocating_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("python-heap") / "allocate_for_ever.so"
    return build("cc", JOBS / "allocate_for_ever.c", library, "-shared", "-fPIC", "-pthread")


@every_python
def test_python_is_unharmed_to_its_end(monkeypatch, allocating_library, interpreter):
    monkeypatch.setenv("PYTHONMALLOC", "debug")
    record(interpreter, JOBS / "unharmed.py", allocating_library)


def test_a_short_program_has_pythons_own_allocator():
    script = "import os, sys; os.dup2(1, 2); sys._debugmallocstats()"
    assert "Small block threshold" in record(sys.executable, "-c", script).stdout


@every_python
def test_a_python_that_is_loaded_late_and_started_twice(monkeypatch, interpreter):
    where = "import sys; print(sys.base_prefix, '%d.%d' % sys.version_info[:2], sep='\\n')"
    prefix, version = succeed([interpreter, "-S", "-c", where]).splitlines()
    library = next(Path(prefix).glob(f"lib*/libpython{version}.so.1.0"), None)
    if not library:
        pytest.skip(f"{interpreter} has no shared library")
    monkeypatch.setenv("PYTHONHOME", prefix)
    code = "pass\nkept = [bytes(400) for _ in range(80000)]"
    program = build("cc", JOBS / "embed.c", os.path.abspath("embed"), "-ldl")
    first = record(program, library, code).report["heap"]["at_peak"]["lines"][0]
    assert (first["file"], first["line"], first["allocator"]) == ("<string>", 2, "python")
    assert 16 * MIB < first["bytes"] < 56 * MIB
