"""Which rank's memory grew first: jobs whose truth is known, Stormlog's own code as the oracle
where it is right, and a real job."""

from pathlib import Path

import pytest
from c_jobs import build
from first_cause import ours
from growing_ranks.cases import FAULTS, HEALTHY, make_case, pulses, ramp, stairs, teeth
from growing_ranks.files import add_series, write_events, write_recording
from made_runs import Host, Time, write
from stormlog.distributed_analysis import summarize_cross_rank_analysis
from stormlog.telemetry import load_telemetry_events
from stormlog_support import SECOND, START, as_lines, on_gpu, phase, report, save
from support import FLOODLINE, MIB, ROOT, analyze, floodline

LEVEL = ramp(-1, 0, 2000)
LOADING = [ramp(-1, 0, 100), ramp(0.2, 0.6, 3000)]


def jump(seconds, size=1024):
    """Between two samples, so that the one at `seconds` is the first to show it."""
    return ramp(seconds - 0.05, 0, size)


def size_at(curves, seconds):
    return int(sum(curve(seconds) for curve in curves) * MIB)


def who(rank, world_size):
    return {"rank": rank, "local_rank": rank, "world_size": world_size, "pid": 40 + rank}


def tracked(rank, curves, world_size=3, ticks=range(100), shift=0, **changes):
    changes |= who(rank, world_size) | {"job_id": "812"}
    return [on_gpu(i / 10 + shift, size_at(curves, i / 10), **changes) for i in ticks]


def imported(*ranks):
    return report(save("events.jsonl", as_lines(each for rank in ranks for each in rank)))


