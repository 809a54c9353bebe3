"""`floodline top`: what it makes of a run's last minutes, and its screen on a real terminal."""

import os
import random
import re
import shlex
import signal
import subprocess
import termios
from pathlib import Path

import gpufl_logs
import pyte
import pytest
from gpufl_logs import event, gpu
from made_runs import SECOND, Host, Time, write
from support import FLOODLINE, MIB, descendants, floodline, python, succeed, wait_until
from test_transparency_terminal import Terminal

GIB = 1 << 30
UTF8 = {"LC_ALL": "C.UTF-8"}
HOSTILE = "\x1b]0;x\x07\x1b[2J\u202e 模型 e\u0301"
ENTERED, LEFT = b"\x1b[?1049h", b"\x1b[?1049l"


def frame(*args, **env):
    result = floodline("top", *args, env=os.environ | UTF8 | env)
    assert result.returncode == 0, result.stderr
    return result.stdout


def rows(text, title):
    """The lines of the table that begins with this title."""
    (table,) = [part for part in text.split("\n\n") if part.startswith(title + " ")]
    return table.splitlines()[1:]


def host_row(writer, memory, seconds, step=1, mark=None):
    """The host of a job with a limit of 10 GiB, while it still ran."""
    host = Host("n1", end=(seconds + 5) * SECOND, limit=10 * GIB, limit_source="cgroup")
    peak = 0
    for time in range(0, seconds + 5, step):
        peak = max(peak, held := int(memory(time)))
        host.add("row", host.job, time * SECOND, "job", memory=held, high=held, peak=peak)
    if mark:
        host.add("mark", host.job, mark.pop("time") * SECOND, "alert", **mark)
    return rows(frame(write(writer, "job.flood", host), "--to", seconds), "HOST")[0]


@pytest.mark.parametrize(
    ("memory", "seconds", "expected"),
    [
        (lambda t: GIB + t * MIB, 2016, r"\+1\.0 MiB/s +(2h00m|1h59m)$"),
        (lambda t: GIB + t * MIB + t % 20 * 20 * MIB, 2000, r"\+(1\.0 MiB|\d+ KiB)/s +\dh\d\dm$"),
        (lambda t: GIB + t * MIB, 60, r"\+1\.0 MiB/s +2h3\dm if it lasts$"),
        (lambda t: 8 * GIB + t * 10 * MIB, 60, r"\+10\.0 MiB/s +2m2\ds$"),
        (lambda t: min(t, 60) * 100 * MIB, 90, "no rise$"),
        (lambda t: 9 * GIB * (1 - 0.97**t), 100, "no rise$"),
        (lambda t: GIB + t % 50 * 100 * MIB, 545, "no rise$"),
        (lambda t: GIB + t % 4000 * MIB, 6500, "if it lasts$"),
    ],
    ids=["leak", "hidden", "brief", "nearly-full", "warm-up", "cache", "saw", "long-saw"],
)
def test_only_a_lasting_rise_counts_down(writer, memory, seconds, expected):
    assert re.search(expected, host_row(writer, memory, seconds))


@pytest.mark.parametrize("seed", range(6))
def test_no_sawtooth_has_a_time_to_the_limit(writer, seed):
    chance = random.Random(seed)
    period, height = chance.randint(5, 200), chance.randint(100, 8000) * MIB

    def memory(time):
        return GIB + time % period / period * height + chance.randrange(2 * MIB)

    assert host_row(writer, memory, int(period * chance.uniform(3, 9))).endswith("no rise")


@pytest.mark.parametrize(("until", "stands"), [(10**6, True), (200_000, False)])
def test_the_recorders_forecast_stands_while_a_slow_leak_goes_on(writer, until, stands):
    alert = {"kind": "trend", "text": "…", "bytes": GIB + 200_000 * 2048, "bytes_per_s": 2048}
    row = host_row(
        writer, lambda t: GIB + min(t, until) * 2048, 400_000, 400, alert | {"time": 200_000}
    )
    assert bool(re.search(r"\+7\.0 MiB/h +\d+d", row)) == stands, row


def test_a_slow_leak_shows_through_the_swings_of_other_processes(writer):
    host = Host("n1", end=1800 * SECOND, limit=10 * GIB)
    process = host.process(7)
    for time in range(0, 1800, 10):
        leaked, swing = GIB + time * 20480, time % 70 * 50 * MIB
        host.add("row", process, time * SECOND, "process", rss=leaked, own=leaked)
        host.add("row", host.job, time * SECOND, "job", memory=leaked + swing)
    text = frame(write(writer, "job.flood", host), "--to", 1780)
    assert re.search(r"\+70\.\d MiB/h .* if it lasts$", rows(text, "HOST")[0])


