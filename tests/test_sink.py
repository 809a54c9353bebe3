"""The telemetry sink, read by Stormlog itself and by floodline."""

import itertools
import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from device_support import build_with_core
from stormlog.telemetry import load_telemetry_sessions
from stormlog.telemetry_sink import AppendOnlyTelemetrySink, TelemetrySinkConfig
from stormlog_support import GIB, event, report, save, sink
from support import (
    FLOODLINE,
    MIB,
    ROOT,
    alive,
    descendants,
    floodline,
    python,
    run,
    succeed,
    wait_until,
)

SINK = Path("sink")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_with_core(ROOT / "tests/jobs/sink_writer.c", tmp_path_factory.mktemp("sink"))


class Writer(subprocess.Popen):
    def append(self, count):
        """With 0, the flush period is over."""
        print(count, file=self.stdin, flush=True)
        return self.stdout.readline().strip()

    def finish(self):
        _, said = self.communicate(timeout=60)
        assert (self.returncode, said) == (0, "")

    def die(self):
        self.kill()
        self.wait()


@pytest.fixture
def start(program):
    with ExitStack() as stack:

        def begin(session, events=0, rank=0, ranks=1, rollover=GIB, files=1000, total=GIB):
            argv = map(str, [program, SINK, session, rank, ranks, rollover, files, total])
            writer = stack.enter_context(Writer(list(argv), text=True, **PIPES))
            assert not events or writer.append(events) == "ok"
            return writer

        yield begin


def manifest():
    path = SINK / "manifest.json"
    return json.loads(path.read_text()) if path.exists() else {"sessions": [], "segments": []}


def statuses():
    return {each["session_id"]: each["status"] for each in manifest()["sessions"]}


def loaded():
    return {each.summary.session_id: each.events for each in load_telemetry_sessions(SINK)}


def numbers():
    return {name: [e.device_used_bytes for e in events] for name, events in loaded().items()}


def true_segments():
    """Those of the manifest, which must be all that the folder has, and as it says."""
    segments = manifest()["segments"]
    assert sorted(os.listdir(SINK)) == ["manifest.json", *(s["filename"] for s in segments)]
    for segment in segments:
        text = (SINK / segment["filename"]).read_bytes()
        assert (len(text), text.count(b"\n")) == (segment["size_bytes"], segment["event_count"])
        assert segment["closed"] and text[-1:] in b"\n"
    return segments


def test_fifty_events_or_the_period_flush_and_ten_thousand_roll_over(start):
    writer = start("a", 49)
    assert (statuses(), list(SINK.glob("segment-*"))) == ({"a": "running"}, [])
    writer.append(8)
    assert len(loaded()["a"]) == 50
    writer.append(0)
    assert len(loaded()["a"]) == manifest()["segments"][0]["event_count"] == 57
    writer.append(10_000)
    writer.finish()
    assert [each["event_count"] for each in true_segments()] == [10_000, 57]
    assert statuses() == {"a": "completed"}


def test_the_next_writer_mends_what_a_dead_one_left_and_spares_the_living(start):
    living, dead = start("living", 50), start("dead", 100)
    dead.die()
    for name in ("segment-000001.jsonl", "segment-000002.jsonl"):
        with (SINK / name).open("a") as segment:
            segment.write('{"schema_version": 3, "sess')
    assert len(loaded()["dead"]) == 100
    start("next", 1).finish()
    assert statuses() == {"living": "running", "dead": "interrupted", "next": "completed"}
    assert (SINK / "segment-000001.jsonl").read_text().endswith("sess")
    living.die()
    start("last", 1).finish()
    assert [each["event_count"] for each in true_segments()] == [50, 100, 1, 1]
    assert manifest()["sessions"][1]["ended_at_ns"] == loaded()["dead"][-1].timestamp_ns


def test_a_writer_on_another_host_is_dead_only_after_a_silence(start):
    start("far", 50).die()
    path = SINK / ".writer-far"
    state = json.loads(path.read_text())
    state["writer"]["boot_id"] = "another host's"
    path.write_text(json.dumps(state))
    start("a", 1, files=1).finish()
    assert (statuses()["far"], len(loaded()["far"])) == ("running", 50)
    os.utime(path, (time.time() - 600,) * 2)
    start("b", 1, files=1).finish()
    assert statuses()["far"] == "interrupted"
    assert [each["session_id"] for each in true_segments()] == ["b"]


def test_the_folder_is_shared_with_stormlogs_own_writers(start):
    now, here = time.time_ns(), socket.gethostname()
    sink(
        ("running", [event(0, session="silent", timestamp_ns=now - 10**12)]),
        ("running", [event(0, session="far", timestamp_ns=now)]),
        ("running", [event(0, session="near", timestamp_ns=now, host=here, pid=os.getpid())]),
        ("running", [event(0, session="pid reused", timestamp_ns=1, host=here, pid=os.getpid())]),
    )
    start("ours", 1).finish()
    assert {name for name, status in statuses().items() if status == "running"} == {"far", "near"}
    theirs = AppendOnlyTelemetrySink(TelemetrySinkConfig(SINK, write_rollups=False))
    theirs.append(event(0, session="theirs"))
    theirs.close()
    start("again", 1).finish()
    assert len(true_segments()) == len(loaded()) == len(statuses()) == 7


@pytest.mark.parametrize("broken", ['{"segments": [', '{"segments": [{"filename": "../mine"}]}'])
def test_a_broken_manifest_is_made_anew(start, broken):
    start("a", 3).finish()
    save("mine", "no newline")
    save("sink/manifest.json", broken)
    start("b", 1).finish()
    assert [each["event_count"] for each in true_segments()] == [3, 1]
    assert Path("mine").read_text() == "no newline"


