"""Starts jobs, floodline and its peers, and reads what they cost."""

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil

SOURCES = Path(__file__).resolve().parent
PROGRAMS = SOURCES.parent / "build" / "bench"
MIB = 1 << 20
TICK_S = 0.1
TREE_SIZE = 9
UNTIL_STOPPED_S = 600


@dataclass(frozen=True)
class Figure:
    """A measurement beside its floor or peer. Without a target it is there for reference."""

    name: str
    value: float
    unit: str
    reference_name: str
    reference: float
    target: str = ""
    met: bool = True


@dataclass
class Bench:
    floodline: Path
    scratch: Path
    quick: bool
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def rounds(self, count: int) -> range:
        return range(1 if self.quick else count)

    def seconds(self, full: float) -> float:
        return full / 5 if self.quick else full

    def new_path(self, suffix: str) -> Path:
        return self.scratch / f"{next(self.numbers)}{suffix}"

    def recorded(
        self, command: Sequence[str], *options: str, output: Path | None = None
    ) -> list[str]:
        output = output or self.new_path(".flood")
        return [str(self.floodline), "run", "-o", str(output), *options, "--", *command]


def compile_programs() -> None:
    PROGRAMS.mkdir(parents=True, exist_ok=True)
    for source in SOURCES.glob("*.c"):
        subprocess.run(
            ["cc", "-O2", "-std=gnu11", "-D_GNU_SOURCE", source, "-o", PROGRAMS / source.stem],
            check=True,
        )


def job(kind: str, seconds: float = UNTIL_STOPPED_S) -> list[str]:
    return [str(PROGRAMS / "job"), kind, str(seconds)]


def floor(pids: Sequence[int]) -> list[str]:
    return [str(PROGRAMS / "floor"), *map(str, pids)]


def psrecord(pid: int, log: Path) -> list[str]:
    program = Path(sys.executable).with_name("psrecord")
    options = ["--include-children", "--interval", str(TICK_S), "--log", str(log)]
    return [str(program), str(pid), *options]


def run_silently(command: Sequence[str]) -> None:
    null = subprocess.DEVNULL
    subprocess.run(command, stdin=null, stdout=null, stderr=null, check=True)


@contextmanager
def running(command: Sequence[str], stdout: int = subprocess.DEVNULL) -> Iterator[int]:
    """Yields the pid of a command that must still be running when the block ends."""
    null = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=null, stdout=stdout, stderr=null) as process:
        try:
            yield process.pid
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} ended early, with {process.returncode}")
        finally:
            process.terminate()


@contextmanager
def plain_pipe() -> Iterator[int]:
    """Yields the descriptor of a pipe that cat empties."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as cat:
        assert cat.stdin is not None
        yield cat.stdin.fileno()


def numbers(line: str) -> list[float]:
    """Empty for a line that a tool has printed."""
    try:
        return [float(word) for word in line.split()]
    except ValueError:
        return []


def take_turns(commands: dict[str, list[str]], count: int) -> list[dict[str, float]]:
    """Each job answers a line of input with a number. Neighbouring turns see the same machine."""

    def turn_of(process: subprocess.Popen[str]) -> float:
        assert process.stdin is not None and process.stdout is not None
        print(file=process.stdin, flush=True)
        for line in process.stdout:
            if row := numbers(line):
                return row[0]
        raise RuntimeError(f"{process.args!r} ended early")

    pipe, null = subprocess.PIPE, subprocess.DEVNULL
    with ExitStack() as stack:
        jobs = {
            name: stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=null, text=True)
            )
            for name, command in commands.items()
        }
        return [{name: turn_of(process) for name, process in jobs.items()} for _ in range(count)]


def named(root: int, prefix: str | tuple[str, ...]) -> list[int]:
    """The descendants of `root` whose names start so, parents first."""
    children = psutil.Process(root).children(recursive=True)
    pids = [int(child.pid) for child in children if child.name().startswith(prefix)]
    if not pids:
        raise RuntimeError(f"no process named {prefix} runs under {root}")
    return pids


def own_processes(supervisor: int) -> list[int]:
    """Those that last. The namer of frames leaves once it has no more work."""
    lasting = ("fl-recorder", "fl-relay", "fl-witness", "fl-notices")
    return [supervisor, *named(supervisor, lasting)]


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads, to the nanosecond. The id is clock_getcpuclockid's."""
    return time.clock_gettime(~pid << 3 | 2)


def cpu_per_tick(pids: Sequence[int], seconds: float) -> dict[int, float]:
    """The microseconds that each process uses per tick, over the coming `seconds`."""
    start = time.monotonic()
    before = {pid: cpu_seconds(pid) for pid in pids}
    time.sleep(seconds)
    ticks = (time.monotonic() - start) / TICK_S
    return {pid: (cpu_seconds(pid) - before[pid]) / ticks * 1e6 for pid in pids}


def pss_mib(pids: Sequence[int]) -> float:
    return sum(int(psutil.Process(pid).memory_full_info().pss) for pid in pids) / MIB
