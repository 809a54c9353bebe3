"""An hour's recording with default settings, during which floodline must not grow."""

import os
import re
import subprocess
import time
from pathlib import Path

from soaking import RECORDING, STATUS, only_in_full, recorded
from support import MIB, analyze, descendants

SECONDS = int(os.environ.get("SOAK_SECONDS", 3600))
LOOKS = 120
LASTING = ("fl-recorder", "fl-relay", "fl-witness")


def footprint(supervisor):
    """Of our lasting processes together: bytes of their own, descriptors, mappings, threads."""
    ours = [pid for pid, name in descendants(supervisor).items() if name in LASTING]
    figures = []
    for pid in [supervisor, *ours]:
        proc = Path(f"/proc/{pid}")
        status = dict(re.findall(r"(\w+):\s+(\d+)", (proc / "status").read_text()))
        own = 1024 * (int(status["RssAnon"]) + int(status["RssShmem"]))
        mappings = (proc / "maps").read_text().count("\n")
        figures.append((own, len(os.listdir(proc / "fd")), mappings, int(status["Threads"])))
    return [sum(column) for column in zip(*figures, strict=True)]


@only_in_full
def test_memory_and_descriptors_stay_flat(job):
    argv = recorded(job, "steady", SECONDS + 5)
    looks = []
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as process:
        began = time.monotonic()
        for look in range(1, LOOKS + 1):
            time.sleep(max(0, began + SECONDS * look / LOOKS - time.monotonic()))
            looks.append(footprint(process.pid))
            print(f"{SECONDS * look // LOOKS} s:", *looks[-1], flush=True)
    assert process.returncode == STATUS

    # The least of a stretch leaves out what a passing child or a full buffer takes.
    sixth = LOOKS // 6
    early = map(min, zip(*looks[2 * sixth : 3 * sixth], strict=True))
    late = map(min, zip(*looks[-sixth:], strict=True))
    memory, *counts = (after - before for before, after in zip(early, late, strict=True))
    assert memory < MIB // 2
    assert max(counts) <= 2
    report = analyze(RECORDING)
    assert (report["findings"], report["lost_events"]) == ([], 0)
