"""Makes the job of a seed, records it, and judges floodline's findings on it."""

import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cgroups import Cgroup, find_own_cgroup

from accuracy.behaviours import DECOYS, HEALTHY, TROUBLED, Behaviour
from accuracy.draft import MIB, Draft
from accuracy.programs import RUNTIMES

LONGEST_JOB_S = 180


@dataclass(frozen=True)
class Job:
    seed: int
    behaviour: Behaviour
    draft: Draft
    source: str
    lines: list[int]

    @property
    def file(self) -> str:
        return "job" + self.draft.runtime.language.suffix

    def __str__(self) -> str:
        draft = self.draft
        return f"{self.seed:>4} {draft.runtime.name:<7} {self.behaviour.apply.__name__:<19}"


def make_job(seed: int) -> Job:
    """Every third is healthy, and any run of seeds goes through the behaviours in turn."""
    chance = random.Random(seed)
    turn, place = divmod(seed, 3)
    behaviour = (
        TROUBLED[(2 * turn + place) % len(TROUBLED)] if place else HEALTHY[turn % len(HEALTHY)]
    )
    runtime = chance.choice([each for each in RUNTIMES if each.forks or not behaviour.needs_forks])
    steps = chance.randint(60, 250)
    draft = Draft(
        random=chance,
        runtime=runtime,
        steps=steps,
        pause=round(chance.uniform(4, 8) / steps, 4),
        print_every=chance.choice([0, 1, 5, 10]),
        workers=chance.randint(2, 3),
        everyone=runtime.forks and chance.random() < 0.5,
        start_method=chance.choice(["fork", "spawn", "forkserver"]),
        ending=chance.choice(["exit", "exit", "sigkill", "sigterm"]),
    )
    for decoy in chance.sample(DECOYS, chance.randint(0, len(DECOYS))):
        draft.traits.append(f"{decoy.__name__}:")
        decoy(draft)
    draft.traits.append(f"{behaviour.apply.__name__}:")
    behaviour.apply(draft)
    if not draft.limit_mib and chance.random() < 0.5:
        draft.limit_mib = 2048
    return Job(seed, behaviour, draft, *draft.source())


def prepare(job: Job, folder: Path) -> list[str]:
    """Writes the job's files, and returns its command."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / job.file).write_text(job.source)
    with (folder / "data").open("wb") as data:
        for _ in range(job.draft.data_mib):
            data.write(b"d" * MIB)
        # Pages that are cached already would be charged to us, and not to the job.
        data.flush()
        os.fsync(data.fileno())
        os.posix_fadvise(data.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if job.file.endswith(".py"):
        return [sys.executable, job.file]
    compiler = "cc" if job.file.endswith(".c") else "c++"
    level = f"-O{job.seed % 4 % 3}"
    build = [compiler, "-g", level, "-w", "-pthread", job.file, "-o", "job"]
    subprocess.run(build, cwd=folder, check=True)
    return ["./job"]


def can_limit_memory() -> bool:
    own = find_own_cgroup()
    return own is not None and own.can_have_children()


@contextlib.contextmanager
def memory_limit(mib: int | None) -> Iterator[Cgroup | None]:
    own = find_own_cgroup()
    if not mib or not own or not own.can_have_children():
        yield None
        return
    group = own.add_child()
    try:
        group.limit(mib * MIB)
        yield group
    finally:
        while not group.try_remove():
            time.sleep(0.01)


def needs_limit(job: Job) -> bool:
    return job.draft.ending == "oom" or job.behaviour.kind == "thrashing"


def record(job: Job, folder: Path, floodline: Path, options: list[str]) -> None:
    draft = job.draft
    command = prepare(job, folder)
    if draft.runtime.name == "torch" and not job.behaviour.kind:
        # Otherwise glibc's posix_memalign can fragment without bound, which is not healthy.
        command = ["env", "MALLOC_MMAP_THRESHOLD_=131072", *command]
    if draft.descriptor_limit:
        command = ["sh", "-c", f'ulimit -n {draft.descriptor_limit} && exec "$@"', "sh", *command]
    command = [str(floodline), "run", "-o", "job.flood", *options, "--", *command]
    with memory_limit(draft.limit_mib) as group, (folder / "output").open("w") as output:
        process = subprocess.Popen(
            group.wrap(command) if group else command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        while not (folder / "culprits").exists() and process.poll() is None:
            time.sleep(0.05)
        try:
            process.wait(draft.stop_after_s or LONGEST_JOB_S)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, 2 if draft.ending == "exit" else 15)
            process.wait()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, 9)  # workers that outlived their parent
    for bulky in ("data", "checkpoint"):
        (folder / bulky).unlink(missing_ok=True)


def describe(finding: dict[str, Any]) -> str:
    return f"{finding['kind']} in {finding['pid']} at {finding.get('file')}:{finding.get('line')}"


def judge(job: Job, folder: Path, floodline: Path) -> str:
    """What is wrong with the findings, or nothing. An OOM kill is an ending, not the trouble."""
    analysis = subprocess.run(
        [floodline, "analyze", "job.flood", "--json"], cwd=folder, capture_output=True, check=True
    )
    findings = json.loads(analysis.stdout)["findings"]
    if not job.behaviour.kind:
        return "; ".join(map(describe, findings))
    pids = [int(pid) for pid in (folder / "culprits").read_text().split()]
    wanted = f"wanted {job.behaviour.kind} in {pids} at {job.lines[:3]}"
    first = next((finding for finding in findings if finding["kind"] != "oom_kill"), None)
    if not first:
        return f"{wanted}, got nothing"
    if first.get("line") is None or not job.lines:
        right_line = not job.behaviour.has_line
    else:
        right_line = Path(first["file"]).name == job.file and first["line"] in job.lines
    right = first["kind"] == job.behaviour.kind and first["pid"] in pids and right_line
    return "" if right else f"{wanted}, got {describe(first)}"
