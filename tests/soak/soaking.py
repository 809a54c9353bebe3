"""What the soak tests share. With $SOAK_SEED they run in full; without it, a fixed slice does."""

import functools
import json
import os
import random
import struct
from dataclasses import dataclass
from pathlib import Path

import pytest
from c_jobs import INCLUDE, LINK, build
from support import FLOODLINE, ROOT, run

HERE = Path(__file__).resolve().parent
FULL = "SOAK_SEED" in os.environ
SEED = int(os.environ.get("SOAK_SEED", 1))
RECORDING = "job.flood"
STATUS = 7  # of the jobs, when nothing has harmed them

only_in_full = pytest.mark.skipif(not FULL, reason="runs in `make soak`")


def scaled(quick, full):
    return full if FULL else quick


def dice():
    """The same numbers for the same seed and test, whichever others run."""
    return random.Random(f"{SEED} {os.environ['PYTEST_CURRENT_TEST']}")


def every(count, quick):
    """All numbers from 1 to `count`, or `quick` of them."""
    numbers = range(1, count + 1)
    return numbers if FULL else sorted(dice().sample(numbers, min(quick, count)))


def recorded(*command, options=(), path=RECORDING):
    return [str(word) for word in (FLOODLINE, "run", "-q", "-o", path, *options, "--", *command)]


def counts(report):
    return {scope["name"]: scope["count"] for scope in report["scopes"] if scope["count"]}


def counted(steps):
    """What the counting job prints."""
    return "".join(f"{step}\n" for step in range(1, steps + 1))


def essentials(report):
    """What is the same in every whole recording of a job."""
    return {
        "exit": report["job"]["exit_code"],
        "command": report["job"]["command"],
        "processes": [(each["command"], each["exit_code"]) for each in report["processes"]],
        "scopes": counts(report),
        "open": [scope["name"] for scope in report["open_scopes"]],
        "steps": report["steps"],
        "marks": [mark["text"] for mark in report["marks"]],
        "output": sorted(line["text"] for line in report["last_output"]),
        # A busy machine may leave no time to name frames.
        "heap": scaled('"allocator": "malloc"', '"function": "touched"')
        in json.dumps(report["heap"]),
    }


def tells_of_loss(report):
    return bool(report["lost_events"] or report["notes"] or report["job"]["status"] == "incomplete")


def assert_all_counted(report, steps):
    """The recording of the counting job is whole."""
    assert (report["job"]["exit_code"], counts(report)) == (STATUS, {"step": steps})
    assert report["last_output"][-1]["text"] == str(steps)
    assert (report["findings"], report["lost_events"]) == ([], 0)


@functools.cache
def built(parent, name):
    """The program of this folder, or its library, compiled once."""
    source = (HERE / name).with_suffix(".c")
    kind = ["-shared", "-fPIC", "-ldl"] if name.endswith(".so") else LINK
    options = ["-g", "-D_GNU_SOURCE", "-pthread", INCLUDE, f"-I{ROOT / 'src'}"]
    return build("cc", source, parent / f"soak-{name}", *options, *kind)


@dataclass
class Failing:
    """Runs floodline under failing.c."""

    library: Path
    kind: str
    plan: Path
    log: str = ""
    calls: int = 0

    def run(self, argv, first=0, lasting=False, **options):
        """Fails call number `first`, and if `lasting` all later ones. No process may crash."""
        kind, last = ["allocation", "write"].index(self.kind), 2**62 if lasting else first
        self.plan.write_bytes(struct.pack("4q", kind, first, last, 0))
        log = Path(f"{self.plan}.log")
        log.write_text("")
        env = os.environ | {"LD_PRELOAD": str(self.library), "FAILING": str(self.plan)}
        result = run(argv, env=env, **options)
        self.calls = struct.unpack("4q", self.plan.read_bytes())[-1]
        self.log = log.read_text()
        # libdw aborts when it has no memory, which is why the namer is a process of its own.
        assert "crash in" not in self.log or "libdw.so" in self.log.partition("crash in")[2]
        return result

    def sweep(self, trial, quick, skipped=0):
        """Calls trial(first, lasting) for each call that trial(0, False) makes. Reports all."""
        trial(0, False)
        assert self.calls
        count, failures = max(self.calls - skipped, 1), []
        for first in (skipped + number for number in every(count, quick)):
            for lasting in (False, True):
                try:
                    trial(first, lasting)
                except AssertionError as error:
                    when = "from" if lasting else "only"
                    failures.append(f"{when} {self.kind} {first}: {error}\n{self.log}")
        print(f"{count} {self.kind}s")
        if failures:
            pytest.fail(f"{len(failures)} trials failed\n\n" + "\n".join(failures), pytrace=False)
