"""What sampling Python's small objects costs, and how well it sizes a line."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import mean, median

from harness import MIB, SOURCES, Bench, Figure, take_turns
from python_scope import interpreters

# Prints the CPU time of a turn of its work, for each line of input.
JOB = """
import os, sys, time
os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
def rows(count):
    return [{"id": i, "name": f"row{i}", "tags": [i, -i], "at": (i * 1.5, i)} for i in range(count)]
def integers():
    for i in range(400000):
        (i * 1001 + 7) ^ i
def objects():
    for _ in range(100):
        rows(400)
def sawtooth():
    rows(40000)
kept = []
def growing():
    kept.append(rows(40000))
def fragmented():
    if not kept:
        kept.append([str(i) for i in range(1000000)][::2])
    objects()
def cost(work):
    begin = time.process_time()
    work()
    return time.process_time() - begin
for _ in sys.stdin:
    print(cost(globals()[sys.argv[1]]), flush=True)
"""
STEADY = ("integers", "objects", "sawtooth", "fragmented")

LEAKS = SOURCES.parent / "tests" / "jobs" / "python" / "small_objects.py"
LEAK_MIB = 100
# With the number of seeds for each.
CASES = {"plain": 40, "under_churn": 20, "in_holes": 10, "after_sawtooth": 10, "slow": 3}


def job(python: Path | str, work: str) -> list[str]:
    return [str(python), "-c", JOB, work]


def slowdowns(bench: Bench) -> Iterator[Figure]:
    """Both start afresh in each round, as the layout of memory alone moves a turn."""
    for minor, python in interpreters().items():
        for work in (*STEADY, "growing"):
            command = job(python, work)
            commands = {"ours": bench.recorded(command, "--quiet"), "bare": command}
            turns = [turn for _ in bench.rounds(3) for turn in take_turns(commands, 12)[2:]]
            bare = median(turn["bare"] for turn in turns) * 1e3
            ratio = median(turn["ours"] / turn["bare"] for turn in turns)
            target = ("<= 1.05x", ratio <= 1.05) if work in STEADY else ("", True)
            yield Figure(
                f"Python 3.{minor} heap, {work}", bare * ratio, "ms", "bare", bare, *target
            )


def peers(bench: Bench) -> Iterator[Figure]:
    """Each is set to see small objects, which by default it does not."""
    for work in ("objects", "growing"):
        command = job(sys.executable, work)
        theirs = {}
        if find_spec("memray"):
            options = ["-q", "--trace-python-allocators", "-o", str(bench.new_path(".bin"))]
            theirs["memray"] = [sys.executable, "-m", "memray", "run", *options, *command[1:]]
        if shutil.which("heaptrack"):
            options = ["-o", str(bench.new_path(".heaptrack"))]
            theirs["heaptrack"] = ["env", "PYTHONMALLOC=malloc", "heaptrack", *options, *command]
        turns = take_turns({"ours": bench.recorded(command, "--quiet"), **theirs}, 3)
        least = {name: min(turn[name] for turn in turns) * 1e3 for name in turns[0]}
        for name in theirs:
            yield Figure(f"Python heap, {work}", least["ours"], "ms", name, least[name])


def estimate_mib(bench: Bench, case: str) -> float:
    recording = bench.new_path(".flood")
    command = [sys.executable, str(LEAKS), case, str(LEAK_MIB)]
    subprocess.run(bench.recorded(command, "--quiet", output=recording), check=True)
    report = json.loads(subprocess.check_output([bench.floodline, "analyze", recording, "--json"]))
    lines = report["heap"]["at_end"]["lines"]
    return sum(int(line["bytes"]) for line in lines if line["function"] == "leak") / MIB


def accuracy(bench: Bench) -> Iterator[Figure]:
    """The sampler draws a new seed in each run."""
    close = []
    for case, seeds in CASES.items():
        estimates = [estimate_mib(bench, case) for _ in bench.rounds(seeds)]
        close += [abs(estimate / LEAK_MIB - 1) <= 0.15 for estimate in estimates]
        yield Figure(f"small objects' line, {case}", mean(estimates), "MiB", "truth", LEAK_MIB)
    share = 100 * mean(close)
    yield Figure("small objects' line within 15%", share, "%", "all", 100, ">= 95%", share >= 95)


def python_heap(bench: Bench) -> Iterator[Figure]:
    yield from slowdowns(bench)
    yield from peers(bench)
    yield from accuracy(bench)
