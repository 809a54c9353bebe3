"""How often `analyze` names the rank that grew first, and how often Stormlog does.

Rules are tuned on seeds below 90000. `make bench` reports on others.
"""

import argparse
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from growing_ranks.cases import FAULTS, HEALTHY, Case, make_case
from growing_ranks.files import TESTS, from_tests, write_events, write_recording
from growing_ranks.trainings import make_training
from harness import Bench, Figure

REPORTED_SEEDS = range(90000, 91200)
REPORTED_TRAININGS = 120
CONFIDENT = "high"


@dataclass(frozen=True)
class Answer:
    rank: int | None = None
    confidence: str = ""
    text: str = ""
    suspect: int | None = None  # the first of `first_cause_suspects`, which need be no finding


def ours(floodline: Path, path: Path) -> Answer:
    report = json.loads(subprocess.check_output([floodline, "analyze", path, "--json"]))
    cross = report["cross_rank_analysis"]
    suspect = next((each["rank"] for each in cross["first_cause_suspects"]), None)
    for finding in report["findings"]:
        if finding["kind"] == "first_cause":
            return Answer(finding["rank"], finding["confidence"], finding["summary"], suspect)
    return Answer(text=cross["notes"][0], suspect=suspect)


def stormlogs(path: Path) -> Answer:
    """The top suspect, by the functions that `gpumemprof analyze` calls."""
    events = importlib.import_module("stormlog.telemetry").load_telemetry_events(path)
    report = importlib.import_module("stormlog.distributed_analysis")
    suspects = report.summarize_cross_rank_analysis(events)["first_cause_suspects"]
    if not suspects:
        return Answer()
    return Answer(suspects[0]["rank"], suspects[0]["confidence"], suspect=suspects[0]["rank"])


def answers(
    floodline: Path, scratch: Path, seeds: Sequence[int], with_stormlog: bool
) -> Iterator[tuple[Case, dict[str, Answer]]]:
    os.environ["FLOODLINE"] = str(floodline)
    writer = from_tests("device_support").build_with_core(TESTS / "jobs" / "write_run.c", scratch)
    for case in map(make_case, seeds):
        events = write_events(case, scratch / "case.jsonl")
        shutil.rmtree(scratch / "case.flood", ignore_errors=True)
        recording = write_recording(case, scratch / "case.flood", writer)
        given = {"recorded": ours(floodline, recording), "imported": ours(floodline, events)}
        yield case, given | ({"Stormlog": stormlogs(events)} if with_stormlog else {})


def trainings(bench: Bench, seeds: Sequence[int]) -> Iterator[Figure]:
    marks: dict[str, list[list[bool]]] = {"finding of a fault": [], "none if healthy": []}
    for seed in seeds:
        case = make_training(seed, 300) if bench.quick else make_training(seed)
        events = write_events(case, bench.scratch / "case.jsonl")
        given = ours(bench.floodline, events), stormlogs(events)
        name = "none if healthy" if case.culprit is None else "finding of a fault"
        marks[name].append([answer.rank == case.culprit for answer in given])
    for name, pairs in marks.items():
        value, theirs = (100 * sum(right) / len(right) for right in zip(*pairs, strict=True))
        title = f"first cause, {name}, trainings"
        yield Figure(title, value, "%", "Stormlog", theirs, ">= 95%", value >= 95)


def first_cause(bench: Bench) -> Iterator[Figure]:
    """Of a healthy job the right answer is no rank."""
    seeds = REPORTED_SEEDS[:12] if bench.quick else REPORTED_SEEDS
    results = list(answers(bench.floodline, bench.scratch, seeds, with_stormlog=True))

    def right(kinds: Sequence[str], *tools: str, key: str = "rank") -> float:
        marks = [
            getattr(given[tool], key) == case.culprit
            for case, given in results
            for tool in tools
            if case.kind in kinds
        ]
        return 100 * sum(marks) / len(marks)

    def misleading(*tools: str) -> float:
        marks = [
            given[tool].rank != case.culprit and given[tool].confidence == CONFIDENT
            for case, given in results
            for tool in tools
        ]
        return 100 * sum(marks) / len(marks)

    for kind in FAULTS | HEALTHY:
        value, theirs = right([kind], "recorded", "imported"), right([kind], "Stormlog")
        yield Figure(f"first cause, {kind}", value, "%", "Stormlog", theirs)
    for tool in ("recorded", "imported"):
        for name, kinds, key in (
            ("all cases", list(FAULTS | HEALTHY), "rank"),
            ("top suspect of a fault", list(FAULTS), "suspect"),
            ("finding of a fault", list(FAULTS), "rank"),
            ("none if healthy", list(HEALTHY), "rank"),
        ):
            value, theirs = right(kinds, tool, key=key), right(kinds, "Stormlog")
            title = f"first cause, {name}, {tool}"
            yield Figure(title, value, "%", "Stormlog", theirs, ">= 95%", value >= 95)
    value, theirs = misleading("recorded", "imported"), misleading("Stormlog")
    yield Figure("first cause, wrong and confident", value, "%", "Stormlog", theirs)
    yield from trainings(bench, seeds[:REPORTED_TRAININGS])


def main() -> int:
    parser = argparse.ArgumentParser(description="Lists the cases that are judged wrongly.")
    parser.add_argument("floodline", type=Path)
    parser.add_argument("seeds", nargs="+", help="such as 7, or 0-599")
    parser.add_argument("--folder", type=Path, help="where to leave the last case's files")
    arguments = parser.parse_args()
    ranges = [[int(end) for end in seeds.split("-")] for seeds in arguments.seeds]
    seeds = [seed for ends in ranges for seed in range(ends[0], ends[-1] + 1)]
    wrong = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        for case, given in answers(arguments.floodline.resolve(), folder, seeds, False):
            faults = {tool: each for tool, each in given.items() if each.rank != case.culprit}
            wrong += len(faults)
            if faults:
                print(case)
            for tool, answer in faults.items():
                print(f"    {tool}: {answer.confidence} {answer.text}", flush=True)
    print(f"{wrong} of {2 * len(seeds)} wrong")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