def recorded(writer, *ranks, exit_code=0):
    """Twenty seconds of each rank's curves, in host memory."""
    host = Host("node0", 20 * SECOND, interval=SECOND // 10, exit_code=exit_code)
    for rank, curves in enumerate(ranks):
        track = host.process(40 + rank, rank=rank, world_size=len(ranks), end=Time(host.end))
        rows = [(i * SECOND // 10, size_at(curves, i / 10)) for i in range(200)]
        add_series(host, track, "process", rows)
    return analyze(write(writer, "job.flood", host))


def cause(verdict):
    return next((each for each in verdict["findings"] if each["kind"] == "first_cause"), None)


def stormlogs():
    return summarize_cross_rank_analysis(load_telemetry_events("events.jsonl"))


def jumps(times, **options):
    return [tracked(rank, [LEVEL, jump(time)], **options) for rank, time in enumerate(times)]


AGREED = {
    "clear": lambda: jumps([5.4, 5.6, 5]),
    "tie": lambda: [*jumps([5.4, 5]), tracked(2, [LEVEL, jump(5, 1500)])],
    "missing rank": lambda: jumps([5.4, 5, 5.6], world_size=4),
    "level": lambda: [tracked(rank, [LEVEL]) for rank in range(3)],
    "skewed clock": lambda: [
        *jumps([5.4, 5]),
        tracked(2, [LEVEL, jump(5.6)], shift=-3, host="node1"),
    ],
}


@pytest.mark.parametrize("name", AGREED)
def test_every_key_has_stormlogs_value_where_that_is_right(name):
    found, expected = imported(*AGREED[name]())["cross_rank_analysis"], stormlogs()
    assert found.keys() == expected.keys()
    assert found | {"notes": None} == expected | {"notes": None}


MISLEADING = {
    "late start": lambda: [
        *jumps([5.6, 5]),
        tracked(2, [LEVEL, jump(5.7)], ticks=range(20, 100)),
    ],
    "warm-up": lambda: [tracked(r, [*LOADING, jump(t)]) for r, t in enumerate([5.5, 5, 5.5])],
    "slow leak": lambda: [
        tracked(rank, [LEVEL, stairs(1, 2, 100 * (rank == 1))], ticks=range(400))
        for rank in range(3)
    ],
    "blip": lambda: [tracked(0, [LEVEL, pulses(3, 99, 0.3, 4000)]), *jumps([0, 5, 6])[1:]],
    "cycles": lambda: [
        tracked(rank, [LEVEL, teeth(rank / 5, 0.7, 900), jump(5, 1500 * (rank == 1))])
        for rank in range(3)
    ],
}


@pytest.mark.parametrize("name", MISLEADING)
def test_what_misleads_stormlog_does_not_hide_the_rank(name):
    verdict = imported(*MISLEADING[name]())
    assert verdict["cross_rank_analysis"]["first_cause_suspects"][0]["rank"] == 1
    assert cause(verdict)["rank"] == 1
    assert [each["rank"] for each in stormlogs()["first_cause_suspects"]][:1] != [1]


def among_four(usual, *own):
    """Forty seconds, in which rank 2 does the first of `own`, and ranks 0, 1 and 3 the rest."""
    extras = dict(zip((2, 0, 1, 3), own, strict=False))
    return [tracked(r, [*usual, *extras.get(r, [])], 4, range(400)) for r in range(4)]


def steps(size):
    """A cycle of eight samples, without the rounding of seconds."""
    return lambda seconds: size * (round(seconds * 10) % 8) / 8


HIDDEN = {
    "victim takes far more": lambda: among_four([LEVEL], [jump(20, 600)], [jump(21, 4000)]),
    "leak beside a large model": lambda: among_four([ramp(-1, 0, 15000)], [stairs(2, 0.2, 1)]),
    "leak under a large cycle": lambda: among_four([LEVEL, steps(8000)], [stairs(0, 0.1, 1)]),
    "jump under a large cycle": lambda: among_four([LEVEL, steps(8000)], [jump(20, 400)]),
    "jump soon after a common step": lambda: among_four(
        [LEVEL, jump(20, 400)], [jump(23)], *[[jump(23.6)]] * 3
    ),
    "jump in a pipeline's small stage": lambda: among_four(
        [ramp(-1, 0, 50)],
        [ramp(0.5, 2, 3000), jump(17, 3000)],
        [ramp(0.5, 2, 700), jump(18, 3000)],
        *[[ramp(0.5, 2, 3000), jump(18, 3000)]] * 2,
    ),
    "leak that spreads under a cycle": lambda: among_four(
        [LEVEL, pulses(0, 2.5, 1.5, 3000)], [ramp(22, 18, 3000)], *[[ramp(27, 18, 3000)]] * 3
    ),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_growth_that_is_small_beside_what_surrounds_it_is_found(name):
    finding = cause(imported(*HIDDEN[name]()))
    assert (finding["rank"], finding["evidence"]["tie"]) == (2, False)


def test_slight_growth_that_other_ranks_have_too_is_none():
    creep = ([ramp(0, 40, size)] for size in (400, 100, 50, 60))
    assert cause(imported(*among_four([ramp(-1, 0, 15000)], *creep))) is None


def test_ranks_with_sessions_of_their_own_are_compared_and_the_phase_is_named():
    ranks = [tracked(r, [LEVEL, jump(t)], session=f"s{r}") for r, t in enumerate([5.4, 5, 5.6])]
    like = who(1, 3) | {"job_id": "812", "session_id": "s1", "device_id": 0}
    for seconds, action in ((4.85, "enter"), (5.15, "exit")):
        boundary = phase(seconds, 0, action, "eval", 1)
        keys = ("timestamp_ns", "event_type", "metadata")
        ranks[1].append(ranks[1][round(seconds * 10)] | like | {key: boundary[key] for key in keys})
    verdict = imported(*ranks)
    finding, cross = cause(verdict), verdict["cross_rank_analysis"]
    assert (finding["rank"], finding["scope"], finding["confidence"]) == (1, "eval", "high")
    assert (finding["bytes"], finding["evidence"]["lead_s"]) == (1024 * MIB, 0.4)
    assert cross["cluster_onset_timestamp_ns"] == START + 5_400_000_000
    assert cross["first_cause_suspects"][0]["phase_attribution"]["phase_path"] == "eval"
    text = floodline("analyze", "events.jsonl").stdout
    assert 'gained 1.0 GiB of GPU memory at 5.0s, in phase "eval"' in text
    assert "rank 0 followed 400ms later" in text


UNREMARKABLE = {
    "rank 0 loads more": lambda rank: [ramp(0.3, 0.5, 0 if rank else 4000)],
    "ranks load in turn": lambda rank: [ramp(0.5 + rank, 0.5, 5000)],
    "rank 0 evaluates": lambda rank: [pulses(4, 5, 1.5, 0 if rank else 2000)],
    "rank 0 keeps the best model": lambda rank: [jump(8, 0 if rank else 800)],
    "rank 0 gathers at the end": lambda rank: [ramp(16, 1, 0 if rank else 9000)],
    "all refine their mesh": lambda rank: [ramp(9 + 0.5 * bool(rank), 2, 3000)],
    "rank 0 fills a cache": lambda rank: [ramp(5, 4, 0 if rank else 1200)],
    "all grow steadily": lambda rank: [ramp(2, 18, 3000 + 100 * rank)],
}


@pytest.mark.parametrize("name", UNREMARKABLE)
def test_a_job_that_does_what_is_usual_has_none(writer, name):
    verdict = recorded(writer, *([*LOADING, *UNREMARKABLE[name](rank)] for rank in range(4)))
    assert cause(verdict) is None
    assert verdict["cross_rank_analysis"]["notes"][0].startswith("No first cause: ")


@pytest.mark.parametrize("name", ["rank 0 gathers at the end", "all refine their mesh"])
def test_the_same_growth_counts_in_a_job_that_failed(writer, name):
    ranks = ([*LOADING, *UNREMARKABLE[name](rank)] for rank in range(4))
    assert cause(recorded(writer, *ranks, exit_code=1))["rank"] == 0


@pytest.mark.parametrize(("first", "second"), [(6, 10), (9, 11)])
def test_a_rank_that_loads_last_is_not_the_one_that_grew(writer, first, second):
    empty = ramp(-1, 0, 4)
    early, late = [empty, ramp(first, 2.5, 200)], [empty, ramp(second, 2.5, 200)]
    assert (cause(recorded(writer, early, late)) or {}).get("rank") != 1


def test_ranks_that_fail_during_their_imports_have_none(writer):
    ranks = (
        [ramp(0, 8, 130), ramp(11 + 0.7 * rank, 9, 400), ramp(8, 3 + 0.7 * rank, 10)]
        for rank in range(3)
    )
    assert cause(recorded(writer, *ranks, exit_code=1)) is None


def test_rank_0s_earlier_step_does_not_take_the_blame_for_a_leak(writer):
    extras = [jump(5, 800), LEVEL, ramp(11, 9, 1500), LEVEL]
    verdict = recorded(writer, *([*LOADING, extra] for extra in extras), exit_code=1)
    assert cause(verdict)["rank"] == 2


def test_pages_that_a_forked_worker_copies_are_not_its_ranks_growth(writer):
    host = Host("node0", 20 * SECOND, interval=SECOND // 10, exit_code=1)
    for rank in range(3):
        who = {"rank": rank, "world_size": 3, "end": Time(host.end)}
        main = host.process(40 + rank, **who)
        add_series(host, main, "process", [(0, 500 * MIB)])
        worker = host.process(50 + rank, ppid=40 + rank, forked=1, start=Time(SECOND), **who)
        for seconds, copied, added in (
            (1, 0, 0),
            (8, 400 * (rank == 1), 0),
            (12, 0, 300 * (rank == 2)),
        ):
            if seconds == 1 or copied or added:
                held, own = (500 + added) * MIB, (copied + added) * MIB
                host.add("row", worker, seconds * SECOND, "process", rss=held, anon=held, own=own)
    finding = cause(analyze(write(writer, "job.flood", host)))
    assert (finding["rank"], finding["pid"], finding["bytes"]) == (2, 52, 300 * MIB)
    assert finding["evidence"]["ranks_grown"] == 1


@pytest.mark.parametrize("index", range(len(FAULTS) + 4), ids=lambda i: make_case(i).kind)
def test_seeded_jobs_as_recorded_and_as_imported(writer, index):
    case = make_case(index, longest=300)
    assert (case.culprit is None) == (case.kind in HEALTHY)
    for path in (write_recording(case, Path("job.flood"), writer), write_events(case, Path("e"))):
        assert ours(FLOODLINE, path).rank == case.culprit, case


def test_a_real_rank_that_leaks_is_compared_and_its_leak_is_told_once():
    source = ROOT / "tests" / "jobs" / "mpi_growth.c"
    launch = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "3"]
    launch += ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    job = [build("mpicc", source, "./growth", "-g", "-O1"), "2"]
    result = floodline("run", "--quiet", "-o", "job.flood", "--", *launch, *job, timeout=300)
    assert result.returncode == 0, result.stderr
    verdict = analyze("job.flood")
    finding = cause(verdict)
    assert (finding["rank"], finding["evidence"]["ranks_compared"]) == (2, 3)
    assert "the leak" in source.read_text().splitlines()[finding["line"] - 1]
    assert {each["rank"] for each in verdict["findings"] if each["kind"] == "leak"} <= {2}
    text = floodline("analyze", "job.flood").stdout.split("\n  peak")[0]
    # On a busy host, the others' slow start counts as slight growth.
    assert "rank 2 alone grew" in text or "rank 2 outgrew the rest" in text
    assert text.count(f"mpi_growth.c:{finding['line']} ") == 1
