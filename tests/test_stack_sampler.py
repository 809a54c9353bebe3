"""Stacks over time: whose are read, in what state, and with how little privilege."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from c_jobs import build
from support import FLOODLINE, MIB, ROOT, alive, analyze, floodline, needs_root, run, wait_until

RECORDING = "job.flood"
FAST = ["--stack-interval", "5ms"]


def script(code):
    Path("job.py").write_text(textwrap.dedent(code))
    return "job.py"


@contextlib.contextmanager
def running(command):
    """The job prints its pid first. Gives that, and kills the job's group at the end."""
    command = [str(word) for word in command]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL) as process:
        pid = int(process.stdout.readline())
        try:
            yield pid
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)


def recorder(*options, program=FLOODLINE):
    return [program, "run", "-q", "-o", RECORDING, *options, "--"]


def report_so_far():
    result = floodline("analyze", RECORDING, "--json")
    return analyze(RECORDING) if result.returncode == 0 else {"last_stacks": [], "notes": []}


def places(report):
    """(function, state) of each thread."""
    return [(thread["function"], thread["state"]) for thread in report["last_stacks"]]


def await_places(*wanted):
    """Fails with what it saw."""
    seen = []

    def all_seen():
        seen[:] = places(report_so_far())
        return all(seen.count(place) >= wanted.count(place) for place in wanted)

    with contextlib.suppress(AssertionError):
        wait_until(all_seen)
    assert sorted(place for place in seen if place in wanted) == sorted(wanted), seen


WAITS = """
    import os, select, selectors, socket, subprocess, threading, time
    os.setsid()
    def sleeps(): time.sleep(1000)
    def locks(): threading.Event().wait(1000)
    def reads(): os.read(os.pipe()[0], 1)
    def receives():
        ours, theirs = socket.socketpair()
        ours.settimeout(1000)
        ours.recv(1)
    def accepts():
        server = socket.create_server(("127.0.0.1", 0))
        server.settimeout(1000)
        server.accept()
    def selects(): select.select([os.pipe()[0], os.pipe()[0]], [], [])
    def reaps(): subprocess.run(["sleep", "1000"])
    def spins():
        while True: pass
    for wait in (sleeps, locks, reads, receives, accepts, selects, reaps):
        threading.Thread(target=wait).start()
    print(os.getpid(), flush=True)
    spins()
"""


def test_each_thread_has_its_line_and_what_it_waits_for():
    with running([*recorder(), sys.executable, script(WAITS)]):
        await_places(
            ("spins", "running"),
            ("sleeps", "sleeping"),
            ("locks", "locked"),
            ("reads", "exchanging"),
            ("receives", "exchanging"),
            ("accepts", "listening"),
            ("selects", "listening"),
            ("reaps", "reaping"),
        )
    assert ("spins", "running") in places(analyze(RECORDING))


# 200 threads wait, a fork sleeps, and the main thread is in a call that holds the GIL for ever.
CROWD = """
    import itertools, os, threading, time
    os.setsid()
    def naps(): time.sleep(1000)
    def waits(): arrived.release(); never.wait()
    def holds_the_gil(): sum(itertools.repeat(0))
    if os.fork() == 0:
        naps()
    never, arrived = threading.Event(), threading.Semaphore(0)
    for _ in range(200):
        threading.Thread(target=waits).start()
        arrived.acquire()
    print(os.getpid(), flush=True)
    holds_the_gil()
"""
CROWD_PLACES = [("holds_the_gil", "running"), ("naps", "sleeping"), *[("waits", "locked")] * 200]


@pytest.fixture
def confined(unprivileged):
    """confined(yama) starts a command line as a user without root, ptrace or process_vm_readv."""
    jobs, home = ROOT / "tests" / "jobs", unprivileged.floodline.parent
    no_ptrace = build("cc", jobs / "no_ptrace.c", home / "no_ptrace")

    def prefix(yama):
        if not yama:
            return unprivileged.wrap([no_ptrace])
        double = build("cc", jobs / "like_yama.c", home / "yama.so", "-shared", "-fPIC")
        return unprivileged.wrap(["env", f"LD_PRELOAD={double}", no_ptrace])

    return prefix


