"""`monitor`, `track` and the end of `info`, as users of gpumemprof meet them."""

import ast
import csv
import json
import os
import re
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from stormlog.telemetry import load_telemetry_events
from stormlog_support import GIB, event, report
from support import FLOODLINE, MIB, ROOT, alive, descendants, floodline, python, succeed, wait_until
from test_wandb import Run

LAUNCHERS = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "OMPI_", "SLURM_", "PMI", "PBS_", "TORCHELASTIC_")
PLAIN = {name: value for name, value in os.environ.items() if not name.startswith(LAUNCHERS)}
JSON = ("--format", "json", "--output", "out.json")
BRIEF = ("--duration", "0.05", "--interval", "0.01")
SMALL_TORCH = {"PYTHONPATH": str(ROOT / "tests/jobs/small_torch")}


def track(*words, status=0, command="track", env=PLAIN, **options):
    result = floodline(command, *words, env=env, **options)
    assert result.returncode == status, result.stderr
    return result


def loaded(path="out.json"):
    """Nothing while the file is missing, or is in the middle of a write."""
    try:
        return json.loads(Path(path).read_text())
    except (FileNotFoundError, ValueError):
        return []


def of_type(kind, events=None):
    return [each for each in events or loaded() if each["event_type"] == kind]


def rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@contextmanager
def running(*words, env=PLAIN):
    """Its command gets the end of its input when the block ends."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    argv = [FLOODLINE, *map(str, words)]
    with subprocess.Popen(argv, env=env, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
            process.out, process.err = process.communicate(timeout=60)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def holding(size):
    return python(f"import sys; held = b'x' * {size}; print('held', flush=True); sys.stdin.read()")


def has_sample_of(size):
    return any(each["allocator_allocated_bytes"] >= size for each in of_type("sample"))


@pytest.mark.flags("track --output", "track --format", "track --interval")
def test_a_command_is_tracked_into_a_file_that_stormlog_loads():
    with running("track", *JSON, "--interval=2e-2", "--", *holding(60 * MIB)) as process:
        wait_until(lambda: has_sample_of(60 * MIB))
    events = loaded()
    assert (events[0]["event_type"], events[-1]["event_type"]) == ("start", "stop")
    assert list(events[0]) == list(event(0))
    assert {each["sampling_interval_ms"] for each in events} == {20}
    assert len(load_telemetry_events("out.json")) == len(events)
    peak = max(each["allocator_allocated_bytes"] for each in events)
    assert 60 * MIB <= peak < 100 * MIB
    assert report("out.json")["memory"]["peak_bytes"] == peak
    assert process.out.splitlines() == [
        *("held", "", "Tracking Summary:", "-" * 30, f"Total events: {len(events)}"),
        *(f"Peak memory: {peak / MIB:.2f} MB", "Events saved to: out.json"),
    ]
    assert process.err.startswith("Starting real-time memory tracking...\nDevice: current\n")
    assert "Sampling interval: 0.02s\nDuration: indefinite\n" in process.err
    assert re.search(r"^Elapsed: .*s, Memory: .* MB .*, Health: healthy$", process.err, re.M)
    assert os.listdir() == ["out.json"]


def test_the_job_keeps_its_status_and_on_request_its_output(tmp_path):
    job = ["--", "sh", "-c", "printf data; exit 7"]
    env = PLAIN | {"TMPDIR": str(tmp_path)}
    result = track("--status-to", "stderr", *job, status=7, env=env)
    assert result.stdout == "data" and "Tracking Summary:" in result.stderr
    assert "Starting real-time" in track("--status-to", "stdout", *job, status=7, env=env).stdout
    events = json.loads(track(*BRIEF, "--format", "json", "--output", "-").stdout)
    assert events[-1]["event_type"] == "stop"


@pytest.mark.flags("track --duration")
def test_csv_is_the_default_and_its_metadata_is_python():
    job = python("""
        import floodline
        with floodline.scope('it\\'s "a", \\\\ null\\n'):
            pass
    """)
    track("--out", "out.csv", "--job-id", "a,b", "--", *job)
    table = rows("out.csv")
    assert list(table[0]) == list(event(0)) and table[0]["job_id"] == "a,b"
    (entered,) = [ast.literal_eval(row["metadata"]) for row in of_type("phase_enter", table)]
    assert entered["phase_scope"]["name"] == 'it\'s "a", \\ null\n'
    assert entered["phase_scope"]["parent_scope_id"] is None
    assert report("out.csv")["memory"]["peak_bytes"] > 0

    with running("track", *JSON, "--duration", "0.1", "--", "cat") as process:
        (stop,) = wait_until(lambda: of_type("stop"))
        assert alive(stop["pid"])
    assert process.returncode == 0 and "stopped by user" not in process.out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_alone_it_watches_the_host_until_it_is_stopped(number):
    with running("track", *JSON, "--duration", "0") as process:
        wait_until(lambda: of_type("sample"))
        os.killpg(process.pid, number)
    assert process.returncode == 0 and "the whole host" in process.err
    assert process.out.startswith("Starting real-time")
    assert "\nTracking stopped by user\n\nTracking Summary:" in process.out
    assert of_type("stop") and has_sample_of(MIB)


def test_a_process_is_followed_to_its_end():
    job = subprocess.Popen(holding(40 * MIB), stdin=subprocess.PIPE)
    with job, running("track", *JSON, "--pid", job.pid) as process:
        wait_until(lambda: has_sample_of(40 * MIB))
        job.stdin.close()
    assert process.returncode == 0 and "stopped by user" not in process.out
    assert {each["pid"] for each in loaded()} == {job.pid}


def test_the_file_outlives_a_kill_of_everything(tmp_path):
    with running("track", *JSON, "--", "cat", env=PLAIN | {"TMPDIR": str(tmp_path)}) as process:
        wait_until(lambda: of_type("sample"))
        for pid in [process.pid, *descendants(process.pid)]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    assert load_telemetry_events("out.json")[0].event_type == "start"


def test_monitor_has_one_series_under_a_launcher():
    launch = "for r in 0 1; do RANK=$r WORLD_SIZE=2 sleep 0.3 & done; wait"
    track("--interval", "0.02", "--output", "out.csv", "sh", "-c", launch, command="monitor")
    times = [row["timestamp"] for row in rows("out.csv")]
    assert len(times) == len(set(times))


def test_trackers_that_name_one_file_do_not_share_it():
    with running("track", *JSON, "--", "cat"):
        wait_until(loaded)
        assert "Events saved to: out.2.json" in track(*JSON, "--", "true").stdout
    assert loaded()[0]["session_id"] != loaded("out.2.json")[0]["session_id"]


def test_a_full_disk_leaves_a_whole_file(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB // 4, MIB // 4))

    words = [FLOODLINE, "track", *JSON, "--interval", "0.002"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = PLAIN | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(words, preexec_fn=limit, env=env, **pipes) as process:
        assert any("cannot write 'out.json'" in line for line in process.stderr)
        process.terminate()
        assert "saved to" not in process.communicate()[0]
    assert process.returncode == 1
    assert isinstance(json.loads(Path("out.json").read_text()), list)


@pytest.mark.parametrize(
    ("words", "variables", "status", "complaint"),
    [
        ("--output absent/out.csv", {}, 1, "cannot write 'absent/out.csv': No such file"),
        ("--output .", {}, 1, "Is a directory"),
        ("--interval 0", {}, 1, "--interval must be above 0"),
        ("--format xml", {}, 2, "'csv' or 'json'"),
        ("--output out.csv --pid 1", {}, 2, "not both"),
        ("--rank -1", {}, 1, "--rank must be"),
        ("--world-size 0", {}, 1, "--world-size must be"),
        ("--rank 1", {}, 1, "give --world-size"),
        ("--local-rank 2 --world-size 2", {}, 1, "local rank 2 is not below"),
        ("", {"RANK": "x", "WORLD_SIZE": "2"}, 1, "RANK must be a whole number"),
        ("", {"SLURM_PROCID": "2", "SLURM_NTASKS": "2"}, 1, "rank 2 is not below"),
        ("--wandb", {"PATH": "/absent", "VIRTUAL_ENV": "", "CONDA_PREFIX": ""}, 1, "install wandb"),
        ("--wandb-mode never", {}, 2, "online or offline"),
    ],
)
def test_what_is_wrong_is_refused_before_the_job_starts(words, variables, status, complaint):
    result = track(*words.split(), "--", "/bin/touch", "ran", env=PLAIN | variables, status=status)
    assert complaint in result.stderr and os.listdir() == []


SLURM = {"SLURM_PROCID": "5", "SLURM_LOCALID": "1", "SLURM_NTASKS": "8", "SLURM_JOB_ID": "77"}
MPI = {"OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_SIZE": "3"}
TORCH = {"RANK": "3", "LOCAL_RANK": "0", "WORLD_SIZE": "4", "TORCHELASTIC_RUN_ID": "run"}


@pytest.mark.flags("track --job-id", "track --rank", "track --local-rank", "track --world-size")
@pytest.mark.parametrize("target", [BRIEF, ("--", "sleep", "0.05")], ids=["host", "command"])
@pytest.mark.parametrize(
    ("words", "variables", "expected"),
    [
        ("", {}, (None, 0, 0, 1)),
        ("--job-id j --rank 2 --local-rank 1 --world-size 6", TORCH, ("j", 2, 1, 6)),
        ("--rank 1", SLURM | TORCH, ("run", 1, 0, 4)),
        ("", SLURM | MPI, ("77", 2, 2, 3)),
        ("", SLURM | {"RANK": "1", "LOCAL_RANK": "0"}, ("77", 5, 1, 8)),
    ],
)
def test_identity_is_by_flag_then_environment_then_default(target, words, variables, expected):
    track(*JSON, *words.split(), *target, env=PLAIN | variables)
    events = load_telemetry_events("out.json")
    assert {(e.job_id, e.rank, e.local_rank, e.world_size) for e in events} == {expected}


@pytest.mark.flags("track --warning-threshold", "track --critical-threshold")
def test_thresholds_are_shares_of_the_limit_without_a_gpu():
    words = ["--warning-threshold", "2.5", "--critical-threshold", "10", "--interval", "0.02"]
    job = python(f"""
        import sys
        held = b"x" * {30 * MIB}
        sys.stdin.readline()
        more = b"x" * {80 * MIB}
        sys.stdin.read()
    """)
    env = PLAIN | {"SLURM_JOB_ID": "1", "SLURM_MEM_PER_NODE": "1000"}
    with running("track", *JSON, *words, "--", *job, env=env) as process:
        wait_until(lambda: len(of_type("warning")) > 1)
        assert not of_type("critical")
        print(file=process.stdin, flush=True)
        wait_until(lambda: len(of_type("critical")) > 1)
    assert 10 <= of_type("critical")[0]["metadata"]["usage_percent"] < 15
    for level in ("WARNING", "CRITICAL"):
        lines = re.findall(rf"^\[\d\d:\d\d:\d\d\] {level}: .*usage", process.err, re.M)
        assert 0 < len(lines) < len(of_type(level.lower()))


@pytest.mark.flags("track --watchdog")
def test_the_watchdog_empties_the_cache(gpus):
    gpus.add()
    job = python("""
        import time, torch
        torch.hold(960)
        while "empty_cache" not in torch.calls:
            time.sleep(0.01)
        torch.await_readings()
    """)
    result = track(*JSON, "--watchdog", "--", *job, env=gpus.env(preload=(), **SMALL_TORCH))
    assert "Memory watchdog enabled" in result.stderr
    assert "Collector health: healthy\nAutomatic cleanups: 1\n" in result.stdout
    assert len(of_type("cleanup")) == 1


@pytest.fixture
def two_gpus(gpus):
    """A job sees the second as its first, and a stranger holds 2 GiB of the other."""
    gpus.add(8 * GIB, name="Eight")
    gpus.add(4 * GIB, name="Four")
    gpus.foreign(0, os.getpid(), 2 * GIB)
    return gpus.env(preload=(), CUDA_VISIBLE_DEVICES="1,0")


@pytest.mark.flags("track --device")
def test_alone_it_watches_the_chosen_gpu_and_its_health(gpus, two_gpus):
    with running("track", *JSON, "--device", "1", env=two_gpus) as process:
        wait_until(lambda: has_sample_of(2 * GIB))
        gpus.write("0/fail/all", 999)
        wait_until(lambda: of_type("collector_degraded"))
        process.terminate()
    assert "GPU 1 (Eight)" in process.err and "Device: 1\n" in process.out
    assert "Memory: 2.00 GB (25.0%), Peak: 2.00 GB, Health: healthy" in process.out
    assert re.search(r"Collector health: (degraded|unhealthy)\nLast collector error: ", process.out)
    assert {e.collector for e in load_telemetry_events("out.json")} == {"stormlog.cuda_tracker"}
    assert "no GPU 2" in track("--device", "2", env=two_gpus, status=1).stderr


@pytest.mark.flags("monitor --device", "monitor --format", "monitor --output")
def test_monitor_has_its_own_layout(two_gpus):
    with running("monitor", *JSON, "--device", "1", "--duration", "1e3", env=two_gpus) as process:
        wait_until(lambda: loaded() and loaded()["snapshots"])
        process.terminate()
    data = loaded()
    count = len(data["snapshots"])
    assert (data["results"], data["metadata"]["num_snapshots"]) == ([], count)
    sizes = ("allocated_memory", "reserved_memory", "max_memory_allocated", "max_memory_reserved")
    last = data["snapshots"][-1]
    assert [last[key] for key in sizes] == [2 * GIB] * 4 and last["operation"] == "monitor"
    assert process.out.startswith("Starting memory monitoring for 1000.0 seconds...\n")
    assert "\nMode: GPU (cuda)\n" in process.out and "Current Memory: 2.00 GB\n" in process.out
    assert process.out.splitlines()[-4:] == [
        *(f"Snapshots collected: {count}", "Peak memory usage: 2.00 GB"),
        *("Memory change from baseline: 0.00 GB", "Data saved to: out.json"),
    ]
    assert report("out.json")["gpus"]


@pytest.mark.flags("monitor --duration", "monitor --interval")
def test_monitor_writes_the_host_as_csv():
    result = track("--duration", "0.5", "--interval", "100", "--output=out.csv", command="monitor")
    assert "Mode: CPU\n" in result.stdout and "stopped by user" not in result.stdout
    assert len(rows("out.csv")) in (1, 2)
    assert Path("out.csv").read_text().partition("\n")[0] == (
        "timestamp,operation,allocated_memory,reserved_memory,active_memory,inactive_memory,"
        "device_id"
    )
    assert report("out.csv")["memory"]["peak_bytes"] > 0


@pytest.mark.flags("info --device", "info --detailed")
def test_info_ends_with_gpumemprofs_lines(two_gpus):
    def lines(*words, **variables):
        text = succeed([FLOODLINE, "info", *words], env=two_gpus | variables)
        return {line.strip() for line in text.partition("System Information")[2].splitlines()}

    first = lines()
    assert {"CUDA Available: True", "GPU Device Count: 2", "Name: Four"} <= first
    assert {"GPU 1 Information:", "Total Memory: 8.00 GB", "Allocated: 2.00 GB"} <= lines("--dev=1")
    assert "Temperature: 55°C" in lines("--detailed") - first
    hidden = lines("--device", "3", CUDA_VISIBLE_DEVICES="")
    assert {
        "CUDA Available: False",
        "Detected Backend: cpu",
        "GPU Hardware Detected: Yes",
    } <= hidden


@pytest.fixture
def offline(tmp_path):
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    home = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    return home | {"PATH": path, "WANDB_ERROR_REPORTING": "false", "WANDB_MODE": "disabled"}


def sent(*words, env):
    result = track("--wandb", "--wandb-mode", "offline", *words, env=env)
    assert result.stdout.endswith("W&B export completed.\n")
    result.stdout = ""
    return Run(result)


@pytest.mark.heavy
@pytest.mark.flags("track --wandb", "track --wandb-mode", "track --wandb-log-artifacts")
def test_wandb_gets_the_trackers_own_figures_and_files(offline):
    words = ["--wandb-log-artifacts", "--telemetry-sink-dir", "sink", "--warning-threshold", "0"]
    run = sent(*JSON, *words, "--job-id", "j", "--wandb-name", "", "--duration", "0.3", env=offline)
    events = loaded()
    session = events[0]["session_id"]
    names = (run.run.project, run.run.display_name, run.run.run_group, run.run.job_type)
    assert names == ("stormlog", f"gpumemprof-track-{session[:8]}", "j", "gpumemprof-track")
    expected = {
        "session_id": session,
        "total_events": len(events),
        "alert_count": len(of_type("warning") + of_type("critical")),
        "peak_memory_bytes": max(each["allocator_allocated_bytes"] for each in events),
        "sink_retained_files": 1,
        "world_size": 1,
        "output_file": "out.json",
    }
    assert {key: run.summary.get(f"stormlog_{key}") for key in expected} == expected
    assert min(run.series("allocated_bytes")) > 0
    assert {"peak", "warning"} <= {row["event_type"] for row in run.table("alerts")}
    assert {"stormlog-track-output", "stormlog-telemetry-sink"} <= set(run.artifacts)
    assert "floodline-recording" not in run.artifacts


@pytest.mark.heavy
@pytest.mark.flags("track --wandb-project", "track --wandb-entity", "track --wandb-run-id")
@pytest.mark.flags("track --wandb-name", "track --wandb-group", "track --wandb-job-type")
@pytest.mark.flags("track --wandb-log-attribution")
def test_wandb_takes_names(offline):
    given = ("project", "entity", "run-id", "name", "group", "job-type")
    words = [f"--wandb-{name}=my-{name}" for name in given]
    job = ["sh", "-c", 'test -z "$PYTHONSAFEPATH"']
    made = sent(*words, "--wandb-log-attribution", "--", *job, env=offline)
    run = made.run
    names = [run.project, run.entity, run.run_id, run.display_name, run.run_group, run.job_type]
    assert names == [f"my-{name}" for name in given]
    assert made.summary["stormlog_attribution_history_recorded"] is False


def test_a_failed_export_is_a_warning(offline):
    Path("wandb.py").write_text("raise RuntimeError('broken')")
    result = track("--wandb", *BRIEF, env=offline | {"PYTHONPATH": os.getcwd()})
    assert re.search("warning: the W&B export was skipped: .*broken", result.stderr)
    assert "Tracking Summary:" in result.stdout and "completed" not in result.stdout


def test_a_folder_named_python_is_no_interpreter(tmp_path):
    (tmp_path / "python").mkdir()
    path = f"{tmp_path}:{Path(sys.executable).parent}"
    text = succeed([FLOODLINE, "info"], env={"PATH": path})
    assert f"Python Version: {sys.version.split()[0]}" in text
