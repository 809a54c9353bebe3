"""What the heap sampler costs, beside memray and heaptrack, and how near its estimates are."""

import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from statistics import median

from harness import PROGRAMS, SOURCES, Bench, Figure, numbers, take_turns

ROOT = SOURCES.parent
# memray watches only Python, so there the loop is a library.
CALL_MAIN = """
import ctypes, sys
words = [word.encode() for word in sys.argv[1:]]
ctypes.CDLL(sys.argv[1]).main(len(words), (ctypes.c_char_p * len(words))(*words))
"""


def compiled(source: str, name: str, *options: str) -> str:
    program = str(PROGRAMS / f"heap-{name}")
    command = ["cc", "-O2", "-g", "-D_GNU_SOURCE", str(ROOT / source), "-o", program, *options]
    subprocess.run(command, check=True)
    return program


def rows(command: Sequence[str]) -> list[list[float]]:
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return [row for row in map(numbers, result.stdout.decode().splitlines()) if row]


def peers(bench: Bench) -> dict[str, list[str]]:
    """What goes before a program, or for memray before Python's arguments."""
    found = {}
    if shutil.which("heaptrack"):
        found["heaptrack"] = ["heaptrack", "-o", str(bench.new_path(".heaptrack"))]
    if importlib.util.find_spec("memray"):
        output = str(bench.new_path(".memray"))
        found["memray"] = [sys.executable, "-m", "memray", "run", "-qf", "--native", "-o", output]
    return found


def loop_costs(command: Sequence[str]) -> tuple[float, float]:
    """The floor, and the cost at the median ratio of neighbouring turns."""
    turns = rows(command)
    least = min(floor for _, floor in turns)
    return least * median(cost / floor for cost, floor in turns), least


def heap_loop(bench: Bench) -> Iterator[Figure]:
    program, turns = compiled("bench/heap_jobs/loop.c", "loop"), str(20 if bench.quick else 200)
    cost, least = loop_costs(bench.recorded([program, "512", turns, "0"], "--quiet"))
    yield Figure("malloc and free", cost, "ns", "bare", least, "<= 1.25x", cost <= 1.25 * least)
    library = compiled("bench/heap_jobs/loop.c", "loop.so", "-shared", "-fPIC")
    for name, prefix in peers(bench).items():
        job = ["-c", CALL_MAIN, library] if name == "memray" else [program]
        cost, least = loop_costs([*prefix, *job, "512", "5", "0"])
        yield Figure(f"malloc and free, under {name}", cost, "ns", "bare", least)
    for name, touch in (("untouched", "0"), ("filled", "1")):
        job = [program, str(512 << 10), str(int(turns) // 4), touch]
        cost, least = loop_costs(bench.recorded(job, "--quiet"))
        yield Figure(f"same, up to 512 KiB, {name}", cost, "ns", "bare", least)


def heap_torch(bench: Bench) -> Iterator[Figure]:
    """All take turns on one core. Each is started afresh several times, as the layout of memory
    alone moves a step by a percent or two."""
    script = str(SOURCES / "heap_jobs" / "tensors.py")
    ratios: dict[str, list[float]] = {}
    steps = []
    for round_ in bench.rounds(5):
        commands = {"bare": [sys.executable, script]}
        commands["floodline"] = bench.recorded(commands["bare"], "--quiet", "--no-output")
        commands["--no-heap"] = bench.recorded(commands["bare"], "-q", "--no-output", "--no-heap")
        for name, prefix in peers(bench).items() if round_ == 0 else ():
            commands[name] = [*prefix, *([script] if name == "memray" else commands["bare"])]
        turns = take_turns(commands, 80)[20:]
        steps += [turn["bare"] for turn in turns]
        for name in commands.keys() - {"bare"}:
            ratios.setdefault(name, []).append(median(turn[name] / turn["bare"] for turn in turns))
    step, ours = median(steps) * 1e6, median(ratios.pop("floodline"))
    yield Figure(
        "torch step, large tensors", step * ours, "us", "bare", step, "<= 1.02x", ours <= 1.02
    )
    for name, theirs in sorted(ratios.items()):
        yield Figure(f"same, under {name}", step * median(theirs), "us", "bare", step)


def heap_estimates(bench: Bench) -> Iterator[Figure]:
    """The sampler draws afresh in each trial. The 400 GiB are never touched."""
    library = bench.floodline.parent
    link = [f"-I{ROOT}/src", f"-L{library}", "-lfloodline", f"-Wl,-rpath,{library}"]
    program = compiled("tests/jobs/heap/holder.c", "holder", *link)
    for name, background in (("alone", 0), ("beside 400 GiB", 400 << 10)):
        job = [program, str(background), str(40 if bench.quick else 400)]
        *shares, kib = (row[0] for row in rows(bench.recorded(job, "--quiet")))
        near = 100 * sum(abs(share - 1) <= 0.15 for share in shares) / len(shares)
        title = f"100 MiB within 15%, {name}"
        yield Figure(title, near, "%", "target", 95, ">= 95%", near >= 95)
        mib = kib / 1024
        yield Figure(f"sampler's memory, {name}", mib, "MiB", "target", 8, "<= 8 MiB", mib <= 8)
