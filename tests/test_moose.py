"""MOOSE's memory_logger logs. Python's csv writes them as the logger does, and reads ours."""

import csv
import gzip
import io
import os
import random
from pathlib import Path

import pytest
from support import FLOODLINE, analyze, floodline, python, succeed
from table_support import export, from_json

START = 1_750_000_000
GDB = """\
#0  __GI___clock_nanosleep (clock_id=clock_id@entry=0,
    rem=rem@entry=0x0)
    at ../sysdeps/unix/sysv/linux/clock_nanosleep.c:71
#1  0x00007ff023122295 in ?? () from /lib/libmesh.so.0
#2  0x00005565cdc05224 in Grid<std::function<void (int)> >::operator() (s=0x1 "a, b") at grid.C:6
#3  0x00005565cdc05300 in main () at main.C:40
"""
LLDB = """\
* thread #1, name = 'app', stop reason = signal SIGSTOP
  * frame #0: 0x00007ff0230f6e53 libc.so.6`__nanosleep + 19
    frame #1: 0x00005565cdc05224 app`refine(n=3) at grid.C:6:5 [opt]
    frame #2: 0x00005565cdc05300 app`main + 34 at main.C:40
"""


def rows_of(readings):
    """From (KiB, output, backtrace, host), of which the last three may be left out."""
    latest, rows = {}, []
    for number, reading in enumerate(readings):
        memory, output, backtrace, host = *reading, *("", "", "node1")[len(reading) - 1 :]
        latest[host] = memory
        time = f"{START + number * 0.250001:.6f}"
        rows.append([time, str(sum(latest.values())), output, backtrace, host, str(memory)])
    return rows


def text_of(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **({"quotechar": "|"} | dialect)).writerows(rows)
    return out.getvalue()


