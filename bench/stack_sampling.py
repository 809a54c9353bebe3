"""What sampling stacks adds to the recorder's CPU time."""

import sys
import time
from collections.abc import Iterator

from harness import TICK_S, Bench, Figure, cpu_per_tick, named, running

# Arguments: processes, and idle threads in each. Every main thread wakes all the time.
JOB = """
import os, sys, threading, time
root = os.getpid()
for _ in range(int(sys.argv[1]) - 1):
    if os.fork() == 0:
        break
for _ in range(int(sys.argv[2])):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
def work(depth):
    return work(depth - 1) if depth else time.sleep(0.02)
while root in (os.getpid(), os.getppid()):
    work(20)
"""
# After this long, looks are at their rarest.
SETTLED_S = 50


def stacks(bench: Bench) -> Iterator[Figure]:
    """The same job is recorded with and without stacks at the same time."""
    for name, processes, threads in (("200 threads", 1, 200), ("64 processes", 64, 0)):
        job = [sys.executable, "-c", JOB, str(processes), str(threads)]
        with (
            running(bench.recorded(job)) as sampling,
            running(bench.recorded(job, "--no-stacks")) as blind,
        ):
            time.sleep(2)
            recorders = [named(supervisor, "fl-recorder")[0] for supervisor in (sampling, blind)]
            for age, wait, most in (("young", 0, 1.5), ("old", SETTLED_S - 10, 0.4)):
                time.sleep(bench.seconds(wait))
                costs = cpu_per_tick(recorders, bench.seconds(8)).values()
                ours, without = (cost / TICK_S / 1e4 for cost in costs)
                yield Figure(
                    f"stacks, {name}, {age}",
                    ours,
                    "% core",
                    "--no-stacks",
                    without,
                    f"<= +{most}",
                    ours - without <= most,
                )
