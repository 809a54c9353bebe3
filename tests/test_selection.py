"""Reading a part of a run."""

import json
import random
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from made_runs import SECOND, Host, Time, write
from python_support import ENVIRONMENT
from selection_support import TICK, add_memory, busy_host, kinds, verdict
from support import FLOODLINE, MIB, floodline, python, wait_until
from table_support import export, from_json


@pytest.fixture(scope="module")
def run(writer, tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "run.flood"
    return write(writer, path, busy_host("node01", 0), busy_host("node02", 2))


@pytest.mark.parametrize(
    ("words", "pids"),
    [
        ("--rank 1", [101]),
        ("--rank 0,2-3", [100, 102, 103]),
        ("--rank 0 --rank 3", [100, 103]),
        ("--host node02", [102, 103]),
        ("--host node[01-02] --filter local_rank=1", [101, 103]),
        ("--filter pid=102", [102]),
        ("--filter process=102 --filter PID=103 --filter node=node02", [102, 103]),
        ("--filter host=*1", [100, 101]),
    ],
)
def test_processes_are_chosen(run, words, pids):
    assert sorted(each["pid"] for each in verdict(run, *words.split())["processes"]) == pids


def test_peaks_and_cpu_are_those_of_the_selection(run):
    assert verdict(run)["selection"] is None
    assert verdict(run, "--rank=1")["memory"]["peak_bytes"] == 400 * MIB
    late = verdict(run, "--rank=1", "--last=4")
    assert late["memory"]["peak_bytes"] == late["processes"][0]["peak_rss_bytes"] == 200 * MIB
    assert late["processes"][0]["cpu_s"] == 2
    assert late["memory"]["suggested_request_bytes"] is None
    filters = [{"key": "rank", "values": "1"}]
    assert late["selection"] == {"from_s": 6, "to_s": 10, "filters": filters}


def test_a_phase_is_a_scope(run):
    assert verdict(run, "--filter=phase=*-s5") == verdict(run, "--filter=scope=*-s5")


def test_the_next_command_reads_the_same_part(run):
    words = ["--last", "2.5", "--to", "6.5", "--rank", "1", "--filter", "command=python tr*"]
    hint = re.search(r"^  next +floodline (.*)", floodline("analyze", run, *words).stdout, re.M)
    assert shlex.split(hint[1]) == ["report", str(run), *words]


def test_what_a_leak_still_holds_does_not_depend_on_the_window(writer):
    def recorded(name, base):
        host = Host("node", end=100 * SECOND, interval=TICK)
        process = host.process(1, start=Time(0), root=1, heap="sampled")
        for at in range(1, 101):
            host.add(
                "site", process, at * SECOND, "make", "train.py", 7, (base + 4 * at) * MIB, at, 0
            )
        add_memory(host, {process: lambda at: (100 + base + 4 * at) * MIB}, 100)
        return write(writer, name, host)

    path = recorded("leak.flood", 0)
    for words in ([], ["--from=20"], ["--from=70"], ["--last=15"]):
        (leak,) = verdict(path, *words)["findings"]
        assert "400 MiB still held from train.py:7" in leak["summary"]
        assert leak["bytes"] == leak["evidence"]["total_bytes"] == 400 * MIB
    (leak,) = verdict(recorded("base.flood", 500))["findings"]
    assert "900 MiB still held" in leak["summary"] and "of it from this growth" in leak["summary"]
    assert leak["bytes"] <= 400 * MIB


def test_a_date_is_a_time_since_the_start(run):
    dated = verdict(run, "--from=2027-01-15T08:00:04Z", "--to=2027-01-15T09:00:06.5+01:00")
    assert dated == verdict(run, "--last=2.5", "--to=6.5")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--filter rnak=1", 1, "did you mean 'rank'"),
        ("--filter phse=data", 1, "did you mean 'phase'"),
        ("--filter colour=red", 1, "use pid, rank, host, command, gpu, thread, scope, stage"),
        ("--filter rank", 2, "KEY=LIST"),
        ("--rank one", 2, "numbers and ranges"),
        ("--rank 9", 1, "the run has 0-3"),
        ("--host node03", 1, "node01, node02"),
        ("--rank 0 --host node02", 1, "nothing matches all"),
        ("--filter scope=none", 1, "nothing has scope=none"),
        ("--from 11", 1, "goes from 0s to 10"),
        ("--from 5 --to 4", 2, "later than --to"),
        ("--from 5 --last 1", 2, "give one"),
        ("--to 2027-02-30", 2, "or a date"),
    ],
)
def test_a_bad_selection_is_an_error(run, words, status, message):
    result = floodline("export", run, "--format=csv", "-o", "out.csv", *words.split())
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("command", ["analyze", "check", "show", "export --format=csv"])
def test_output_says_that_it_is_a_part(run, command):
    result = floodline(*command.split(), run, "--from=4", "--to=6", "--rank=1")
    assert re.search(r"only +2.0s from 4.0s to 6.0s; rank=1", result.stdout + result.stderr)


