"""Time, last stacks and folded stacks of real jobs."""

import os
import re
import resource
import signal
import subprocess
import sys

import pytest
from support import FLOODLINE, MIB, analyze, descendants, floodline, wait_until

JOB = """\
import os, signal, threading, time
def hold():
    return [b"x" * (8 << 20) for _ in range(8)]
def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end: pass
def rest():
    while not os.path.exists("go"): time.sleep(0.05)
threading.Thread(target=threading.Event().wait, daemon=True).start()
kept = hold()
spin(0.8)
rest()
os.kill(os.getpid(), signal.SIGKILL)
"""


def start(folder):
    """Returns once the recording shows that the job rests, and what it holds."""
    (folder / "job.py").write_text(JOB)
    argv = [FLOODLINE, "run", "-o", "job.flood", "--", sys.executable, "job.py"]
    recorded = subprocess.Popen(argv, cwd=folder, stderr=subprocess.PIPE, text=True)

    def shows(metric, function):
        result = export(folder, "--metric", metric)
        return result.returncode == 0 and f";{function} (" in result.stdout

    wait_until(lambda: shows("time", "rest") and held(export(folder, "--at", "end").stdout))
    return recorded


def export(folder, *options, **settings):
    return floodline("export", "job.flood", "--format", "folded", *options, cwd=folder, **settings)


def amount(folded, function):
    lines = [line.rsplit(" ", 1) for line in folded.splitlines()]
    return sum(int(number) for stack, number in lines if f";{function} (" in stack)


def held(folded):
    return 60 * MIB < amount(folded, "hold") < 68 * MIB


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    with start(folder) as recorded:
        (folder / "go").touch()
        return folder, recorded.communicate()[1]


def test_the_verdict_says_where_the_time_went_and_where_the_job_was(killed):
    folder, brief = killed
    assert re.search(r"where +pid \d+ was last seen at job.py:8 in rest", brief)
    verdict = analyze(folder / "job.flood")
    lines = {line["function"]: line for line in verdict["time"]["lines"]}
    assert lines["spin"]["running_s"] > lines["spin"]["waiting_s"]
    assert "wait" not in lines and verdict["time"]["idle_s"] > 0
    main = verdict["last_stacks"][0]
    assert main["tid"] == main["pid"]
    assert [(call["function"], call["line"]) for call in main["stack"]] == [
        ("rest", 8),
        ("<module>", 12),
    ]
    assert "job.py:6 in spin" in floodline("analyze", folder / "job.flood").stdout


def test_both_time_and_bytes_are_written(killed, tmp_path):
    folder, _ = killed
    assert export(folder, "-o", tmp_path / "out.folded").returncode == 0
    assert export(folder, "-o", f"{tmp_path}/new/").returncode == 0
    time, heap = ((tmp_path / name).read_text() for name in ["out.folded", "out.bytes.folded"])
    assert amount(time, "spin") > 0 and held(heap)
    assert all(re.fullmatch(r"pid \d+ \(.*\);.*[)\]] \d+", line) for line in time.splitlines())
    assert time == (tmp_path / "new" / "time.folded").read_text() == export(folder).stdout
    assert heap == (tmp_path / "new" / "bytes.folded").read_text()
    assert heap == export(folder, "--at", "peak", "-o", "/dev/stdout").stdout


def test_a_failed_export_leaves_what_was_there(killed, tmp_path):
    folder, _ = killed
    (tmp_path / "out").write_text("old")
    limited = export(
        folder,
        *["-o", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)),
    )
    assert limited.returncode == 1 and "File too large" in limited.stderr
    empty = export(folder, "--at", "1h", "-o", tmp_path / "out")
    assert empty.returncode == 1 and "nothing to export" in empty.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--format", "flame"],
        ["--format", "folded", "--metric", "heat"],
        ["--format", "folded", "--at", "noon"],
        ["--format", "folded", "--at", "end", "--metric", "cpu"],
        ["--format", "folded", "-o", ""],
        ["--format", "folded", "-o", "flame.svg"],
    ],
)
def test_bad_usage(options):
    assert floodline("export", *options).returncode == 2


def test_the_heap_outlives_the_job_and_its_recorder(tmp_path):
    with start(tmp_path) as recorded:
        everyone = [recorded.pid, *descendants(recorded.pid)]
        for number in [signal.SIGSTOP, signal.SIGKILL]:
            for pid in everyone:
                os.kill(pid, number)
    assert held(export(tmp_path, "--at", "end").stdout)
    assert analyze(tmp_path / "job.flood")["last_stacks"][0]["function"] == "rest"
