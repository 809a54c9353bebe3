"""What it costs to look at a week of 64 ranks."""

import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any
from urllib.request import ProxyHandler, build_opener

from gpufl_import import least_seconds, write_logs
from harness import Bench, Figure, run_silently
from many_ranks import HOUR_S, LEAKER, build_generator, confine, cost
from page_frames import page_figures

SPIKER, STALLER = 10, 12
DENSE_S = 28 * HOUR_S
WHOLE_SPANS = 10_000_000
WIDTHS = {"minute": 60, "20 minutes": 1200, "hour": HOUR_S, "8 hours": 8 * HOUR_S, "day": 86400}
MB = 1e6


def seconds_of(bench: Bench) -> int:
    return HOUR_S // 4 if bench.quick else 7 * 24 * HOUR_S


def week(bench: Bench) -> Path:
    """Made once for all figures, which takes minutes. All that is kept whole is written at the
    full rate, and so are the last hours of the archive."""
    folder = bench.scratch / "week.flood"
    plan = {
        "streams": 2 if bench.quick else 8,
        "seconds": seconds_of(bench),
        "sparse_seconds": seconds_of(bench) - DENSE_S,
        "step_ms": 1600,
        "leaker": LEAKER,
        "spiker": SPIKER,
        "staller": STALLER,
    }
    if not folder.exists():
        words = [f"{name}={value}" for name, value in plan.items()]
        run_silently([str(build_generator(bench)), str(folder), *words])
    return folder


def whole_spans(folder: Path) -> int:
    """From the headers of the SPANS blocks, which count two events for each."""
    events = 0
    for path in folder.glob("*/*.seg"):
        data, at = path.read_bytes(), 0
        while at < len(data):
            events += int.from_bytes(data[at + 20 : at + 24], "little") * (data[at + 8] == 8)
            at += 52 + int.from_bytes(data[at + 24 : at + 28], "little")
    return events // 2


def week_report(bench: Bench) -> Iterator[Figure]:
    folder, page = week(bench), bench.new_path(".html")
    if not bench.quick and whole_spans(folder) < WHOLE_SPANS:
        raise RuntimeError(f"the week keeps only {whole_spans(folder)} spans whole")
    analysis = cost(bench, "analyze", folder, "--json", rounds=3)
    first = json.loads(analysis.output)["findings"][0]
    if (first["kind"], first["rank"]) != ("oom_kill", LEAKER):
        raise RuntimeError(f"a wrong verdict: {first['summary']}")
    taken = cost(bench, "report", folder, "-o", page, rounds=3)
    size, recorded = page.stat().st_size / MB, sum(p.stat().st_size for p in folder.glob("*/*"))
    yield Figure("analyze, a week", analysis.seconds, "s", "CPU", analysis.cpu_seconds)
    met = taken.seconds <= 3
    yield Figure("report, a week", taken.seconds, "s", "CPU", taken.cpu_seconds, "<= 3 s", met)
    yield Figure(
        "report, a week, size", size, "MB", "recording", recorded / MB, "<= 10 MB", size <= 10
    )
    yield from page_figures(bench, page)


@contextmanager
def served(bench: Bench, folder: Path) -> Iterator[str]:
    command = [str(bench.floodline), "serve", str(folder), "--listen", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=confine) as server:
        try:
            urls = (re.search(r"http://\S+/", line) for line in server.stderr or ())
            yield next(url for url in urls if url).group()
        finally:
            server.terminate()


def ask(url: str) -> tuple[float, Any]:
    start = time.perf_counter()
    with build_opener(ProxyHandler({})).open(url) as answer:
        body = answer.read()
    return (time.perf_counter() - start) * 1e3, json.loads(body)


def week_queries(bench: Bench) -> Iterator[Figure]:
    """1,000 points of the job's memory, a rank's and a GPU's. No range is asked for twice."""
    with served(bench, week(bench)) as base:
        end = ask(f"{base}api/run")[1]["to_s"]
        url = f"{base}api/series?ids=memory,rank.{SPIKER}.memory,gpu.3.busy&points=1000"
        floor = median(ask(f"{base}api")[0] for _ in range(5))
        for name, width in (WIDTHS | {"week": end}).items():
            ends = [end * (0.99 - 0.02 * turn) for turn in bench.rounds(7)]
            ms = median(ask(f"{url}&from={max(to - width, 0)}&to={to}")[0] for to in ends)
            yield Figure(f"API range, {name}", ms, "ms", "/api", floor, "<= 50 ms", ms <= 50)


def gpufl_page(bench: Bench) -> Iterator[Figure]:
    logs, program = bench.new_path(".logs"), str(bench.floodline)
    write_logs(logs, 20_000)
    report = [program, "report", str(logs), "-o", str(bench.new_path(".html"))]
    ms = least_seconds(bench, lambda: run_silently(report)) * 1e3
    alone = least_seconds(bench, lambda: run_silently([program, "analyze", str(logs)])) * 1e3
    yield Figure("report, 20,000 gpufl events", ms, "ms", "analyze", alone, "<= 100 ms", ms <= 100)
