"""The OOM flight recorder of `track`, and `diagnose`. Stormlog itself loads what they write."""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import FLOODLINE, MIB, ROOT, analyze, floodline, needs_root, python, run, wait_until
from test_wandb import records, values

SECRET = "correct-horse-battery"
FILES = {"manifest.json", "environment.json"}
HOG = python("held = [bytearray(b'x') * (1 << 20) for _ in range(400)]")


@pytest.fixture(autouse=True)
def _recordings_of_failed_jobs(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("kept")))


def on_gpu(code):
    """The stand-in's GPU has 1000 bytes."""
    prelude = """
import floodline, os, time, torch
def catch(size):
    try:
        torch.hold(size)
    except MemoryError:
        pass
"""
    path = f"import sys; sys.path.insert(0, {str(ROOT / 'tests/jobs/small_torch')!r})"
    return [sys.executable, "-c", path + prelude + code]


def read(bundle, name):
    return json.loads((Path(bundle) / f"{name}.json").read_text())


def dumps(folder="oom_dumps"):
    found = Path(folder).glob("oom_dump_2*[0-9]")
    return sorted(found, key=lambda path: int(path.name.rpartition("_")[2]))


def track(*words, **options):
    return floodline("track", "--oom-flight-recorder", *words, **options)


def check_whole(bundle, *more):
    names = {file.name for file in Path(bundle).iterdir()}
    assert names == set(read(bundle, "manifest")["files"]) >= FILES | set(more)
    assert not [name for name in names if SECRET.encode() in (Path(bundle) / name).read_bytes()]
    assert not list(Path(bundle).parent.glob(".floodline*"))
    verdict = analyze(bundle)
    assert not verdict["lost_events"]
    return verdict


def stormlog_events(bundle):
    from stormlog.tui.distributed_diagnostics import load_distributed_artifacts

    loaded = load_distributed_artifacts([Path(bundle)])
    assert {event.session_id for event in loaded.events} == {read(bundle, "manifest")["session_id"]}
    return loaded.events


@pytest.mark.flags("track --oom-flight-recorder", "track --oom-dump-dir")
def test_a_memory_error_makes_a_bundle_without_secrets():
    import stormlog.query

    job = python("import os; print(1234567); raise MemoryError('for ' + os.environ['MY_TOKEN'])")
    words = ["--oom-dump-dir", "a/b", "--job-id", "j", "--", *job, "--password", SECRET]
    env = os.environ | {"MY_TOKEN": SECRET}
    assert floodline("track", *words, env=env).returncode == 1 and not Path("a").exists()
    result = track(*words, env=env)
    [bundle] = dumps("a/b")
    assert result.returncode == 1 and str(bundle) in result.stderr
    assert re.fullmatch(r"oom_dump_\d{8}T\d{6}Z_\d+_cpu_1", bundle.name)
    check_whole(bundle, "events.json", "metadata.json", "verdict.txt")
    metadata = read(bundle, "metadata")
    assert (metadata["exception_type"], metadata["exception_message"]) == ("MemoryError", "for ***")
    assert read(bundle, "metadata")["verdict"]["findings"][0]["kind"] == "crash"
    assert len(stormlog_events(bundle)) == metadata["captured_event_count"] > 1
    [row] = stormlog.query.open(["a"]).list_oom_bundles()
    assert (row.reason, row.exception_type) == ("message_pattern:memoryerror", "MemoryError")
    assert metadata["session"]["job_id"] == "j"


def test_a_memory_error_that_is_caught_is_saved_while_the_job_runs():
    job = python("""
        import glob, time
        try:
            bytearray(1 << 60)
        except MemoryError:
            while not glob.glob("oom_dumps/oom*"):
                time.sleep(0.02)
        """)
    assert track("--", *job).returncode == 0
    [bundle] = dumps()
    assert read(bundle, "manifest")["reason"] == "message_pattern:failed to allocate"
    assert read(bundle, "metadata")["exception_message"].startswith("Failed to allocate 1")
    # One that ends the job counts once.
    assert floodline("diagnose", "--output=b", "--", *python("bytearray(1 << 60)")).returncode == 2
    assert read("b", "diagnostic_summary")["num_ooms"] == 1


def test_a_traceback_alone_is_saved_while_a_script_goes_on():
    wait = "until ls oom_dumps/oom* >/dev/null 2>&1; do sleep 0.05; done"
    script = f'env -i "$0" -c "raise MemoryError"; {wait}'
    assert track("--", "sh", "-c", script, sys.executable).returncode == 0


def test_bad_alloc_makes_a_bundle():
    job = python("""
        import ctypes, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.CDLL("libstdc++.so.6")._Znwm(ctypes.c_size_t(1 << 60))
        """)
    assert track("--", *job).returncode == -signal.SIGABRT
    [bundle] = dumps()
    assert read(bundle, "manifest")["reason"] == "message_pattern:std::bad_alloc"


