"""Hosts' clocks, in imported files and under real wrapped tasks."""

import random
import subprocess
from pathlib import Path

import pytest
from hosts import cluster
from stormlog_support import SECOND, START, event, exported, phase, report, save
from support import FLOODLINE, MIB, floodline, python, succeed


def rank_events(rank, host, begin, end, ahead=0.0):
    """Samples every 100 ms of true time, whose memory says when they were taken."""
    identity = {"rank": rank, "world_size": 4, "job_id": "j", "host": host, "pid": 40 + rank}
    tenths = range(round(begin * 10), round(end * 10) + 1)
    return [event(tenth / 10 + ahead, (1 + tenth) * MIB, **identity) for tenth in tenths]


def offsets(analysis):
    return {clock["host"]: clock["offset_s"] for clock in analysis["clocks"]}


def test_a_host_shifted_alike_at_both_ends_is_corrected_everywhere():
    events = rank_events(0, "a", 0, 3) + rank_events(1, "b", 0, 3, ahead=3600)
    events += rank_events(2, "c", 0, 3, ahead=-7.25) + rank_events(3, "c", 1, 3, ahead=-7.25)
    events.sort(key=lambda each: each["timestamp_ns"])
    save("job.json", events)
    succeed([FLOODLINE, "pack", "job.json", "-o", "job.zip"])
    for source in ("job.json", "job.zip"):
        analysis = report(source)
        assert offsets(analysis) == {"a": 0, "b": 3600, "c": -7.25}
        assert {clock["source"] for clock in analysis["clocks"]} == {"start_and_end"}
        assert max(clock["uncertainty_s"] for clock in analysis["clocks"]) == 0.05
        assert analysis["job"]["duration_s"] == 3
        assert analysis["job"]["start_unix_s"] == pytest.approx(START / SECOND, abs=1e-3)
        assert {p["rank"]: p["start_s"] for p in analysis["processes"]} == {0: 0, 1: 0, 2: 0, 3: 1}
        assert exported(source) == events
        assert offsets(report(source, "--rank", "1"))["b"] == 3600
        early = report(source, "--to", "1.55")["processes"]
        assert {process["peak_rss_bytes"] for process in early} == {16 * MIB}
    text = floodline("analyze", "job.json").stdout
    assert "the clock of b was 1h00m ahead (within 50ms, by its start and end)" in " ".join(
        text.split()
    )


def test_only_a_shift_of_both_ends_between_hosts_and_ranks_is_skew():
    chance = random.Random(7)
    events, truth = rank_events(0, "first", 0, 20), {"first": 0}
    for rank in range(1, 25):
        kind, shift = rank % 6, chance.randint(5, 90) / 10
        begin, end, ahead = [
            (shift, 20, 0),  # started late
            (0, 20 - shift, 0),  # died early
            (shift, 20 - shift, 0),
            (shift, 20 + 2 * shift, 0),
            (0, 20, -shift),
            (0.1, 20, shift),
        ][kind]
        events += rank_events(rank, f"h{rank}", begin, end, ahead)
        truth[f"h{rank}"] = ahead
    events += rank_events(25, "first", 5, 25)[:1] + rank_events(0, "again", 30, 50)
    for each in events:
        each["world_size"] = 26
    analysis = report(save("job.json", events))
    assert len(analysis["clocks"]) >= len(truth)
    for clock in analysis["clocks"]:
        ahead = truth.get(clock["host"], 0)
        assert abs(clock["offset_s"] - ahead) <= (clock["uncertainty_s"] if ahead else 0), clock


@pytest.mark.parametrize(("ahead", "late"), [(0, 2), (5, 2), (-5, 0)])
def test_collectives_outrank_the_ends(ahead, late):
    """The second host starts and stops recording `late`."""
    chance = random.Random(1)
    ends = [3 + step / 4 + chance.random() / 10 for step in range(20)]
    events = []
    for rank, shift in enumerate((0, ahead)):
        own = rank_events(rank, f"h{rank}", rank * late, 10 + rank * late, shift)
        identity = {key: own[0][key] for key in ("rank", "world_size", "job_id", "host", "pid")}
        for number, end in enumerate(ends):
            for time, action in ((end - 0.01 - 0.1 * (1 - rank), "enter"), (end, "exit")):
                own.append(phase(time + shift, MIB, action, "all_reduce", number) | identity)
        events += sorted(own, key=lambda each: each["timestamp_ns"])
    clock = report(save("job.json", events))["clocks"][1]
    assert (clock["offset_s"], clock["source"]) == (pytest.approx(ahead, abs=1e-4), "common_events")
    assert 0.01 <= clock["uncertainty_s"] < 0.02
    assert clock in report(save("again.json", exported("job.json")))["clocks"]


def test_wrapped_tasks_measure_their_clocks_against_the_shared_folder(tmp_path):
    shifts = {"head": 0, "n1": 3600, "n2": -90}
    Path("hosts").mkdir()
    job = python("""
        import os, sys, time
        print("ready", flush=True)
        sys.stdin.read()
    """)
    with cluster(tmp_path / "hosts", shifted=shifts) as hosts:
        tasks = []
        for rank, name in enumerate(shifts):
            identity = ["--job-id", "j", "--rank", rank, "--world-size", 3]
            spool = ["--spool", "spool"] if rank == 1 else []
            argv = [FLOODLINE, "run", "-q", "-o", "job.flood", *identity, *spool, "--", *job]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            tasks.append(subprocess.Popen(hosts[name].wrap(argv), **pipes))
        assert [task.stdout.readline() for task in tasks] == [b"ready\n"] * 3
        for task in tasks:
            task.communicate(timeout=30)
    analysis = report("job.flood")
    assert len(analysis["clocks"]) == 3
    for clock in analysis["clocks"]:
        assert clock["source"] == "file_server"
        assert clock["offset_s"] == pytest.approx(
            shifts[clock["host"]], abs=0.1 + clock["uncertainty_s"]
        )
    assert analysis["job"]["duration_s"] < 60
    succeed([FLOODLINE, "pack", "job.flood", "-o", "job.zip"])
    assert report("job.zip")["clocks"] == analysis["clocks"]
    for form, name in (("stormlog", "job.json"), ("moose", "job.moose.json")):
        succeed([FLOODLINE, "export", "job.zip", "--format", form, "-o", name])
        again = report(name)
        assert again["job"]["duration_s"] < 60 and max(map(abs, offsets(again).values())) < 60
