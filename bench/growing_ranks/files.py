"""Writes a case as floodline would have recorded it, and as Stormlog would."""

import importlib
import json
import random
import sys
from pathlib import Path
from typing import Any

from growing_ranks.cases import Case, readings

TESTS = Path(__file__).resolve().parents[2] / "tests"
START_NS = 1_800_000_000 * 10**9
MIB = 1 << 20


def from_tests(module: str) -> Any:
    if str(TESTS) not in sys.path:
        sys.path.append(str(TESTS))
    return importlib.import_module(module)


def write_events(case: Case, path: Path) -> Path:
    """All ranks share a session, without which Stormlog would not compare them."""
    with path.open("w") as file:
        for number, rank in enumerate(case.ranks):
            event = {
                "schema_version": 3,
                "session_id": "7076dc44-098c-469b-a865-6d4afac99580",
                "event_type": "sample",
                "collector": "stormlog.cuda_tracker",
                "sampling_interval_ms": case.interval_ns * rank.stride // 10**6,
                "pid": 4000 + number,
                "host": "node0",
                "job_id": "812",
                "rank": number,
                "local_rank": number,
                "world_size": len(case.ranks),
                "device_id": number,
                "allocator_active_bytes": None,
                "allocator_inactive_bytes": None,
                "allocator_change_bytes": 0,
                "device_free_bytes": None,
                "device_total_bytes": None,
                "context": None,
                "metadata": {},
            }
            rest = json.dumps(event)[1:]
            file.writelines(
                f'{{"timestamp_ns": {START_NS + time}, "allocator_allocated_bytes": {size}, '
                f'"allocator_reserved_bytes": {size}, "device_used_bytes": {size}, {rest}\n'
                for time, size, _ in readings(case, number)
            )
    return path


def add_series(host: Any, track: int, layout: str, rows: list[tuple[int, int]]) -> None:
    """As the recorder does, only where it changed."""
    columns = ("rss", "anon", "own") if layout == "process" else ("allocated", "reserved")
    last = None
    for time, size in rows:
        if size != last:
            host.add("row", track, time, layout, **dict.fromkeys(columns, size))
        last = size


def add_process(host: Any, pid: int, rows: list[tuple[int, int]], **attrs: int) -> int:
    time = from_tests("made_runs").Time
    track = int(host.process(pid, start=time(rows[0][0]), end=time(rows[-1][0]), **attrs))
    add_series(host, track, "process", rows)
    return track


def add_rank(host: Any, case: Case, number: int, place: str, begin: int) -> None:
    """The memory is on a GPU, in the rank's own process, or the fault's part in a worker."""
    rows = [(begin + time, size, fault) for time, size, fault in readings(case, number)]
    identity = {"rank": number, "world_size": len(case.ranks), "restart": int(begin > 0)}
    pid = 5000 + 10 * number
    if place == "gpu":
        main = add_process(host, pid, [(time, 900 * MIB) for time, _, _ in rows], **identity)
        allocator = host.track("allocator", main, ordinal=0, uuid=f"GPU-{number:08x}")
        add_series(host, allocator, "allocator", [(time, size) for time, size, _ in rows])
    elif place == "worker":
        add_process(host, pid, [(time, size - fault) for time, size, fault in rows], **identity)
        add_process(host, pid + 1, [(time, MIB + fault) for time, _, fault in rows], **identity)
    else:
        add_process(host, pid, [(time, size) for time, size, _ in rows], **identity)


def write_recording(case: Case, path: Path, writer: Path) -> Path:
    """Some have a first attempt that was restarted before anything happened."""
    made_runs, rng = from_tests("made_runs"), random.Random(f"{case.seed} recording")
    place = rng.choice(["gpu", "worker", "process"])
    begin = 40 * case.interval_ns * (rng.random() < 0.15)
    interval = case.interval_ns * max(rank.stride for rank in case.ranks)
    status = 0 if case.culprit is None else rng.choice([0, 1, 1])
    end = begin + (case.samples + 1) * case.interval_ns
    hosts = [
        made_runs.Host(f"node{number}", end, interval=interval, exit_code=status)
        for number in range(rng.choice([1, 2]))
    ]
    for number in range(len(case.ranks)):
        host = hosts[number % len(hosts)]
        if begin:
            rows = [(0, 20 * MIB), ((2 + number % 3) * interval, 300 * MIB), (begin - 1, 300 * MIB)]
            add_process(host, 4000 + number, rows, rank=number, world_size=len(case.ranks))
        add_rank(host, case, number, place, begin)
    made_runs.write(writer, path, *hosts)
    return path
