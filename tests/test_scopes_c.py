"""What scopes in C, C++ and Fortran record, through real programs under a real recorder."""

import re
import signal
from collections import Counter

import pytest
from c_jobs import (
    INCLUDE,
    JOBS,
    LIBRARY,
    LINK,
    RECORDING,
    build,
    built_jobs,
    close_to,
    every_clock,
    record,
)
from support import (
    MIB,
    ROOT,
    floodline,
    python,
    succeed,
)

MAX_DEPTH = 4096
MAX_SCOPES = 65536
MAX_RANGES = 16384


@pytest.fixture
def jobs(tmp_path_factory):
    return built_jobs(tmp_path_factory.getbasetemp())


@every_clock
def test_nested_scopes_counters_and_marks(jobs, monkeypatch, clock):
    monkeypatch.setenv("FLOODLINE_CLOCK", clock)
    job = record(jobs / "basics", "nested")
    assert job.counts == {"outer": 1, "inner": 3, "recursive": 4, "outlives": 1}
    assert job.open == []
    outer, inner, recursive = (job.scopes[name] for name in ("outer", "inner", "recursive"))
    assert inner["min_s"] >= 0.00499
    assert inner["self_s"] == close_to(inner["total_s"])
    assert recursive["total_s"] == close_to(recursive["max_s"])
    assert outer["total_s"] - outer["self_s"] >= 0.99 * (inner["total_s"] + recursive["total_s"])
    assert job.scopes["outlives"]["total_s"] >= 0.00499
    source = (JOBS / "basics.c").read_text().splitlines()
    assert inner["file"].endswith("basics.c")
    assert 'FLOODLINE_SCOPE("inner")' in source[inner["line"] - 1]
    [counter] = job.report["counters"]
    assert (counter["name"], counter["last"], counter["max"]) == ("residual", 0.125, 0.5)
    assert [mark["text"] for mark in job.report["marks"]] == ['checkpoint "written"']


def test_names_are_copied_and_only_literals_are_remembered(jobs):
    assert record(jobs / "basics", "names").counts == {
        **{f"made {i}": 4 for i in range(3)},
        **{"odd": 3, "even": 3, "first": 1, "second": 1, "(unnamed)": 2},
        "é" * 511: 1,
    }


