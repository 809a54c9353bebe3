"""What a rank takes as it starts is no growth, even if no other rank does the same."""

import signal
import struct

import pytest
from growing_ranks.cases import ramp
from growing_ranks.files import add_series
from made_runs import SECOND, Host, Time, write
from support import MIB, analyze

SMALL = ramp(-1, 0, 5)
LARGE = ramp(-1, 0, 400)
IMPORTER = ("_find_and_load", "<frozen importlib._bootstrap>", 1360)
OWN_LINE = ("main", "/job/train.py", 7)
MALLOC = 0
ONE = int.from_bytes(struct.pack(">d", 1), "big")  # a counter holds the bits of a double


def add_rank(host, rank, curves, begin=0, **attrs):
    """Twenty seconds of host memory. The curves' times count from `begin`."""
    times = {"start": Time(begin * SECOND), "end": Time((begin + 20) * SECOND)}
    track = host.process(40 + begin + rank, rank=rank, world_size=4, **times, **attrs)
    rows = [
        (times["start"] + i * SECOND // 10, int(sum(curve(i / 10) for curve in curves) * MIB))
        for i in range(200)
    ]
    add_series(host, track, "process", rows)
    return track


def failed_host(seconds=20):
    return Host("node0", seconds * SECOND, interval=SECOND // 10, exit_code=1)


def findings(writer, host):
    return {each["kind"]: each for each in analyze(write(writer, "job.flood", host))["findings"]}


def killed_job(writer, extras):
    """Rank 3 is the victim."""
    host = failed_host(21)
    for rank, curves in enumerate(extras):
        ending = signal.SIGKILL if rank == 3 else signal.SIGTERM
        add_rank(host, rank, curves, dying=Time(20 * SECOND), signal=int(ending))
    for i in range(200):
        total = int(sum(curve(i / 10) for curves in extras for curve in curves) * MIB)
        host.add("row", host.job, i * SECOND // 10, "job", memory=total, high=total, peak=total)
    host.add("mark", host.host, 20 * SECOND, "oom_log", pid=43)
    return findings(writer, host)


@pytest.mark.parametrize(("seconds", "size"), [(0.5, 220), (0.5, 4000), (1.5, 4000)])
def test_one_ranks_first_load_is_no_growth(writer, seconds, size):
    host = failed_host()
    for rank in range(4):
        add_rank(host, rank, [SMALL, ramp(seconds, 0.2, size * (rank == 3))])
    assert "first_cause" not in findings(writer, host)


@pytest.mark.parametrize("loaders", [{3}, {1, 3}], ids=str)
@pytest.mark.parametrize(("seconds", "size"), [(4, 220), (3, 4000), (6, 4000)])
def test_a_load_does_not_contradict_the_leak_that_caused_a_kill(writer, loaders, seconds, size):
    extras = [
        [LARGE, ramp(seconds, 0.1, size * (rank in loaders)), ramp(4, 16, 300 * (rank == 2))]
        for rank in range(4)
    ]
    found = killed_job(writer, extras)
    assert found["oom_kill"]["evidence"]["grower_rank"] == 2
    assert (found["first_cause"]["rank"], found["first_cause"]["evidence"]["tie"]) == (2, False)


def test_a_rank_that_loads_too_much_is_the_cause_of_the_kill(writer):
    found = killed_job(writer, [[SMALL, ramp(19, 1, 4000 * (rank == 1))] for rank in range(4)])
    assert found["oom_kill"]["evidence"]["grower_rank"] == found["first_cause"]["rank"] == 1


@pytest.mark.parametrize(
    ("frame", "leak", "first"), [(IMPORTER, 0, None), (IMPORTER, 300, 2), (OWN_LINE, 0, 1)]
)
def test_what_the_heap_puts_down_to_imports_is_no_growth(writer, frame, leak, first):
    host = failed_host()
    for rank in range(4):
        curves = [LARGE, ramp(8, 2, 300 * (rank == 1)), ramp(13, 7, leak * (rank == 2))]
        track = add_rank(host, rank, curves, heap="sampled")
        for i in range(1, 21 * (rank == 1)):
            host.add("site", track, (80 + i) * SECOND // 10, *frame, i * 10 * MIB, i, MALLOC)
    assert findings(writer, host).get("first_cause", {}).get("rank") == first


@pytest.mark.parametrize("restarted", [20, 4000])
@pytest.mark.parametrize(("first_step", "first"), [(None, None), (15, None), (2, 1)])
def test_an_attempt_is_judged_from_its_own_first_step(writer, restarted, first_step, first):
    host = failed_host(restarted + 20)
    for restart, (begin, stepped) in enumerate([(0, 2), (restarted, first_step)]):
        for rank in range(4):
            curves = [LARGE, ramp(10, 1, 300 * restart * (rank == 1))]
            track = add_rank(host, rank, curves, begin, restart=restart)
            if stepped:
                counter = host.track("counter", track, name="step")
                host.add("row", counter, (begin + stepped) * SECOND, "counter", value=ONE)
    assert findings(writer, host).get("first_cause", {}).get("rank") == first


@pytest.mark.parametrize(("later", "first"), [(0, None), (6, 1)])
def test_a_leak_that_all_ranks_began_together_has_no_first(writer, later, first):
    """The other ranks' totals hide their first seconds of it, as they fill memory that was free."""
    host = failed_host()
    for rank in range(4):
        begin = 5 + later * (rank != 1)
        shown = 5 if rank == 1 else 11
        track = add_rank(
            host, rank, [LARGE, ramp(shown, 20 - shown, 20 * (20 - shown))], heap="sampled"
        )
        for i in range(1, 10 * (20 - begin)):
            host.add(
                "site", track, (10 * begin + i) * SECOND // 10, *OWN_LINE, 2 * i * MIB, i, MALLOC
            )
    found = findings(writer, host)
    assert "leak" in found
    assert found.get("first_cause", {}).get("rank") == first
