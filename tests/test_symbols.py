"""Native frames get their function, file and line, and never a wrong one."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from c_jobs import build
from heap_lines import RECORDING, await_line, heap_lines, line_of, running
from support import (
    FLOODLINE,
    ROOT,
    alive,
    analyze,
    descendants,
    floodline,
    needs_root,
    succeed,
    wait_until,
)

JOBS = ROOT / "tests" / "jobs" / "symbols"
HOLD = JOBS / "hold.c"
HELD = ("hold.c", line_of(HOLD, "taken"), "hold")
NO_LIBDW = {"FLOODLINE_LIBDW": "/no/libdw.so"}


def place(line):
    return (line["file"] and Path(line["file"]).name, line["line"], line["function"])


def top_line(*command, env=None):
    result = floodline("run", "-q", "-o", RECORDING, "--", *command, env=os.environ | (env or {}))
    assert (result.returncode, result.stderr) == (0, "")
    return heap_lines("at_peak")[0]


def notes():
    return " ".join(analyze(RECORDING)["notes"])


def processes_named(name, job):
    return [pid for pid, its_name in descendants(job.pid).items() if its_name == name]


@pytest.mark.parametrize(
    ("compiler", "option", "env"),
    [("g++", "-flto", {}), ("clang++", "-gdwarf-4", {}), ("g++", "-gdwarf-4", NO_LIBDW)],
    ids=["gcc", "clang", "addr2line"],
)
def test_inlined_templates_are_named_and_the_users_own_is_blamed(compiler, option, env):
    source = JOBS / "cache.cpp"
    line = top_line(build(compiler, source, "./job", "-O2", "-g", option), env=env)
    assert place(line)[:2] == ("cache.cpp", line_of(source, "cached"))
    assert line["function"].endswith("add")
    places = [place(frame) for frame in line["stack"]]
    assert places[places.index(place(line)) + 1] == (
        "cache.cpp",
        line_of(source, "inlined here"),
        "app::fill",
    )
    assert any(function.startswith("std::vector::") for *_, function in places if function)
    assert ("addr2line" in notes()) == bool(env)


def test_fortran():
    source = JOBS / "grid.f90"
    line = top_line(build("gfortran", source, "./job", "-g"))
    assert place(line) == ("grid.f90", line_of(source, "refined"), "refine")
    assert top_line(build("gfortran", source, "./plain"))["function"] == "grid::refine"


@pytest.mark.parametrize("option", ["-no-pie", "-gz", "-gsplit-dwarf", "-Wl,--build-id=none"])
def test_ways_of_building(option):
    assert place(top_line(build("cc", HOLD, "./job", "-O2", "-g", option))) == HELD


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_separate_debug_file_is_used_only_if_it_is_the_programs(build_id):
    options = ["-g", f"-Wl,--build-id={build_id}"]
    build("cc", HOLD, "job", *options)
    succeed(["objcopy", "--only-keep-debug", "job", "job.debug"])
    succeed(["objcopy", "--strip-all", "--add-gnu-debuglink=job.debug", "job"])
    assert place(top_line("./job")) == HELD

    build("cc", HOLD, "job.debug", "-O1", *options)
    line = top_line("./job")
    assert (line["file"], line["line"]) == (None, None)
    assert Path(line["stack"][0]["module"]).name == "job"


def test_without_a_reader_functions_are_still_named():
    env = NO_LIBDW | {"PATH": "/nowhere"}
    line = top_line(build("cc", HOLD, "./job", "-g"), env=env)
    assert place(line) == (None, None, "hold")
    assert "neither libdw" in notes()
    assert "neither libdw" in floodline("info", env=env).stdout


def test_the_users_extension_is_blamed_but_not_a_packages():
    Path("site-packages").mkdir()
    Path("job.py").write_text("import ctypes, sys\nctypes.CDLL(sys.argv[1]).hold()\n")
    build("cc", HOLD, "hold.so", "-g", "-shared", "-fPIC")
    assert place(top_line(sys.executable, "job.py", "./hold.so")) == HELD
    shutil.move("hold.so", "site-packages")
    line = top_line(sys.executable, "job.py", "site-packages/hold.so")
    assert place(line) == ("job.py", 2, "<module>")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_program_that_is_rebuilt_while_it_runs_keeps_its_own_lines(build_id):
    options = ["-g", f"-Wl,--build-id={build_id}"]
    build("cc", HOLD, "job", *options)
    Path("other.c").write_text("\n" * 50 + HOLD.read_text())
    with running("sh", "-c", "exec ./job started >started") as job:
        wait_until(lambda: Path("started").exists() and Path("started").read_text())
        os.replace(build("cc", "other.c", "new", *options), "job")
        job.stdin.write(b"\n")
        assert place(await_line(lambda line: line["line"])) == HELD


@needs_root
def test_a_program_in_another_mount_namespace():
    build("cc", HOLD, "hold.so", "-g", "-shared", "-fPIC")
    Path("empty.c").write_text("")
    Path("inside").mkdir()
    build("cc", "empty.c", "job", "hold.so")
    script = "mount -t tmpfs none inside && cp hold.so inside && LD_LIBRARY_PATH=$PWD/inside ./job"
    with running("unshare", "--mount", "sh", "-c", script):
        assert place(await_line(lambda line: line["line"])) == HELD


@pytest.fixture
def stuck_namer():
    """The environment in which the namer hangs once it is asked for lines."""
    os.mkfifo("libdw.so")
    return os.environ | {"FLOODLINE_LIBDW": str(Path("libdw.so").absolute())}


def test_a_namer_that_crashes_costs_only_lines_and_is_no_member(stuck_namer):
    with running(build("cc", HOLD, "./job", "-g"), env=stuck_namer) as job:
        (namer,) = wait_until(lambda: processes_named("fl-symbols", job))
        assert os.getpriority(os.PRIO_PROCESS, namer) > os.getpriority(os.PRIO_PROCESS, 0)
        os.unlink("libdw.so")
        os.kill(namer, signal.SIGKILL)
        await_line(lambda line: line["function"] == "hold")
    assert job.returncode == 0
    assert [process["command"] for process in analyze(RECORDING)["processes"]] == ["./job"]


def test_analyze_names_what_a_killed_recorder_did_not(stuck_namer):
    with running(build("cc", HOLD, "./job", "-g"), env=stuck_namer) as job:
        (namer,) = wait_until(lambda: processes_named("fl-symbols", job))
        assert await_line(lambda line: line["bytes"])["line"] is None
        os.kill(*processes_named("fl-recorder", job), signal.SIGKILL)
        wait_until(lambda: not alive(namer))
    assert place(heap_lines()[0]) == HELD
    build("cc", HOLD, "./job", "-g", "-O1")
    assert heap_lines()[0]["line"] is None


def test_a_namer_that_hangs_does_not_hold_up_the_end(stuck_namer):
    job = [FLOODLINE, "run", "-o", RECORDING, "--", build("cc", HOLD, "./job", "-g")]
    subprocess.run(job, stdin=subprocess.DEVNULL, env=stuck_namer, timeout=30, check=True)
    assert "could not all be read" in notes()


def test_names_stay_when_the_program_has_gone_and_the_recorder_never_loads_libdw():
    with running(build("cc", HOLD, "./job", "-g")) as job:
        await_line(lambda line: line["line"])
        (recorder,) = processes_named("fl-recorder", job)
        assert "libdw" not in Path(f"/proc/{recorder}/maps").read_text()
    os.unlink("job")
    assert place(heap_lines()[0]) == HELD
