"""A launcher with ranks, each given as "START_MIB:MIB_PER_SECOND[:CHURN_MIB]".

When a rank dies, the launcher ends the others with SIGTERM and exits with 0.
"""

import os
import subprocess
import sys
import time

MIB = 1 << 20


def work(start, rate, churn=0):
    kept = [b"x" * int(start * MIB)]
    print("ready", flush=True)
    sys.stdin.readline()
    for step in range(3000):
        kept.append(b"x" * int(rate * MIB / 50))
        if step % 5 == 0:
            batch = b"x" * int(churn * MIB) if step % 10 else b""  # noqa: F841
        time.sleep(0.02)


def launch(plans):
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__, "--work", plan],
            env=os.environ | {"RANK": str(rank)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for rank, plan in enumerate(plans)
    ]
    for rank in ranks:
        rank.stdout.readline()
    time.sleep(0.5)  # so that some samples show each rank at its starting size
    for rank in ranks:
        rank.stdin.close()
    os.wait()
    for rank in ranks:
        rank.terminate()
        rank.wait()


if sys.argv[1] == "--work":
    work(*map(float, sys.argv[2].split(":")))
else:
    launch(sys.argv[1:])
