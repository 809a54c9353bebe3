"""A long run gets the same verdict from its summaries as from all its data."""

import json
import shutil
import struct
from pathlib import Path

import pytest
from device_support import build_with_core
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
