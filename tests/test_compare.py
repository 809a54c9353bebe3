"""`floodline compare`: its runs and groups, metrics, tables and page."""

import json
import random
import shutil
import sys
from pathlib import Path

import gpufl_logs
import pytest
from compared_runs import HOSTILE, record, record_ranks
from gpufl_logs import event, gpu
from made_runs import RUN_ID, SECOND, Host, Time, write
from support import FLOODLINE, MIB, floodline, succeed


def compare(*arguments):
    return json.loads(succeed([FLOODLINE, "compare", *arguments, "--json"]))


def by_label(comparison, key):
    return {group["label"]: group[key] for group in comparison["groups"]}


@pytest.fixture(scope="module")
def pair(writer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    old = record(writer, folder / "old.flood", [50, 100, 60, 60] * 5, **{"env.LR": "0.1"})
    changes = {"cached": 110, "shift": 4, "step": SECOND, "env.LR": "a,[b]*"}
    return old, record(writer, folder / "new.flood", [50] * 29 + [200], **changes)


def test_differences_in_peak_duration_scopes_and_lines(pair):
    result = compare(*pair)
    assert by_label(result, "peak_bytes") == {"old.flood": 100 * MIB, "new.flood": 200 * MIB}
    change = result["groups"][1]["change"]
    assert (change["peak_bytes"], change["duration_s"]) == (100 * MIB, 1)
    assert result["scopes"] == [{"name": "step", "total_s": [0.5, 1], "change_s": [0, 0.5]}]
    # The line moved and its folder changed, but it is still one line that grew.
    assert [(row["function"], row["change_bytes"]) for row in result["lines"]] == [
        ("load", [0, 100 * MIB]),
        ("main", [0, 0]),
    ]
    text = succeed([FLOODLINE, "compare", *pair, "--label", "before"])
    assert text.startswith("peak memory: 100 MiB in before, and 200 MiB in new.flood (+100%)\n")
    assert "+100 MiB x11     train.py:14 in load" in text


def test_a_window_applies_to_each_run_from_its_own_end(pair):
    result = compare(*pair, "--last", "250ms")
    assert [group["runs"][0]["zero_s"] for group in result["groups"]] == [1.75, 2.75]
    assert list(by_label(result, "duration_s").values()) == [0.25, 0.25]


@pytest.mark.parametrize(
    ("metric", "unit", "peaks"),
    [
        ("loss", "count", [-2.5, -2.5]),
        ("process.threads", "count", [3, 3]),
        ("process.rss", "bytes", [100 * MIB, 200 * MIB]),
    ],
)
def test_any_counter_or_column_is_a_metric(pair, metric, unit, peaks):
    result = compare(*pair, "--metric", metric)
    assert result["metric"]["unit"] == unit
    assert list(by_label(result, "metric_peak").values()) == peaks
    assert result["headline"].startswith("last loss" if metric == "loss" else "peak")


def test_peak_and_mean_are_those_of_the_samples(writer):
    rng = random.Random(5)
    runs = [[rng.randrange(1, 500) for _ in range(count)] for count in (7, 300, 20000)]
    runs[2][rng.randrange(20000)] = 4000
    paths = [record(writer, f"{index}.flood", levels) for index, levels in enumerate(runs)]
    for group, levels in zip(compare(*paths)["groups"], runs, strict=True):
        assert group["metric_peak"] == max(levels) * MIB
        assert group["metric_mean"] / MIB == pytest.approx(sum(levels) / len(levels), rel=0.03)


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--metric", "los"], 1, ["did you mean 'loss'", "memory", "process.threads"]),
        (["--metric", "gpu"], 1, ["no run has the metric 'gpu'"]),
        (["--group-by", "env.RL"], 1, ["no run has the field 'env.RL'", "env.LR", "host"]),
        (["--label", "a", "--label", "b", "--label", "c"], 1, ["more labels than the 2 runs"]),
        (["-o", "out.txt"], 2, [".html, .png"]),
        (["--rank", "3"], 1, ["nothing has rank=3"]),
    ],
)
def test_mistakes_are_explained(pair, options, status, words):
    result = floodline("compare", *pair, *options)
    assert (result.returncode, result.stdout) == (status, "")
    assert [word for word in words if word not in result.stderr] == []


def test_too_many_runs_are_refused(pair):
    assert "more than 256 runs" in floodline("compare", *[pair[0]] * 257).stderr


def test_one_operand_may_hold_several_runs(pair):
    assert "is only one run" in floodline("compare", pair[0]).stderr
    assert set(by_label(compare(pair[0].parent), "peak_bytes")) == {"old.flood", "new.flood"}
    for level in (1, 80):
        job = [sys.executable, "-Sc", f"import time; b = b'x' * ({level} << 20); time.sleep(0.3)"]
        succeed([FLOODLINE, "run", "-q", "-o", "two.flood", "--", *job])
    first, second = compare("two.flood")["groups"]
    assert second["label"] == second["runs"][0]["id"] != first["label"]
    assert second["change"]["peak_bytes"] > 60 * MIB


