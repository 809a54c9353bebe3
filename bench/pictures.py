"""How long a picture takes, beside loading matplotlib and saving an empty figure."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from gpufl_import import least_seconds, write_logs
from harness import Bench, Figure

EMPTY = "import sys, matplotlib.figure; matplotlib.figure.Figure().savefig(sys.argv[1])"
VIEWER = """import sys, floodline.viz as viz
viz.init(sys.argv[1])
viz.show().savefig(sys.argv[2])"""


def gpufl_picture(bench: Bench) -> Iterator[Figure]:
    # pip compiles what it installs, but this project's own packages are installed without that.
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPYCACHEPREFIX": str(bench.new_path(".bytecode")),
        "PYTHONPATH": str(bench.floodline.parent / "python"),
        "MPLBACKEND": "agg",
        "PYTHONDONTWRITEBYTECODE": "",
    }

    def seconds(*command: str | Path) -> float:
        def work() -> None:
            subprocess.run(command, env=environment, check=True, capture_output=True)

        work()
        return least_seconds(bench, work)

    logs = bench.new_path(".logs")
    write_logs(logs, 20_000)
    ours = seconds(bench.floodline, "plot", logs, "-o", bench.new_path(".png"))
    floor = seconds(sys.executable, "-c", EMPTY, bench.new_path(".png"))
    yield Figure(
        "gpufl, 20,000 events to PNG", ours, "s", "empty figure", floor, "<= 2 s", ours <= 2
    )
    viewer = seconds(sys.executable, "-c", VIEWER, logs, bench.new_path(".png"))
    floor = seconds(sys.executable, "-c", f"import pandas; {EMPTY}", bench.new_path(".png"))
    yield Figure(
        "floodline.viz, the same",
        viewer,
        "s",
        "pandas and an empty figure",
        floor,
        "<= 2 s more",
        viewer - floor <= 2,
    )
