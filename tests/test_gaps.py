"""GPU memory outside the allocator: Stormlog's own code as the oracle where it is right, seeded
jobs whose truth is known, and floodline's own recordings."""

import random
import sys
from dataclasses import asdict

import pytest
from gap_cases import DRIFT, FAULTS, FRAGMENTATION, SPIKE, Rank, events_of, make_rank, true_classes
from made_runs import WALL_ORIGIN, Host, write
from python_support import ENVIRONMENT
from stormlog.collective_attribution import attribute_collective_memory
from stormlog.gap_analysis import analyze_hidden_memory_gaps
from stormlog.phases import PhaseReplayIndex, phase_attribution_to_payload
from stormlog.telemetry import load_telemetry_events
from stormlog_support import GIB, SECOND, as_lines, on_gpu, report, save
from support import MIB, ROOT, analyze, floodline

TICK = SECOND // 10
THRESHOLDS = {
    "gap_ratio_threshold": 0.05,
    "gap_spike_zscore": 2.0,
    "gap_drift_r_squared": 0.6,
    "gap_fragmentation_ratio": 0.3,
}


def classes(verdict):
    return {(gap["rank"], gap["classification"]) for gap in verdict["gap_analysis"]}


def gap_findings(verdict):
    return [finding for finding in verdict["findings"] if finding["kind"] == "gap"]


def samples(gaps, rank=0, size=1, **changes):
    """In MiB, ten a second."""
    who = {"rank": rank, "local_rank": rank, "world_size": size, "pid": 40 + rank} | changes
    return [
        on_gpu(i / 10, 2 * GIB, device_used_bytes=2 * GIB + int(gap * MIB), **who)
        for i, gap in enumerate(gaps)
    ]


def phase(like, begin, end, path, number, thread=1):
    def boundary(action, seconds, sequence):
        scope = {"action": action, "name": path[-1], "path": path, "depth": len(path)}
        scope |= {"scope_id": f"a:{number}", "sequence": sequence}
        scope |= {"thread_id": thread, "thread_name": f"T{thread}"}
        when = {"timestamp_ns": on_gpu(seconds, 0)["timestamp_ns"], "event_type": f"phase_{action}"}
        return like | when | {"metadata": {"phase_scope": scope}}

    opened = [boundary("enter", begin, number)]
    return opened if end is None else [*opened, boundary("exit", end, 1000 - number)]


def stormlogs(path):
    events = load_telemetry_events(path)
    phases = PhaseReplayIndex.from_events(events)
    gaps = analyze_hidden_memory_gaps(events, THRESHOLDS, str, {}, phases)
    return [
        [
            asdict(item)
            | {"phase_attribution": phase_attribution_to_payload(item.phase_attribution)}
            for item in items
        ]
        for items in (gaps, attribute_collective_memory(events, phase_resolver=phases))
    ]


def assert_has(ours, theirs):
    for key, value in theirs.items():
        if key == "evidence":
            assert {name: ours[key][name] for name in value} == pytest.approx(value, rel=1e-9)
            for name, figure in value.items():
                assert isinstance(ours[key][name], float) == isinstance(figure, float), name
        elif key not in ("description", "remediation"):
            assert ours[key] == value, key
            assert isinstance(ours[key], float) == isinstance(value, float), key


@pytest.mark.parametrize("fault", ["spike", "drift", "fragmentation"])
def test_one_rank_has_stormlogs_values(fault):
    rng = random.Random(fault)
    for count in (12, 31, 200):
        gaps = [1000 + rng.uniform(0, 20 if fault != "drift" else 400) for _ in range(count)]
        if fault == "drift":
            gaps = [gap + 1200 * i / count for i, gap in enumerate(gaps)]
        gaps[rng.randrange(3, count - 2)] += 2000 * (fault == "spike")
        used = 0.5 if fault == "fragmentation" else 0.9
        allocated = [4096 * (used + rng.uniform(0, 0.1)) for _ in gaps]
        path = save("events.json", events_of([Rank(fault, "", 16384, gaps, 4096, allocated)]))
        [ours], [[theirs], _] = report(path)["gap_analysis"], stormlogs(path)
        assert_has(ours, theirs)