def test_runs_with_one_value_are_one_group(pair, writer):
    again = record(writer, "again.flood", [300] * 10, step=SECOND, **{"env.LR": "0.1"})
    result = compare(*pair, again, record(writer, "bare.flood", [5]), "--group-by", "env.LR")
    assert by_label(result, "peak_bytes") == {
        "env.LR=0.1": 300 * MIB,
        "env.LR=a,[b]*": 200 * MIB,
        "no env.LR": 5 * MIB,
    }
    assert result["groups"][0]["duration_s"] == 1.5
    assert result["scopes"][0]["total_s"] == [0.75, 1, 0.5]


def test_a_run_is_divided_by_rank(writer):
    result = compare(
        record_ranks(writer, "r.flood", 12, 10), "--group-by", "rank", "--rank", "9-11"
    )
    assert list(by_label(result, "peak_bytes").items()) == [
        ("rank=9", 100 * MIB),
        ("rank=10", 2100 * MIB),
        ("rank=11", 100 * MIB),
    ]


def test_the_mean_of_a_part_is_over_its_own_life(writer):
    host = Host("n0", end=20 * SECOND, interval=SECOND)
    lives = [range(21), range(10, 16)]
    ranks = [
        host.process(
            100 + rank, rank=rank, start=Time(life[0] * SECOND), end=Time(life[-1] * SECOND)
        )
        for rank, life in enumerate(lives)
    ]
    for second in lives[0]:
        alive = [rank for rank, life in zip(ranks, lives, strict=True) if second in life]
        for rank in alive:
            host.add("row", rank, second * SECOND, "process", rss=MIB, anon=MIB, own=MIB)
        host.add("row", host.job, second * SECOND, "job", memory=len(alive) * MIB)
    result = compare(write(writer, "r.flood", host), "--group-by", "rank")
    assert by_label(result, "metric_mean")["rank=1"] == pytest.approx(MIB, rel=0.05)


def gpufl_session(app, pid, begin, busy):
    whose = {"pid": pid, "session": f"s-{pid}"}
    devices = [gpu(number, 1000 * pid, value) for number, value in enumerate(busy)]
    events = [
        event("init", begin, devices=devices, **whose),
        event("scope_begin", begin, name="step", **whose),
        event("scope_end", begin + pid * SECOND, name="step", **whose),
        event("shutdown", begin + 4 * SECOND, **whose),
    ]
    return [each | {"app": app} for each in events]


def test_gpufl_by_app_and_by_gpu():
    events = gpufl_session("a", 1, 0, [20, 40]) + gpufl_session("b", 2, 100 * SECOND, [90, 70])
    files = [gpufl_logs.write(f"logs/x.{name}.0.log", events) for name in gpufl_logs.CHANNELS]
    for inputs in (["logs"], files):
        result = compare(*inputs, "--group-by", "app", "--metric", "gpu")
        assert by_label(result, "metric_mean") == pytest.approx({"app=a": 30, "app=b": 80})
        assert by_label(result, "metric_peak") == {"app=a": 40, "app=b": 90}
    result = compare("logs", "--run", "s-2", "--group-by", "gpu", "--metric", "gpu")
    assert by_label(result, "metric_peak") == {"gpu=0": 90, "gpu=1": 70}
    result = compare("logs")
    assert result["metric"]["name"] == "gpu_memory"
    assert list(by_label(result, "runs")) == ["s-1", "s-2"]


def test_a_value_is_no_pattern_and_a_part_has_its_own_zero():
    apps = ["a*", "ab", "a,b [1-2]"]
    events = [
        e for at, app in enumerate(apps) for e in gpufl_session(app, at + 1, at * SECOND, [5])
    ]
    result = compare(gpufl_logs.write("x.log", events), "--group-by", "app")
    totals = dict(zip(by_label(result, "runs"), result["scopes"][0]["total_s"], strict=True))
    assert totals == {"app=a*": 1, "app=ab": 2, "app=a,b [1-2]": 3}
    assert by_label(result, "runs")["app=ab"][0]["zero_s"] == 1


def test_no_input_is_overwritten(pair):
    kept = Path(shutil.copytree(pair[1], "kept.flood")) / RUN_ID / "notes.html"
    kept.write_text("mine")
    assert "part of the input" in floodline("compare", pair[0], "kept.flood", "-o", kept).stderr
    assert kept.read_text() == "mine"


def test_the_page_overlays_the_runs_and_shows_text_as_text(pair, writer, visit):
    odd = record(writer, "<img src=x>.flood", [70] * 10, name=HOSTILE)
    text = succeed([FLOODLINE, "compare", *pair, odd, "-o", "page.html"])
    assert "\x1b" not in text and "\u202e" not in text
    page = visit(Path("page.html"))
    assert "from 70.0 MiB in <img src=x>.flood to 200 MiB in new.flood" in page.inner_text("h1")
    assert "old.flood" in page.inner_text(".entries")
    assert "+100 MiB" in page.locator("tr", has_text="train.py:14 in load").inner_text()
    assert page.locator("td", has_text="<b>&").count() == 1
    assert not {"\x1b", "\u202e"} & set(page.inner_text("body"))

    ranks = record_ranks(writer, "r.flood", 10, 9)  # more than there are colours
    succeed([FLOODLINE, "compare", ranks, "--group-by", "rank", "-o", "ranks.html"])
    legend = visit(Path("ranks.html")).inner_text(".entries")
    assert "rank=9" in legend and "5 others" in legend
