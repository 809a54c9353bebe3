"""Stormlog's files as inputs."""

import gzip
import json
import uuid
from pathlib import Path

import pytest
from stormlog_support import (
    GIB,
    SECOND,
    START,
    as_csv,
    as_lines,
    event,
    exported,
    on_gpu,
    phase,
    report,
    save,
    session,
    sink,
    summary,
)
from support import MIB, floodline

EVENTS = [
    on_gpu(0, GIB, "start", context='a "b", é', metadata={"x": [None, True, 1.5], "y": "it's"}),
    on_gpu(1, 3 * GIB, allocator_active_bytes=GIB, allocator_change_bytes=-5),
    on_gpu(2, 2 * GIB, "stop"),
]
AS_REALS = [each | {"device_total_bytes": float(16 * GIB)} for each in EVENTS]
RECASED = [{key.upper(): each[key] for key in sorted(each)} for each in EVENTS]
FORMS = {
    "array": EVENTS,
    "envelope": {"peak_memory": 3, "events": EVENTS},
    "lines": as_lines(EVENTS),
    "lines from Windows": as_lines(EVENTS).replace("\n", "\r\n\r\n").encode("utf-16"),
    "gzipped": gzip.compress(as_lines(EVENTS).encode()),
    "csv": as_csv(EVENTS),
    "csv from pandas": as_csv(AS_REALS, lineterminator="\n"),
    "csv from a spreadsheet": "\ufeffMy run\r\n"
    + as_csv(RECASED, delimiter=";").replace(str(16 * GIB), f"{16 * GIB},0"),
}


def notes(found):
    return "\n".join(found["notes"])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(form):
    assert exported(save("data", FORMS[form])) == EVENTS


def test_counters_become_the_memory_of_processes_and_gpus():
    found = report(save("a.json", [*EVENTS, event(1, 300 * MIB, pid=41)]))
    assert found["memory"]["peak_bytes"] == 300 * MIB
    assert {each["pid"]: each["peak_rss_bytes"] for each in found["processes"]} == {
        40: None,
        41: 300 * MIB,
    }
    [gpu] = found["gpus"]
    assert (gpu["host"], gpu["peak_used_bytes"], gpu["total_bytes"]) == ("node0", 3 * GIB, 16 * GIB)
    assert (found["job"]["status"], found["job"]["duration_s"]) == ("exited", 2)
    assert found["findings"] == []


def test_version_2_gets_the_session_id_that_stormlog_makes_up():
    old = {key: value for key, value in event(0).items() if key != "session_id"}
    path = Path(save("one.json", old | {"schema_version": 2})).resolve()
    made_up = f"legacy-{uuid.uuid5(uuid.NAMESPACE_URL, f'{path}::json')}"
    assert exported("one.json") == [event(0, session=made_up)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"schema_version": 9}, "schema_version is not 2, 3 or 4"),
        ({"timestamp_ns": None}, "timestamp_ns is missing"),
        ({"allocator_allocated_bytes": float("nan")}, "allocator_allocated_bytes is missing"),
        ({"allocator_reserved_bytes": -1}, "allocator_reserved_bytes is negative"),
        ({"pid": 1.5}, "pid is not a whole number"),
        ({"host": " "}, "host is blank"),
        ({"rank": 1}, "rank is not below world_size"),
        ({"device_total_bytes": 5}, "device_used_bytes is more than device_total_bytes"),
        ({"metadata": []}, "metadata is not an object"),
    ],
)
def test_a_bad_record_is_counted_and_costs_no_other(change, cause):
    found = report(save("a.jsonl", as_lines([event(0, GIB) | change, event(1), event(2)])))
    assert (found["lost_events"], found["memory"]["peak_bytes"]) == (1, 100 * MIB)
    assert f"a.jsonl, line 1: skipped: {cause}" in notes(found)


