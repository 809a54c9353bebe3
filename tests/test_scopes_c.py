"""libfloodline, through real programs under a real recorder."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from support import (
    FLOODLINE,
    MIB,
    ROOT,
    analyze,
    descendants,
    floodline,
    needs_root,
    python,
    run,
    succeed,
    wait_until,
)

JOBS = ROOT / "tests" / "jobs" / "scopes"
BUILD = FLOODLINE.parent
LIBRARY = BUILD / "libfloodline.so"
INCLUDE = f"-I{ROOT / 'include'}"
LINK = [f"-L{BUILD}", "-lfloodline", f"-Wl,-rpath,{BUILD}"]
RECORDING = "job.flood"
MAX_DEPTH = 4096
MAX_SCOPES = 65536
MAX_RANGES = 16384
NOBODY = 65534
BEYOND_A_RING = 700_000


def build(compiler, source, program, *options):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    succeed([compiler, source, "-o", program, *options])
    return program


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """A folder with a program for each of these sources."""
    folder = tmp_path_factory.mktemp("scopes")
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


def after(shell_line, *command):
    return ["sh", "-c", f'{shell_line}; exec "$@"', "sh", *command]


def close_to(seconds):
    return pytest.approx(seconds, rel=0.01, abs=2e-5)


@pytest.fixture(params=["best", "monotonic"])
def clock(request, monkeypatch):
    monkeypatch.setenv("FLOODLINE_CLOCK", request.param)


def test_nested_scopes_counters_and_marks(jobs, clock):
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


def test_names_beyond_the_limit_share_one(jobs):
    counts = record(jobs / "basics", "many-names", MAX_SCOPES + 99).counts
    assert len(counts) == MAX_SCOPES
    assert counts["(other scopes)"] == 100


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


def test_errno_descriptors_and_the_signal_mask_are_untouched(jobs):
    assert record(jobs / "basics", "traceless").counts == {"scope": 50_000, "begun": 50_000}


def test_a_job_may_close_every_descriptor(jobs):
    assert record(jobs / "basics", "closed-descriptors").counts == {"work": 100_000}


def test_a_failed_handover_is_counted_and_tried_again(jobs):
    job = record(jobs / "basics", "no-descriptors", lost=2 * 10)
    assert job.counts == {"heard": 5, "throughout": 1}


def test_scopes_in_a_signal_handler_are_kept_or_counted(jobs):
    job = record(jobs / "basics", "signals", lost=None)
    assert sum(job.counts.values()) + job.lost / 2 == int(job.stdout)
    assert job.counts["in handler"] > 0
    assert job.open == []


@pytest.mark.parametrize(
    ("limit", "is_recorded"),
    [
        ("-f 0", False),
        ("-f 2000", False),
        ("-f 24000", True),
        ("-v 60000", True),
        ("-v 9000", False),
    ],
)
def test_limits_never_harm_the_job(jobs, limit, is_recorded):
    job = record(*after(f"ulimit {limit}", jobs / "basics", "deep", 1000))
    assert job.counts == ({"deep": 1000} if is_recorded else {})


@pytest.mark.parametrize(
    "setting",
    [
        None,
        "",
        "nonsense",
        "x" * 500 + ":1:0:1000000:100",
        "{absent}:1:0:0:100",
        "{absent}:1:7:1000000:100",
        "{absent}:1:0:1000000:100",
    ],
)
def test_without_a_recorder_nothing_happens(jobs, setting):
    absent = f"floodline-test-{os.urandom(8).hex()}"
    variables = {} if setting is None else {"FLOODLINE_PROBE": setting.format(absent=absent)}
    result = run([jobs / "basics", "flood", 1000], env=variables, input="\n\n")
    assert (result.returncode, result.stdout, result.stderr) == (0, "ready\nunheard\n", "")


@contextlib.contextmanager
def listening(backlog=8, uid=None):
    """Yields a socket that stands for a recorder, and the environment that names it."""
    name = f"floodline-test-{os.urandom(8).hex()}"
    own = os.geteuid()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as port:
        port.bind(f"\0{name}")
        port.settimeout(30)
        os.seteuid(own if uid is None else uid)
        try:
            port.listen(backlog)
        finally:
            os.seteuid(own)
        yield port, {"FLOODLINE_PROBE": f"{name}:1:0:1000000:100"}


def files_received(port):
    with port.accept()[0] as connection:
        files = socket.recv_fds(connection, 100, 1)[1]
    for file in files:
        os.close(file)
    return len(files)


def test_a_full_backlog_neither_blocks_nor_turns_the_probe_off(jobs):
    with listening(backlog=0) as (port, variables):
        output = succeed([jobs / "basics", "flood", 1000], env=variables, input="\n\n")
        assert (output, files_received(port)) == ("ready\nheard\n", 1)


@needs_root
def test_another_users_socket_is_given_nothing(jobs):
    with listening(uid=NOBODY) as (port, variables):
        output = succeed([jobs / "basics", "flood", 1000], env=variables, input="\n\n")
        assert (output, files_received(port)) == ("ready\nunheard\n", 0)


@needs_root
def test_a_privileged_program_ignores_the_variable(jobs, tmp_path):
    if os.statvfs(tmp_path).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    if "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        pytest.skip("this process may gain no privileges")
    program = shutil.copy(jobs / "basics", tmp_path)
    os.chown(program, 0, NOBODY)
    os.chmod(program, 0o2750)
    with listening() as (_, variables):
        assert succeed([program, "flood", 1], env=variables, input="\n\n") == "ready\nunheard\n"


@contextlib.contextmanager
def flooding(jobs):
    """Yields the recorder's pid, and a function that floods the ring and says who listens."""
    command = [FLOODLINE, "run", "--quiet", "-o", RECORDING, "--"]
    command += [jobs / "basics", "flood", str(BEYOND_A_RING)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, **pipes) as supervisor:

        def proceed():
            supervisor.stdin.write("\n")
            return supervisor.stdout.readline().strip()

        assert supervisor.stdout.readline() == "ready\n"
        [recorder] = [p for p, name in descendants(supervisor.pid).items() if name == "fl-recorder"]
        yield recorder, proceed
        proceed()
    assert supervisor.returncode == 0


