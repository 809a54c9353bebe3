"""libfloodline harms no job, whatever befalls its threads, its processes or the recorder."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from c_jobs import (
    RECORDING,
    Recorded,
    built_jobs,
    every_clock,
    record,
)
from support import (
    FLOODLINE,
    descendants,
    needs_root,
    run,
    succeed,
    wait_until,
)

NOBODY = 65534
BEYOND_A_RING = 700_000


@pytest.fixture
def jobs(tmp_path_factory):
    return built_jobs(tmp_path_factory.getbasetemp())


def after(shell_line, *command):
    return ["sh", "-c", f'{shell_line}; exec "$@"', "sh", *command]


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
def test_limits_never_harm_the_job_nor_go_unnoticed(jobs, limit, is_recorded):
    command = after(f"ulimit {limit}", jobs / "basics", "deep", 1000)
    job = record(*command, lost=0 if is_recorded else 1)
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
def stepped(*job, setup="true"):
    """Yields the recorder's pid, and a function that lets the job go on and gives its answer."""
    command = after(setup, FLOODLINE, "run", "--quiet", "-o", RECORDING, "--", *job)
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


def flooding(jobs):
    """Its step floods the ring, and says who listens."""
    return stepped(jobs / "basics", "flood", str(BEYOND_A_RING))


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_stopped_recorder_does_not_keep_the_job_from_passing_descriptors(jobs):
    job = stepped(jobs / "lifetimes", "passing", "200", setup="ulimit -n 200")
    with job as (recorder, proceed), stopped(recorder):
        assert proceed() == "passed"


@every_clock
def test_a_stopped_recorder_loses_history_but_not_state(jobs, monkeypatch, clock):
    monkeypatch.setenv("FLOODLINE_CLOCK", clock)
    with flooding(jobs) as (recorder, proceed), stopped(recorder):
        assert proceed() == "heard"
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