@pytest.mark.parametrize(("yama", "options"), [(True, []), (False, ["--outside"])])
def test_stacks_need_no_privilege(unprivileged, confined, yama, options):
    command = [*recorder(*options, program=unprivileged.floodline), unprivileged.python]
    with running([*confined(yama), *command, script(CROWD)]):
        await_places(*CROWD_PLACES)
    assert not [note for note in analyze(RECORDING)["notes"] if "stacks" in note]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_under_yama_each_process_admits_the_recorder_alone():
    double = build("cc", ROOT / "tests" / "jobs" / "like_yama.c", "./yama.so", "-shared", "-fPIC")
    Path("scope").write_text("1\n")
    yama = ["env", f"LD_PRELOAD={Path(double).resolve()}", "YAMA_SCOPE=scope"]
    strace = ["strace", "-f", "-o", "calls", "-e", "trace=prctl"]
    run([*strace, *yama, *recorder(), "sh", "-c", "(true); true"])
    calls = Path("calls").read_text()
    (pid,) = re.findall(r'^(\d+) +prctl\(PR_SET_NAME, "fl-recorder"', calls, re.MULTILINE)
    assert re.findall(r"PR_SET_PTRACER, (\d+)", calls) == [pid, pid]


def await_note(text):
    wait_until(lambda: any(text in note for note in report_so_far()["notes"]))


IDLE = "import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(1000)"


def test_a_note_and_info_say_when_stacks_are_denied(unprivileged, confined):
    prefix = confined(yama=True)
    command = recorder("--outside", program=unprivileged.floodline)
    with running([*prefix, *command, unprivileged.python, "-c", IDLE]):
        await_note("could not be read")
    assert analyze(RECORDING)["last_stacks"] == []
    info = " ".join(run([*prefix, unprivileged.floodline, "info"]).stdout.split())
    assert "Python stacks partly" in info


def test_a_process_that_asks_for_privacy_is_read_no_more(unprivileged, confined):
    job = """
        import ctypes, os, time
        os.setsid()
        print(os.getpid(), flush=True)
        def public():
            while not os.path.exists("go"): time.sleep(0.01)
        def private(): time.sleep(1000)
        public()
        PR_SET_DUMPABLE = 4
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
        time.sleep(0.05)
        private()
    """
    command = recorder(*FAST, program=unprivileged.floodline)
    with running([*confined(yama=True), *command, unprivileged.python, script(job)]):
        await_places(("public", "sleeping"))
        Path("go").touch()
        await_note("non-dumpable")
    assert "private" not in [function for function, _ in places(analyze(RECORDING))]


def test_attach_reads_a_python_by_any_name():
    job = """
        import os, time
        os.setsid()
        open("/proc/self/comm", "w").write("trainer")
        def naps(): time.sleep(1000)
        print(os.getpid(), flush=True)
        naps()
    """
    with running([sys.executable, script(job)]) as pid:
        attach = subprocess.Popen([FLOODLINE, "attach", "-q", "-o", RECORDING, str(pid)])
        try:
            await_places(("naps", "sleeping"))
        finally:
            attach.terminate()
            attach.wait()
        assert alive(pid)


def test_a_new_program_is_followed():
    job = """
        import os, sys, time
        def before():
            while not os.path.exists("go"): time.sleep(0.01)
        def after(): time.sleep(1000)
        if len(sys.argv) > 1:
            after()
        os.setsid()
        print(os.getpid(), flush=True)
        before()
        os.execv(sys.executable, [sys.executable, "job.py", "again"])
    """
    with running([*recorder(), sys.executable, script(job)]):
        await_places(("before", "sleeping"))
        Path("go").touch()
        await_places(("after", "sleeping"))