def tags(text):
    return set(re.findall(rb"(?:scope|kernel|mark)-(r\d-s\d)", text))


@pytest.mark.parametrize("name", ["json", "perfetto", "csv --table=spans", "stormlog"])
def test_exports_hold_only_the_selection(run, name):
    result = export(run, *name.split(), "--from=4", "--to=6", "--rank=2", text=False)
    assert tags(result.stdout) == {b"r2-s4", b"r2-s5"}


@pytest.mark.parametrize("name", ["moose", "stormlog"])
def test_imported_files_are_selected_alike(run, name):
    export(run, name, "-o", "whole.log")
    export(run, name, "-o", "part.log", "--last=4", "--host=node02")
    whole, part = verdict("whole.log", "--last=4", "--host=node02"), verdict("part.log")
    assert whole["hosts"] == part["hosts"] == ["node02"]
    assert whole["memory"]["peak_bytes"] == part["memory"]["peak_bytes"] == 700 * MIB


def test_parquet_holds_only_the_selection(run):
    import duckdb

    export(run, "parquet", "-o", "fleet", "--table=spans", "--from=4", "--to=6", "--rank=2")
    rows = duckdb.sql("SELECT DISTINCT host, name, run FROM 'fleet/spans/*/*.parquet'").fetchall()
    assert {row[:2] for row in rows} == {("node02", "scope-r2-s4"), ("node02", "scope-r2-s5")}
    assert "rank=2" in rows[0][2]


def test_moose_holds_only_the_selection(run):
    text = export(run, "moose", "--from=4", "--to=6", "--rank=2").stdout
    assert set(re.findall(r"printed-(\w+-\d)", text)) == {"node02-4", "node02-5"}


@pytest.mark.parametrize(
    ("words", "table", "column", "value"),
    [
        ("thread=101", "spans", "tid", 101),
        ("thread=101", "work", "tid", 101),
        ("kernel=kernel-r2-s5", "work", "name", "kernel-r2-s5"),
        ("kernel=kernel-r2-s5", "work_totals", "name", "kernel-r2-s5"),
        ("gpu=1", "work", "gpu", 1),
    ],
)
def test_a_filter_keeps_the_rows_that_have_its_value(run, words, table, column, value):
    wanted = [row for row in from_json(run, "--table", table)[table] if row[column] == value]
    assert wanted and from_json(run, "--table", table, "--filter", words)[table] == wanted


def test_a_job_that_still_runs_is_selected_and_packed():
    job = """
        import sys, floodline
        for stage in ("io", "cpu"):
            with floodline.scope(f"on-{stage}", stage=stage):
                pass
        with floodline.scope("wait", stage="io"):
            sys.stdin.read()
    """
    words = ["--last=1h", "--filter=stage=io", "--filter=command=stdin.read"]
    command = [FLOODLINE, "run", "-q", "-o", "job.flood", "--", *python(job)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=ENVIRONMENT):
        wait_until(lambda: '"wait"' in floodline("analyze", "--json", "job.flood").stdout)
        assert floodline("pack", "job.flood", "-o", "pack.zip", *words).returncode == 0
        part = verdict("job.flood", *words)
        assert "nothing has" in floodline("analyze", "job.flood", "--filter=command=mpirun").stderr
    for found in (part, verdict("pack.zip")):
        assert found["job"]["status"] == "running"
        assert [each["name"] for each in found["scopes"] + found["open_scopes"]] == [
            "on-io",
            "wait",
        ]


def test_check_judges_the_selection(run):
    def status(*words):
        return floodline("check", run, "--max-peak=300M", "--rank=1", *words).returncode

    assert (status(), status("--to=2.5"), status("--from=4")) == (3, 3, 0)
    assert floodline("check", run, "--baseline", run, "--to=2.5").returncode == 0


def test_load_takes_the_selection(run):
    from floodline import load

    part = load(run, from_=4, to=6, rank=[2], filter={"scope": "*-s5"})
    assert set(part.spans["name"]) == {"scope-r2-s5"}
    assert part.analyze()["selection"]["from_s"] == 4
    with pytest.raises(ValueError, match="did you mean 'scope'"):
        load(run, filter={"scpoe": "x"})