@pytest.mark.parametrize("text", ['{"a": 1}\n{"a": 2}\n', "[1]", '{"segments": []}', "a: 1"])
def test_a_data_sets_files_are_left_alone(program, start, text):
    theirs = [Path(save(f"sink/segment-00000{n}.jsonl", '{"text": "a"}')) for n in (1, 2)]
    save("sink/manifest.json", text)
    assert run([program, SINK, "a", 0, 1, GIB, 1, GIB], input="1\n").returncode == 1
    assert (SINK / "manifest.json").read_text() == text
    (SINK / "manifest.json").unlink()
    start("a", 1, files=1).finish()
    assert [path.read_text() for path in theirs] == ['{"text": "a"}'] * 2


@pytest.mark.parametrize("files", [1000, 2])
def test_writers_that_race_lose_nothing(start, files):
    names = [f"rank{rank}" for rank in range(6)]
    writers = [start(name, 1, r, 6, rollover=1, files=files) for r, name in enumerate(names)]
    for writer in writers:
        print(299, file=writer.stdin, flush=True)
    for writer in writers:
        assert writer.stdout.readline() == "ok\n"
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 6
    assert statuses() == dict.fromkeys(names, "completed")
    assert len(true_segments()) == (6 if files == 2 else 36)
    assert numbers() == {name: list(range(251 if files == 2 else 1, 301)) for name in names}
    if files > 2:
        assert sorted(each["rank"] for each in report(SINK)["processes"]) == list(range(6))


def test_retention_spares_anothers_open_segment(start):
    slow = start("slow", 50)
    start("fast", 250, rollover=1, files=2).finish()
    slow.append(50)
    slow.finish()
    assert numbers() == {"slow": list(range(1, 101)), "fast": list(range(201, 251))}


def test_a_full_disk_leaves_an_incomplete_session_that_loads(program):
    if run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        pytest.skip("no mount namespace can be made")
    script = 'mkdir small && mount -t tmpfs -o size=256k none small && "$@" && cp -r small sink'
    writer = [program, "small", "a", 0, 1, GIB, 8, GIB]
    argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *writer]
    result = run(argv, input="50\n5000\n50\n")
    assert (result.returncode, result.stdout.split()) == (0, ["ok", "failed", "failed"])
    assert result.stderr.count("No space left on device") == 1
    assert statuses() == {"a": "incomplete"}
    assert len(loaded()["a"]) == true_segments()[0]["event_count"] >= 50


def track(*words):
    return [FLOODLINE, "track", "--telemetry-sink-dir", SINK, *words]


@pytest.mark.flags("track --telemetry-flush-seconds")
def test_events_wait_for_a_long_flush_period():
    words = ["--interval=0.5", "--telemetry-flush-seconds=3600", "--output=-", "--", "cat"]
    with subprocess.Popen(track(*words), text=True, **PIPES) as tracker:
        samples = (line for line in tracker.stdout if ",sample," in line)
        assert len(list(itertools.islice(samples, 7))) == 7  # which take over the usual 2 s
        assert sum(each["event_count"] for each in manifest()["segments"]) % 50 == 0
        tracker.communicate(timeout=60)
    assert true_segments()[0]["event_count"] > 7


@pytest.mark.flags("track --telemetry-sink-dir")
def test_a_killed_track_leaves_its_events_and_the_next_relabels_it():
    options = ["--interval", "3600", "--telemetry-flush-seconds", "1e-1"]
    with subprocess.Popen(track(*options, "--", "cat"), **PIPES) as tracker:
        wait_until(lambda: any(each["event_count"] for each in manifest()["segments"]))
        family = descendants(tracker.pid)
        tracker.kill()
    wait_until(lambda: not any(map(alive, family)))
    [(first, events)] = loaded().items()
    assert (events[0].event_type, statuses()) == ("start", {first: "running"})
    succeed(track("--", "true"))
    assert list(statuses().values()) == ["interrupted", "completed"]
    assert len(true_segments()) == 2
    assert "passed over a session that was interrupted" in floodline("analyze", SINK).stdout


MANY_PHASES = """
import floodline
for _ in range(450):
    with floodline.scope("x" * 1000):
        pass
"""


@pytest.mark.flags(
    "track --telemetry-rollover-mb",
    "track --telemetry-retention-files",
    "track --telemetry-retention-total-mb",
)
def test_rollover_and_retention():
    succeed(track("--telemetry-rollover-mb", "1", "--", *python(MANY_PHASES)))
    sizes = [each["size_bytes"] for each in true_segments()]
    assert len(sizes) >= 3 and all(MIB <= size < 1.5 * MIB for size in sizes[:-1])
    succeed(track("--telemetry-retention-files", len(sizes), "--", "true"))
    assert [each["size_bytes"] for each in true_segments()][:-1] == sizes[1:]
    limits = ["--telemetry-rollover-mb=1", "--telemetry-retention-total-mb=1"]
    succeed(track(*limits, "--", "true"))
    assert sum(each["size_bytes"] for each in true_segments()) <= MIB


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--telemetry-flush-seconds", "0"], "--telemetry-flush-seconds must be above 0"),
        (["--telemetry-retention-files", "-1"], "--telemetry-retention-files must be above 0"),
        (["--telemetry-rollover-mb", "513"], "(512) must be at least --telemetry-rollover-mb"),
        (["--telemetry-sink-dir", "theirs/manifest.json/x"], "Not a directory"),
        (["--telemetry-sink-dir", "theirs"], "is not a telemetry sink's"),
    ],
)
def test_bad_settings_are_refused_before_the_job_starts(words, cause):
    save("theirs/manifest.json", {"name": "a web app"})
    result = run(track(*words, "--", "touch", "ran"))
    assert (result.returncode, Path("ran").exists()) == (1, False)
    assert cause in result.stderr