def test_pstack_puts_native_calls_inside_pythons_and_needs_no_python():
    Path("spin.c").write_text("void spin(void) { for (;;); }\nint main(void) { spin(); }\n")
    build("cc", "spin.c", "spin", "-g")
    build("cc", "spin.c", "spin.so", "-g", "-shared", "-fPIC")
    job = """
        import ctypes, os, subprocess
        os.setsid()
        subprocess.Popen(["./spin"])
        def calls(): ctypes.CDLL("./spin.so").spin()
        print(os.getpid(), flush=True)
        calls()
    """

    def stacks():
        threads = report_so_far()["last_stacks"]
        found = [[call["function"] for call in thread["stack"]] for thread in threads]
        return [stack[0] for stack in found] == ["spin", "spin"] and found

    with running([*recorder("--pstack"), sys.executable, script(job)]):
        in_python, in_c = wait_until(stacks)
    assert in_python[-2:] == ["calls", "<module>"]
    assert in_c[:2] == ["spin", "main"]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize(("options", "lends"), [([], True), (["--no-stacks"], False)])
def test_the_job_gives_only_the_access_that_was_asked_for(options, lends):
    trace = ["strace", "-o", "calls", "-e", "trace=prctl,openat"]
    assert run([*recorder(*options), *trace, sys.executable, "-c", "pass"]).returncode == 0
    calls = Path("calls").read_text()
    assert ('"/proc/self/mem", O_RDONLY' in calls) == lends
    assert lends or "PR_SET_PTRACER" not in calls


def test_looks_do_not_keep_step_with_the_job():
    """Its period is the interval, and each function has half of it."""
    job = """
        import os, time
        os.setsid()
        print(os.getpid(), flush=True)
        def first(): time.sleep(0.01 - time.monotonic() % 0.01)
        def second(): time.sleep(0.01 - time.monotonic() % 0.01)
        while True:
            first() if time.monotonic() % 0.02 < 0.01 else second()
    """

    def shares():
        lines = report_so_far().get("time", {}).get("lines", [])
        spent = {line["function"]: line["waiting_s"] for line in lines}
        halves = [spent.get("first", 0), spent.get("second", 0)]
        return sum(halves) > 1 and 0.3 < halves[0] / sum(halves) < 0.7

    with running([*recorder("--stack-interval", "20ms"), sys.executable, script(job)]):
        wait_until(shares)


def test_no_stacks_means_none():
    job = [sys.executable, "-c", "import time; time.sleep(0.3)"]
    assert run([*recorder("--no-stacks"), *job]).returncode == 0
    assert analyze(RECORDING)["last_stacks"] == []
    refused = run([*recorder("--no-stacks", "--pstack"), "true"])
    assert (refused.returncode, "cannot go with --pstack" in refused.stderr) == (2, True)


def test_the_last_stack_before_an_oom_kill_is_the_growing_one(cgroup):
    job = """
        import time
        def grows():
            kept = []
            while True: kept.append(b"x" * (1 << 20)); time.sleep(0.01)
        time.sleep(0.3)
        grows()
    """
    run(cgroup(96 * MIB).wrap([*recorder(), sys.executable, script(job)]))
    report = analyze(RECORDING)
    assert report["job"]["status"] == "oom_killed"
    assert [function for function, _ in places(report)] == ["grows"]


@needs_root
def test_threads_are_matched_in_another_pid_namespace():
    job = """
        import threading, time
        def naps(): time.sleep(1000)
        def waits(): threading.Event().wait(1000)
        threading.Thread(target=naps).start()
        waits()
    """
    launcher = ["setsid", "sh", "-c", 'echo $$; exec unshare --pid --fork "$@"', "sh"]
    with running([*recorder(), *launcher, sys.executable, script(job)]):
        await_places(("naps", "sleeping"), ("waits", "locked"))


def test_faults_go_to_the_line_that_takes_them():
    job = """
        import mmap, os, time
        os.setsid()
        print(os.getpid(), flush=True)
        def faults(): mmap.mmap(-1, len(zeros), mmap.MAP_PRIVATE).write(zeros)
        def computes(): sum(range(300000))
        zeros = bytes(1 << 20)
        while True:
            faults(), computes(), time.sleep(0.002)
    """

    def told_apart():
        lines = report_so_far().get("time", {}).get("lines", [])
        faults = {line["function"]: line["faults"] for line in lines}
        return faults.get("faults", 0) > max(10 * faults.get("computes", 0), 10000)

    with running([*recorder(*FAST), sys.executable, script(job)]):
        wait_until(told_apart)
