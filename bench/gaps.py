"""`analyze` beside Stormlog's: how often gap classes are right, and what 100,000 events cost."""

import json
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gap_cases import FAULTS, START, Rank, events_of, make_job, true_classes
from harness import MIB, PROGRAMS, Bench, Figure
from stormlog_import import RANKS, TOTAL, template

EVENTS = 100_000
# In one process, as importing Stormlog takes seconds.
STORMLOGS_CLASSES = """\
import json, sys
from stormlog.analyzer import MemoryAnalyzer
from stormlog.telemetry import load_telemetry_events
for line in sys.stdin:
    gaps = MemoryAnalyzer().analyze_memory_gaps(load_telemetry_events(line.rstrip("\\n")))
    print(json.dumps([gap.classification for gap in gaps]), flush=True)
"""


def judge(bench: Bench, stormlog: "subprocess.Popen[str]", job: list[Rank]) -> tuple[bool, bool]:
    """floodline must name the rank too. Stormlog names none, so its classes are enough."""
    assert stormlog.stdin and stormlog.stdout
    path, truth = bench.new_path(".json"), true_classes(job)
    path.write_text(json.dumps(events_of(job)))
    print(path, file=stormlog.stdin, flush=True)
    report = json.loads(subprocess.check_output([bench.floodline, "analyze", path, "--json"]))
    ours = {(gap["rank"], gap["classification"]) for gap in report["gap_analysis"]}
    theirs = set(json.loads(stormlog.stdout.readline()))
    path.unlink()
    return ours == truth, theirs == {name for _, name in truth}


def gap_accuracy(bench: Bench) -> Iterator[Figure]:
    totals, count = [0, 0, 0], 5 if bench.quick else 50
    command, pipe = [sys.executable, "-c", STORMLOGS_CLASSES], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as stormlog:
        for fault in FAULTS:
            results = [judge(bench, stormlog, make_job(seed, fault, 700)) for seed in range(count)]
            ours, theirs = map(sum, zip(*results, strict=True))
            totals = [totals[0] + ours, totals[1] + theirs, totals[2] + count]
            share = 100 / count
            yield Figure(f"gap classes, {fault}", ours * share, "%", "Stormlog", theirs * share)
    right, peer = (100 * count / totals[2] for count in totals[:2])
    yield Figure("gap classes, all", right, "%", "Stormlog", peer, ">= 95%", right >= 95)


def tracked_events(count: int) -> Iterator[dict[str, Any]]:
    """Each rank has its own session. All spike now and then in a collective; the last drifts."""
    rng = random.Random(1)
    gaps = {"time": 0, "bytes": 0, "change": 0, "free": 0, "type": "sample", "context": "Sample"}
    usual = [json.loads(template(rank, True) % gaps) for rank in range(RANKS)]
    ticks = count // RANKS // 2
    for tick in range(ticks):
        for rank, sample in enumerate(usual):
            allocated = (20_000 + rng.randrange(3000)) * MIB
            gap = 900 + rng.randrange(8) + 6000 * (tick % 500 == 251)
            used = (24_000 + gap + (rank == RANKS - 1) * 12_000 * tick // ticks) * MIB
            event = sample | {
                "timestamp_ns": START + tick * 10**8 + rng.randrange(10**6),
                "allocator_allocated_bytes": allocated,
                "allocator_active_bytes": allocated,
                "allocator_reserved_bytes": 24_000 * MIB,
                "device_used_bytes": used,
                "device_free_bytes": TOTAL - used,
            }
            other = {"event_type": "allocation", "context": f"Memory allocation: {gap} MB"}
            if tick % 50 in (0, 2):
                action = "exit" if tick % 50 else "enter"
                scope = {"action": action, "name": "all_reduce", "path": ["all_reduce"], "depth": 1}
                scope |= {"scope_id": f"{event['session_id']}:{tick // 50}", "sequence": tick + 1}
                scope |= {"parent_scope_id": None, "thread_id": 1, "thread_name": "MainThread"}
                other = {"event_type": f"phase_{action}", "context": f"Phase {action}: all_reduce"}
                other["metadata"] = event["metadata"] | {"phase_scope": scope}
            yield event | other
            yield event | {"timestamp_ns": event["timestamp_ns"] + 50_000}


def cost(*command: str | Path) -> tuple[float, float]:
    """Seconds of CPU, and MiB."""
    result = subprocess.run([PROGRAMS / "cost", *command], capture_output=True, check=True)
    seconds, kib = result.stderr.split()[-2:]
    return float(seconds), float(kib) / 1024


def stormlog_analyze(bench: Bench) -> Iterator[Figure]:
    """Both write their whole report as JSON. Stormlog analyses only one rank's session of it."""
    peer = Path(sys.executable).with_name("gpumemprof")
    count = EVENTS // 20 if bench.quick else EVENTS
    for name, suffix in (("sink", ".jsonl"), ("export", ".json")):
        path = bench.new_path(suffix)
        with path.open("w") as file:
            if name == "sink":
                file.writelines(json.dumps(e, sort_keys=True) + "\n" for e in tracked_events(count))
            else:
                json.dump(list(tracked_events(count)), file, indent=2)
        report = json.loads(subprocess.check_output([bench.floodline, "analyze", path, "--json"]))
        assert report["gap_analysis"] and report["collective_attribution"]
        seconds, mib = min(cost(bench.floodline, "analyze", path, "--json") for _ in range(3))
        their_seconds, their_mib = cost(peer, "analyze", path, "--output", bench.new_path(".json"))
        path.unlink()
        title = f"{count:,} events, {name}"
        fast, small = 50 * seconds <= their_seconds, 10 * mib <= their_mib
        yield Figure(
            f"{title}, CPU", seconds * 1e3, "ms", "Stormlog", their_seconds * 1e3, "<= 0.02x", fast
        )
        yield Figure(f"{title}, peak", mib, "MiB", "Stormlog", their_mib, "<= 0.1x", small)
