"""A job in which the process that the kernel kills is not the one at fault.

One worker is big and steady. Another starts small and grows. With 256 MiB for them all, the kernel
kills the big one. Without a limit the job ends by itself, having used about 500 MiB.
"""

import os
import subprocess
import sys
import time

MIB = 1 << 20
STEPS = 160
STEP_SECONDS = 0.1
# For each rank: the MiB that it holds from the start, and the MiB that it keeps at each step.
RANKS = [(130, 0), (4, 0), (4, 2)]


def work(rank: int) -> None:
    start_mib, step_mib = RANKS[rank]
    held = [b"x" * (start_mib * MIB)]
    for step in range(STEPS):
        held.append(b"x" * (step_mib * MIB))
        if rank == 0 and step % 10 == 0:
            print(f"step {step}/{STEPS}", flush=True)
        time.sleep(STEP_SECONDS)


def launch() -> int:
    """Starts the ranks as torchrun would, and stops them all when one fails."""
    command = [sys.executable, __file__, "--worker"]
    workers = [
        subprocess.Popen(command, env={**os.environ, "RANK": str(rank)})
        for rank in range(len(RANKS))
    ]
    try:
        while True:
            statuses = [worker.poll() for worker in workers]
            for rank, status in enumerate(statuses):
                if status:
                    print(f"rank {rank} failed with status {status}", file=sys.stderr)
                    return 1
            if None not in statuses:
                return 0
            time.sleep(STEP_SECONDS)
    finally:
        for worker in workers:
            worker.terminate()
            worker.wait()


if __name__ == "__main__":
    if "--worker" in sys.argv:
        work(int(os.environ["RANK"]))
    else:
        sys.exit(launch())