def test_a_kernel_kill_makes_a_bundle_and_is_a_risk(cgroup):
    group = cgroup(96 * MIB)
    run(group.wrap([FLOODLINE, "track", "--oom-flight-recorder", "--", *HOG]))
    [bundle] = dumps()
    assert read(bundle, "manifest")["reason"] == "kernel_oom_kill"
    verdict = check_whole(bundle)
    assert verdict["job"]["status"] == "oom_killed" and verdict["findings"][0]["kind"] == "oom_kill"
    assert verdict["memory"]["limit_bytes"] == 96 * MIB
    assert read(bundle, "metadata")["verdict"]["status"] == "oom_killed"
    assert stormlog_events(bundle)[-1].event_type == "error"

    assert run(group.wrap([FLOODLINE, "diagnose", "--output", "b", "--", *HOG])).returncode == 2
    summary = read("b", "diagnostic_summary")
    assert (summary["num_ooms"], summary["total_bytes"]) == (1, 96 * MIB)
    assert summary["risk_flags"]["oom_occurred"] and summary["suggestions"]


@pytest.mark.parametrize("ending", ["kill -9 $$", "exit 0"])
def test_other_endings_make_none(ending):
    track("--", "sh", "-c", f"echo 'MemoryError: CUDA out of memory is what we avoid'; {ending}")
    assert not Path("oom_dumps").exists()


@pytest.mark.flags("track --oom-buffer-size")
def test_a_caught_gpu_oom_is_saved_while_the_job_runs():
    job = on_gpu("""
torch.hold(600)
torch.await_readings(4)
with floodline.scope("step"):
    catch(5000)
torch.hold(100)
while not os.path.exists("oom_dumps") or all(n[0] == "." for n in os.listdir("oom_dumps")):
    time.sleep(0.02)
""")
    result = track("--oom-buffer-size", 3, "--interval", 0.02, "--", *job)
    [bundle] = dumps()
    assert result.returncode == 0 and bundle.name.endswith("_cuda_1")
    metadata, events = read(bundle, "metadata"), read(bundle, "events")
    assert (metadata["reason"], metadata["context"]) == ("torch.cuda.OutOfMemoryError", "step")
    assert len(events) == 3 and events[-1]["event_type"] == "error"
    assert events[-1]["memory_allocated"] == 600
    assert [finding["kind"] for finding in check_whole(bundle)["findings"]] == ["gpu_oom"]
    assert read(bundle, "metadata")["verdict"]["status"] == "exited"


def test_around_a_launcher_the_bundle_is_that_of_the_rank():
    job = on_gpu("""
torch.hold(100 + int(os.environ["RANK"]))
torch.await_readings(3)
if os.environ["RANK"] == "1":
    open("pid", "w").write(str(os.getpid()))
    torch.hold(5000)
""")
    track("--", "sh", "-c", 'for r in 0 1; do RANK=$r WORLD_SIZE=2 "$@" & done; wait', "sh", *job)
    [bundle] = dumps()
    assert {event.rank for event in stormlog_events(bundle)} == {1}
    [finding] = check_whole(bundle)["findings"]
    assert (finding["rank"], finding["pid"]) == (1, int(Path("pid").read_text()))