def test_a_start_up_is_no_part_of_the_hosts_trend(writer):
    host = Host("n1", end=40 * SECOND, limit=10 * GIB)
    loader, leaker = host.process(7, start=Time(0)), host.process(8, start=Time(15 * SECOND))
    for time in range(40):
        loaded, leaked = min(time, 15) * 20 * MIB, max(time - 15, 0) * 10 * MIB
        host.add("row", loader, time * SECOND, "process", rss=loaded, own=loaded)
        if time >= 15:
            host.add("row", leaker, time * SECOND, "process", rss=leaked, own=leaked)
        host.add("row", host.job, time * SECOND, "job", memory=loaded + leaked)
    assert "+10.0 MiB/s" in rows(frame(write(writer, "job.flood", host), "--to", 30), "HOST")[0]


@pytest.fixture(scope="module")
def ranks(writer, tmp_path_factory):
    """After a day, rank 27 of 40 is killed. The launcher has been idle since its start."""
    end, death = 86_400 * SECOND, 86_390 * SECOND
    host = Host("n1", end=end, exit_code=1, command=HOSTILE, interval=SECOND)
    launcher = host.process(9, root=1, start=Time(0), end=Time(end), exit_code=1)
    host.add("row", launcher, SECOND, "process", rss=77 * MIB, own=66 * MIB, cpu_user=SECOND)
    ending = {"end": Time(end), "signal": 15}
    killed = {"end": Time(death), "signal": 9}
    tracks = [host.process(100 + r, rank=r, **(killed if r == 27 else ending)) for r in range(40)]
    for time in [*range(0, 86_000, 2000), *range(86_370, 86_401)]:
        host.add("row", host.job, time * SECOND, "job", memory=GIB if time < 86_390 else MIB)
        for rank, track in enumerate(tracks):
            size, cpu = (100 + rank) * MIB, time * SECOND // 2
            host.add("row", track, time * SECOND, "process", rss=size, own=size, cpu_user=cpu)
    thread = host.track("thread", tracks[0], tid=100)
    host.add("open", thread, "epoch", 0, 0, 0, 0, HOSTILE, end - SECOND, 0, 1, 0)
    console = host.track("console", host.job, name="stdout")
    host.add("line", console, end, HOSTILE * 30 + "\udcff")
    return write(writer, tmp_path_factory.mktemp("top") / "job.flood", host)


def test_a_failed_run_is_shown_as_it_stood_before_the_clean_up(ranks):
    text = frame(ranks)
    verdict = floodline("analyze", ranks).stdout.splitlines()[0]
    assert text.splitlines()[1] == verdict.removeprefix("floodline: ")
    assert "1.0 GiB" in rows(text, "HOST")[0]
    assert re.match(r"27 +127 MiB +50% .* SIGKILL", rows(text, "RANK")[0])
    assert re.search(r"^9 +- +66\.0 MiB +77\.0 MiB +0% ", text, re.M)
    assert "epoch / \\x1b]0" in text and not set(text) & set("\x1b\x07\u202e")


def test_orders_and_selections(ranks):
    def order(*options):
        return [int(row.split()[0]) for row in rows(frame(ranks, *options), "RANK")]

    assert order("--sort", "memory") == list(range(39, -1, -1))
    assert order("--sort", "rank", "--rank", "3-5") == [3, 4, 5]
    refused = floodline("top", ranks, "--sort", "size")
    assert refused.returncode == 2 and "trend, memory" in refused.stderr
    assert frame(ranks, LC_ALL="C").isascii()


def test_unknown_is_not_zero(writer):
    host = Host("n1")
    gpu = host.track("device", host.host, uuid="GPU-1", index=0, total=GIB)
    host.add("row", gpu, 9 * SECOND, "device", used=0, temperature=50)
    host.process(7, root=1)
    text = frame(write(writer, "job.flood", host))
    assert "\nHOST\nn1\n" in text
    assert "0 B" in rows(text, "GPU")[0] and "50°C" in text and "BUSY" not in text


@pytest.mark.parametrize("warned", [False, True])
def test_a_silence_is_a_stall_once_the_recorder_warns(writer, warned):
    host = Host("n1")
    silence = {"grade": 2, "since": Time(SECOND), "dump": Time(2 * SECOND)}
    host.add("mark", host.job, 2 * SECOND, "silence", **silence)
    host.add("mark", host.job, 7 * SECOND, "alert", kind="stall" if warned else "trend", text="")
    assert ("stalled 6.0s" in frame(write(writer, "job.flood", host))) == warned


