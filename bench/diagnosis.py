"""Records seeded jobs whose trouble is known, and lists the findings that are wrong.

Rules are tuned on seeds below 9000. `make bench` reports on others.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from accuracy.jobs import Job, can_limit_memory, judge, make_job, needs_limit, record
from harness import PROGRAMS, Bench, Figure

REPORTED_SEEDS = range(9000, 9120)
AT_ONCE = 4  # the jobs mostly sleep


def runnable(seeds: Sequence[int]) -> list[Job]:
    limits = can_limit_memory()
    return [job for job in map(make_job, seeds) if limits or not needs_limit(job)]


def faults(
    jobs: Sequence[Job], folder: Path, floodline: Path, options: list[str] | None
) -> Iterator[tuple[Job, str]]:
    """With no `options` for `run`, the recordings that are already in the folder are judged."""

    def fault(job: Job) -> str:
        if options is not None:
            record(job, folder / str(job.seed), floodline, options)
        return judge(job, folder / str(job.seed), floodline)

    with ThreadPoolExecutor(AT_ONCE) as pool:
        yield from zip(jobs, pool.map(fault, jobs), strict=True)


def diagnosis(bench: Bench) -> Iterator[Figure]:
    jobs = runnable(REPORTED_SEEDS[:3] if bench.quick else REPORTED_SEEDS)
    results = list(faults(jobs, bench.new_path(""), bench.floodline, []))
    for job, fault in results:
        if fault:
            print(job, fault, file=sys.stderr)
    for name, troubled, least in (("right kind, process, line", True, 0.95), ("healthy", False, 1)):
        right = [not fault for job, fault in results if bool(job.behaviour.kind) == troubled]
        met = sum(right) >= least * len(right)
        yield Figure(
            f"diagnosis, {name}", sum(right), "jobs", "all", len(right), f">= {least}x", met
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("floodline", type=Path)
    parser.add_argument("seeds", nargs="+", help="such as 7, or 0-59")
    parser.add_argument("--folder", type=Path, default=PROGRAMS / "diagnosis")
    parser.add_argument("--only", help="a behaviour, kind of finding or runtime; or 'healthy'")
    parser.add_argument("--rejudge", action="store_true", help="use the folder's recordings")
    parser.add_argument("--outside", action="store_true", help="record series alone")
    arguments = parser.parse_args()
    ranges = [[int(end) for end in seeds.split("-")] for seeds in arguments.seeds]
    jobs = runnable([seed for ends in ranges for seed in range(ends[0], ends[-1] + 1)])
    if arguments.only:
        jobs = [
            job
            for job in jobs
            if arguments.only in [*str(job).split(), job.behaviour.kind or "healthy"]
        ]
    options = None if arguments.rejudge else ["--outside"] * arguments.outside
    wrong = 0
    for job, fault in faults(jobs, arguments.folder, arguments.floodline.resolve(), options):
        wrong += bool(fault)
        details = f"{fault} ({' '.join(job.draft.traits)})" if fault else "ok"
        print(job, f"{job.draft.ending:<8}", details, flush=True)
    print(f"{wrong} of {len(jobs)} wrong")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