@pytest.mark.parametrize("seed", range(12))
def test_collectives_are_stormlogs(seed):
    rng = random.Random(seed)
    size, events = rng.choice((1, 2, 3, 8)), []
    spikes = [(at, rng.randint(1, 3), rng.choice(("all_reduce", "NCCL", "x"))) for at in (10, 33)]
    for rank in range(size):
        gaps = [300 + rng.randrange(4) for _ in range(60)]
        [like] = samples([300], rank, size)
        events += phase(like, 0.01, 5.89, ["step"], 1)
        for number, (at, width, name) in enumerate(spikes):
            if rng.random() < 0.85:
                gaps[at : at + width] = [gap + 1500 for gap in gaps[at : at + width]]
            for thread in range(1, rng.choice((2, 2, 3))):
                path = ["step", name] if thread == 1 else ["load"]
                begin = at / 10 - 0.06 + thread / 100
                events += phase(like, begin, at / 10 + 0.25, path, 10 * number + 1 + thread, thread)
        events += samples(gaps, rank, size)
    path = save("events.json", sorted(events, key=lambda event: event["timestamp_ns"]))
    ours, (_, theirs) = report(path)["collective_attribution"], stormlogs(path)
    for own, other in zip(ours, theirs, strict=True):
        assert_has(own, other)


def test_each_rank_gets_its_true_classes():
    rng = random.Random(1)
    faults = [*FAULTS, "none", "none", "none"] * 8
    ranks = [make_rank(rng, name, FAULTS[name][1] * rng.randint(2, 3), 16384) for name in faults]
    verdict = report(save("events.jsonl", as_lines(events_of(ranks))))
    assert classes(verdict) == true_classes(ranks)
    found = {finding["evidence"]["classification"]: finding for finding in gap_findings(verdict)}
    assert set(found) == {SPIKE, DRIFT, FRAGMENTATION}
    for name, finding in found.items():
        assert name in ranks[finding["rank"]].classes
        assert finding["evidence"]["alike"] == sum(name in rank.classes for rank in ranks) - 1


@pytest.mark.parametrize(
    "gaps",
    [
        [100] * 5 + [2500] * 3 + [1000] * 92,
        [1000] * 30 + [1500] * 30 + [2000] * 30 + [2500] * 30,
        [1000] * 99 + [3000],
        [0] * 3 + [1000] * 90 + [0] * 7,
        [1000 + 1500 * (i % 7 == 3) for i in range(200)],
        [1000 + 1500 * (i * 4.7 / 200 % 1) for i in range(200)],
    ],
    ids=["overshoot", "workspaces", "last step", "context", "every step", "long saw"],
)
def test_healthy_shapes(gaps):
    verdict = report(save("events.json", samples(gaps, 0, 2) + samples(gaps, 1, 2)))
    assert verdict["gap_analysis"] == verdict["collective_attribution"] == []


def test_an_event_that_caught_the_allocator_growing_is_no_spike():
    events = samples([1000] * 30)
    for i, event in enumerate(events):
        event["device_used_bytes"] += 2 * GIB * (i >= 15)
        event["allocator_reserved_bytes"] += 2 * GIB * (i >= 16)
        event["allocator_allocated_bytes"] = event["allocator_reserved_bytes"]
    assert report(save("events.json", events))["gap_analysis"] == []


