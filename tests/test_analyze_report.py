"""`floodline analyze` in the place of `gpumemprof analyze`: its lines, report and picture."""

import json
import os
import re
import struct
import sys
from pathlib import Path

import pytest
from stormlog_support import GIB, SECOND, START, event, on_gpu, phase, report, save, session, sink
from support import MIB, floodline

JUDGED = ["critical_issues", "high_impact_insights", "all_patterns", "all_insights"]
KEYS = {"summary", *JUDGED, "recommendations", "optimization_score", "session"}
KEYS |= {"gap_analysis", "collective_attribution"}
PICTURE = "cross_rank_timeline.png"


def analyze(*words, **options):
    result = floodline("analyze", *words, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def lines(*words, **options):
    """Those of gpumemprof, which follow the verdict."""
    text = analyze(*words, **options)
    return text[text.index("Analyzing profiling results from: ") :].splitlines()


def written(*words):
    analyze(*words, "--output", "report.json")
    return json.loads(Path("report.json").read_text())


def ranks(*more):
    """Of four ranks, 3 is missing, and 1 gains 1 GiB at 0.5 s, 0.4 s before the others."""
    events = [
        on_gpu(tick / 10, (2 + (tick >= (5 if rank == 1 else 9))) * GIB, **identity(rank))
        for tick in range(20)
        for rank in range(3)
    ]
    return save("ranks.json", [*events, *more])


def identity(rank):
    return {"rank": rank, "local_rank": rank, "pid": 40 + rank, "world_size": 4}


def entered(name, thread):
    scope = {"action": "enter", "name": name, "scope_id": f"a:{thread}", "thread_id": thread}
    metadata = {"phase_scope": scope}
    return on_gpu(0.25 + thread / 100, 2 * GIB, "phase_enter", metadata=metadata, **identity(1))


def test_the_lines_follow_the_verdict_without_any_flag():
    assert analyze(ranks()).startswith("floodline: Stormlog recorded")
    spike = START + SECOND // 2
    assert lines("ranks.json") == [
        "Analyzing profiling results from: ranks.json",
        "",
        "Basic Analysis:",
        "Input file: ranks.json",
        f"File size: {os.path.getsize('ranks.json')} bytes",
        "Gap findings: 0",
        "",
        "Distributed Analysis:",
        "Participating ranks: 0, 1, 2",
        "Missing ranks: 3",
        f"Cluster onset (aligned ns): {spike + 400_000_000}",
        "Top first-cause suspect: rank 1 (low)",
        f"Evidence: timestamp_ns={spike}, aligned_timestamp_ns={spike}, lead_ns=400000000, "
        "delta=1.00 GB",
        "Notes: Nothing is known of 1 of the 4 ranks.",
        f"Telemetry session selected: a (incomplete, started_at_ns={START}).",
    ]


@pytest.mark.parametrize(
    ("names", "told"),
    [
        (["load"], "load"),
        (["load", "save"], "(likely) save"),
        (["load", "load"], "(ambiguous) load"),
        (["a\x1b[2J\nMissing ranks: 9"], r"a\x1b[2J\nMissing ranks: 9"),
    ],
)
def test_the_suspects_phase_is_named(names, told):
    path = ranks(*(entered(name, thread) for thread, name in enumerate(names, 1)))
    assert f"Suspect phase: {told}" in lines(path)


def test_a_gap_is_counted_with_its_phase():
    used = [(9 if tick == 20 else 2) * GIB for tick in range(40)]
    events = [on_gpu(tick / 10, GIB, device_used_bytes=size) for tick, size in enumerate(used)]
    scope = phase(0, 0, "enter", "step", 1)["metadata"]
    path = save("gap.json", [*events, on_gpu(1.05, GIB, "phase_enter", metadata=scope)])
    assert lines(path)[5:7] == ["Gap findings: 1", "Top gap phase: step"]


@pytest.mark.flags("analyze --output")
def test_the_report_has_stormlogs_keys_and_leaves_the_verdict_alone():
    verdict = report(ranks())
    assert lines("ranks.json", "--out=new/folder/r")[-1] == "Analysis report saved to: new/folder/r"
    found = json.loads(Path("new/folder/r").read_text())
    assert set(found) == KEYS | {"cross_rank_analysis", "gaps_left_out"}
    for key in ("cross_rank_analysis", "gap_analysis", "collective_attribution", "session"):
        assert found[key] == verdict[key]
    assert report("ranks.json", "--output", "also.json") == verdict
    assert json.loads(Path("also.json").read_text()) == found
    assert json.loads(analyze("ranks.json", "-o", "-")) == found


@pytest.mark.flags("analyze --format")
def test_txt_is_the_summary_on_the_console():
    shown = lines(ranks(), "--format", "txt", "--output", "r.json")
    assert Path("r.json").read_text().splitlines() == shown[:-2]
    assert "summary" in written("ranks.json", "--f", "json")


def test_the_score_passes_or_fails_by_the_findings():
    healthy = written(save("level.json", [event(tick) for tick in range(60)]))
    assert [healthy[key] for key in [*JUDGED, "recommendations"]] == [[]] * 5
    assert list(healthy["summary"].values()) == [0, 0, 0, 0, None]
    growing = [on_gpu(tick, GIB + tick * 200 * MIB) for tick in range(60)]
    leaking = written(save("leak.json", growing))
    for found, wanted in [(healthy, [100, "A", 0]), (leaking, [0, "F", 1])]:
        score = found["optimization_score"]
        assert [score[key] for key in ("score", "grade", "issues_found")] == wanted
    [finding], [pattern] = report("leak.json")["findings"], leaking["all_patterns"]
    assert (pattern["pattern_type"], pattern["description"]) == ("leak", finding["summary"])
    assert leaking["recommendations"][0]["suggestions"] == [finding["advice"]]
    assert leaking["critical_issues"] == []

    refusal = on_gpu(60, 15 * GIB, "error", context="CUDA out of memory. Tried to allocate 2 GiB")
    [fatal] = written(save("oom.json", [*growing, refusal]))["critical_issues"]
    assert (fatal["pattern_type"], fatal["severity"]) == ("gpu_oom", "critical")


def test_the_summary_counts_nested_scopes_once():
    steps = [(1, 100, "enter", "step", 1), (2, 100, "enter", "eval", 2)]
    steps += [(3, 160, "exit", "eval", 2), (4, 160, "exit", "step", 1)]
    phases = [phase(time, size * MIB, *rest) for time, size, *rest in steps]
    summary = written(save("phases.json", [event(0), *phases, event(5, 160 * MIB)]))["summary"]
    assert list(summary.values()) == [
        2,
        2,
        60 * MIB,
        3,
        pytest.approx(START / SECOND + 4, abs=1e-3),
    ]


@pytest.mark.flags("analyze --session-id")
def test_a_session_is_chosen():
    sink(("completed", session("old", 0, 5)), ("interrupted", session("new", 10, 15, stop=False)))
    size = sum(path.stat().st_size for path in Path("sink").iterdir())
    assert lines("sink")[4:] == [
        f"File size: {size} bytes",
        "Gap findings: 0",
        f"Telemetry session selected: old (completed, started_at_ns={START}).",
    ]
    assert lines("sink", "--s", "new")[-1] == (
        f"Telemetry session selected: new (interrupted, started_at_ns={START + 10 * SECOND})."
    )
    assert written("sink", "--session-id", "new")["session"] == {
        "selected_session_id": "new",
        "discovered_session_ids": ["old", "new"],
    }


def test_a_recording_gets_them_when_a_flag_asks():
    for _ in range(2):
        assert floodline("run", "-q", "-o", "job.flood", "--", "sh", "-c", "exit 3").returncode == 3
    verdict = analyze("job.flood")
    assert "Basic Analysis" not in verdict
    assert analyze("job.flood", "--format", "txt").startswith(verdict + "\nAnalyzing profiling")
    found = written()
    assert set(found) >= KEYS
    [older] = set(found["session"]["discovered_session_ids"]) - {report()["job"]["run"]}
    told = lines("job.flood", "--session-id", older)[-1]
    assert re.fullmatch(rf"Telemetry session selected: {older} \(completed, \w+=\d{{19}}\)\.", told)


@pytest.mark.flags("analyze --visualization", "analyze --plot-dir")
def test_the_picture_of_ranks_is_drawn():
    pytest.importorskip("matplotlib")
    env = os.environ | {"VIRTUAL_ENV": sys.prefix}
    result = floodline("analyze", ranks(), "--visualization", "--plot-dir", "a/b/", env=env)
    assert result.returncode == 0
    assert result.stdout.endswith(f"\nVisualization saved to: a/b/{PICTURE}\n")
    assert struct.unpack(">4s12xI", Path("a/b", PICTURE).read_bytes()[:20]) == (b"\x89PNG", 1800)


def test_a_picture_that_cannot_be_made_is_skipped():
    Path("env/bin").mkdir(parents=True)
    Path("env/bin/python").symlink_to("/bin/false")
    broken = {"VIRTUAL_ENV": os.path.abspath("env"), "PATH": os.path.abspath("env/bin")}
    assert lines(save("one.json", session("a", 0, 1)), "--visualization")[-1] == (
        "Visualization skipped: cross-rank plots require multi-rank telemetry input."
    )
    assert not Path("plots").exists()
    assert lines(ranks(), "--visualization", env=broken)[-1].startswith("Visualization skipped: ")
    assert os.listdir("plots") == []
    assert "Not a directory" in lines("ranks.json", "--v", "--plot-dir", "one.json/in")[-1]


@pytest.mark.parametrize(
    ("content", "keys"),
    [({"loss": 1, "acc": {"x": 2}}, ["acc", "loss"]), ([{"a": 1}], []), (3, [])],
)
def test_other_json_is_described(content, keys):
    note = "JSON payload does not contain telemetry events"
    found = written(save("other.json", content))
    assert list(found) == ["summary", "top_level_keys", "notes"]
    assert (found["top_level_keys"], found["notes"]) == (keys, [note])
    assert lines("other.json")[-1] == f"Notes: {note}"


@pytest.mark.parametrize("content", [[], {"events": []}])
def test_no_events_get_no_grade(content):
    found = written(save("none.json", content))
    assert (found["optimization_score"]["grade"], found["gap_analysis"]) == (None, [])


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["gone.json"], 1, "No such file"),
        (["cut.json"], 1, "cut.json"),
        (["bad.json"], 1, "timestamp_ns"),
        (["other.jsonl"], 1, "other.jsonl"),
        (["good.json", "--session-id", "nope"], 1, "no session 'nope'"),
        (["good.json", "--output", "good.json"], 1, "part of the input"),
        (["other.json", "--output", "other.json"], 1, "part of the input"),
        (["good.json", "--output", "."], 1, "Is a directory"),
        (["good.json", "--output", "good.json/in/r"], 1, "Not a directory"),
        (["good.json", "--format", "csv"], 2, "txt"),
        (["good.json", "--json", "--output", "-"], 2, "standard output"),
    ],
)
def test_failures_have_their_status_and_write_nothing(words, status, cause):
    files = {"good.json": session("a", 0, 1), "bad.json": [event(0, timestamp_ns="noon")]}
    files |= {"cut.json": '{"a": ', "other.json": {"a": 1}, "other.jsonl": '{"a": 1}\n'}
    before = {save(name, content): Path(name).read_text() for name, content in files.items()}
    result = floodline("analyze", "--output", "report.json", *words)
    assert (result.returncode, cause in result.stderr) == (status, True), result.stderr
    assert "saved" not in result.stdout
    assert {path.name: path.read_text() for path in Path().iterdir()} == before
