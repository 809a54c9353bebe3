"""A job on many hosts has one total and one short verdict. Speed is in `make bench`."""

import json

from made_ranks import LOST_PEER, MS, Cluster
from made_runs import SECOND, WALL_ORIGIN, Host, Time, write
from support import FLOODLINE, analyze, floodline, succeed

GIB = 1 << 30


def holding(name, gibs, **job):
    """So many GiB at each second from 0."""
    host = Host(name, end=len(gibs) * SECOND, mode="run", interval=SECOND, **job)
    for second, size in enumerate(gib * GIB for gib in gibs):
        peak = max(gibs[: second + 1]) * GIB
        host.add("row", host.job, second * SECOND, "job", memory=size, high=size, peak=peak)
    return host


def test_the_peak_is_what_hosts_held_at_once_and_the_request_is_a_nodes(writer):
    limit = {"limit": 16 * GIB, "limit_source": "cgroup"}
    hosts = holding("a", [1, 8, 6, 1, 1], **limit), holding("b", [1, 1, 6, 10, 1], **limit)
    path = write(writer, "two.flood", *hosts)
    memory = analyze(path)["memory"]
    assert (memory["peak_bytes"], memory["peak_time_s"]) == (12 * GIB, 2)
    assert (memory["fullest_host"], memory["fullest_host_peak_bytes"]) == ("b", 10 * GIB)
    assert memory["limit_bytes"] == 16 * GIB
    assert 12 * GIB <= memory["suggested_request_bytes"] <= 13 * GIB
    assert [host["peak_bytes"] for host in memory["hosts"]] == [8 * GIB, 10 * GIB]
    text = floodline("analyze", path).stdout
    assert "on 2 hosts together" in text and "per node" in text
    assert "peak 12.0 GiB" in floodline("show", path).stdout
    gates = [floodline("check", path, "--max-peak", most).returncode for most in ("11G", "13G")]
    assert gates[0] != 0 and gates[1] == 0


def test_a_host_that_has_ended_holds_nothing(writer):
    path = write(writer, "two.flood", holding("a", [9, 9]), holding("b", [1, 1, 1, 1, 8]))
    assert analyze(path)["memory"]["peak_bytes"] == 10 * GIB


def test_a_recorder_and_its_successor_are_not_added_up(writer):
    old, new = holding("a", [4, 5], ended=False), holding("a", [5, 4], succeeds="a")
    new.lines[0] = f"stream\ta-2\t{WALL_ORIGIN + 3 * SECOND}\t{1 << 29}\n"
    memory = analyze(write(writer, "one.flood", old, new))["memory"]
    assert (memory["peak_bytes"], len(memory["hosts"])) == (5 * GIB, 1)


def test_more_streams_than_descriptors(writer):
    hosts = [holding(f"n{rank}", [1, 2]) for rank in range(150)]
    for rank, host in enumerate(hosts):
        host.process(10, root=1, rank=rank, world_size=150, end=Time(host.end), exit_code=0)
    path = write(writer, "many.flood", *hosts)
    limited = ["sh", "-c", 'ulimit -n 64 && exec "$@"', "sh", FLOODLINE]
    report = json.loads(succeed([*limited, "analyze", path, "--json"]))
    assert (report["memory"]["peak_bytes"], len(report["processes"])) == (300 * GIB, 150)
    assert "peak 300 GiB" in succeed([*limited, "show", path])
    succeed([*limited, "check", path, "--baseline", path])
    table = succeed([*limited, "export", path, "--format", "csv", "--table", "processes"])
    assert len(table.splitlines()) == 1 + 150


def verdict_of_a_crash(writer, hosts):
    job = Cluster(hosts, 8)
    job[13].raises(90 * SECOND, ("ValueError", "a bad batch"), at=7)
    for rank in job.others(13):
        if rank.rank % 2:
            rank.raises(90 * SECOND + (500 + rank.rank) * MS, LOST_PEER)
        else:
            rank.gets(92 * SECOND)
    job.write(writer, f"{hosts}.flood")
    return job.text()


def test_the_verdict_does_not_grow_with_the_ranks(writer):
    few, many = verdict_of_a_crash(writer, 8), verdict_of_a_crash(writer, 64)
    assert "rank 13" in many.splitlines()[0]
    assert len(many.splitlines()) <= len(few.splitlines()) < 100
    assert len(many) < 1.1 * len(few)