@pytest.mark.flags("track --oom-max-dumps")
def test_ranks_share_a_folder_and_remove_only_bundles():
    old = "oom_dumps/oom_dump_19990101T000000Z_1_cpu_"
    kept = [f"{old}1/notes.txt", f"{old}2_mine/events.json", f"{old}3", "elsewhere/events.json"]
    for file in map(Path, [*kept, f"{old}4/events.json"]):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        os.utime(file.parent, (1, 1))
    Path(f"{old}5").symlink_to("../elsewhere")
    job = on_gpu("for size in range(5): catch(2000 + size)")
    words = [FLOODLINE, "track", "--oom-flight-recorder", "--oom-max-dumps", "3", "--", *job]
    ranks = [subprocess.Popen(words, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [rank.wait(60) for rank in ranks] == [0, 0, 0]
    assert len(dumps()) == 3 and dumps()[-1].name.endswith("_5")
    assert all(map(os.path.exists, [*kept, f"{old}5"])) and not Path(f"{old}4").exists()
    for bundle in dumps():
        check_whole(bundle)


@pytest.mark.flags("track --oom-max-total-mb")
def test_bundles_fit_their_room():
    job = on_gpu("""
for _ in range(1500):
    with floodline.scope("a long name " * 8):
        pass
catch(2000)
catch(3000)
""")
    track("--oom-max-total-mb", 1, "--oom-max-dumps", -1, "--", *job)
    [bundle] = dumps()
    assert bundle.name.endswith("_2")
    assert MIB / 2 < sum(file.stat().st_size for file in bundle.iterdir()) <= MIB


@pytest.mark.parametrize(
    "words", ["track --oom-flight-recorder --oom-dump-dir", "diagnose --output"]
)
def test_a_bad_place_is_refused_before_the_job_starts(words):
    Path("file").touch()
    result = floodline(*words.split(), "file/in", "--", "touch", "ran")
    assert result.returncode == 1 and "Not a directory" in result.stderr
    assert not Path("ran").exists()


@needs_root
@pytest.mark.parametrize(
    "words", ["track --oom-flight-recorder --oom-dump-dir", "diagnose --output"]
)
def test_a_full_disk_leaves_no_part_of_a_bundle(words):
    if run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("namespaces cannot be made here")
    Path("full").mkdir()
    script = 'mount -t tmpfs -o size=4k none full && "$@"; echo $? $(ls -A full) > outcome'
    argv = [FLOODLINE, *words.split(), "full", "--", *python("raise MemoryError")]
    result = run(["unshare", "--mount", "sh", "-c", script, "sh", *argv])
    assert Path("outcome").read_text() == "1\n"
    assert "No space left" in result.stderr and "recording is kept" in result.stderr


@pytest.mark.flags("diagnose --output", "diagnose --duration", "diagnose --interval")
def test_diagnose_measures_a_process_without_a_gpu():
    job = python("held = b'x' * (64 << 20); print(flush=True); input()")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*job, "--token", SECRET], **pipes) as process:
        process.stdout.readline()
        words = ["--output=new/b", "--dur", "0.6", "--interval", "2e-1", "--pid", process.pid]
        result = floodline("diagnose", *words)
    lines = [f"Artifact: {Path('new/b').resolve()}", "Status: OK (exit_code=0)"]
    assert result.stdout.splitlines()[-3:] == [*lines, "Findings: no memory risk detected"]
    summary, timeline = read("new/b", "diagnostic_summary"), read("new/b", "telemetry_timeline")
    assert (result.returncode, summary["backend"]) == (0, "cpu")
    assert 64 * MIB < summary["allocated_bytes"] == max(timeline["allocated"]) < 100 * MIB
    assert summary["utilization_ratio"] == summary["allocated_bytes"] / summary["total_bytes"]
    times = timeline["timestamps"]
    steps = [round(later - time, 3) for time, later in itertools.pairwise(times)]
    assert set(steps[:-1]) <= {0.2} and max(steps, default=0) <= 0.2 and len(steps) < 24
    assert len(stormlog_events("new/b")) == len(times)
    assert check_whole("new/b")["memory"]["peak_bytes"] == summary["allocated_bytes"]


def test_diagnose_of_the_host_never_replaces_a_bundle():
    import stormlog.query

    words = [FLOODLINE, "diagnose", "--duration", "0"]
    for each in [subprocess.Popen(words, stdout=subprocess.DEVNULL) for _ in range(3)]:
        assert each.wait(60) in (0, 2)
    bundles = list(Path().iterdir())
    assert len(bundles) == len(stormlog.query.open(["."]).list_sessions()) == 3
    for bundle in bundles:
        assert re.fullmatch(r"stormlog-diagnose-\d{8}-\d{6}(-[12])?", bundle.name)
        assert read(bundle, "telemetry_timeline") == {
            "timestamps": [],
            "allocated": [],
            "reserved": [],
        }
        assert read(bundle, "diagnostic_summary")["allocated_bytes"] > 0
    check_whole(bundles[0])


@pytest.mark.flags("diagnose --device")
def test_diagnose_of_a_gpu(gpus):
    for size in (100, 900):
        gpus.add(1000 * MIB)
        gpus.foreign(len(gpus.uuids) - 1, 1, size * MIB)
    for device, status, size in ((0, 0, 100), (1, 2, 900)):
        words = ["--device", device, "--duration", 0, "--output", device]
        assert floodline("diagnose", *words, env=gpus.env(preload=())).returncode == status
        summary = read(str(device), "diagnostic_summary")
        assert (summary["backend"], summary["allocated_bytes"]) == ("cuda", size * MIB)


@pytest.mark.parametrize(
    ("code", "status", "flags"),
    [
        ("torch.hold(849)", 0, []),
        ("torch.hold(100); exit(7)", 1, []),
        ("torch.hold(850); torch.await_readings(); torch.hold(0)", 2, ["high_utilization"]),
        ("torch.hold(100); catch(2000)", 2, ["oom_occurred"]),
        (
            "torch.stats['inactive_split_bytes.all.current'] = 30; torch.hold(100)",
            2,
            ["fragmentation_warning"],
        ),
    ],
)
def test_risks_decide_the_status(code, status, flags):
    result = floodline("diagnose", "--output", "b", "--", *on_gpu(code), "--token", SECRET)
    summary, manifest = read("b", "diagnostic_summary"), read("b", "manifest")
    assert result.returncode == manifest["exit_code"] == status
    assert [flag for flag, on in summary["risk_flags"].items() if on] == flags
    assert manifest["risk_detected"] == bool(flags) == bool(summary["suggestions"])
    assert all(flag in result.stdout for flag in flags)
    check_whole("b")


