"""The events that `track` makes from the windows of a run."""

import json
import os
import random
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from device_support import build_with_core, environment
from made_runs import FREE, WALL_ORIGIN, Host, write
from stormlog.telemetry import load_telemetry_events, telemetry_event_from_record
from stormlog_support import GIB, SECOND, event, report, save
from support import FLOODLINE, MIB, ROOT, python, run, succeed, wait_until

TICK = SECOND // 10
TRACK = [FLOODLINE, "track", "--telemetry-sink-dir=sink", "--telemetry-flush-seconds=0.1"]


@pytest.fixture(scope="module")
def replayer(tmp_path_factory):
    return build_with_core(ROOT / "tests/jobs/replay_tracker.c", tmp_path_factory.mktemp("replay"))


def replay(replayer, window=100 * SECOND):
    """Without the session's id, which must be a UUID4."""
    text = succeed([replayer, "a.flood", window])
    session = json.loads(text.partition("\n")[0])["session_id"]
    assert uuid.UUID(session).version == 4
    events = [json.loads(line) for line in text.replace(session, "id").splitlines()]
    for each in events:
        telemetry_event_from_record(each)
    return events


def of(events, kind, **wanted):
    return [e for e in events if e["event_type"] == kind and wanted.items() <= e.items()]


def test_each_tick_has_its_events_in_order(replayer, writer):
    host = Host("node1", end=SECOND, limit=1000, exit_code=3)
    rows = [
        (0, 100, 100),
        (1, 100, 100),
        (1.5, 500, 900),
        (2, 850, 850),
        (3, 960, 960),
        (4, 5, 960),
    ]
    for tick, memory, high in rows:
        host.add("row", host.job, int(tick * TICK), "job", memory=memory, high=high, processes=1)
    host.add("row", host.job, 5 * TICK - 1, "job", memory=0, high=990, processes=0)
    write(writer, "a.flood", host)
    events = replay(replayer)
    assert [
        (e["event_type"], e["device_used_bytes"], e["allocator_change_bytes"]) for e in events
    ] == [
        *[("start", 100, 0), ("peak", 100, 0), ("sample", 100, 0), ("sample", 100, 0)],
        *[("peak", 900, 800), ("allocation", 850, 750), ("warning", 850, 750), ("sample", 850, 0)],
        *[("peak", 960, 110), ("allocation", 960, 110), ("critical", 960, 110), ("sample", 960, 0)],
        *[("deallocation", 5, -955), ("sample", 5, 0), ("peak", 990, 985), ("stop", 5, 0)],
    ]
    assert of(events, "warning")[0]["metadata"]["usage_percent"] == 85
    assert events[-1]["metadata"]["exit_code"] == 3