def test_the_snapshots_of_monitor():
    rows = [
        {"timestamp": 1.8e9 + i, "operation": "monitor", "allocated_memory": i * GIB}
        | {"reserved_memory": (i + 1) * GIB, "device_id": 1}
        for i in range(3)
    ]
    snapshots = [row | {"cpu_memory": 5 * GIB} for row in rows]
    whole = {"metadata": {"num_snapshots": 3}, "results": [], "snapshots": snapshots}
    for content, peak in ((as_csv(rows), None), (whole, 5 * GIB)):
        found = report(save("data", content))
        assert [(gpu["index"], gpu["peak_used_bytes"]) for gpu in found["gpus"]] == [(1, 3 * GIB)]
        assert (found["memory"]["peak_bytes"], found["lost_events"]) == (peak, 0)


def test_phases_are_scopes_and_name_the_leak():
    events = []
    for i in range(8):
        before, after = (300 + 60 * i) * MIB, (360 + 60 * i) * MIB
        events += [phase(i, before, "enter", "step", i), event(i + 0.1, before)]
        events += [phase(i + 0.25, before, "enter", "eval", -i - 1), event(i + 0.5, after)]
        events += [phase(i + 0.75, after, "exit", "eval", -i - 1)]
        events += [phase(i + 0.875, after, "exit", "step", i)]
    events += [phase(8, after, "enter", "save", 99), phase(8, after, "exit", "stray", 98)]
    found = report(save("a.json", events))
    assert {
        each["name"]: (each["count"], each["total_s"], each["self_s"], each["retained_bytes"])
        for each in found["scopes"]
        if each["count"]
    } == {"step": (8, 7, 3, 480 * MIB), "eval": (8, 4, 4, 480 * MIB)}
    assert [each["name"] for each in found["open_scopes"]] == ["save"]
    assert [(each["kind"], each["scope"]) for each in found["findings"]] == [("leak", "eval")]
    assert "1 phase event is malformed" in notes(found)


