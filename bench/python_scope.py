"""What floodline.scope costs beside contextlib, on each CPython that can be found."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import SOURCES, Bench, Figure

# Prints the least nanoseconds that each kind of block took, with its loop's share.
JOB = """
import asyncio, contextlib, floodline, json, sys, time
@contextlib.contextmanager
def empty():
    yield
turns = [None] * 20000
def peer():
    for _ in turns:
        with empty(): pass
def plain():
    for _ in turns:
        with floodline.scope("plain"): pass
def staged():
    for _ in turns:
        with floodline.scope("staged", stage="cpu"): pass
async def in_task():
    for _ in turns:
        with floodline.scope("task"): pass
def task():
    asyncio.run(in_task())
async def may_wait():
    for turn in turns:
        with floodline.scope("waiting"):
            if turn: await turn
def waiting():
    asyncio.run(may_wait())
def cost(blocks):
    begin = time.thread_time_ns()
    blocks()
    return (time.thread_time_ns() - begin) / len(turns)
kinds = peer, plain, staged, task, waiting
rounds = [[cost(kind) for kind in kinds] for _ in range(int(sys.argv[1]))]
print(json.dumps([min(costs) for costs in zip(*rounds)]))
"""
SCOPES_A_ROUND = 4 * 20000


def interpreters() -> dict[int, Path]:
    """By minor version."""
    paths = [
        Path(sys.executable),
        *sorted((SOURCES.parent / "build" / "pythons").glob("*/bin/python3")),
        *sorted((Path.home() / ".pyenv" / "versions").glob("3.*/bin/python3")),
    ]
    found: dict[int, Path] = {}
    for path in paths:
        minor = subprocess.check_output([path, "-c", "import sys; print(sys.version_info[1])"])
        found.setdefault(int(minor), path)
    return {minor: found[minor] for minor in sorted(found) if minor >= 9}


def python_scope(bench: Bench) -> Iterator[Figure]:
    rounds = 5 if bench.quick else 18
    for minor, python in interpreters().items():
        recording = bench.new_path(".flood")
        command = bench.recorded([str(python), "-c", JOB, str(rounds)], "--quiet", output=recording)
        peer, plain, staged, task, waiting = json.loads(subprocess.check_output(command))
        report = subprocess.check_output([bench.floodline, "analyze", recording, "--json"])
        if sum(scope["count"] for scope in json.loads(report)["scopes"]) != rounds * SCOPES_A_ROUND:
            raise RuntimeError("not every scope was recorded")
        name = f"Python 3.{minor} scope"
        for kind, cost in (("", plain), (", with a stage", staged), (", in a task", task)):
            met = cost <= peer / 5
            yield Figure(name + kind, cost, "ns", "contextmanager", peer, "<= 0.2x", met)
        yield Figure(f"{name}, able to await", waiting, "ns", "contextmanager", peer)