def test_other_tools_files_have_a_frame():
    readings = [event("system_sample", at * SECOND, devices=[gpu(used=2048)]) for at in range(3)]
    assert "2.0 GiB" in rows(frame(gpufl_logs.write("job.log", readings)), "GPU")[0]
    Path("moose.log").write_text(
        "1700000000.0,307200,,,n1,307200\n1700000001.0,307200,,,n1,307200\n"
    )
    assert "300 MiB" in rows(frame("moose.log"), "HOST")[0]


class Xterm(pyte.Screen):
    """With three sequences that pyte lacks."""

    def draw(self, data):
        self.last = data[-1]
        super().draw(data)

    def repeat(self, count):
        self.draw(self.last * count)

    def scroll(self, count, edge, step):
        line, self.cursor.y = self.cursor.y, (self.margins or (0, self.lines - 1))[edge]
        for _ in range(count or 1):
            step()
        self.cursor.y = line

    def scroll_up(self, count):
        self.scroll(count, 1, self.index)

    def scroll_down(self, count):
        self.scroll(count, 0, self.reverse_index)


class XtermStream(pyte.ByteStream):
    csi = pyte.ByteStream.csi | {"b": "repeat", "S": "scroll_up", "T": "scroll_down"}


class Screen(Terminal):
    """What a person sees."""

    def __init__(self, argv, **env):
        self.screen = Xterm(100, 30)
        self.stream, self.fed = XtermStream(self.screen), 0
        settings = [f"{name}={value}" for name, value in (UTF8 | env).items()]
        super().__init__(["env", "-u", "NO_COLOR", *settings, *map(str, argv)])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in descendants(self.process.pid):
            os.kill(pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def text(self):
        self.stream.feed(self.read()[self.fed :])
        self.fed = len(self.unread)
        cells = self.screen.buffer
        return "\n".join(
            "".join(cells[y][x].data for x in range(self.screen.columns)).rstrip()
            for y in range(self.screen.lines)
        )

    def shows(self, pattern):
        try:
            wait_until(lambda: re.search(pattern, self.text(), re.M))
        except AssertionError:
            pytest.fail(f"no {pattern!r} in\n{self.text()}")

    def resize(self, lines, columns):
        self.text()
        self.screen.resize(lines, columns)
        self.screen.reset()
        termios.tcsetwinsize(self.master, (lines, columns))

    def is_restored(self):
        seen = self.read()
        return self.modes() == self.first_modes and seen.rfind(LEFT) > seen.rfind(ENTERED) >= 0


def test_keys_sort_scroll_and_help(ranks):
    with Screen([FLOODLINE, "top", ranks]) as terminal:
        terminal.shows(r"^exited with status 1[\s\S]*^RANK .*\n27 [\s\S]*ranks 1-\d+ of 40")
        terminal.shows("模型")
        for keys, pattern in [
            ("m", r"^RANK .*\n39 "),
            ("r", r"^RANK .*\n0 [\s\S]*by memory, reversed"),
            ("\x1bOB", r"^RANK .*\n1 "),
            ("\x1bOF", r"ranks \d+-40 of 40"),
            ("\t\r", r"\A.*\n.*\n\nPID [\s\S]*processes 1-25 of 41"),
            ("h", "Sort by trend"),
            ("x", "^PID "),
        ]:
            terminal.type(keys)
            terminal.shows(pattern)
        terminal.type("q")
        assert terminal.finish()[0] == 0 and terminal.is_restored()


def test_it_fits_any_size(ranks):
    with Screen([FLOODLINE, "top", ranks]) as terminal:
        terminal.shows("q quit")
        for lines, columns, pattern in [
            (8, 24, r"\Afloodline[\s\S]*^27 +127 MiB[\s\S]*^q quit.*\Z"),
            (1, 1, r"\A.?\Z"),
            (3, 12, r"\Afloodline.*\n.*\nq quit"),
            (50, 200, r"^OUTPUT\n1d.*模型.*…\n+q quit.*\Z"),
        ]:
            terminal.resize(lines, columns)
            terminal.shows(pattern)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_restores_the_terminal(ranks, number):
    with Screen([FLOODLINE, "top", ranks]) as terminal:
        terminal.shows("q quit")
        assert not terminal.is_restored()
        if number == signal.SIGINT:
            terminal.type("\x03")
        else:
            terminal.process.send_signal(number)
        assert terminal.finish()[0] == -number and terminal.is_restored()


def test_ctrl_z_hands_the_terminal_back_until_fg(ranks):
    # Unlike bash, dash does not mend the terminal's modes itself.
    with Screen(["sh", "-i"]) as terminal:
        terminal.type(shlex.join(map(str, [FLOODLINE, "top", ranks])) + "\n")
        terminal.shows("q quit")
        terminal.type("\x1a")
        terminal.shows("Stopped")
        assert terminal.is_restored()
        terminal.type("fg\n")
        wait_until(lambda: not terminal.is_restored())
        terminal.type("m")
        terminal.shows("by memory")


@pytest.mark.parametrize(
    "env", [{"TERM": "dumb"}, {"TERM": "no-such"}, {"FLOODLINE_CURSES": "/none", "NO_COLOR": "1"}]
)
def test_without_curses_it_prints(ranks, env):
    with Screen([FLOODLINE, "top", ranks], **env) as terminal:
        status, shown = terminal.finish()
        assert status == 0 and b"SIGKILL" in shown and ENTERED not in shown
        assert b"\x1b" not in shown or env == {"TERM": "no-such"}


@pytest.mark.parametrize("colored", [True, False])
def test_no_color(ranks, colored):
    with Screen([FLOODLINE, "top", ranks], NO_COLOR="" if colored else "1", LC_ALL="C") as terminal:
        terminal.shows(r"SIGKILL[\s\S]*q quit")
        colors = {cell.fg for line in terminal.screen.buffer.values() for cell in line.values()}
        assert ("red" in colors) == colored and (colored or colors == {"default"})
        assert terminal.read().isascii()


JOB = """
    import sys, floodline
    for step, name in enumerate(sys.stdin):
        with floodline.scope(name.strip()):
            floodline.counter("step", 41 + step)
            print("in", name, end="", flush=True)
            sys.stdin.readline()
    sys.exit(7)
"""


def test_it_follows_a_job_to_its_end():
    run = [FLOODLINE, "run", "--quiet", "-o", "job.flood", "--", *python(JOB)]
    with subprocess.Popen(run, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as job:
        job.stdin.write(b"loading\n")
        job.stdout.readline()
        wait_until(lambda: "running" in floodline("top").stdout)
        assert frame("*.flood", "--frames", 2, "-d", "10ms").count("floodline  running") == 2
        assert floodline("pack", "-o", "live.zip").returncode == 0
        assert frame("live.zip", "--frames", 0).count("as it stood") == 1
        endless = f"trap '' PIPE; {shlex.quote(str(FLOODLINE))} top -n 0 -d 1h | head -n 1"
        assert "running" in succeed(["sh", "-c", endless])
        with Screen([FLOODLINE, "top", "-d", "100ms"]) as terminal:
            terminal.shows(r"running[\s\S]* 41 .* loading ")
            job.stdin.write(b"\ntraining\n")
            terminal.shows(r" 42 .* training [\s\S]*in training")
            for pid in descendants(job.pid):
                assert "curses" not in Path(f"/proc/{pid}/maps").read_text()
            job.stdin.close()
            terminal.shows("^exited with status 7")


COMMANDS = [
    ["--help"],
    ["help", "top"],
    ["info"],
    ["analyze"],
    ["analyze", "--json"],
    ["check", "--max-peak", "1K"],
    ["show", "--output"],
    ["top", "--once"],
    ["export", "--format", "csv", "-o", "-"],
    ["pack", "-o", "job.zip"],
    ["report", "-o", "job.html"],
    ["run", "-o", "other", "--", "false"],
    ["trace", "-o", "other", "empty.py"],
    ["attach", "-o", "other", "--duration", "1ms", "OURS"],
    ["compare", "job.flood", "job.flood"],
    ["plot", "absent.flood"],
]


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_every_command_honours_no_color_and_pipes(writer, words):
    host = Host("n1", exit_code=1, limit=GIB, command=HOSTILE)
    host.add("row", host.job, SECOND, "job", memory=GIB, high=GIB, peak=GIB)
    host.add("line", host.track("console", host.job, name="stdout"), SECOND, "loss 1")
    write(writer, "job.flood", host)
    Path("empty.py").touch()
    words = [str(os.getpid()) if word == "OURS" else word for word in words]
    with Screen([FLOODLINE, *words], NO_COLOR="1") as terminal:
        status, shown = terminal.finish()
        assert shown and b"\x1b" not in shown
    piped = floodline(*words, env=os.environ | {"TERM": "xterm", "NO_COLOR": ""})
    assert piped.returncode == status
    assert "\x1b" not in piped.stdout + piped.stderr
    for ignored in False, True:  # as Python and systemd leave SIGPIPE for their children
        reader, closed = os.pipe()
        os.close(reader)
        cut = floodline(*words, stdout=closed, restore_signals=not ignored)
        os.close(closed)
        assert cut.returncode in (status, 0, -signal.SIGPIPE), cut.stderr
        assert "pipe" not in cut.stderr.lower()


def test_serve_honours_no_color(ranks):
    with Screen([FLOODLINE, "serve", ranks, "--listen", "0"], NO_COLOR="1") as terminal:
        terminal.shows("ssh -N")
        terminal.process.terminate()
        status, shown = terminal.finish()
        assert status == 0 and b"\x1b" not in shown