def save(content, name="job.log"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def exported(source, *options):
    text = export(source, "moose", *options, text=False).stdout.decode(errors="surrogateescape")
    return list(csv.reader(io.StringIO(text, newline=""), quotechar="|", strict=True))


ROWS = rows_of(
    [(1000, "a,b\n|R| = 1 C:\\"), (3000, "dir\n", GDB), (2000, "", "True"), (0, "done\nbye\n")]
)
CLEAN = text_of(ROWS)


def test_memory_output_and_ending():
    report = analyze(save(CLEAN))
    assert report["memory"]["peak_bytes"] == 3000 * 1024 and report["hosts"] == ["node1"]
    assert report["memory"]["peak_time_s"] == pytest.approx(0.25, abs=1e-5)
    assert (report["job"]["status"], report["job"]["start_unix_s"]) == ("exited", START)
    lines = [line["text"] for line in from_json("job.log")["output"]]
    assert lines == ["a,b", "|R| = 1 C:\\dir", "done", "bye"]
    assert analyze(save(text_of(ROWS[:-1])))["job"]["status"] == "incomplete"


def test_a_log_of_zeros_has_that_peak_and_no_request():
    log = save(text_of(rows_of([(0,)])))
    report = analyze(log)
    assert "only rows of 0" in report["notes"][0]
    assert (report["memory"]["peak_bytes"], report["memory"]["suggested_request_bytes"]) == (
        0,
        None,
    )
    assert floodline("check", log, "--max-peak", "1G").returncode != 0


@pytest.mark.parametrize(
    ("backtrace", "function", "depth"),
    [
        (GDB, "Grid<std::function<void (int)> >::operator()", 4),
        (LLDB, "refine", 3),
        ("#0  f (a=1)\n\n    at grid.C:6\n", "f", 1),
    ],
    ids=["gdb", "lldb", "blank line"],
)
def test_backtraces_name_the_users_line(backtrace, function, depth):
    log = save(text_of(rows_of([(10, "", backtrace), (10, "", "True"), (0,)])))
    [sample] = from_json(log)["samples"]
    assert (sample["file"], sample["line"], sample["function"]) == ("grid.C", 6, function)
    assert len(sample["stack"].split(";")) == depth and sample["weight_ns"] == 250_000_000
    time = analyze(log)["time"]
    for part in (time, *time["lines"], *time["processes"]):
        assert (part["running_s"], part["waiting_s"], part["unknown_s"]) == (None, None, 0.25)


def test_hosts_have_peaks_of_their_own():
    readings = [(100, "a"), (700, "b"), (400, "a"), (200, "b"), (600, "a"), (0, "b"), (0, "a")]
    report = analyze(save(text_of(rows_of((kib, "", "", host) for kib, host in readings))))
    peaks = {process["host"]: process["peak_rss_bytes"] // 1024 for process in report["processes"]}
    assert peaks == {"a": 600, "b": 700}
    assert report["memory"]["fullest_host_peak_bytes"] == 700 * 1024
    assert report["memory"]["peak_bytes"] == (400 + 700) * 1024
    assert "(1100 KiB)" in report["notes"][0]
    assert {row[4] for row in exported("job.log", "--host", "b")} == {"b"}


def test_recovered_runs_and_several_logs():
    os.mkdir("logs")
    save(CLEAN, "logs/old.log")
    recovered = rows_of([(0,), (5,), (0,), (7,), (0,)])[1:]
    save(text_of(recovered), "logs/new.log")
    assert exported("logs") == recovered and exported("logs", "--run", "old.log") == ROWS
    notes = "\n".join(analyze("logs")["notes"])
    assert "the newest, logs/new.log" in notes and "holds 2 runs" in notes


FORMS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "dated title": "2026-03-07 run\r\n" + CLEAN,
    "lf": CLEAN.replace("\r\n", "\n"),
    "cr": CLEAN.replace("\r\n", "\n").replace("\n", "\r"),
    "blank lines": CLEAN.replace("\r\n", "\r\n\r\n"),
    "spaces": text_of(ROWS, delimiter="\1", quoting=csv.QUOTE_ALL).replace("\1", ", "),
    "no last line end": CLEAN.rstrip(),
    "title": "Run 7\r\ntime,total,out,stack,host,memory\r\n" + CLEAN,
    "spreadsheet": text_of(
        ([time.replace(".", ","), f"{total},0", *rest] for time, total, *rest in ROWS),
        delimiter=";",
        quotechar='"',
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_same_rows(form):
    assert exported(save(FORMS[form])) == ROWS
    assert not analyze("job.log")["notes"]


def test_each_bad_row_is_counted_once_and_costs_no_other():
    rows = rows_of((kib, "one\ntwo\n" * (kib == 50)) for kib in range(10, 90, 10))
    bad = [row.copy() for row in rows]
    bad[0][0] = bad[2][0] = bad[3][0] = "noon"
    bad[4][1] = "lots"
    report = analyze(save(text_of(bad)[:-3]))
    assert report["lost_events"] == 5
    assert [note.split(":")[0] for note in report["notes"][:5]] == [
        f"job.log, line {line}" for line in (1, 3, 4, 5, 10)
    ]
    assert exported("job.log") == [rows[1], rows[5], rows[6]]


@pytest.mark.parametrize("seed", range(12))
def test_a_round_trip_keeps_every_byte(seed):
    chance = random.Random(seed)
    pieces = [
        *'ab ,|\\"\t\r\n\0\x1bé😀',
        "\r\n",
        "||",
        "\udcff",
        "\udce2",
        f"\r\n{START}.5,1,,,h,1\r\n",
    ]

    def text():
        return "".join(chance.choices(pieces, k=chance.choice([0, 0, 3, 40, 40, 20000])))

    hosts = ["node1", "b.example.org", "c"][: 1 + seed % 3]
    rows = rows_of(
        (chance.choice([0, 1, chance.randrange(1 << 32)]), text(), stack, chance.choice(hosts))
        for stack in chance.choices(["", "", "True", GDB, LLDB], k=30)
    )
    log = save(text_of(rows).encode(errors="surrogateescape"))
    assert exported(log) == rows


def test_a_recording_is_exported_with_its_output_and_memory():
    job = python("import time; data = b'x' * (40 << 20); print('a,b|c\\\\'); time.sleep(0.3)")
    succeed([FLOODLINE, "run", "-q", "-o", "job.flood", "--", *job])
    rows = exported("job.flood")
    series = from_json("job.flood")["series"]
    peak = max(row["value"] or 0 for row in series if row["metric"] == "job.memory")
    assert max(int(row[1]) for row in rows) == peak // 1024 > 40 << 10 and rows[-1][1] == "0"
    assert "".join(row[2] for row in rows) == "a,b|c\\\n"
    assert {row[4] for row in rows} == {os.uname().nodename}
    assert [row[0] for row in rows] == sorted(row[0] for row in rows)
    assert floodline("export", "job.flood", "--format", "moose", "-o", "job.log").returncode == 0
    assert exported("job.log") == rows
