"""Measures floodline against its targets, in over an hour. Use an idle machine.

Each figure is a median where rounds are repeated. The exit status is 1 if a target is missed.
"""

import argparse
import os
import platform
import signal
import sys
import tempfile
from pathlib import Path

from benchmarks import BENCHMARKS
from harness import PROGRAMS, Bench, Figure, compile_programs

ROW = "{:<40} {:>12}  {:<12} {:>12} {:>8}  {:<10} {}"


def format_figure(figure: Figure) -> str:
    verdict = "ok" if figure.met else "MISSED"
    return ROW.format(
        figure.name,
        f"{figure.value:.1f} {figure.unit}",
        figure.reference_name,
        f"{figure.reference:.1f} {figure.unit}",
        f"{figure.value / figure.reference:.3f}x" if figure.reference else "",
        figure.target,
        verdict if figure.target else "",
    ).rstrip()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("floodline", type=Path, help="the program to measure")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--quick", action="store_true", help="only check that the benchmarks run")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark is named {name}; there are {', '.join(BENCHMARKS)}")

    # Some jobs are ended with SIGINT. They would inherit it as ignored from `&` in a script.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    compile_programs()
    print(
        f"Linux {platform.release()}, {platform.machine()}, "
        f"{len(os.sched_getaffinity(0))} CPUs, load {os.getloadavg()[0]:.1f}"
    )
    print(ROW.format("", "floodline", "beside", "", "ratio", "target", "").rstrip())
    all_met = True
    # Not in /tmp, which is often a tmpfs.
    with tempfile.TemporaryDirectory(dir=PROGRAMS) as scratch:
        bench = Bench(arguments.floodline.resolve(), Path(scratch), arguments.quick)
        for name in arguments.names or BENCHMARKS:
            for figure in BENCHMARKS[name](bench):
                print(format_figure(figure), flush=True)
                all_met &= figure.met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