def test_two_windows_add_up_to_the_whole(run):
    def sums(*words):
        found = verdict(run, *words)
        lines = len(from_json(run, "--table=output", *words)["output"])
        cpu = sum(each["cpu_s"] for each in found["processes"])
        return [sum(each["count"] for each in found["kernels"]), lines, round(cpu, 6)]

    chance = random.Random(1)
    for cut in (f"{chance.uniform(0.1, 9.9):.6f}" for _ in range(5)):
        before, after = sums("--to", cut), sums("--from", cut)
        assert [a + b for a, b in zip(before, after, strict=True)] == pytest.approx(sums())


def test_the_heap_keeps_what_was_live_before(run):
    def live(*words):
        rows = from_json(run, "--table=heap", "--rank=1", *words)["heap"]
        return {word for row in rows for word in re.findall(r"make-r1-s\d", json.dumps(row))}

    assert live("--from=8") == {f"make-r1-s{second}" for second in range(10)}
    assert live("--from=3", "--to=4") == {f"make-r1-s{second}" for second in range(4)}


def test_spans_are_cut_at_the_start_and_open_at_the_end(writer):
    host = Host("node")
    process = host.process(1, start=Time(0))
    thread = host.track("thread", process, tid=1)
    host.add("span", thread, "load", 1 * SECOND, 3 * SECOND, 0, 0, retained=MIB)
    host.add("span", thread, "solve", 5 * SECOND, 4 * SECOND, 0, 0)
    add_memory(host, {process: lambda at: MIB}, 10)
    part = verdict(write(writer, "run.flood", host), "--from=3", "--to=7")
    (load,) = part["scopes"]
    assert (load["name"], load["total_s"], load["retained_bytes"]) == ("load", 1, None)
    assert [each["name"] for each in part["open_scopes"]] == ["solve"]


def test_a_warm_up_alone_is_no_leak(writer):
    def recorded(name, size):
        host = Host("node", end=300 * SECOND, interval=TICK)
        add_memory(host, {host.process(1, start=Time(0), root=1): size}, 300)
        return write(writer, name, host)

    part = verdict(recorded("warm.flood", lambda at: (100 + 10 * min(at, 60)) * MIB), "--to=60")
    assert kinds(part) == []
    assert any("'leak'" in note for note in part["notes"])
    assert kinds(verdict(recorded("leak.flood", lambda at: (100 + 10 * at) * MIB), "--to=60")) == [
        "leak"
    ]


def test_a_kill_is_blamed_only_on_what_is_selected(writer):
    """Rank 1 leaks, and the kernel takes the steady rank 0 at 60 s."""
    host = Host("node", end=61 * SECOND, interval=TICK, exit_code=1, limit=1700 * MIB)
    kill = Time(60 * SECOND)
    victim = host.process(10, rank=0, start=Time(0), dying=kill, end=kill, signal=9)
    grower = host.process(11, rank=1, start=Time(0), end=Time(61 * SECOND), exit_code=1)
    host.add("mark", host.host, kill, "oom_log", pid=10, anon=1000 * MIB)
    sizes = {
        victim: lambda at: 1000 * MIB if at < 60 else None,
        grower: lambda at: (100 + 10 * min(at, 60)) * MIB,
    }
    add_memory(host, sizes, 61)
    path = write(writer, "run.flood", host)
    whole = ["oom_kill", "leak", "first_cause"]
    assert kinds(verdict(path)) == kinds(verdict(path, "--last=40")) == whole
    early = verdict(path, "--to=50")
    assert (early["job"]["status"], early["job"]["exit_code"]) == ("running", None)
    assert [each["signal"] for each in early["processes"]] == [None, None]
    assert kinds(early) == ["leak", "first_cause"]
    assert "oom_kill" not in kinds(verdict(path, "--rank=1")) + kinds(verdict(path, "--last=0.5"))
    for words in ("--rank=0", "--last=1.2"):
        (finding,) = verdict(path, words)["findings"]
        assert (finding["kind"], finding["pid"]) == ("oom_kill", 10)
        assert "whole run" in finding["advice"]


def test_a_traceback_is_not_pinned_on_another_rank(writer):
    host = Host("node", exit_code=1)
    console = host.track("console", host.job, name="stderr")
    ends = {0: 9 * SECOND + TICK, 1: 10 * SECOND}
    processes = [
        host.process(10 + rank, rank=rank, start=Time(0), end=Time(end), exit_code=1)
        for rank, end in ends.items()
    ]
    lines = ["Traceback (most recent call last):", '  File "train.py", line 3, in <module>', "E: x"]
    for line in lines:
        host.add("line", console, 9 * SECOND, line)
    add_memory(host, dict.fromkeys(processes, lambda at: MIB), 9)
    path = write(writer, "run.flood", host)
    assert [each["pid"] for each in verdict(path, "--rank=0")["findings"]] == [10]
    assert verdict(path, "--rank=1")["findings"] == []
