"""PyTorch's GPU allocator: the real one on the CUDA double, and a small stand-in."""

import os
import pickle
import re
import stat
import sys
from pathlib import Path

import pytest
from device_support import Recording, build_dumper
from python_support import ENVIRONMENT, scopes_of, script
from support import FLOODLINE, MIB, PYTHONS, ROOT, analyze, floodline, run

JOBS = ROOT / "tests" / "jobs"


@pytest.fixture(scope="module")
def dumper(tmp_path_factory):
    return build_dumper(tmp_path_factory.mktemp("dumper"))


@pytest.fixture
def record(dumper):
    def record(code, *options, status=0, interpreter=sys.executable):
        job = script(f"import floodline, os, sys, time, torch\nif 1:{code}", interpreter)
        env = ENVIRONMENT | {"PYTHONPATH": str(JOBS / "small_torch"), "FLOODLINE_DEBUG": "1"}
        result = run([FLOODLINE, "run", "-q", "-o", "job.flood", *options, "--", *job], env=env)
        assert result.returncode == status and (status or not result.stderr), result.stderr
        return Recording(dumper, "job.flood").load()

    return record


@pytest.mark.heavy
def test_real_torch(gpus, dumper):
    uuid = [gpus.add(1024 * MIB, context=0) for _ in range(2)][1]
    job = JOBS / "torch_allocator.py"
    line = {m[1]: n for n, text in enumerate(job.open(), 1) if (m := re.search(r"  # (.+)", text))}
    options = ["--native-history", "--native-history-max-entries", "20", "--watchdog"]
    options += ["--warning-threshold", "50", "--critical-threshold", "55", "--no-warnings"]
    result = run(
        [FLOODLINE, "run", "-q", "-o", "job.flood", *options, "--", sys.executable, job],
        env=gpus.env(FLOODLINE_DEBUG="1", PYTORCH_CUDA_ALLOC_CONF="max_split_size_mb:512"),
    )
    assert result.stderr.count("Traceback") == 1 and "floodline/" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("torch.OutOfMemoryError"), result.stderr
    assert {gpu for what, _, gpu in gpus.cuda_log() if what == "context"} == {1}

    recording = Recording(dumper, "job.flood").load()
    [track] = recording.find(track="allocator")
    described = {"ordinal": 1, "uuid": uuid, "total": 1024 * MIB, "platform": "cuda", "history": 1}
    described |= {"backend": "native", "settings": "max_split_size_mb:512", "pci": "0000:02:00.0"}
    assert described.items() <= track.items()
    rows = recording.find(row="allocator")
    assert all(None not in row.values() for row in rows)
    assert [row["time"] for row in rows] == sorted(row["time"] for row in rows)
    assert (rows[-1]["ooms"], rows[-1]["peak"]) == (3, pytest.approx(581 * MIB, abs=MIB))

    scopes = scopes_of(analyze("job.flood"))
    memory = {
        name: (scopes[name]["gpu_retained_bytes"] / MIB, scopes[name]["gpu_peak_bytes"] / MIB)
        for name in ("first", "outer", "spike", "after reset")
    }
    assert memory == {
        "first": (100, 100),
        "outer": (30, 300),
        "spike": (0, 300),
        "after reset": (30, 150),
    }

    first, limited, fatal = ooms = recording.find(mark="gpu_oom")
    assert [oom["requested"] // MIB for oom in ooms] == [2048, 600, 4096]
    assert [oom.get("scope") for oom in ooms] == ["first", None, "backward"]
    assert [oom.get("limit") for oom in ooms] == [None, 512 * MIB, None]
    assert first["device_free"] == 1024 * MIB and len({oom["tid"] for oom in ooms}) == 1
    for count, (oom, places) in enumerate(
        zip(ooms, (["first of all"], ["caught"], ["fatal", "backward"]), strict=True), 1
    ):
        assert recording.find(row="allocator", time=oom["time"], ooms=count)
        [sample] = recording.find(sample="gpu_oom", time=oom["time"])
        assert all(f"{job}:{line[place]} " in sample["stack"] for place in places)
        assert "floodline/" not in sample["stack"]
    blocks = recording.find(mark="gpu_blocks", time=limited["time"])
    assert [(block["bytes"] // MIB, block["count"], block["tensor"]) for block in blocks] == [
        (100, 1, "uint8[100, 1048576]"),
        (10, 3, "uint8[10, 1048576]"),
        (3, 1, "uint8[3, 1048576]"),
    ]
    held = {s["stack"]: s for s in recording.find(site="device") if s["time"] <= fatal["time"]}
    for place, mib, count in (("weights", 100, 1), ("kept", 30, 3), ("most", 450, 1)):
        sites = [site for stack, site in held.items() if f"{job}:{line[place]} " in stack]
        assert [(site["bytes"] // MIB, site["blocks"]) for site in sites] == [(mib, count)]
    assert sum(site["bytes"] for site in held.values()) < 581 * MIB  # what `fails` held is gone

    [cleanup] = recording.find(mark="cleanup")
    assert cleanup["level"] == "critical" and cleanup["released"] >= 100 * MIB
    files = sorted(Path("job.flood").glob("*.pickle"))
    assert [path.name.rpartition("-")[2] for path in files] == ["exit.pickle", "oom.pickle"]
    for path in files:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        events = pickle.loads(path.read_bytes())["device_traces"][1]
        assert len(events) == 20 and "oom" in [event["action"] for event in events]
    folded = floodline("export", "job.flood", "--format", "folded", "--at", "end").stdout
    assert str(450 * MIB) not in folded  # which is no memory of the host's


@pytest.mark.parametrize("interpreter", [*PYTHONS.values()][:: max(len(PYTHONS) - 1, 1)])
def test_the_timer_is_unseen_and_outlives_a_fork(record, interpreter):
    recording = record(
        """
        import threading, warnings
        warnings.simplefilter("error")
        with floodline.scope("before"):
            pass
        assert not torch.calls
        torch.hold(100)
        torch.await_readings(1)
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            if not os.fork():
                sys.exit()
        os.wait()
        torch.hold(300)
        torch.hold(200)
        torch.await_readings()
        assert threading.active_count() == 1 and not warned
        os._exit(0)
        """,
        interpreter=interpreter,
    )
    levels = [(row["allocated"], row["high"]) for row in recording.find(row="allocator")]
    assert (levels[0], levels[-1][0], max(high for _, high in levels)) == ((100, 100), 200, 300)
    assert recording.find(row="allocator")[-1]["active"] is None
    assert scopes_of(analyze("job.flood"))["before"]["gpu_peak_bytes"] is None
    [timer] = recording.find(track="thread", name="floodline-gpu")[-1:]
    assert not recording.find(sample="other", tid=timer["tid"])


def test_skipped_scopes_are_unknown_and_blame_no_other(record):
    record("""
        for _ in range(20000):
            with floodline.scope("takes"):
                torch.hold(300)
            torch.hold(310)
            with floodline.scope("gives"):
                torch.hold(10)
            torch.hold(0)
        with floodline.scope("rare"):
            torch.hold(5)
        """)
    scopes = scopes_of(analyze("job.flood"))
    for name, each in (("takes", 300), ("gives", -300), ("rare", 5)):
        assert scopes[name]["gpu_retained_bytes"] == each * scopes[name]["gpu_measured_count"] != 0
    assert scopes["takes"]["gpu_measured_count"] < 20000


def test_the_last_of_a_flood_of_ooms_is_complete(record):
    recording = record(
        """
        from _floodline._reports import Budget
        Budget.is_left = lambda self: False
        for size in range(2000):
            torch.hold(size % 900)
            try:
                torch.hold(5000 + size)
            except MemoryError:
                if size == 1999:
                    raise
        """,
        status=1,
    )
    ooms = recording.find(mark="gpu_oom")
    assert len(ooms) < 300 and sum(1 + oom["skipped"] for oom in ooms) == 2000
    assert "largest_free" not in ooms[-2]
    assert {"requested": 6999, "largest_free": 7, "private": 9}.items() <= ooms[-1].items()
    assert recording.find(row="allocator", time=ooms[-1]["time"], ooms=2000, allocated=199)
    assert recording.find(mark="gpu_blocks", time=ooms[-1]["time"], bytes=199, count=1)


def test_each_process_explains_its_own_oom(record):
    recording = record("""
        child = os.fork()
        torch.hold(100 + bool(child))
        try:
            torch.hold(5000)
        except MemoryError:
            child and os.wait()
    """)
    blocks = recording.find(mark="gpu_blocks")
    assert sorted(block["bytes"] for block in blocks) == [100, 101]
    assert len({block["id"] for block in blocks}) == 2


def test_the_jobs_own_peak_is_never_reset(record):
    job = """
        with floodline.scope("step"):
            torch.hold(300)
            torch.hold(100)
        torch.await_readings(5)
        assert torch.stats["allocated_bytes.all.peak"] == 300
    """
    record(job, "--watchdog")


def test_an_interrupt_in_the_observer_reaches_the_job(record):
    record("""
        import signal
        signal.signal(2, signal.default_int_handler)
        torch.hold(1)
        torch.cuda.memory_snapshot = lambda: os.kill(os.getpid(), 2) or time.sleep(30)
        try:
            torch.hold(5000)
        except KeyboardInterrupt:
            sys.exit()
        """)


def test_failing_statistics_recover(record):
    recording = record("""
        del os.environ["FLOODLINE_DEBUG"]
        torch.state.broken = True
        torch.hold(100)
        torch.await_readings(1)
        time.sleep(0.01)
        torch.state.broken = False
        torch.await_readings(1)
        """)
    states = [mark["state"] for mark in recording.find(mark="health", source="allocator")]
    assert states[0] == "unhealthy" and states[-1] == "healthy"


@pytest.mark.parametrize(
    ("size", "level", "calls", "graph"),
    [
        (920, "warning", ["empty_cache"], "cuda.CUDAGraph"),
        (950, "critical", ["synchronize", "empty_cache"], "accelerator.Graph"),
    ],
)
def test_watchdog(record, size, level, calls, graph):
    recording = record(
        f"""
        cleanups = lambda: [call for call in torch.calls if call in ("synchronize", "empty_cache")]
        torch.hold(0)
        graph = torch.{graph}()
        graph.capture_begin()
        torch.hold(990)
        torch.await_readings(3)
        torch.hold(890)
        torch.await_readings(3)
        graph.capture_end()
        torch.await_readings(3)
        assert not cleanups()
        torch.hold({size})
        while "empty_cache" not in torch.calls:
            time.sleep(0.01)
        torch.await_readings(3)
        assert cleanups() == {calls}
        """,
        "--watchdog",
    )
    [cleanup] = recording.find(mark="cleanup")
    assert {"level": level, "allocated": size, "released": 990 - size}.items() <= cleanup.items()


@pytest.mark.parametrize(
    ("seconds", "then"), [(3.3, "pass"), (0.2, "os.fork() or os._exit(0); assert emptied()")]
)
def test_exit_and_fork_wait_for_a_cleanup(record, seconds, then):
    recording = record(
        f"""
        emptied, waits = lambda: "empty_cache" in torch.calls, []
        torch.cuda.synchronize = lambda: waits.append(1) or time.sleep({seconds})
        torch.hold(990)
        while not waits:
            time.sleep(0.01)
        {then}
        """,
        "--watchdog",
    )
    assert recording.find(mark="cleanup")


def test_readings_of_the_drivers_pool_spoil_no_capture(record, gpus, monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "DRIVER", gpus.variables(doubles=("cuda",))["LD_PRELOAD"])
    recording = record("""
        import ctypes
        spoils, seen = ctypes.CDLL(os.environ["DRIVER"]).cuda_double_spoils_captures, set()
        torch.cuda.get_allocator_backend = lambda: "cudaMallocAsync"
        torch.cuda.memory_stats = lambda device: seen.add(spoils()) or torch.memory_stats(device)
        torch.hold(1)
        with floodline.scope("captured"):
            torch.await_readings()
        assert seen == {0} and spoils()
        """)
    assert recording.find(row="allocator", allocated=1)


DIGITS = "0123abcd-0123-4567-89ab-0123456789ab"


@pytest.mark.parametrize(
    ("setting", "uuid"),
    [
        (f"state.uuid, state.name = '{DIGITS}', 'NVIDIA H100 MIG 1g.10gb'", f"MIG-{DIGITS}"),
        ("state.uuid, version.hip = b'A1b2c3d4e5f60718'.hex(), '6.2'", "GPU-a1b2c3d4e5f60718"),
        ("import ctypes; ctypes.CDLL(os.environ['DRIVER']).cuInit(0)", f"GPU-{DIGITS}"),
    ],
)
def test_uuids_take_the_drivers_form(record, gpus, monkeypatch, setting, uuid):
    gpus.add(uuid=f"GPU-{DIGITS}")
    variables = gpus.variables(doubles=("cuda",))
    monkeypatch.setitem(ENVIRONMENT, "DRIVER", variables["LD_PRELOAD"])
    monkeypatch.setitem(ENVIRONMENT, "GPU_DOUBLE", variables["GPU_DOUBLE"])
    recording = record(f"\n from torch import state, version\n {setting}\n torch.hold(1)")
    assert recording.find(track="allocator", uuid=uuid)


def test_snapshot_files_are_bounded(monkeypatch):
    from floodline import _snapshots

    monkeypatch.setenv("FLOODLINE_RECORDING", ".")
    monkeypatch.setattr(_snapshots, "LARGEST_FILE", 1000)
    _snapshots.save({"segments": ["x" * 1000], "device_traces": [[1]]}, "oom")
    assert not os.listdir()
    _snapshots.save({"device_traces": [list(range(10000)), []]}, "oom")
    [path] = Path().iterdir()
    assert path.stat().st_size <= 1000
    assert pickle.loads(path.read_bytes())["device_traces"][0][-1] == 9999
    for other in range(_snapshots.MOST_FILES):
        Path(f"torch-other-{other}-exit.pickle").touch()
    _snapshots.save({}, "exit")
    assert len(os.listdir()) == _snapshots.MOST_FILES + 1


@pytest.mark.parametrize(
    "options",
    ["--outside --watchdog", "--outside --native-history", "--native-history-max-entries 5"],
)
def test_options_that_cannot_work_are_refused(options):
    result = floodline("run", *options.split(), "--", "true")
    assert result.returncode == 2 and re.search("cannot go with|needs", result.stderr)
