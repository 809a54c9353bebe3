"""`floodline memory-logger`, in place of MOOSE's memory_logger.py."""

import contextlib
import csv
import decimal
import io
import itertools
import json
import os
import random
import re
import signal
import socket
import subprocess
import sys
import termios
import time
import tty
from pathlib import Path

import pytest
from browser import stored_part
from support import (
    FLOODLINE,
    MIB,
    ROOT,
    analyze,
    descendants,
    floodline,
    needs_root,
    run,
    wait_until,
)
from test_moose import GDB, START, rows_of, save, text_of

PLAIN = {
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    "TZ": "UTC",
    "TERM": "xterm",
}
PLAIN |= {name: os.environ[name] for name in ("HOME", "TMPDIR") if name in os.environ}
LOGGER = [FLOODLINE, "memory-logger"]
HEADING = "Date Stamp                 Memory Usage | Percent of MAX memory used: ( {} K )"


def logger(*words, env=(), **options):
    return floodline("memory-logger", *words, env=PLAIN | dict(env), **options)


def read(*words, **options):
    result = logger("--read", *words, text=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode().split("\n")[:-1]


def on_terminal(*words, env=(), columns=100):
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    termios.tcsetwinsize(theirs, (24, columns))
    shown = b""
    with subprocess.Popen(
        [*LOGGER, *words], stdout=theirs, stderr=theirs, env=PLAIN | dict(env)
    ) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0, shown
    return shown


def logged(path="job.log"):
    """Its whole rows so far, as time, total, output, backtrace, host and memory."""
    text = Path(path).read_bytes().decode() if Path(path).exists() else ""
    rows = csv.reader(io.StringIO(text.rpartition("\r\n")[0], newline=""), quotechar="|")
    return [(float(r[0]), int(r[1]), *r[2:5], int(r[5])) for r in rows if len(r) == 6]


def output_of(rows):
    return "".join(row[2] for row in rows)


@contextlib.contextmanager
def logging(*words, status=0, env=()):
    """A job that ends with its input."""
    argv = [*LOGGER, "--outfile=job.log", *words]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(argv, bufsize=0, env=PLAIN | dict(env), **pipes) as process:
        yield process
    assert process.returncode == status


@pytest.mark.flags("memory-logger --read", "memory-logger --stdout", "memory-logger --separate")
def test_read_lays_out_rows_hosts_and_texts():
    save(text_of(rows_of([(1000, "a\\\n\nb", "#0 f"), (1000, "", "", "n2"), (3000,), (0,)])))
    assert read("job.log", "--stdout", "--pstack") == [
        HEADING.format("4,000"),
        "15 Jun 15:06:40.000000          1,000 K | ----------< >| 25.00%",
        " " * 33 + "stdout | a\\",
        " " * 33 + "stdout | b",
        " " * 33 + "pstack | #0 f",
        "15 Jun 15:06:40.250001          2,000 K | ----------< >| 50.00%",
        "15 Jun 15:06:40.500002          4,000 K | " + "-" * 30 + "< >| 100%",
        "15 Jun 15:06:40.750003          1,000 K | < >| 25.00%",
        HEADING.format("4,000"),
    ]
    assert read("job.log", "--separate")[2].endswith("K | ----------< n2 -      1,000 K >| 50.00%")
    save(text_of(rows_of([(0,)])))
    assert read("job.log")[1].endswith(" 0 K | | 0%")


@pytest.mark.flags("memory-logger --no-color")
def test_colours_and_widths():
    save(text_of(rows_of([(500, "\x1b[1mbold\n"), (1000,), (0,)])))
    shown = on_terminal("--read=job.log", "--stdout")
    assert b"\x1b[31m" + b"-" * 19 + b"\x1b[0m| 50.00%" in shown and b"\x1b[1mbold\x1b[0m" in shown
    plain = re.sub(rb"\x1b\[\d+m", b"", shown)
    assert on_terminal("--read=job.log", "--stdout", "--no-color") == plain
    assert on_terminal("--read=job.log", "--stdout", env={"NO_COLOR": "1", "COLUMNS": "9"}) == plain
    for env, dashes in ({"COLUMNS": "140", "LINES": "9"}, 91), ({"COLUMNS": "140"}, 31):
        assert read("job.log", env=env)[2].count("-") == dashes
    assert b"-" not in on_terminal("--read=job.log", columns=20)


def test_bars_are_rounded_as_with_python_decimals():
    chance, short = random.Random(1), 0
    for _ in range(40):
        width, step = (
            chance.choice([30, 60, 120, 180]),
            chance.randrange(1, 10 ** chance.randint(2, 9)),
        )
        sizes = [step * count for count in range(1, 31)]
        save(text_of(rows_of([(size,) for size in sizes])))
        lines = read("job.log", env={"COLUMNS": str(width + 40), "LINES": "9"})[1:-1]
        for size, line in zip(sizes, lines, strict=True):
            length = int(size * (decimal.Decimal(width) / sizes[-1]))
            short += length < size * width // sizes[-1]
            assert line.count("-") == max(length - len(line.split()[-1]) - 5, 0)
    assert short


def test_logged_text_cannot_act_on_a_terminal():
    text = "\x1b]0;title\x07\x1b[2Ja\0b\x9b\u202e\tc" + "x" * 200_000
    save(text_of(rows_of([(5, text, "", "\x1bc"), (0,)])).encode().replace(b"\tc", b"\t\xff"))
    shown = on_terminal("--read=job.log", "--stdout", "--separate", "--no-color")
    assert rb"\x1b]0;title\x07\x1b[2Ja\x00b\u009b\u202e" + b"\t\\xff" + b"x" * 200_000 in shown
    assert shown.isascii() and b"\x1b" not in shown


def test_a_carriage_return_draws_over_nothing():
    save(text_of(rows_of([(5, "true\rforged\r\n"), (0,)])))
    lead = " " * 33 + "stdout | "
    shown = on_terminal("--read=job.log", "--stdout").decode()
    assert f"{lead}true\n{lead}forged\n" in shown and "\r" not in shown
    assert f"{lead}true\rforged\r" in read("job.log", "--stdout")


@pytest.mark.flags("memory-logger --call-back-host")
@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ([], 1, "exactly one of"),
        (["--read", "a", "--plot", "b"], 1, "exactly one of"),
        (["--call-back-host", "head", "5000"], 1, "through ssh"),
        (["--run", "cat ~/input"], 1, "would not be expanded"),
        (["--run", " "], 1, "no command"),
        (["--run", "touch ran", "--outfile", "no/job.log"], 1, "cannot write no/job.log"),
        (["--run", "touch ran -i in.i --recover"], 1, "there is no in_memory.log"),
        (["--run", "true", "--debugger", "dbx"], 2, "dbx"),
        (["--read", "absent.log"], 1, "absent.log"),
        (["--plot", "absent.log"], 1, "absent.log"),
        (["--read", "a", "b"], 2, "unexpected argument"),
    ],
)
def test_refusals(words, status, cause):
    result = logger(*words)
    assert (result.returncode, result.stdout, os.listdir()) == (status, "", [])
    assert cause in result.stderr