def test_a_leak_on_a_gpu_is_blamed_on_its_rank():
    events = [
        on_gpu(i, (4096 + rank * 256 * (i // 2)) * MIB, pid=40 + rank, rank=rank, world_size=2)
        | {"session_id": f"rank{rank}", "device_id": rank}
        for rank in range(2)
        for i in range(60)
    ]
    findings = report(save("a.json", events))["findings"]
    assert [(each["rank"], each["pid"]) for each in findings if each["kind"] == "leak"] == [(1, 41)]


def test_a_killed_sink_with_a_torn_line():
    sink(("running", session("a", 0, 4, stop=False)))
    with Path("sink/segment-000001.jsonl").open("a") as file:
        file.write(as_lines([event(5)])[:200])
    for path in ("sink", "sink/manifest.json", "sink/segment-000001.jsonl"):
        found = report(path)
        assert (found["job"]["status"], found["job"]["duration_s"]) == ("incomplete", 4)
        assert found["lost_events"] == 1
        assert "segment-000001.jsonl, line 4" in notes(found)


def test_passing_over_an_interrupted_session_is_said():
    sink(
        ("completed", session("old", 0, 1)),
        ("completed", session("good", 2, 3)),
        ("interrupted", session("killed", 4, 8, stop=False, size=GIB)),
    )
    found = report("sink")
    assert found["session"] == {
        "selected_session_id": "good",
        "discovered_session_ids": ["good", "old", "killed"],
    }
    assert "was interrupted after 4.0s; read it with --session-id killed" in notes(found)
    chosen = report("sink", "--session-id", "kil")
    assert (chosen["job"]["status"], chosen["memory"]["peak_bytes"]) == ("incomplete", GIB)
    assert "passed over" not in notes(chosen)
    refused = floodline("analyze", "sink", "--session-id", "nope")
    assert refused.returncode == 1
    assert "killed (interrupted)" in refused.stderr


def test_a_sink_that_has_lost_parts():
    events = session("a", 0, 4)
    sink(("completed", events), ("completed", session("gone", -9, -8)))
    save("sink/segment-000001.jsonl", as_lines(events[1:]))
    Path("sink/segment-000002.jsonl").unlink()
    said = notes(report("sink"))
    assert "the first 2.0s of the session are not in these files" in said
    assert "it has 2 events, and the sink's manifest says 3" in said
    assert "segment-000002.jsonl" in said
    save("sink/manifest.json", '{"schema_version": 2, "for')
    assert exported("sink") == events[1:]


def test_ranks_of_one_job_are_one_run_and_its_restart_is_another():
    def rank(name, number, begin, job="7"):
        identity = {"rank": number, "world_size": 2, "job_id": job, "pid": begin}
        return save(f"{name}.jsonl", as_lines(session(name, begin, begin + 5, **identity)))

    files = [rank("a0", 0, 1), rank("a1", 1, 2), rank("b0", 0, 20), rank("b1", 1, 21)]
    files.append(rank("other", 1, 3, job="8"))
    found = report(*files)
    assert sorted(each["pid"] for each in found["processes"]) == [20, 21]
    assert found["memory"]["peak_bytes"] == 200 * MIB
    assert found["session"]["discovered_session_ids"] == ["b1", "b0", "other", "a1", "a0"]
    assert {each["session_id"] for each in exported(*files, "--session-id", "a1")} == {"a0", "a1"}


def test_an_event_in_two_files_counts_once():
    events = session("a", 0, 4)
    assert exported(sink(("completed", events)), save("export.json", events)) == events


def test_an_oom_bundle():
    told = {"session": summary([event(0)], "running")}
    last = {"event_type": "error", "context": "OOM detected", "memory_allocated": 15 * GIB}
    ring = [
        {"timestamp": START / SECOND + i, "session_id": "a", "memory_allocated": GIB}
        | {"device_id": 0, "device_total": 16 * GIB, "backend": "cuda"}
        for i in (0.1, 1)
    ]
    save("dump/events.json", [ring[0], ring[1] | last])
    save("dump/manifest.json", told | {"bundle_name": "dump"})
    message = "CUDA out of memory. Tried to allocate 2.00 GiB"
    details = {"exception_message": message, "context": "train", "captured_event_count": 2}
    save("dump/metadata.json", told | details)
    found = report("dump")
    [oom] = found["findings"]
    assert (oom["kind"], oom["pid"], oom["host"], oom["scope"]) == ("gpu_oom", 40, "node0", "train")
    assert "2.0 GiB" in oom["summary"]
    assert report(save("again.json", exported("dump")))["findings"] == [oom]


@pytest.mark.parametrize("unit", [1, MIB], ids=["tensorflow", "jax"])
def test_the_timeline_of_monitor_for_other_frameworks(unit):
    times = [START // SECOND + i for i in range(3)]
    alert = {"timestamp": times[1], "memory_mb": 900.0, "message": "over the threshold"}
    monitor = {"peak_memory": 900.0, "memory_usage": [100 * unit, 900 * unit, 200 * unit]}
    monitor |= {"timestamps": times, "alerts": [alert] if unit == 1 else 1}
    events = exported(save("a.json", monitor))
    sizes = [each["device_used_bytes"] // MIB for each in events if each["event_type"] == "sample"]
    assert sizes == [100, 900, 200]
    warnings = [each["context"] for each in events if each["event_type"] == "warning"]
    assert warnings == (["over the threshold"] if unit == 1 else [])
    assert report(save("a.json", monitor | {"timestamps": times[:1]}))["lost_events"] == 2
    tracked = monitor | {"events": EVENTS}
    assert exported(save("a.json", tracked)) == EVENTS


def test_what_is_no_event_is_counted_in_a_file_of_one_line():
    events = [event(0), {"peak_memory": 1}, {}, event(1)]
    for content in (events, {"note": 1, "events": events}):
        assert report(save("a.json", json.dumps(content)))["lost_events"] == 2


def test_long_metadata_in_every_event_does_not_hide_the_format():
    found = report(save("a.jsonl", as_lines([event(0, metadata={"a": "x" * 70_000})])))
    assert found["memory"]["peak_bytes"] == 100 * MIB


def test_devices_beyond_the_limit_are_counted():
    found = report(save("a.json", [on_gpu(0, GIB, device_id=i) for i in range(258)]))
    assert len(found["gpus"]) == 256 and "over 256 devices: 2" in notes(found)


def test_a_rank_that_starts_again_beside_the_others_is_another_run():
    ranks = enumerate([0, 1, 2, 1])
    events = [each for i, rank in ranks for each in session(f"s{i}", i, 9, rank=rank, world_size=4)]
    found = report(save("a.json", events), "--session-id", "s0")
    assert len(found["processes"]) == 3 and len(found["inputs"][0]["other_runs"]) == 1


def test_a_diagnosis():
    told = {"session": summary(session("a", 0, 2), "completed"), "risk_detected": False}
    save("d/manifest.json", told | {"command_line": "gpumemprof diagnose"})
    times = [START / SECOND + i for i in range(2)]
    timeline = {"timestamps": times, "allocated": [0, GIB], "reserved": [0, 5 * GIB]}
    save("d/telemetry_timeline.json", timeline)
    sizes = {"allocated_bytes": GIB, "reserved_bytes": 2 * GIB, "total_bytes": 16 * GIB}
    save("d/diagnostic_summary.json", sizes | {"backend": "cuda", "risk_flags": {}})
    save(
        "d/environment.json", {"system": {"detected_backend": "cuda"}, "gpu": {"device_name": "X"}}
    )
    found = report("d")
    [gpu] = found["gpus"]
    assert (gpu["name"], gpu["peak_used_bytes"], gpu["total_bytes"]) == ("X", 5 * GIB, 16 * GIB)
    assert (found["job"]["command"], found["job"]["status"]) == ("gpumemprof diagnose", "exited")


def test_a_report_of_stormlogs_is_no_input():
    refused = floodline("analyze", "--json", save("a.json", {"gap_analysis": [], "summary": {}}))
    assert refused.returncode == 1
    assert "a.json" in refused.stderr


@pytest.mark.parametrize("kept", [0, MIB])
def test_a_leak_counts_from_the_first_step(kept):
    """After 30 s of imports at 5 MiB/s come 50 steps, and a slow exit."""
    events = [event(tick / 5, (100 + tick) * MIB) for tick in range(150)]
    for step in range(50):
        time, size = 30 + step / 10, 250 * MIB + step * kept
        events.append(event(time, size))
        for number, (name, length) in enumerate([("data", 0.02), ("optimizer", 0.01)]):
            begin = time + 0.01 + number * 0.03
            events.append(phase(begin, size, "enter", name, 2 * step + number))
            events.append(phase(begin + length, size, "exit", name, 2 * step + number))
    events += [event(35 + tick / 5, 250 * MIB) for tick in range(1, 16)]
    save("events.json", events)
    leaks = [each for each in report("events.json")["findings"] if each["kind"] == "leak"]
    assert len(leaks) == bool(kept)
    for leak in leaks:
        assert leak["bytes"] == pytest.approx(49 * kept, rel=0.1)
        assert leak["evidence"]["bytes_per_step"] == pytest.approx(kept, rel=0.1)
        assert "per step" in leak["summary"]


def test_an_alert_at_every_sample_is_listed_twice():
    alerts = [event(at, kind="warning", context=f"Usage at {80 + at}.5%") for at in range(1, 12)]
    save("events.json", [event(0), *alerts, event(12, kind="warning", context="Other")])
    text = floodline("analyze", "events.json").stdout
    assert [line.split()[-1] for line in text.splitlines() if "Usage at" in line] == [
        "81.5%",
        "91.5%",
    ]
    assert "Other" in text and len(report("events.json")["alerts"]) == 12