def test_a_stopped_recorder_loses_history_but_not_state(jobs, clock):
    with flooding(jobs) as (recorder, proceed):
        os.kill(recorder, signal.SIGSTOP)
        try:
            assert proceed() == "heard"
        finally:
            os.kill(recorder, signal.SIGCONT)
    job = Recorded()
    assert job.lost > 0
    assert job.counts["drop"] + job.lost / 2 == BEYOND_A_RING
    assert job.open == ["begun while full", "flood"]


def test_a_killed_recorder_turns_the_probe_off(jobs):
    with flooding(jobs) as (recorder, proceed):
        os.kill(recorder, signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{recorder}"))
        assert proceed() == "unheard"


def test_threads_that_come_and_go_share_a_few_rings(jobs):
    job = record(jobs / "lifetimes", "threads")
    assert job.counts == {"work": 40_000, "left open": 400, "in destructor": 400}
    assert job.open == []


def test_each_of_many_threads_has_its_own_open_scope(jobs):
    job = record(jobs / "lifetimes", "crowd", 100, status=-signal.SIGKILL)
    assert job.counts == {"work": 100_000}
    assert job.open == ["waiting"] * 100
    assert len({scope["tid"] for scope in job.report["open_scopes"]}) == 100


def test_a_scope_is_no_cancellation_point(jobs):
    assert record(jobs / "lifetimes", "cancelled").counts == {"work": 50_000}


@pytest.mark.parametrize("way", ["fork", "clone"])
def test_a_child_records_its_own_scopes_only(jobs, way):
    job = record(jobs / "lifetimes", way)
    assert job.counts == {"both": 2010, "inherited": 1, "inherited too": 1}
    [scope] = job.report["open_scopes"]
    assert (scope["name"], scope["pid"]) == ("child's own", int(job.stdout))


def test_forking_while_another_thread_holds_the_lock(jobs):
    job = record(jobs / "lifetimes", "fork-storm", lost=None)
    assert job.counts["child"] == 400
    assert job.open == []


def test_every_image_of_a_process_is_recorded(jobs):
    assert record(jobs / "lifetimes", "exec", 4).counts == {"image": 500}


def test_a_vfork_leaves_its_parent_as_it_was(jobs):
    job = record(jobs / "lifetimes", "vfork")
    assert job.counts == {"image": 100}
    [scope] = job.report["open_scopes"]
    assert (scope["name"], scope["pid"], scope["tid"]) == ("parent's own", *[int(job.stdout)] * 2)


def test_a_library_with_scopes_may_be_unloaded(jobs):
    assert record(jobs / "host", jobs / "plugin").counts == {"in plugin": 6}


@pytest.mark.parametrize("seed", range(3))
def test_self_times_add_up_whatever_the_order_of_ends(jobs, clock, seed):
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