@pytest.mark.parametrize("seed", range(4))
def test_the_length_of_windows_changes_nothing(replayer, writer, seed):
    rng, host, spans = random.Random(seed), Host("node1", end=5 * SECOND), []
    process = host.process(7, root=1)
    thread = host.track("thread", process, tid=7, name="main")

    def fill(begin, end, depth):
        edges = sorted(rng.sample(range(begin + 1, end), 4 if depth < 4 else 0))
        for low, high in zip(edges[::2], edges[1::2], strict=True):
            fill(low, high, depth + 1)
            host.add("span", thread, f"s{low}", low, high - low, depth, 0)
            spans.append((f"s{low}", low, high))

    fill(0, 3 * SECOND, 0)
    for end in range(3 * SECOND + 1, 4 * SECOND, TICK):
        begin = rng.randrange(end)
        host.add("span", thread, f"free{end}", begin, end - begin, 0, FREE)
        spans.append((f"free{end}", begin, end))
    host.add("open", thread, "last", 4 * SECOND + 1, 0, 0, 0)
    for time in range(0, 5 * SECOND, TICK):
        host.add(
            "row", host.job, time, "job", memory=rng.randrange(4), high=rng.randrange(time + 1)
        )
    write(writer, "a.flood", host)

    whole, parts = replay(replayer), replay(replayer, rng.randrange(TICK // 2, SECOND))
    found, stacks = [], {}
    for each in parts:
        scope, time = each["metadata"].get("phase_scope"), each["timestamp_ns"] - WALL_ORIGIN
        stack = stacks.setdefault(scope and scope["thread_id"], [])
        if each["event_type"] == "phase_enter":
            stack.append((scope["scope_id"], time))
        elif each["event_type"] == "phase_exit":
            scope_id, begin = stack.pop()
            assert scope_id == scope["scope_id"]
            found.append((scope["name"], begin, time))
    assert sorted(found) == sorted(spans)
    assert sum(map(len, stacks.values())) == 1
    for each in whole + parts:
        each["metadata"].get("phase_scope", {}).pop("thread_id", None)
    assert parts == whole


def test_a_launchers_own_samples_are_not_rank_zeros(replayer, writer):
    host = Host("node1", end=SECOND, command="python -m torch.distributed.run train.py")
    host.process(6, root=1)
    host.add("row", host.job, 0, "job", memory=100, processes=1)
    write(writer, "a.flood", host)
    assert [e["event_type"] for e in replay(replayer)] == ["start", "peak", "other_sample", "stop"]


@pytest.mark.parametrize("root_rank", [{}, {"rank": 0, "world_size": 2}])
def test_ranks_and_their_launcher_add_up_to_the_job(replayer, writer, root_rank):
    host = Host("node1", end=2 * SECOND, exit_code=1)
    sizes = {host.process(1, root=1, **root_rank): 10 * MIB}
    for rank in range(bool(root_rank), 2):
        sizes[host.process(7 + rank, ppid=1, rank=rank, world_size=2)] = 100 * MIB
    for time in range(0, 2 * SECOND, TICK):
        for process, size in sizes.items():
            host.add("row", process, time, "process", own=size)
        host.add("row", host.job, time, "job", memory=sum(sizes.values()), processes=len(sizes))
    host.add("mark", host.job, SECOND + 1, "alert", kind="forecast", text="soon full")
    write(writer, "a.flood", host)
    verdict = report(save("events.json", replay(replayer)))
    assert verdict["job"]["exit_code"] == 1
    assert verdict["memory"]["peak_bytes"] == sum(sizes.values())
    ranks = {each["pid"]: each["rank"] for each in verdict["processes"]}
    assert ranks == ({1: 0, 8: 1} if root_rank else {1: None, 7: 0, 8: 1})


def test_the_first_task_to_fail_gives_the_status():
    def task(rank, end, **status):
        whose = {"session": f"s{rank}", "pid": 10 + rank, "rank": rank, "world_size": 3}
        stop = event(end, **whose, event_type="stop", metadata={"root": True, **status})
        return [event(0, **whose), stop]

    events = [*task(0, 1, exit_code=0), *task(1, 3, signal=15), *task(2, 2, exit_code=7)]
    verdict = report(save("events.json", events))
    assert (verdict["job"]["exit_code"], verdict["job"]["signal"]) == (7, None)


def written():
    texts = [path.read_text() for path in sorted(Path("sink").glob("segment-*"))]
    return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]


def largest(**wanted):
    return max((each["device_used_bytes"] for each in of(written(), "sample", **wanted)), default=0)


def await_event(kind, **wanted):
    return wait_until(lambda: of(written(), kind, **wanted))[-1]


@contextmanager
def tracking(*words, **options):
    """The job reads its input, and ends with it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*TRACK, *words], text=True, **pipes, **options) as process:
        try:
            yield lambda line: print(line, file=process.stdin, flush=True)
        finally:
            if "--" not in words:
                process.terminate()
            said, _ = process.communicate(timeout=60)
    assert process.returncode == 0, said
    assert len(load_telemetry_events("sink")) == len(written())


OBEDIENT = python("import os, sys, floodline\nfor line in sys.stdin: exec(line)")


def test_a_job_counts_with_its_workers_and_shared_pages_once():
    with tracking("--", *OBEDIENT) as order:
        order("scope = floodline.scope('load'); scope.__enter__(); shared = b'x' * (64 << 20)")
        await_event("phase_enter")
        order("if not os.fork(): own = b'x' * (32 << 20); sys.stdin.read(); os._exit(0)")
        wait_until(lambda: largest() > 96 * MIB)
    assert largest() < 150 * MIB
    assert [each["context"] for each in of(written(), "phase_enter")] == ["Phase entered: load"]


def test_a_launchers_ranks_have_a_series_each():
    rank = python("import os; held = b'x' * (int(os.environ['RANK']) * 40 << 20); os.read(0, 1)")
    script = 'exec 3<&0; for r in 0 1; do RANK=$r WORLD_SIZE=2 "$@" <&3 & done; wait'
    with tracking("--job-id", "j", "--", "sh", "-c", script, "sh", *rank):
        wait_until(lambda: largest(rank=0, world_size=2) and largest(rank=1) > 40 * MIB)
    assert largest(rank=0, world_size=2) < 30 * MIB
    assert {each["job_id"] for each in written()} == {"j"}
    assert {each["rank"] for each in report("sink")["processes"]} == {None, 0, 1}


def test_a_job_on_its_gpu(gpus):
    gpus.add(GIB)
    second = gpus.add(GIB)
    env = environment(gpus) | {"PYTHONPATH": str(ROOT / "tests/jobs/small_torch")}
    with tracking("--watchdog", "--", *OBEDIENT, env=env) as order:
        order(f"import torch; torch.state.uuid = '{second}'; torch.TOTAL = {GIB}")
        order(f"torch.hold({850 * MIB})")
        first = await_event("sample", allocator_allocated_bytes=850 * MIB)
        order(f"torch.hold({100 * MIB})")
        await_event("sample", allocator_allocated_bytes=100 * MIB)
        alerts = [each["metadata"] for each in of(written(), "warning")]
        order(f"torch.hold({1000 * MIB})")
        await_event("cleanup")
        order("exec('try: torch.hold(2 << 30)\\nexcept MemoryError: pass')")
        assert "out of memory" in await_event("error")["context"]
    assert (first["device_total_bytes"], first["device_free_bytes"]) == (GIB, 174 * MIB)
    assert first["metadata"]["host_memory_bytes"] > MIB
    assert {each["collector"] for each in written()} == {"stormlog.cuda_tracker"}
    for key in ("usage_percent", "large_allocation", "fragmentation"):
        assert any(key in each for each in alerts)
    verdict = report("sink")
    hosts = [each["metadata"]["host_memory_bytes"] for each in of(written(), "sample")]
    assert (verdict["memory"]["peak_bytes"], len(verdict["gpus"])) == (max(hosts), 1)


def test_a_gpu_alone_and_its_health(gpus):
    gpus.add(GIB)
    gpus.add(2 * GIB)
    gpus.foreign(1, os.getpid(), 300 * MIB)
    with tracking("--device", "1", env=environment(gpus)):
        await_event("sample", device_id=1, device_used_bytes=300 * MIB, device_total_bytes=2 * GIB)
        gpus.write("1/fail/all", 999)
        assert await_event("collector_degraded")["metadata"]["telemetry_partial"]
        gpus.write("1/fail/all", None)
        recovered = await_event("collector_recovered")["metadata"]
    assert recovered["collector_health_status"] == "healthy"
    assert {each["device_used_bytes"] for each in of(written(), "sample")} == {300 * MIB}


def test_a_host_alone():
    with tracking("--device", "-1"):
        sample = await_event("sample", device_id=-1, collector="stormlog.cpu_tracker")
    assert sample["device_used_bytes"] > 10 * MIB
    assert written()[-1]["event_type"] == "stop"


def test_an_exception_is_an_error():
    assert run([*TRACK, "--", sys.executable, "-c", "raise KeyError(5)"]).returncode == 1
    assert [each["context"] for each in of(written(), "error")] == ["Uncaught KeyError: 5"]


@pytest.mark.parametrize(("shell", "status"), [("exec", "oom_killed"), ("", "exited")])
def test_a_kill_by_the_kernel_is_an_error_and_a_verdict(cgroup, shell, status):
    job = python(
        "import os, time\nprint(os.getpid(), file=open('pid', 'w'), flush=True)\nheld = []\n"
        "while True: held.append(b'x' * (2 << 20)); time.sleep(0.005)"
    )
    run(cgroup(96 * MIB).wrap([*TRACK, "--", "sh", "-c", f'{shell} "$@"; exit 3', "sh", *job]))
    victim = int(Path("pid").read_text())
    assert f"the kernel killed pid {victim}" in of(written(), "error")[0]["context"]
    verdict = report("sink")
    first = verdict["findings"][0]
    assert (verdict["job"]["status"], first["kind"], first["pid"]) == (status, "oom_kill", victim)
    assert verdict["memory"]["limit_bytes"] == 96 * MIB
