"""One function for each cost or accuracy that floodline has a target for."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

from c_scopes import c_scope, scope_stream
from diagnosis import diagnosis
from exports import exports
from first_cause import first_cause
from gaps import gap_accuracy, stormlog_analyze
from gpu_driver import gpu_driver
from gpufl_import import gpufl_import
from harmless import harmless
from harness import (
    MIB,
    TICK_S,
    TREE_SIZE,
    Bench,
    Figure,
    cpu_per_tick,
    floor,
    job,
    named,
    own_processes,
    plain_pipe,
    psrecord,
    pss_mib,
    run_silently,
    running,
)
from kernel_records import kernel_records
from long_runs import gpufl_page, week_queries, week_report
from many_ranks import many_gpu_ranks, many_ranks, many_streams
from native_heap import heap_estimates, heap_loop, heap_torch
from nvtx_ranges import nvtx
from phases import gpu_training, python_start, training
from pictures import gpufl_picture
from python_heap import python_heap
from python_scope import python_scope
from stack_sampling import stacks
from stormlog_import import stormlog_import
from tracing import tracing

PSRECORD_START_S = 1.5


def cpu(bench: Bench) -> Iterator[Figure]:
    """The floor runs at the same time on the same tree; psrecord takes turns with the two."""
    for kind in ("sleeping", "busy"):
        rounds = []
        with running(bench.recorded(job(kind))) as supervisor:
            time.sleep(3)
            tree = named(supervisor, "job")
            ours = own_processes(supervisor)
            [recorder] = named(supervisor, "fl-recorder")
            with running(floor(tree)) as loop:
                for _ in bench.rounds(3):
                    with running(psrecord(tree[0], bench.new_path(".log"))) as peer:
                        time.sleep(PSRECORD_START_S)
                        peer_cost = cpu_per_tick([peer], bench.seconds(2.5))[peer]
                    # Long enough to include the compression of a block.
                    cost = cpu_per_tick([*ours, loop], bench.seconds(10))
                    rounds.append(
                        (cost[recorder], cost[loop], sum(cost[p] for p in ours), peer_cost)
                    )
        tick, least, whole, theirs = (median(column) for column in zip(*rounds, strict=True))
        name = f"{TREE_SIZE} {kind} processes"
        yield Figure(f"tick, {name}", tick, "us", "bare loop", least, "<= 2x", tick <= 2 * least)
        yield Figure(
            f"all CPU per tick, {name}",
            whole,
            "us",
            "psrecord",
            theirs,
            "<= 0.05x",
            whole <= theirs / 20,
        )


def memory(bench: Bench) -> Iterator[Figure]:
    """Samples ten times as often as by default, to stand for a longer run."""
    for name, kind in (("quiet", "changing"), ("100 MB/s of output", "paced")):
        command = bench.recorded(job(kind), "--interval", "10ms")
        with plain_pipe() as pipe, running(command, pipe) as supervisor:
            readings = []
            for wait in (7, 13):
                time.sleep(bench.seconds(wait))
                readings.append(pss_mib(own_processes(supervisor)))
            with running(psrecord(named(supervisor, "job")[0], bench.new_path(".log"))) as peer:
                time.sleep(PSRECORD_START_S)
                theirs = pss_mib([peer])
        early, late = readings
        most = max(readings)
        yield Figure(f"PSS, {name}", most, "MiB", "psrecord", theirs, "<= 8 MiB", most <= 8)
        yield Figure(
            f"PSS late, {name}", late, "MiB", "early", early, "<= 1.1x", late <= 1.1 * early
        )


def milliseconds(command: Sequence[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return (time.perf_counter() - start) * 1e3


def startup(bench: Bench) -> Iterator[Figure]:
    """With output through pipes, and the verdict printed."""
    pairs = [
        (milliseconds(bench.recorded(["true"])), milliseconds(["true"])) for _ in bench.rounds(101)
    ]
    ours, bare = (median(column) for column in zip(*pairs, strict=True))
    yield Figure("run -- true", ours, "ms", "true", bare, "<= +15 ms", ours - bare <= 15)


def printing_rate(command: Sequence[str]) -> float:
    """In MB/s, by the job's own clock."""
    with plain_pipe() as pipe:
        result = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, check=True)
    return float(result.stderr) / 1e6


def output(bench: Bench) -> Iterator[Figure]:
    for kind, seconds in (("paced", 2), ("flat-out", 1)):
        command = job(kind, bench.seconds(seconds))
        pairs = [
            (printing_rate(bench.recorded(command, "--quiet")), printing_rate(command))
            for _ in bench.rounds(5)
        ]
        ours, bare = (median(column) for column in zip(*pairs, strict=True))
        target = (">= 0.9x", ours >= 0.9 * bare) if kind == "paced" else ("", True)
        yield Figure(f"printing, {kind}", ours, "MB/s", "plain pipe", bare, *target)


def disk(bench: Bench) -> Iterator[Figure]:
    """Counts every byte of the recording, beside the text that the bare loop reads."""
    recording = bench.new_path(".flood")
    seconds = bench.seconds(30)
    run_silently(bench.recorded(job("changing", seconds), output=recording))
    size = sum(path.stat().st_size for path in recording.rglob("*") if path.is_file())
    ours = size / (TREE_SIZE * seconds / TICK_S)
    text = sum(len(Path("/proc/self", name).read_bytes()) for name in ("statm", "stat"))
    yield Figure(
        "disk per busy process per tick", ours, "B", "statm + stat", text, "<= 12 B", ours <= 12
    )


def recorded_peak(bench: Bench, command: Sequence[str], interval: float) -> float:
    recording = bench.new_path(".flood")
    run_silently(bench.recorded(command, "--interval", str(interval), output=recording))
    report = subprocess.check_output([bench.floodline, "analyze", recording, "--json"])
    return int(json.loads(report)["memory"]["peak_bytes"]) / MIB


def peak(bench: Bench) -> Iterator[Figure]:
    """The spike comes and goes between the samples at 0 s and 2 s."""
    for name, kind, truth, interval in (
        ("four forks sharing", "forks", 400, TICK_S),
        ("spike between samples", "spike", 500, 2.0),
    ):
        ours = median(recorded_peak(bench, job(kind, 2.5), interval) for _ in bench.rounds(3))
        met = abs(ours - truth) <= 0.05 * truth
        yield Figure(f"peak, {name}", ours, "MiB", "truth", truth, "within 5%", met)


BENCHMARKS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    benchmark.__name__: benchmark
    for benchmark in (
        cpu,
        memory,
        stacks,
        startup,
        gpu_driver,
        output,
        disk,
        peak,
        diagnosis,
        harmless,
        heap_loop,
        heap_torch,
        heap_estimates,
        python_start,
        training,
        gpu_training,
        nvtx,
        tracing,
        kernel_records,
        gpufl_import,
        gpufl_picture,
        c_scope,
        scope_stream,
        exports,
        stormlog_import,
        stormlog_analyze,
        gap_accuracy,
        many_ranks,
        many_gpu_ranks,
        many_streams,
        week_report,
        week_queries,
        gpufl_page,
        first_cause,
        python_scope,
        python_heap,
    )
}
