"""Stall warnings, --on-hang and the hang finding. The jobs mostly wait, so all run at once."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import FLOODLINE, PACKAGE_PATH, ROOT, analyze, floodline, succeed, wait_until

JOBS = ROOT / "tests" / "jobs" / "stalls"
# How each is ended once it has been warned of; None is by --on-hang.
HANGS = {
    "crossed_locks": signal.SIGKILL,
    "empty_queue": signal.SIGINT,
    "heartbeat": signal.SIGTERM,
    "joins_stuck": signal.SIGTERM,
    "full_pipe": signal.SIGTERM,
    "stuck_child": None,
    "idle_lender": signal.SIGTERM,
    "lost_worker": signal.SIGTERM,
    "nested_in_pool": None,
    "full_queue": signal.SIGTERM,
    "overslept": None,
    "barrier_skipped": signal.SIGTERM,
    "barrier_left": signal.SIGTERM,
    "c_mutexes": signal.SIGTERM,
    "c_pipe": None,
}
HEALTHY = [
    "sleeper",
    "timed_wait",
    "checkpoint",
    "server",
    "server_in_thread",
    "server_beside_main",
    "prompt",
    "idle_pool",
    "sleeping_pool",
    "slow_reader",
    "working_threads",
    "joins_printer",
    "awaits_printer",
    "c_printer",
    "polling_server",
]
MAY_GO_ON = ["timer", "parents_timer", "alarm", "awaits_signal", "public_semaphore"]
IMPATIENT = ["--hang-timeout", "1500ms"]


class Job:
    def __init__(self, folder, name, *options, label=None):
        self.recording = folder / f"{label or name}.flood"
        self.log = folder / f"{label or name}.log"
        program = [folder / "stalls"] if name[:2] == "c_" else [sys.executable, JOBS / "stalls.py"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [FLOODLINE, "run", "-q", "-o", self.recording, *options, "--", *program, name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
                env=os.environ | {"PYTHONPATH": str(PACKAGE_PATH)},
                start_new_session=True,
            )

    def await_words(self, words):
        wait_until(lambda: words in self.log.read_text(), timeout=60)

    def await_duration(self, seconds):
        wait_until(lambda: analyze(self.recording)["job"]["duration_s"] > seconds, timeout=60)

    def signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def finish(self, number=None):
        if number:
            self.signal(number)
        self.process.wait(timeout=60)
        wait_until(lambda: analyze(self.recording)["job"]["status"] != "running")
        return analyze(self.recording)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stalls")
    succeed(["cc", "-g", "-O1", "-pthread", JOBS / "stalls.c", "-o", folder / "stalls"])
    started = {name: Job(folder, name, "--on-hang", "KILL") for name in HEALTHY + MAY_GO_ON}
    for name, ending in HANGS.items():
        options = IMPATIENT if name == "barrier_skipped" else []
        started[name] = Job(folder, name, *(options if ending else [*IMPATIENT, "--on-hang=TERM"]))
    started["recovers"] = Job(folder, "recovers", *IMPATIENT, "--on-hang", "USR1")
    as_rank = ["--rank", "0", "--world-size", "2"]
    started["gives_up"] = Job(folder, "gives_up", *IMPATIENT, "--on-hang", "USR1", *as_rank)
    started["idle"] = Job(folder, "server_in_thread", *IMPATIENT, label="idle")
    started["printer"] = Job(folder, "joins_printer", "--hang-timeout", "4s", label="printer")
    started["blind"] = Job(folder, "c_mutexes", "--no-stacks", label="blind")
    started["stopped"] = Job(folder, "sleeper", *IMPATIENT, label="stopped")
    started["stopped"].process.stdout.readline()
    started["stopped"].signal(signal.SIGSTOP)
    yield started
    for job in started.values():
        job.signal(signal.SIGKILL)
        job.process.stdin.close()
        job.process.stdout.close()
        job.process.wait()


def marked_line(name):
    source = JOBS / ("stalls.c" if name[:2] == "c_" else "stalls.py")
    lines = source.read_text().splitlines()
    (number,) = [n for n, text in enumerate(lines, 1) if text.endswith((f"# {name}", f"{name} */"))]
    return source.name, number


def kinds(report):
    return [alert["kind"] for alert in report["alerts"]]


def test_a_job_that_still_runs_has_the_finding(jobs):
    job = jobs["c_mutexes"]
    job.await_words("stalled")
    text = floodline("analyze", job.recording).stdout
    assert "still running" in text
    assert "2 waiting for a lock at {}:{} in take_both".format(*marked_line("c_mutexes")) in text


@pytest.mark.parametrize("name", HANGS)
def test_a_hang_is_warned_of_once_and_its_line_is_named(jobs, name):
    job = jobs[name]
    job.await_words("stalled")
    odd = None
    while name.startswith("barrier") and not odd:
        odd = job.process.stdout.readline().decode().partition("odd ")[2]
    report = job.finish(HANGS[name])
    (finding,) = report["findings"]
    assert finding["kind"] == "hang"
    assert (Path(finding["file"]).name, finding["line"]) == marked_line(name)
    assert finding["scope"] == ("load" if name == "empty_queue" else None)
    assert kinds(report) == (["stall"] if HANGS[name] else ["stall", "action"])
    root = report["processes"][0]["pid"]
    if odd:
        assert finding["pid"] == int(odd)
    else:
        assert (finding["pid"] != root) == (name in ("stuck_child", "nested_in_pool", "c_pipe"))
    assert bool(finding["evidence"]["departed_pid"]) == (name in ("lost_worker", "barrier_left"))


def test_without_stacks_a_hang_is_less_certain(jobs):
    jobs["blind"].await_words("stalled")
    (finding,) = jobs["blind"].finish(signal.SIGTERM)["findings"]
    assert (finding["kind"], finding["confidence"], finding["line"]) == ("hang", "medium", None)


def test_a_stall_that_ends_is_no_finding(jobs):
    report = jobs["recovers"].finish()
    assert (report["job"]["exit_code"], report["findings"]) == (0, [])
    assert kinds(report) == ["stall", "action", "resumed"]


def test_a_rank_that_only_fails_has_not_resumed(jobs):
    assert kinds(jobs["gives_up"].finish()) == ["stall", "action"]


@pytest.mark.parametrize("name", [*HEALTHY, "idle", "printer", "stopped"])
def test_a_healthy_job_is_not_accused(jobs, name):
    jobs[name].await_duration(7)
    # Only a signal that it can note tells a recorder until when its ranks stood still.
    report = jobs[name].finish(signal.SIGTERM if name == "polling_server" else signal.SIGKILL)
    assert (report["alerts"], report["findings"]) == ([], [])


@pytest.mark.parametrize("name", MAY_GO_ON)
def test_a_job_that_may_go_on_is_not_acted_on(jobs, name):
    jobs[name].await_words("--on-hang: holding back")
    assert kinds(jobs[name].finish(signal.SIGKILL)) == ["stall"]


def test_the_rank_that_skips_a_barrier_is_named_though_all_spin():
    succeed(["mpicc", "-g", JOBS / "skip.c", "-o", "skip"])
    options = ["-o", "job.flood", "--hang-timeout", "1s", "--on-hang", "TERM"]
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"]
    floodline("run", *options, "--", *mpirun, "-n", "2", "./skip")
    (finding,) = analyze("job.flood")["findings"]
    assert (finding["kind"], finding["rank"], finding["line"]) == ("hang", 1, 11)
