"""A long run gets the same verdict from its summaries as from all its data."""

import json
import random
import shutil
import struct
from pathlib import Path

import pytest
from browser import report, stored_part
from device_support import build_with_core
from made_runs import SECOND, Host, Time, write
from serving import serving
from support import ROOT, analyze, floodline, succeed

HEADER, CHAPTER = 52, 20
# These are read off curves, whose points summaries move by up to 1/256 of the run.
ESTIMATES = ("findings", "cross_rank_analysis", "gpus")


@pytest.fixture(scope="module")
def generator(tmp_path_factory):
    sources = ROOT / "bench" / "scale"
    more = ["-O1", "-D_GNU_SOURCE", sources / "stacks.c"]
    return build_with_core(sources / "cluster.c", tmp_path_factory.mktemp("cluster"), *more)


def record(generator, **plan):
    plan = {"streams": 2, "ranks": 2, "seconds": 5000, "imports": 0, "gpus": 0} | plan
    succeed([generator, "long.flood", *(f"{name}={value}" for name, value in plan.items())])
    return Path("long.flood")


def spoil_summaries(recording):
    """Returns how many chapters there were."""
    chapters = 0
    for path in recording.glob("*/*.seg"):
        data, at = bytearray(path.read_bytes()), 0
        while at < len(data):
            if data[at + 8] == CHAPTER:
                data[at + HEADER] ^= 0xFF
                chapters += 1
            at += HEADER + struct.unpack_from("<I", data, at + 24)[0]
        path.write_bytes(data)
    return chapters


def assert_close(ours, theirs, path=""):
    if "summary" in path or "phase" in path:  # that in which a slow rise began is chance
        return
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), path
        for key, value in theirs.items():
            assert_close(ours[key], value, f"{path}.{key}")
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), path
        for mine, value in zip(ours, theirs, strict=True):
            assert_close(mine, value, path)
    elif isinstance(theirs, (int, float)) and not path.endswith(("rank", "pid", "line")):
        assert ours == pytest.approx(theirs, rel=0.03), path
    else:
        assert ours == theirs, path


@pytest.mark.parametrize(
    ("plan", "culprits"),
    [
        ({"probed": 0}, set()),
        ({"leaker": 3}, {("oom_kill", 3), ("leak", 3), ("first_cause", 3)}),
        ({"ranks": 1, "spiker": 1, "staller": 0, "probed": 0}, {("spike", 1)}),
        ({"streams": 1, "ranks": 3, "straggler": 2}, {("straggler", 2)}),
        ({"ranks": 1, "gpus": 1, "gpu_leaker": 1}, {("leak", 1), ("first_cause", 1)}),
    ],
    ids=["healthy", "leak", "spike", "straggler", "gpu_leak"],
)
def test_summaries_change_no_verdict(generator, plan, culprits):
    recording = record(generator, **plan)
    ours = analyze(recording)
    assert spoil_summaries(recording) >= 10
    whole = analyze(recording)
    assert {(each["kind"], each["rank"]) for each in ours["findings"]} == culprits
    for key in ESTIMATES:
        assert_close(ours.pop(key), whole.pop(key), key)
    assert ours == whole


def test_a_pack_and_a_window_do_not_depend_on_summaries(generator):
    recording = record(generator, streams=1, ranks=2, seconds=1000)
    bare = Path(shutil.copytree(recording, "bare.flood"))
    assert spoil_summaries(bare) >= 3
    assert floodline("pack", recording, "-o", "long.zip").returncode == 0

    def tables(path, *options):
        done = floodline("analyze", path, "--json", *options)
        report = json.loads(done.stdout)
        return (
            report["memory"],
            report["scopes"],
            report["time"],
            report["heap"]["at_peak"]["bytes"],
        )

    assert tables("long.zip") == tables(recording) == tables(bare)
    window = ("--from", "400s", "--to", "800s")
    assert tables(recording, *window) == tables(bare, *window) != tables(bare)


def test_what_a_server_remembers_changes_no_flame_graph(generator):
    recording = record(generator, streams=1, seconds=8000, leaker=1)
    bare = Path(shutil.copytree(recording, "bare.flood"))
    assert spoil_summaries(bare) > 20
    rng = random.Random(8)
    queries = [f"heap?at={rng.uniform(0, 8000)}&ids={ids}" for ids in ("job", "rank:1") * 4]
    queries += [f"profile?from={rng.uniform(0, 2500)}&to={to}" for to in (2600, 6000, 7999)]

    def graphs(path):
        with serving("serve", path) as server:
            answers = [server.json(f"/api/{query}&limit=50000") for query in queries]
        return [[sorted(graph["amounts"]) for graph in each["graphs"]] for each in answers]

    ours = graphs(recording)
    assert all(ours)
    assert ours == graphs(bare)


def steps_in_a_long_run(writer, wrapped):
    """Ten busy hours of 32 threads in four days. One step of the first fails, and one is long."""
    rng, tick = random.Random(8), 10 * SECOND
    host = Host("n0", end=35_000 * tick)
    process = host.process(100, root=1, start=Time(0))
    console = host.track("console", host.job, name="stdout")
    first, *_ = threads = [host.track("thread", process, tid=100 + i) for i in range(32)]
    for now in range(3630):
        host.add("row", process, now * tick, "process", rss=now)
        host.add("line", console, now * tick, rng.randbytes(1500).hex())  # fills the chapters
        for thread in () if 3000 <= now < 3030 else threads:
            depth = int(thread == first and now in wrapped)
            for step in range(2):
                begin, took = now * tick + step * tick // 2, rng.getrandbits(31) + 1
                host.lines.append(f"span\t{thread}\tforward\t{begin}\t1\t{depth + 1}\t0\n")
                host.lines.append(f"span\t{thread}\tstep\t{begin}\t{took}\t{depth}\t0\n")
        if now == 500:
            host.add("span", first, "step", 501 * tick - 9, 1, 0, 0, error="bad batch")
        if now == 3029:
            host.add("span", first, "step", 3000 * tick, 30 * tick, 0, 0)
        if now in wrapped and now + 1 not in wrapped:
            host.add("span", first, "tune", wrapped[0] * tick, len(wrapped) * tick, 0, 0)
        host.add("commit", now * tick)
    return write(writer, "long.flood", host)


@pytest.mark.parametrize("wrapped", [range(0), range(1000, 2000)], ids=["steady", "wrapped"])
def test_a_page_drawn_from_totals_has_every_span_in_its_row(writer, wrapped):
    page = report(steps_in_a_long_run(writer, wrapped), "--max-size", "1M", to=Path("page.html"))
    lanes = stored_part(page, "lanes")
    rows, inside = lanes["lanes"][0]["pieces"], 2 * len(wrapped)
    counts = [7202 - inside + bool(wrapped), 7200, *([inside] if wrapped else [])]
    assert [sum(row[::7]) for row in rows] == counts
    assert sum(rows[0][6::7]) == 1
    assert 300 * SECOND in rows[0][2::7]
    assert (lanes["stretch_s"] > 200) == (not wrapped)