def test_a_drift_is_told_once_and_has_one_size():
    path = save("events.json", samples([300 + 20 * i + i * i // 10 for i in range(100)]))
    leak, gap = report(path)["findings"]
    assert (leak["kind"], gap["kind"]) == ("leak", "gap")
    assert (gap["bytes"], gap["bytes_per_s"]) == (leak["bytes"], leak["bytes_per_s"])
    assert floodline("analyze", path).stdout.count("outside the allocator") == 1


def test_an_events_origin_and_a_long_open_phase_decide():
    events = samples([300] * 20 + [3000] + [300] * 20, metadata={"backend": "nccl"})
    events += phase(events[0], 0.5, None, ["all-gather"], 1) + phase(events[0], 1, 3, ["io"], 2, 2)
    events[20]["metadata"] = {"backend": "nccl", "origin_thread_id": 1}
    verdict = report(save("events.json", events))
    [gap], [interval] = verdict["gap_analysis"], verdict["collective_attribution"]
    assert_has(
        gap["phase_attribution"], {"phase_source": "thread_local", "phase_path": "all-gather"}
    )
    assert gap["phase_attribution"]["scope_id"] == "a:1"
    assert interval["evidence"]["marker_hits"] == 1
    assert interval["phase_attribution"]["phase_paths"] == ["all-gather", "io"]


def recorded_rank(host, rank, size, ticks, gap, reserved=lambda _: 2048, late=0):
    """The allocator's rows come `late` ticks after the driver saw what they tell."""
    process = host.process(100 + rank, rank=rank, world_size=size)
    host.track("device", host.host, uuid=f"GPU-{rank}", index=rank, total=16 * GIB)
    use = host.track("device_use", process, uuid=f"GPU-{rank}")
    allocator = host.track("allocator", process, uuid=f"GPU-{rank}", total=16 * GIB)
    before = None, None
    for tick in range(ticks):
        used, held = int((reserved(tick) + gap(tick)) * MIB), reserved(max(tick - late, 0)) * MIB
        if used != before[0]:
            host.add("row", use, tick * TICK, "device_use", used=used)
        if held != before[1]:
            host.add("row", allocator, tick * TICK + 7, "allocator", reserved=held, allocated=held)
        before = used, held
    return process


def test_readings_at_different_moments_make_no_spike(writer):
    host = Host("node0", end=60 * SECOND)
    for rank, late in enumerate((1, 4, 30, -2)):
        recorded_rank(
            host, rank, 6, 600, lambda _: 900, lambda i: 2048 + 4096 * (200 <= i < 400), late
        )
    recorded_rank(host, 4, 6, 600, lambda i: 900 + 2000 * (i == 300), lambda i: 2048 + i // 20 * 99)
    # Its own readings miss most of what it takes for a moment and gives back.
    unseen = (100, 333)
    recorded_rank(
        host, 5, 6, 600, lambda i: 900 + 2000 * (i in unseen), lambda i: 2048 << (i == 50)
    )
    verdict = analyze(write(writer, "job.flood", host))
    assert classes(verdict) == {(4, SPIKE)}
    assert verdict["gap_analysis"][0]["evidence_timestamp_ns"] == WALL_ORIGIN + 30 * SECOND


def test_scopes_marks_and_kernels_mark_collectives_across_hosts(writer):
    hosts = [Host(f"node{rank}") for rank in range(4)]
    for rank, host in enumerate(hosts):
        process = recorded_rank(
            host, rank, 4, 100, lambda i, r=rank: 900 + 2000 * (i == 50 + r % 2)
        )
        thread, stream = host.track("thread", process, tid=7), host.track("stream", process)
        host.add("span", thread, "AllReduce" if rank == 0 else "sync", 4 * SECOND, 2 * SECOND, 0, 0)
        host.add("mark", thread, 5 * SECOND, "mark", text="barrier" if rank == 1 else "step")
        kernel = "ncclDevKernel_Generic" if rank == 2 else "broadcast_add"
        host.add("work", stream, 5 * SECOND, kernel, 0, 1000, 5 * SECOND, 7)
    intervals = analyze(write(writer, "job.flood", *hosts))["collective_attribution"]
    assert [each["confidence"] for each in intervals] == [1, 1, 1, 0.51]
    assert intervals[0]["phase_attribution"]["phase_path"] == "AllReduce"


def test_long_series_of_many_ranks_are_cut_down_and_keep_their_faults(writer):
    host, size = Host("node0", end=900 * SECOND), 600
    recorded_rank(host, 0, size, 9000, lambda i: 900 + i % 5 + i / 30)
    recorded_rank(host, 1, size, 9000, lambda i: 900 + i % 5 + 2000 * (i == 7001))
    for rank in range(2, size):
        recorded_rank(host, rank, size, 30, lambda i: 900 + 2000 * (i % 10 == 5))
    verdict = analyze(write(writer, "job.flood", host))
    assert classes(verdict) == {(0, DRIFT), *((rank, SPIKE) for rank in range(1, size))}
    assert len(verdict["collective_attribution"]) == 1024
    assert verdict["gaps_left_out"]["collective_attribution"] == 3 * (size - 2) - 1024


JOB = """\
import os, sys, time, floodline, torch
torch.state.uuid = sys.argv[1]
torch.TOTAL = 16 << 30

def hold(reserved, outside):
    with open("new", "w") as file:
        print(reserved + outside << 20, file=file)
    os.replace("new", f"{os.environ['GPU_DOUBLE']}/0/processes/{os.getpid()}")
    torch.await_readings(2)
    torch.hold(reserved << 20)

torch.hold(1 << 30)
for reserved in (1024, 1024, 4096, 4096, 4096):
    hold(reserved, 400)
with floodline.scope("all_reduce"):
    hold(4096, 3400)
    torch.await_readings(2)
for _ in range(9):
    hold(4096, 400)
"""


def test_a_recorded_job(gpus):
    uuid = gpus.add(16 * GIB)
    env = (
        ENVIRONMENT
        | gpus.variables(("nvml",), ())
        | {"PYTHONPATH": str(ROOT / "tests/jobs/small_torch")}
    )
    result = floodline("run", "-o", "job.flood", "--", sys.executable, "-c", JOB, uuid, env=env)
    assert result.returncode == 0, result.stderr
    verdict = analyze("job.flood")
    [finding] = gap_findings(verdict)
    assert (finding["kind"], finding["scope"], finding["bytes"]) == (
        "gap",
        "all_reduce",
        3000 * MIB,
    )
    assert len(verdict["collective_attribution"]) == 1
    assert "NCCL" in result.stderr