LIKE_MPIRUN = "trap 'exit 1' INT; touch ran; while :; do sleep 0.05; done"


@pytest.mark.parametrize("script", ["touch ran; exec sleep 60", LIKE_MPIRUN])
def test_ctrl_c_still_writes_the_diagnosis(script):
    words = [FLOODLINE, "diagnose", "--output", "b", "--", "sh", "-c", script]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        wait_until(Path("ran").exists)
        process.send_signal(signal.SIGINT)
    assert process.returncode == read("b", "manifest")["exit_code"] == 0
    assert not os.listdir(os.environ["TMPDIR"])


def test_a_finding_that_is_no_risk_is_not_passed_over():
    result = floodline("diagnose", "--output", "b", "--", *python("raise KeyError"))
    assert "no memory risk" in result.stdout
    assert re.search(r"b/verdict.txt has more: .*KeyError", result.stderr)
    assert analyze("b")["processes"][0]["command"].startswith(sys.executable)


@pytest.mark.flags("diagnose --native-history", "diagnose --native-history-max-entries")
def test_native_history():
    assert floodline("diagnose", "--native-history").returncode == 1 and not os.listdir()
    job = on_gpu("""
frames = [{"filename": "/code/train.py", "line": 7, "name": "step"}]
block = {"size": 512, "requested_size": 500, "state": "active_allocated", "frames": frames}
segment = {"address": 4096, "total_size": 512, "allocated_size": 512, "active_size": 512}
segment |= {"device": 0, "stream": 0, "segment_type": "small", "blocks": [block]}
torch.cuda.memory = torch.SimpleNamespace(
    _record_memory_history=lambda **asked: print("entries", asked["max_entries"]),
    _snapshot=lambda: {"segments": [segment], "device_traces": [[]]},
)
torch.hold(512)
torch.await_readings()
""")
    words = ["--native-history", "--native-history-max-entries", 17, "--output", "b", "--", *job]
    result = floodline("diagnose", *words)
    assert result.returncode == 0 and "entries 17" in result.stdout, result.stderr
    verdict = check_whole(
        "b", "cuda_allocator_snapshot.pickle", "cuda_allocator_state_history_annotated.html"
    )
    assert len(verdict["processes"]) == 1
    [block] = read("b", "cuda_allocation_attribution")["attributed_allocations"]
    assert (block["storage_ptr"], block["names"]) == ("0x1000", ["train.py:7 in step"])
    assert read("b", "manifest")["native_history_enabled"]
    assert "512.0B" in Path("b/cuda_allocator_segments.txt").read_text()


@pytest.mark.heavy
@pytest.mark.flags(
    "diagnose --wandb",
    "diagnose --wandb-project",
    "diagnose --wandb-entity",
    "diagnose --wandb-mode",
    "diagnose --wandb-run-id",
    "diagnose --wandb-name",
    "diagnose --wandb-group",
    "diagnose --wandb-job-type",
    "diagnose --wandb-log-artifacts",
    "diagnose --wandb-log-attribution",
)
def test_diagnose_sends_to_wandb(tmp_path):
    env = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": str(tmp_path)}
    env |= {"WANDB_ERROR_REPORTING": "false"}
    names = ("project", "entity", "run-id", "name", "group", "job-type")
    words = ["--wandb", "--wandb-mode=offline", "--wandb-log-artifacts", "--wandb-log-attribution"]
    words += [f"--wandb-{name}=my-{name}" for name in names]
    job = python("raise MemoryError")
    assert floodline("diagnose", "--output", "b", *words, "--", *job, env=env).returncode == 2
    [log] = Path("wandb").glob("offline-*/*.wandb")
    logged, summary = list(records(log)), {}
    made = next(record.run for record in logged if record.HasField("run"))
    said = made.project, made.entity, made.run_id, made.display_name, made.run_group, made.job_type
    assert said == tuple(f"my-{name}" for name in names)
    for record in logged:
        summary |= values(record.summary.update)
    assert summary["stormlog_risk_oom_occurred"] and summary["stormlog_exit_code"] == 2
    assert summary["stormlog_session_id"] == read("b", "manifest")["session_id"]
    assert summary["stormlog_tensor_attribution_rows"] == 0
    [sent] = [record.artifact for record in logged if record.artifact.type == "stormlog-diagnose"]
    assert {entry.path for entry in sent.manifest.contents} == set(os.listdir("b"))