@pytest.mark.parametrize(("length", "room"), [(8, MAX_SCOPES - 1), (1021, 8 * MIB // 1024 - 1)])
def test_names_beyond_the_limit_share_one(jobs, length, room):
    job = record(jobs / "table", "many-names", length)
    assert int(job.stdout) == room
    assert job.counts == {str(room - 1).zfill(length): 1, "(other scopes)": 3}


def test_scopes_beyond_the_depth_are_counted_and_ends_still_match(jobs):
    job = record(jobs / "basics", "deep", MAX_DEPTH + 9, lost=2 * 10)
    assert job.counts == {"deep": MAX_DEPTH - 1}
    assert job.open == ["never ended"]


@pytest.mark.parametrize("count", [1, 300_000])
def test_everything_before_a_sigkill_is_kept(jobs, count):
    job = record(jobs / "basics", "killed", count, status=-signal.SIGKILL)
    assert job.counts == {"element": count}
    assert job.open == ["assemble", "solve"]
    assert job.report["steps"] == 7
    assert [mark["text"] for mark in job.report["marks"]] == ["last words"]
    assert "assemble" in floodline("analyze", RECORDING).stdout


def test_a_process_that_is_gone_at_once_keeps_its_rank(jobs):
    script = 'RANK=3 WORLD_SIZE=4 "$0" deep 1; true'
    [scope] = record("sh", "-c", script, jobs / "basics").report["open_scopes"]
    assert scope["rank"] == 3


def test_growth_belongs_to_the_scope_that_grew(jobs):
    scopes = record(jobs / "basics", "memory", options=["--interval", "50ms"]).scopes
    retained = [scopes[name]["retained_bytes"] / MIB for name in ("grows", "rests", "frees")]
    assert retained == pytest.approx([64, 0, -32], abs=2)
    assert 64 * MIB <= scopes["grows"]["peak_bytes"] <= 80 * MIB
    assert scopes["brief"]["retained_bytes"] is None or scopes["brief"]["total_s"] > 0.049


@pytest.mark.parametrize("seed", range(3))
@every_clock
def test_self_times_add_up_whatever_the_order_of_ends(jobs, monkeypatch, clock, seed):
    monkeypatch.setenv("FLOODLINE_CLOCK", clock)
    job = record(jobs / "table", "shuffled", seed)
    assert sum(job.counts.values()) == int(job.stdout)
    assert job.open == []
    whole = job.scopes["root"]["total_s"]
    assert sum(scope["self_s"] for scope in job.scopes.values()) == close_to(whole)
    assert sum(stage["self_s"] for stage in job.report["stages"]) == close_to(whole)


def test_scopes_that_always_overlap_never_fill_the_stack(jobs):
    assert record(jobs / "table", "overlapping").counts == {"link": 3 * MAX_DEPTH}


def test_scopes_may_end_on_another_thread(jobs):
    job = record(jobs / "table", "across-threads", status=-signal.SIGKILL)
    assert job.counts == {
        "orphan": 1,
        "passed": 3 * MAX_DEPTH,
        "between": 9 * MAX_DEPTH,
        "ended while its thread sleeps": 1,
    }
    assert job.open == []


def test_stages_see_through_scopes_that_have_none(jobs):
    job = record(jobs / "table", "stages")
    assert set(job.counts) == {"step", "call", "load", "kernel"}
    step, load = job.scopes["step"]["total_s"], job.scopes["load"]["total_s"]
    [gpu] = [stage for stage in job.report["stages"] if stage["name"] == "gpu"]
    assert gpu["total_s"] == close_to(step)
    assert gpu["self_s"] == close_to(step - load)
    assert job.scopes["call"]["self_s"] >= 0.0099


def test_a_caller_may_give_details(jobs):
    scopes = record(jobs / "table", "details", lost=6).scopes
    told, large = scopes["told"], scopes["large"]
    assert (told["total_s"], told["retained_bytes"]) == (4000, 2000 * 1000)
    assert told["errors"] == [{"text": "ValueError: no", "count": 2000}]
    assert told["metadata"] == {"shape": "2x3", "batch": 32}
    assert large["metadata"] == {"kept": 1}
    assert large["error_count"] == 1


def test_free_scopes(jobs):
    job = record(jobs / "table", "ranges")
    assert job.counts == {
        "many": 2 * (MAX_RANGES + 10),
        "moved": 1,
        "loop": 1,
        "task": 1,
        "call": 1,
    }
    assert job.open == ["pending"]
    loop, task, call = (job.scopes[name] for name in ("loop", "task", "call"))
    assert task["total_s"] - task["self_s"] == close_to(call["total_s"])
    assert loop["total_s"] - loop["self_s"] == close_to(call["total_s"] + 0.01)


def test_every_thread_follows_a_reconnection(jobs):
    job = record(jobs / "table", "reconnected")
    assert job.counts == {"follower": 1 + 4, "kept": 1}
    assert job.scopes["kept"]["total_s"] >= 0.0099


STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror", INCLUDE]
every_language = pytest.mark.parametrize(
    ("compiler", "language"),
    [
        ("gcc", ["-std=c99", "-Wstrict-prototypes", "-O0"]),
        ("gcc", ["-std=c17", "-O2"]),
        ("clang", ["-std=c99", "-O2"]),
        ("g++", ["-std=c++11", "-Wold-style-cast", "-O0"]),
        ("clang++", ["-std=c++17", "-Wno-deprecated", "-O2"]),
    ],
)


@every_language
def test_the_header_is_strictly_valid(compiler, language):
    program = build(compiler, JOBS / "strict.c", "./strict", *language, *STRICT, *LINK)
    succeed([program])
    assert record(program).counts == {"counted": 2, "main": 2, "other": 2, "a literal name": 2}


@every_language
def test_one_macro_compiles_it_all_away(compiler, language, tmp_path):
    options = [*language, *STRICT, "-DFLOODLINE_DISABLE"]
    succeed([build(compiler, JOBS / "strict.c", "./strict", *options)])
    assert not re.search(b"floodline_|a literal name", (tmp_path / "strict").read_bytes())


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp(compiler):
    job = record(build(compiler, JOBS / "objects.cpp", "./objects", "-pthread", INCLUDE, *LINK))
    once = ["thrown through", "number 1", "number 2", "lambda", "member", "captured", "qualified"]
    assert job.counts == Counter(once + 2 * ["constructed", "destroyed"])
    assert job.open == []


@pytest.mark.parametrize(("compiler", "source"), [("cc", "scopes.c"), ("gfortran", "scopes.f90")])
def test_examples(compiler, source):
    options = ["-O1", "-Wall", "-Werror", INCLUDE, *LINK]
    job = record(build(compiler, ROOT / "examples" / source, "./heat", *options))
    assert job.counts == {"setup": 1, "solve": 1, "relax": 40}
    assert job.report["steps"] == 40
    assert [mark["text"] for mark in job.report["marks"]] == ["solved"]


def test_the_functions_can_be_called_by_name():
    code = f"""
        import ctypes
        library = ctypes.CDLL({str(LIBRARY)!r})
        library.floodline_begin(b"by name")
        library.floodline_counter(b"step", ctypes.c_double(3))
        library.floodline_end()
    """
    job = record(*python(code))
    assert (job.counts, job.report["steps"]) == ({"by name": 1}, 3)


def test_the_library_exports_its_api_and_needs_only_glibc():
    lines = succeed(["nm", "--dynamic", "--defined-only", LIBRARY]).splitlines()
    names = {line.split()[-1].partition("@")[0] for line in lines} - {"FLOODLINE_0.1"}
    ours = "begin begin_literal counter end enter enter_literal leave listeners mark probe version"
    assert names == {f"floodline_{name}" for name in ours.split()}
    needed = re.findall(r"NEEDED.*\[([a-z]+)", succeed(["readelf", "--dynamic", LIBRARY]))
    assert set(needed) <= {"libc", "libdl", "libpthread", "ld"}
