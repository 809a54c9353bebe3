"""Wrapped tasks that print nothing and are cancelled."""

import contextlib
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import FLOODLINE, ROOT, analyze, floodline, succeed, wait_until

MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "3"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"),
]


@contextlib.contextmanager
def solver(recording, *arguments):
    """It is cancelled on leaving."""
    job = [FLOODLINE, "run", "-o", recording, "--", *MPIRUN, "./silent", *arguments]
    with subprocess.Popen(job, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def marks(recording):
    return floodline("export", recording, "--format", "csv", "--table", "marks").stdout


def await_marks(recording, word, count):
    def has_them():
        time.sleep(0.5)  # each reading is a process
        return marks(recording).count(word) >= count

    wait_until(has_them, timeout=120)


@pytest.mark.heavy
def test_a_silent_deadlock_is_told_from_a_solver_that_is_always_inside_mpi():
    succeed(["mpicc", "-g", "-O2", ROOT / "tests/jobs/stalls/silent.c", "-o", "silent"])
    with solver("healthy.flood"), solver("stuck.flood", "skip"):
        await_marks("stuck.flood", "still", 1)
        await_marks("healthy.flood", "dump", 4)
    (finding,) = analyze("stuck.flood")["findings"]
    assert (finding["kind"], finding["rank"], finding["confidence"]) == ("hang", 2, "medium")
    assert "still" not in marks("healthy.flood")
    assert "hang" not in [finding["kind"] for finding in analyze("healthy.flood")["findings"]]


def test_a_task_that_outlasts_its_signal_names_the_recording():
    identity = ["--job-id", Path.cwd().name, "--rank", "0", "--world-size", "2"]
    job = ["sh", "-c", "trap '' TERM; echo; read line"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [FLOODLINE, "run", "-o", "my job.flood", *identity, "--", *job]
    with subprocess.Popen(command, text=True, **pipes) as task:
        task.stdout.readline()
        task.terminate()
        assert any(line.endswith("run: floodline analyze 'my job.flood'\n") for line in task.stderr)
        task.communicate("\n")


def test_a_signalled_task_stays_for_the_verdict_since_mpirun_kills_all_at_the_first_exit():
    def start(rank):
        identity = ["--job-id", Path.cwd().name, "--rank", str(rank), "--world-size", "2"]
        job = ["sh", "-c", "echo; exec cat"]
        command = [FLOODLINE, "run", "-o", "job.flood", *identity, "--", *job]
        task = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        task.stdout.readline()
        return task

    with start(0), start(1) as task:
        (run,) = Path("job.flood").glob("2*")
        (run / "tasks/verdict-1").touch()  # as by a speaker that is slow
        began = time.monotonic()
        task.terminate()
        assert task.wait() == -signal.SIGTERM
        assert time.monotonic() - began >= 0.9  # load can only lengthen it
