"""Warnings of memory, and what --on-critical does, with real limits."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import FLOODLINE, MIB, alive, analyze, floodline, python, run, wait_until

RECORDING = "job.flood"
# Grows until it is told to stop. Its fork, like a DataLoader's worker, inherits the handler.
GROWER = """
import os, signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: (print("saved by", os.getpid(), flush=True), os._exit(0)))
reader, writer = os.pipe()
if not os.fork():
    os.close(writer)
    os._exit(len(os.read(reader, 1)))
print(os.getpid(), flush=True)
kept = []
for _ in range(2000):
    kept.append(b"x" * (256 << 10))
    time.sleep(0.01)
"""
UNTIL_DONE = """
import os, time
kept = b"x" * (40 << 20)
while not os.path.exists("done"):
    time.sleep(0.01)
"""
LOW = ["--warning-threshold", "20M", "--critical-threshold", "30M"]


def recorded(*options, job):
    return [FLOODLINE, "run", "-o", RECORDING, "--quiet", *options, "--", *job]


def kinds():
    return [alert["kind"] for alert in analyze(RECORDING)["alerts"]]


def test_a_leak_is_foreseen_and_the_job_is_told_in_time(cgroup):
    Path("grower.py").write_text(GROWER)
    group = cgroup(None, parent=cgroup(96 * MIB))
    job = ["sh", "-c", f"{sys.executable} grower.py; exit $?"]
    options = ["--critical-threshold", "90%", "--on-critical", "USR1"]
    result = run(group.wrap(recorded(*options, job=job)))
    pid, saved = result.stdout.splitlines()
    assert (result.returncode, saved) == (0, f"saved by {pid}")
    alerts = {alert["kind"]: alert for alert in analyze(RECORDING)["alerts"]}
    assert sorted(kinds()) == ["action", "critical", "trend", "warning"]
    assert result.stderr == "".join(f"floodline: {alert['text']}\n" for alert in alerts.values())
    assert (alerts["trend"]["pid"], alerts["trend"]["limit_bytes"]) == (int(pid), 96 * MIB)
    assert "grower.py:11" in alerts["trend"]["text"]
    assert 0.8 <= alerts["warning"]["bytes"] / (96 * MIB) < 0.9
    assert alerts["critical"]["text"] in floodline("analyze", RECORDING).stdout
    assert "critical threshold" in floodline("show", RECORDING).stdout


def test_page_cache_raises_no_alarm(cgroup):
    job = ["sh", "-c", "dd if=/dev/zero of=big bs=1M count=100 status=none; cat big >/dev/null"]
    result = run(cgroup(48 * MIB).wrap(recorded("--interval", "5ms", job=job)))
    assert (result.returncode, result.stderr, kinds()) == (0, "", [])


def test_a_schedulers_limit_counts_and_a_threshold_fires_once():
    job = python("""
        import time
        for _ in range(3):
            kept = b"x" * (60 << 20)
            time.sleep(0.1)
            del kept
            time.sleep(0.05)
    """)
    slurm = os.environ | {"SLURM_JOB_ID": "1", "SLURM_MEM_PER_NODE": "100"}
    result = run(recorded("--warning-threshold", "50", "--interval", "10ms", job=job), env=slurm)
    assert "of the 100 MiB limit of SLURM_MEM_PER_NODE" in result.stderr
    assert kinds() == ["warning"]


def test_a_job_at_its_limit_is_left_alone_unless_an_action_is_asked_for():
    with subprocess.Popen(recorded(*LOW, job=python(UNTIL_DONE)), stderr=subprocess.PIPE) as job:
        try:
            wait_until(lambda: '"critical"' in floodline("analyze", RECORDING, "--json").stdout)
        finally:
            Path("done").touch()
        assert (job.wait(30), kinds()) == (0, ["warning", "critical"])


def test_the_command_stands_apart_from_the_job():
    command = "env >env; ls /proc/self/fd >fds; (sleep 0.2 &); echo hello; touch done; exit 7"
    result = run(recorded(*LOW, "--on-critical", command, job=python(UNTIL_DONE)))
    assert (result.returncode, result.stdout) == (0, "")
    assert "floodline: --on-critical | hello\n" in result.stderr
    assert "the command exited with status 7" in result.stderr
    (process,) = analyze(RECORDING)["processes"]
    variables = dict(re.findall(r"^FLOODLINE_(\w+)=(.*)", Path("env").read_text(), re.MULTILINE))
    assert (variables["ALERT"], variables["RECORDING"]) == ("critical", RECORDING)
    assert int(variables["PID"]) == int(variables["JOB_PID"]) == process["pid"]
    assert int(variables["BYTES"]) >= 30 * MIB
    assert Path("fds").read_text().split() == ["0", "1", "2", "3"]


def test_a_command_that_outlasts_the_job_is_left_running():
    command = "touch done; until [ -e go ]; do sleep 0.05; done; echo late; touch finished"
    result = run(recorded(*LOW, "--on-critical", command, job=python(UNTIL_DONE)))
    Path("go").touch()
    assert "the command is left running" in result.stderr
    wait_until(Path("finished").exists)


def test_a_signal_that_would_only_kill_is_not_sent_and_one_that_should_is():
    job = ["sh", "-c", '"$@"; exit $?', "sh", *python(UNTIL_DONE)]
    with subprocess.Popen(
        recorded(*LOW, "--on-critical", "usr1", job=job), stderr=subprocess.PIPE, text=True
    ) as process:
        assert any("SIGUSR1 was not sent" in line for line in process.stderr)
        Path("done").touch()
    assert process.returncode == 0
    Path("done").unlink()
    result = run(recorded(*LOW, "--on-critical", "15", "--no-warnings", job=job))
    assert result.returncode == -signal.SIGTERM
    assert "floodline" not in result.stderr
    wait_until(lambda: not any(alive(p["pid"]) for p in analyze(RECORDING)["processes"]))


def test_a_signal_that_nobody_handles_is_told_of_at_the_first_warning():
    argv = recorded("--warning-threshold=20M", "--on-critical=USR1", job=python(UNTIL_DONE))
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        lines = [process.stderr.readline() for _ in range(2)]
        Path("done").touch()
    assert "no process handles SIGUSR1" in lines[1]


def test_a_handler_keeps_the_rest_of_its_pipeline():
    handler = "import signal; signal.signal(15, lambda *_: (print('saved'), exit()))"
    job = ["sh", "-c", 'yes | "$@" | cat | tee log', "sh", *python(handler + UNTIL_DONE)]
    result = run(recorded(*LOW, "--on-critical", "TERM", job=job))
    assert (result.returncode, Path("log").read_text()) == (0, "saved\n")
    assert "sent SIGTERM to pid " in result.stderr


@pytest.mark.parametrize("to_file", [False, True])
def test_a_warning_starts_a_line_of_its_own(to_file):
    job = python("import sys; sys.stderr.write('42%'); sys.stderr.flush()" + UNTIL_DONE)
    with Path("log").open("w") as log:
        argv = recorded(*LOW, "--on-critical", "touch done", job=job)
        result = run(argv, stderr=log if to_file else subprocess.PIPE)
    first, *rest = (Path("log").read_text() if to_file else result.stderr).splitlines()
    assert first == "42%"
    assert [line.split(": ")[1] for line in rest[:2]] == ["warning", "critical"]


def test_attach_warns_and_acts():
    with subprocess.Popen(python(UNTIL_DONE)) as job:
        result = floodline("attach", "-o", RECORDING, *LOW, "--on-critical", "TERM", job.pid)
    assert job.returncode == -signal.SIGTERM
    assert f"sent SIGTERM to pid {job.pid}" in result.stderr


@pytest.mark.parametrize(
    "option",
    [
        "--warning-threshold=101",
        "--warning-threshold=0",
        "--critical-threshold=much",
        "--on-critical=SIGUSR3",
        "--critical-threshold=0.9",
        "--on-critical=checkpoint.sh now",
        "--on-critical=/etc/passwd",
        "--on-critical=90",
        "--on-hang=30",
        "--on-hang=5m",
        "--hang-timeout=0",
    ],
)
def test_a_bad_value_is_refused_before_the_job_starts(option):
    result = floodline("run", option, "touch", "ran")
    assert result.returncode == 2
    assert option.partition("=")[0] in result.stderr
    assert not Path("ran").exists()
