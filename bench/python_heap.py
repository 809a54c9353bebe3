"""What sampling Python's small objects costs, and how well it sizes a line."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import mean

from harness import MIB, SOURCES, Bench, Figure
from python_scope import interpreters

# Prints the least CPU time that a turn of its work took.
JOB = """
import sys, time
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
print(min(cost(globals()[sys.argv[1]]) for _ in range(int(sys.argv[2]))))
"""
STEADY = ("integers", "objects", "sawtooth")
OTHERS = ("fragmented", "growing")

LEAKS = SOURCES.parent / "tests" / "jobs" / "python" / "small_objects.py"
LEAK_MIB = 100
# With the number of seeds for each.
CASES = {"plain": 40, "under_churn": 20, "in_holes": 10, "after_sawtooth": 10, "slow": 3}


def turn_seconds(command: Sequence[str]) -> float:
    """Peers print lines of their own."""
    lines = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).splitlines()
    return next(float(line) for line in lines if line[:1].isdigit())


def job(python: Path | str, work: str, turns: int) -> list[str]:
    return [str(python), "-c", JOB, work, str(turns)]


def slowdowns(bench: Bench) -> Iterator[Figure]:
    for minor, python in interpreters().items():
        for work in (*STEADY, *OTHERS):
            command = job(python, work, 10)
            pairs = [
                (turn_seconds(bench.recorded(command, "--quiet")), turn_seconds(command))
                for _ in bench.rounds(3)
            ]
            ours, bare = (min(column) * 1e3 for column in zip(*pairs, strict=True))
            target = ("<= 1.05x", ours <= 1.05 * bare) if work in STEADY else ("", True)
            yield Figure(f"Python 3.{minor} heap, {work}", ours, "ms", "bare", bare, *target)


def peers(bench: Bench) -> Iterator[Figure]:
    """Each is set to see small objects, which by default it does not."""
    for work in ("objects", "growing"):
        command = job(sys.executable, work, 3)
        ours = turn_seconds(bench.recorded(command, "--quiet")) * 1e3
        theirs = {}
        if find_spec("memray"):
            options = ["-q", "--trace-python-allocators", "-o", str(bench.new_path(".bin"))]
            theirs["memray"] = [sys.executable, "-m", "memray", "run", *options, *command[1:]]
        if shutil.which("heaptrack"):
            options = ["-o", str(bench.new_path(".heaptrack"))]
            theirs["heaptrack"] = ["env", "PYTHONMALLOC=malloc", "heaptrack", *options, *command]
        for name, peer in theirs.items():
            yield Figure(f"Python heap, {work}", ours, "ms", name, turn_seconds(peer) * 1e3)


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
