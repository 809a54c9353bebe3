"""The chart of real jobs. unit/test_chart.c covers exact figures, gaps, thinning and streams."""

import contextlib
import os
import pty
import re
import subprocess
import termios
from pathlib import Path

import pytest
from support import FLOODLINE, MIB, floodline, python, succeed, wait_until

ROW = re.compile(r"^(\d\d:\d\d[.\d]*) +([\d.]+) (B|KiB|MiB|GiB) +(?:\d+%|\?)(.*)$", re.MULTILINE)
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": MIB, "GiB": 1 << 30}
JOB = """
    import os, signal, sys, time
    print("starting", flush=True)
    time.sleep(0.3)
    worker = os.fork()
    if not worker:
        held = b"x" * (100 << 20)
        time.sleep(0.6)
        os.kill(os.getpid(), signal.SIGKILL)
    # Left a zombie for a while, so that its status can be read on any kernel.
    os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
    print("worker", worker, "is gone", file=sys.stderr, flush=True)
    time.sleep(0.5)
"""


def show(*args, **variables):
    return succeed([FLOODLINE, "show", *args], env={"LANG": "C.UTF-8"} | variables)


def sizes(chart):
    return [float(number) * UNITS[unit] for _, number, unit, _ in ROW.findall(chart)]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("show") / "job.flood"
    result = floodline("run", "-o", path, "--interval", "20ms", *python(JOB))
    assert result.returncode == 0, result.stderr
    return path, re.search(r"worker (\d+) is gone", result.stderr)[1]


@pytest.fixture
def recording(recorded):
    return recorded[0]


@pytest.mark.parametrize("rows", [1, 7, 30, 100000])
def test_the_peak_shows_at_any_height(recording, rows):
    chart = show(recording, "--rows", rows)
    assert 0 < len(sizes(chart)) <= rows
    assert 100 * MIB <= max(sizes(chart)) < 150 * MIB
    assert max(sizes(chart)) == float(re.search(r"^peak ([\d.]+) MiB", chart, re.M)[1]) * MIB
    assert "exited with status 0" in chart


@pytest.mark.parametrize("width", [40, 61, 200])
def test_the_chart_fills_its_width_and_no_more(recording, width):
    chart = show(recording, "--width", width, COLUMNS="90")
    assert chart == show(recording, COLUMNS=str(width))
    assert width - 1 <= max(map(len, chart.splitlines())) <= width


def test_blocks_need_a_utf8_locale(recording):
    assert "█" in show(recording)
    plain = show(recording, "--output", LC_ALL="C")
    assert plain.isascii()
    assert "####" in plain


def test_a_death_is_noted(recorded):
    path, worker = recorded
    assert f"pid {worker} killed by SIGKILL" in show(path)


def test_one_process(recorded):
    path, worker = recorded
    chart = show(path, "--pid", worker)
    assert chart.startswith(f"pid {worker}: ")
    assert max(sizes(chart)) >= 100 * MIB
    result = floodline("show", path, "--pid", 2**31 - 1)
    assert (result.returncode, result.stdout) == (1, "")
    assert "no process in this run" in result.stderr


def test_output_lies_among_the_rows(recording):
    chart = show(recording, "--output")
    assert ROW.findall(chart) == ROW.findall(show(recording))
    assert chart.index("stdout │ starting") < chart.index("stderr │ worker")
    stamps = re.findall(r"^(\d\d):(\d\d[.\d]*) ", chart, re.MULTILINE)
    times = [60 * int(minutes) + float(seconds) for minutes, seconds in stamps]
    assert times == sorted(times)


def test_every_line_is_shown_whole():
    lines = [f"line {number}" for number in range(2000)] + ["long " * 100 + "end"]
    Path("lines").write_text("\n".join(lines) + "\n")
    floodline("run", "cat", "lines")
    assert re.findall(r"stdout │ (.*)", show("--output")) == lines


def test_the_jobs_text_cannot_act_on_the_terminal():
    floodline("run", "printf", "%s\n", b"a\x1b]0;title\x07b\xe2\x80\xaec\xff", text=False)
    chart = show("--output")
    assert "stdout │ a" in chart
    assert not set(chart) & set("\x1b\x07\u202e")


def on_terminal(recording, size, **variables):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, size)
    environment = {"TERM": "xterm"} | variables
    with subprocess.Popen([FLOODLINE, "show", recording], stdout=theirs, env=environment):
        os.close(theirs)
        text = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                text += chunk
    os.close(ours)
    return text.decode()


def test_a_terminal_gets_colour_and_one_screenful(recording):
    assert "\x1b" not in show(recording, TERM="xterm")
    coloured = on_terminal(recording, (24, 100))
    plain = on_terminal(recording, (24, 100), NO_COLOR="1")
    assert coloured != plain == re.sub(r"\x1b\[[\d;]*m", "", coloured)
    assert len(plain.splitlines()) <= 24
    assert 99 <= max(map(len, plain.splitlines())) <= 100


def test_a_running_job_and_a_signal_sent_to_it():
    argv = [FLOODLINE, "run", "--quiet", "cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE) as job:
        wait_until(lambda: sizes(floodline("show").stdout))
        assert "still running" in show()
        job.terminate()
        job.wait(30)
    assert "the job was sent SIGTERM" in show()


def test_an_oom_kill(cgroup):
    grow = """
        import time
        held = []
        for _ in range(50):
            held.append(b"x" * (8 << 20))
            time.sleep(0.03)
    """
    argv = cgroup(96 * MIB).wrap([FLOODLINE, "run", "--interval", "20ms", *python(grow)])
    subprocess.run(argv, capture_output=True, timeout=60, check=False)
    chart = show()
    assert "kernel OOM counter rose" in chart
    assert "killed by SIGKILL" in chart
    assert all("┃" in bar for *_, bar in ROW.findall(chart))


def test_damage_is_noted():
    floodline("run", "-o", "job.flood", "--interval", "5ms", "sleep", "0.5")
    files = [path for path in Path("job.flood").rglob("*") if path.is_file()]
    largest = max(files, key=lambda path: path.stat().st_size)
    os.truncate(largest, largest.stat().st_size - 5)
    assert "Damage: " in show()
