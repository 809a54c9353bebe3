"""A rank that holds 32 MiB and a child without an environment until the file STOP exists. It
leaks while there is a file named "leak" beside that."""

import os
import select
import subprocess
import sys
from pathlib import Path

stop = Path(sys.argv[1])
kept = [b"x" * (32 << 20)]
if "FLOODLINE_PROBE" in os.environ:
    import floodline

    with floodline.scope("load"):
        pass
with subprocess.Popen(["/bin/cat"], env={}, stdin=subprocess.PIPE):
    select.select([], [], [], 0.3)  # time.sleep fails under libfaketime
    stop.with_name(f"ready-{os.uname().nodename}-{os.getpid()}").touch()
    while not stop.exists():
        kept.append(b"x" * ((2 << 20) * stop.with_name("leak").exists()))
        select.select([], [], [], 0.03)
