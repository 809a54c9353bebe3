"""What a traced Python call costs, beside cProfile and viztracer, on each Python from 3.12 on."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from harness import PROGRAMS, SOURCES, Bench, Figure
from traced_calls import CALLS

VIZTRACER = "viztracer>=1.1,<2"
JOB = str(SOURCES / "traced_calls.py")
REPEATS = 20


def interpreters() -> dict[str, str]:
    code = "import json, support; print(json.dumps(support.PYTHONS, default=str))"
    listing = subprocess.check_output([sys.executable, "-c", code], cwd=SOURCES.parent / "tests")
    found: dict[str, str] = json.loads(listing)
    return {name: found[name] for name in sorted(found) if int(name.split(".")[1]) >= 12}


def install_viztracer(version: str, interpreter: str) -> Path:
    folder = PROGRAMS / f"viztracer-{version}"
    if not (folder / "viztracer").exists():
        pip = [sys.executable, "-m", "pip", "--python", interpreter]
        options = ["--quiet", "--root-user-action=ignore", "--target", str(folder)]
        subprocess.run([*pip, "install", *options, VIZTRACER], check=True)
    return folder


def call_times(command: Sequence[str], path: Path | None = None) -> dict[str, float]:
    env = os.environ | ({"PYTHONPATH": str(path)} if path else {})
    times: dict[str, float] = json.loads(subprocess.check_output(command, env=env))
    return times


def traced_times(bench: Bench, interpreter: str) -> tuple[dict[str, float], int]:
    """Also returns how many calls the recording lacks."""
    recording = bench.new_path(".flood")
    job = [interpreter, JOB, "none", str(REPEATS)]
    options = ["--quiet", "--trace", "--exclude", "excluded"]
    times = call_times(bench.recorded(job, *options, output=recording))
    report = json.loads(subprocess.check_output([bench.floodline, "analyze", recording, "--json"]))
    kept = sum(scope["count"] for scope in report["scopes"] if scope["name"].endswith("fib"))
    return times, 2 * REPEATS * CALLS - kept


def tracing(bench: Bench) -> Iterator[Figure]:
    """The four take turns. Each figure is a median of rounds, as the host's speed drifts."""
    found = interpreters()
    if not found:
        raise RuntimeError("tracing is measured on Python 3.12 or later: see docs/building.md")
    for version, interpreter in found.items():
        peers = install_viztracer(version, interpreter)
        rounds, lost = [], 0
        for _ in bench.rounds(9):
            times, missing = traced_times(bench, interpreter)
            lost += missing
            others = {
                peer: call_times([interpreter, JOB, peer, str(REPEATS)], peers)
                for peer in ("none", "cProfile", "viztracer")
            }
            rounds.append(others | {"floodline": times})
        for kind in ("function", "method", "excluded"):
            bare = median(each["none"][kind] for each in rounds)
            ours, profile, viz = (
                median(each[tracer][kind] - each["none"][kind] for each in rounds)
                for tracer in ("floodline", "cProfile", "viztracer")
            )
            name = f"added to {kind} call, {version}"
            if kind == "excluded":
                yield Figure(name, ours, "ns", "bare call", bare)
                continue
            yield Figure(name, ours, "ns", "cProfile", profile, "<= 0.5x", ours <= profile / 2)
            yield Figure(name, ours, "ns", "viztracer", viz, "< 1x", ours < viz)
        made = len(rounds) * 2 * REPEATS * CALLS
        yield Figure(f"calls lost, {version}", lost, "", "made", made, "0", lost == 0)
