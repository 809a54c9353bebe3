"""What scopes cost in C, how many can be recorded, and how fast they are read."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness import MIB, PROGRAMS, SOURCES, Bench, Figure

ROOT = SOURCES.parent
RATE = 5e6


def compiled(bench: Bench, name: str) -> str:
    program, library = PROGRAMS / f"scopes-{name}", bench.floodline.parent
    command = ["cc", "-O2", "-D_GNU_SOURCE", "-pthread", f"-I{ROOT}/include", f"-I{ROOT}/src"]
    command += [f"{SOURCES}/scopes/{name}.c", "-o", str(program)]
    subprocess.run([*command, f"-L{library}", "-lfloodline", f"-Wl,-rpath,{library}"], check=True)
    return str(program)


def columns(command: Sequence[str]) -> list[float]:
    """The lowest decile of each column that the command prints. A busy neighbour on the same core
    slows instructions far more than reads of the clock, and so would skew the ratios."""
    text = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)
    rows = [map(float, line.split()) for line in text.splitlines()]
    return [sorted(column)[len(column) // 10] for column in zip(*rows, strict=True)]


def analysis(bench: Bench, recording: Path) -> tuple[Any, float, float]:
    """The report, and the CPU seconds and peak MiB that it took."""
    # A child's peak starts at its parent's size, so Python must not be the parent.
    measured = [compiled(bench, "usage"), str(bench.floodline), "analyze", str(recording), "--json"]
    result = subprocess.run(measured, capture_output=True, check=True)
    seconds, peak = map(float, result.stderr.split()[-2:])
    return json.loads(result.stdout), seconds, peak / MIB


def tracy_zone(rounds: int) -> float | None:
    """None unless tracy-profiler-client is in build/tracy, or in the active conda environment."""
    prefixes = [ROOT / "build" / "tracy", Path(os.environ.get("CONDA_PREFIX", "/usr"))]
    prefix = next((p for p in prefixes if (p / "lib" / "libTracyClient.so").exists()), None)
    # The client listens for a viewer and broadcasts its presence, so it gets no network.
    offline = ["unshare", "--map-root-user", "--net"]
    if prefix is None or subprocess.run([*offline, "true"], capture_output=True).returncode:
        print("Tracy is left out: docs/scopes.md says what it needs", file=sys.stderr)
        return None
    program = str(PROGRAMS / "scopes-tracy")
    command = ["c++", "-O2", "-DTRACY_ENABLE", "-pthread", f"-I{prefix}/include/tracy"]
    command += [f"{SOURCES}/scopes/tracy.cpp", "-o", program, f"-L{prefix}/lib", "-lTracyClient"]
    subprocess.run([*command, f"-Wl,-rpath,{prefix}/lib"], check=True)
    return columns([*offline, "env", "TRACY_NO_SYS_TRACE=1", program, str(rounds)])[0]


def c_scope(bench: Bench) -> Iterator[Figure]:
    """A lost scope is cheap, so a run that loses any misses its target."""
    program, rounds = compiled(bench, "cost"), 20 if bench.quick else 100
    costs = []
    for threads, name in ((1, "one thread"), (2, "two threads")):
        recording = bench.new_path(".flood")
        command = [program, str(threads), str(rounds)]
        least, scope, begin, lookup = columns(bench.recorded(command, "--quiet", output=recording))
        lost = analysis(bench, recording)[0]["lost_events"]
        met = scope <= 1.25 * least and lost == 0
        yield Figure(f"C scope, {name}, {lost} lost", scope, "ns", "floor", least, "<= 1.25x", met)
        met = begin <= 1.25 * least and lost == 0
        yield Figure(
            f"floodline_begin and _end, {name}", begin, "ns", "floor", least, "<= 1.25x", met
        )
        yield Figure(f"same, no literal, {name}", lookup, "ns", "floor", least)
        costs.append(scope)
    if zone := tracy_zone(rounds):
        yield Figure("C scope, one thread", costs[0], "ns", "Tracy", zone)
    least, scope, begin, _ = columns([program, "1", str(rounds // 5)])
    for name, cost in (("C scope", scope), ("floodline_begin and _end", begin)):
        yield Figure(f"{name}, no recorder", cost, "ns", "floor", least, "<= 2 ns", cost <= 2)


def record_stream(bench: Bench, seconds: float) -> tuple[Path, float, float]:
    """A recording, its number of scopes, and their rate. The pace is a tenth over RATE."""
    recording = bench.new_path(".flood")
    command = [compiled(bench, "stream"), str(RATE * seconds), str(RATE * 1.1)]
    made, took = columns(bench.recorded(command, "--quiet", output=recording))
    return recording, made, made / took


def scope_stream(bench: Bench) -> Iterator[Figure]:
    """A scope is two events."""
    short, _, _ = record_stream(bench, bench.seconds(1.5))
    recording, made, rate = record_stream(bench, bench.seconds(15))
    report, _, peak = analysis(bench, recording)
    lost = round(made) - sum(scope["count"] for scope in report["scopes"])
    met = rate >= RATE and lost == 0 and report["lost_events"] == 0
    name = f"scopes sustained, {lost} lost"
    yield Figure(name, rate / 1e6, "M/s", "target", RATE / 1e6, ">= 5 M/s", met)

    size = sum(path.stat().st_size for path in recording.rglob("*") if path.is_file())
    each = size / (2 * made)
    yield Figure("disk per event", each, "B", "in the ring", 16, "<= 2.5 B", each <= 2.5)

    speed = 2 * made / min(analysis(bench, recording)[1] for _ in bench.rounds(3)) / 1e6
    yield Figure("analyze, events", speed, "M/s", "target", 30, ">= 30 M/s", speed >= 30)
    small = analysis(bench, short)[2]
    name = "analyze, memory for 10x the events"
    yield Figure(name, peak, "MiB", "1x", small, "<= +1 MiB", peak <= small + 1)