def two_logs():
    save(
        text_of(rows_of([(1024, "$first line$ of it\nsecond\n"), (4096, "", GDB), (0,)])), "_a.log"
    )
    later = [[f"{START + 500 + i:.6f}", kib, "", "", "n", kib] for i, kib in enumerate([2048, 0])]
    return "_a.log", save(text_of(later), "<b>.log")


@pytest.mark.flags(
    "memory-logger --plot",
    "memory-logger --legend",
    "memory-logger --rotate-text",
    "memory-logger --trim-text",
    "memory-logger --move-text",
    "memory-logger --darkmode",
)
def test_the_window_has_its_options_and_prints_what_is_clicked():
    pytest.importorskip("matplotlib")
    env = {
        "WAYLAND_DISPLAY": str(Path("none").resolve()),
        "MPLBACKEND": "module://clicking_backend",
        "PYTHONPATH": str(ROOT / "tests" / "jobs"),
    }
    options = ["--legend", "upper right", "--rotate-text=45", "--trim-text", "12", "--darkmode"]
    result = logger(
        "--plot", *two_logs(), "--stdout", "--pstack", "--move-text", "5", "-7", *options, env=env
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert GDB in result.stdout and "of it\nsecond\n" in result.stdout
    seen = json.loads(Path("seen.json").read_text())
    assert (seen["names"], seen["starts"]) == (["_a.log", "<b>.log"], [[0, 1], [0, 2]])
    assert (seen["unit"], seen["paper"]) == ("Memory in MiB", "#161b23")
    assert min(seen["legend"]) > 0.7 and "second" in seen["box"]
    assert seen["labels"] == [["$first line$", 45, 5, -7], ["__GI___clock", 45, 5, -7]]


def test_without_a_display_a_click_in_the_page_shows_the_text(visit):
    result = logger("--plot", *two_logs(), "--stdout", "--darkmode", "--legend=lower right")
    assert result.returncode == 0 and "no display" in result.stderr
    assert "wrote floodline-memory.html" in result.stderr
    page = visit(Path("floodline-memory.html"))
    assert page.locator("html").get_attribute("data-theme") == "dark"
    assert page.locator(".entries button").all_inner_texts() == ["_a.log", "<b>.log"]
    canvas = page.locator("[data-chart=logs] canvas")
    chart, entry = canvas.bounding_box(), page.locator(".entries button").first.bounding_box()
    for start, extent in ("x", "width"), ("y", "height"):
        assert 0.6 < (entry[start] - chart[start]) / chart[extent] < 1
    canvas.press("Enter")
    assert "of it\nsecond" in page.locator("#popup").inner_text()


def test_a_long_log_keeps_its_peak_and_all_its_output():
    readings = [(9000 if i == 777 else 100, f"{i}\n") for i in range(3000)]
    save(text_of(rows_of(readings)))
    assert logger("--plot", *["job.log"] * 8, "--stdout", "--page=p.html").returncode == 0
    part = stored_part(Path("p.html"), "logs")
    marks = part["logs"][0]["marks"]
    assert len(marks) == 1500 and "".join(m["text"] for m in marks) == "".join(
        r[1] for r in readings
    )
    assert max(part["series"][0]["max"]) == 9000 * 1024
    assert logger("--plot", "job.log", "--page=job.log").returncode == 1


@pytest.mark.flags("memory-logger --run", "memory-logger --sample-delay")
def test_a_job_shorter_than_the_delay_has_its_peak_output_and_status():
    code = (
        "import os; x = b'x' * (40 << 20); del x; "
        r"os.write(1, b'C:\\dir, |a|\n'); os.write(2, b'last'); os._exit(7)"
    )
    result = logger("--sample-delay=600", "--run", "env -i A=in", "--", sys.executable, "-Sc", code)
    assert (result.returncode, result.stdout) == (7, "C:\\dir, |a|\nlast")
    assert "wrote A_memory.log" in result.stderr and os.listdir() == ["A_memory.log"]
    peak, end = rows = logged("A_memory.log")
    assert 40 * MIB < peak[1] * 1024 < 60 * MIB and (end[1], end[5]) == (0, 0)
    assert output_of(rows).rstrip("\n") == result.stdout and peak[4] == socket.gethostname()


def test_the_command_is_split_and_named_as_before():
    result = logger("--run", "printf [%s] 'a b' ../$x;")
    assert result.stdout == "['a][b'][../$x;]"
    assert os.listdir() == ["printf_[%s]_'a_b'_$x;.log"]
    with open("both", "w") as file:
        logger("--run=sh -c", "--outfile=job.log", "--", "echo a >&2; echo b", stdout=file)
    assert Path("both").read_text() == output_of(logged()) == "a\nb\n"
    result = logger("--run", "no-such-command")
    assert result.returncode == 127 and "command not found" in result.stderr


@pytest.mark.flags("memory-logger --outfile", "memory-logger --repeat-rate")
def test_rows_are_written_while_the_job_runs():
    code = """
import os
os.write(1, b"begun")
os.read(0, 1)
spike = b"x" * (60 << 20)
del spike
os.write(1, b" and ended\\n")
os.read(0, 1)
"""
    save("stale\r\n")
    words = ["--repeat-rate=0.05", "--recording=job.flood", "--run", sys.executable, "--"]
    with logging(*words, "-Sc", code, status=-signal.SIGTERM) as process:
        wait_until(lambda: len(logged()) > 12)
        process.stdin.write(b"x")
        wait_until(lambda: "ended" in output_of(logged()))
        process.terminate()
        process.wait()
    rows = logged()
    assert b"stale" not in Path("job.log").read_bytes() and rows[-1][1] == 0
    assert output_of(rows) == "begun and ended\n" and not any(row[3] for row in rows)
    steps = sorted(b[0] - a[0] for a, b in itertools.pairwise(rows[:13]))
    assert 0 < steps[0] < 0.2 and sum(steps) > 0.5
    peak = max(row[1] for row in rows)
    assert peak == analyze("job.flood")["memory"]["peak_bytes"] // 1024 > 60 * 1024
    assert read("job.flood")[0] == read("job.log")[0] == HEADING.format(f"{peak:,}")


@pytest.mark.flags("memory-logger --pstack", "memory-logger --debugger")
def test_stacks_need_no_debugger():
    code = "import os\ndef solve(): os.read(0, 1)\nsolve()"
    words = ["--pstack", "--debugger", "lldb", "--run", sys.executable, "--", "-Sc", code]
    with logging(*words, env={"PATH": "/nonexistent"}):
        wait_until(lambda: any(re.search(r"^#\d+ .*solve \(\)", r[3], re.M) for r in logged()))


def test_recover_appends_with_real_times_after_a_torn_row():
    before = text_of(rows_of([(5, "a\r\n"), (7, "", "", "node2")]))
    save(before + f"{START + 1}.000000,12,|half\r\nof a")
    began = time.time()
    assert logger("--run", "echo --recover", "--outfile", "job.log").returncode == 0
    assert Path("job.log").read_bytes().startswith(before.encode())
    rows = logged()
    assert [row[1] for row in rows[:4]] == [5, 12, 7, 0] and rows[4][0] > began - 1
    assert output_of(rows) == "a\r\n--recover\n" and rows[-1][1] == 0
    save("notes\n")
    assert logger("--run", "echo --recover", "--outfile", "job.log").returncode == 1
    assert Path("job.log").read_text() == "notes\n"


def test_a_log_on_stdout_spares_what_that_file_holds():
    save("earlier\n")
    with open("job.log", "a") as file:
        assert logger("--run=true", "--outfile=/dev/stdout", stdout=file).returncode == 0
    assert Path("job.log").read_text().startswith("earlier\n1")


def test_a_log_that_lost_its_recorder_does_not_say_that_the_job_ended(tmp_path):
    with logging("--run=cat", env={"TMPDIR": str(tmp_path)}) as process:
        wait_until(logged)
        helpers = {name: pid for pid, name in descendants(process.pid).items()}
        os.kill(helpers["fl-recorder"], signal.SIGKILL)
    assert logged()[-1][1] > 0


def test_an_oom_kill_ends_the_log_near_the_limit(cgroup, tmp_path):
    code = "print('begun', flush=True); x = [b'x' * (i + (1 << 20)) for i in range(400)]"
    argv = [*LOGGER, "--outfile=job.log", "--run", sys.executable, "--", "-Sc", code]
    result = run(cgroup(96 * MIB).wrap(argv), env=PLAIN | {"TMPDIR": str(tmp_path)})
    assert result.returncode == -signal.SIGKILL and "killed by the kernel" in result.stderr
    rows = logged()
    assert 70 * 1024 < max(row[1] for row in rows) < 110 * 1024
    assert rows[-1][1] == 0 and output_of(rows) == "begun\n"


def test_a_full_disk_costs_only_the_log():
    result = logger("--run", "sh -c", "--outfile=/dev/full", "--recording=r", "--", "exit 3")
    assert result.returncode == 3 and "No space left" in result.stderr


@needs_root
@pytest.mark.flags("memory-logger --pbs", "memory-logger --pbs-delay")
def test_each_node_has_rows_of_its_own():
    if run(["unshare", "--uts", "true"]).returncode:
        pytest.skip("namespaces cannot be made here")
    Path("shell").write_text('exec unshare --uts sh -c \'hostname "$0" && exec "$@"\' "$@"\n')
    Path("nodes").write_text("far\nfar\n")
    words = ["--pbs", "--pbs-delay=1.2", "--remote-shell=sh shell", "--run=cat"]
    began = time.time()
    with logging(*words, env={"PBS_NODEFILE": "nodes"}):
        wait_until(lambda: {row[4] for row in logged()} == {"far", socket.gethostname()})
    latest = {}
    for _, total, _, _, host, memory in logged():
        latest[host] = memory
        assert total == sum(latest.values())
    assert total == 0 and logged()[0][0] > began + 1.15
