"""What reading a large job costs. scale/cluster.c records a made-up one with the real writer."""

import json
import os
import re
import resource
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from c_scopes import ROOT, compiled
from harness import MIB, PROGRAMS, SOURCES, Bench, Figure

RANKS_PER_HOST = 8
HOUR_S = 3600
LEAKER = 5
DESCRIPTORS = 1024


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    mib: float
    output: bytes


def build_generator(bench: Bench) -> Path:
    build, program = bench.floodline.parent, PROGRAMS / "cluster"
    cache = (build / "CMakeCache.txt").read_text()
    libraries = re.findall(r"^FLOODLINE_Z(?:STD)?_LIBRARY:\w+=(.+)", cache, re.M)
    command = ["cc", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/src", *(SOURCES / "scale").glob("*.c")]
    command += [build / "libcore.a", *libraries, "-pthread", "-lm", "-o", program]
    subprocess.run(list(map(str, command)), check=True)
    return program


@contextmanager
def recording(bench: Bench, generator: Path, **plan: int) -> Iterator[tuple[Path, int]]:
    """Yields the folder and the job's true peak."""
    folder = bench.new_path(".flood")
    try:
        words = [f"{name}={value}" for name, value in plan.items()]
        yield folder, int(subprocess.check_output([generator, folder, *words]))
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def confine() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))


def cost(bench: Bench, *arguments: str | Path, rounds: int = 1) -> Cost:
    """The round of median length, on two cores and with the usual limit on descriptors."""
    command = [compiled(bench, "usage"), bench.floodline, *arguments]
    costs = []
    for _ in bench.rounds(rounds):
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, preexec_fn=confine)
        # `check` rightly fails this job, and says why on stdout.
        if done.returncode and not (arguments[0] == "check" and done.stdout):
            raise RuntimeError(done.stderr.decode())
        cpu, peak = map(float, done.stderr.split()[-2:])
        costs.append(Cost(time.perf_counter() - start, cpu, peak / MIB, done.stdout))
    return sorted(costs, key=lambda each: each.seconds)[len(costs) // 2]


def checked_analysis(bench: Bench, folder: Path, true_peak: int) -> Cost:
    taken = cost(bench, "analyze", folder, "--json", rounds=3)
    report = json.loads(taken.output)
    first, peak = report["findings"][0], report["memory"]["peak_bytes"]
    if (first["kind"], first["rank"]) != ("oom_kill", LEAKER) or abs(peak / true_peak - 1) > 0.001:
        raise RuntimeError(f"a wrong verdict: {first['summary']}; peak {peak}, truly {true_peak}")
    for finding in report["findings"]:
        if finding["kind"] in {"leak", "first_cause"} and finding["rank"] != LEAKER:
            raise RuntimeError(f"a healthy rank is blamed: {finding['summary']}")
    return taken


def linear(name: str, unit: str, large: float, small: float, times: int) -> Figure:
    most = 1.25 * times
    return Figure(name, large, unit, f"1/{times}", small, f"<= {most:.0f}x", large <= most * small)


def many_ranks(bench: Bench) -> Iterator[Figure]:
    """Samples of each rank's memory and CPU. One leaks until it is OOM-killed."""
    return an_hour(bench, "ranks", gpus=0, probed=0)


def many_gpu_ranks(bench: Bench) -> Iterator[Figure]:
    """The same, and every rank also has a GPU, its allocator, phases, stacks and a heap."""
    return an_hour(bench, "GPU ranks", gpus=1, probed=1)


def an_hour(bench: Bench, noun: str, **detail: int) -> Iterator[Figure]:
    generator = build_generator(bench)
    hosts, seconds = (8, 60) if bench.quick else (128, HOUR_S)
    plan = {"ranks": RANKS_PER_HOST, "seconds": seconds, "leaker": LEAKER, **detail}
    with recording(bench, generator, streams=hosts // 8, **plan) as (folder, peak):
        small = checked_analysis(bench, folder, peak)
    with recording(bench, generator, streams=hosts, **plan) as (folder, peak):
        large = checked_analysis(bench, folder, peak)
        size = sum(path.stat().st_size for path in folder.rglob("*")) / MIB
        table = ["--format", "csv", "--table", "processes", "-o", os.devnull]
        others = {
            "show": cost(bench, "show", folder),
            "check": cost(bench, "check", folder, "--no-leaks"),
            "export processes": cost(bench, "export", folder, *table),
        }
    name = f"{hosts * RANKS_PER_HOST} {noun}"
    yield Figure(
        f"analyze, {name}",
        large.seconds,
        "s",
        "CPU",
        large.cpu_seconds,
        "<= 5 s",
        large.seconds <= 5,
    )
    yield Figure(
        f"analyze, {name}, memory",
        large.mib,
        "MiB",
        "recording",
        size,
        "<= 512 MiB",
        large.mib <= 512,
    )
    yield linear(f"analyze, {name}, CPU", "s", large.cpu_seconds, small.cpu_seconds, 8)
    yield linear(f"analyze, {name}, memory", "MiB", large.mib, small.mib, 8)
    for command, taken in others.items():
        yield Figure(f"{command}, {name}", taken.seconds, "s", "analyze", large.seconds)


def many_streams(bench: Bench) -> Iterator[Figure]:
    """Short streams of one rank, each from a host of its own: whatever is quadratic shows here."""
    generator = build_generator(bench)
    streams, costs = 256 if bench.quick else 16384, []
    plan = {"ranks": 1, "seconds": 8, "imports": 0, "leaker": LEAKER}
    for count in (streams // 8, streams):
        with recording(bench, generator, streams=count, **plan) as (folder, peak):
            costs.append(checked_analysis(bench, folder, peak))
    small, large = costs
    yield linear(f"analyze, {streams} streams, CPU", "s", large.cpu_seconds, small.cpu_seconds, 8)
    yield linear(f"analyze, {streams} streams, memory", "MiB", large.mib, small.mib, 8)
