"""What `analyze` and the verdict make of scopes."""

import math
import os
import random
import re
import sys

import pytest
from support import FLOODLINE, MIB, PACKAGE_PATH, analyze, floodline, python, run, succeed

RECORDING = "job.flood"


def record(code, *options, status=0):
    job = floodline("run", "-o", RECORDING, *options, "--", *python(code))
    assert job.returncode == status, job.stderr
    return job.stderr, analyze(RECORDING)


def by_name(entries):
    named = {entry["name"]: entry for entry in entries}
    assert len(named) == len(entries)
    return named


@pytest.mark.parametrize("seed", range(3))
def test_figures_match_the_durations_given(seed):
    generator = random.Random(seed)
    durations = sorted(round(generator.lognormvariate(-7, 2), 9) for _ in range(701))
    _, result = record(f"""
        import floodline
        for duration in {generator.sample(durations, len(durations))}:
            floodline.Profiler.get_instance().record("work", "cpu", duration)
    """)
    for entry in (by_name(result["scopes"])["work"], by_name(result["stages"])["cpu"]):
        assert entry["count"] == len(durations)
        assert entry["total_s"] == pytest.approx(sum(durations), abs=1e-6)
        assert entry["min_s"] == pytest.approx(durations[0], abs=2e-9)
        assert entry["max_s"] == pytest.approx(durations[-1], abs=2e-9)
        for key, fraction in (("p50_s", 0.5), ("p99_s", 0.99)):
            truth = durations[math.ceil(fraction * len(durations)) - 1]
            assert entry[key] == pytest.approx(truth, rel=0.011)


def test_nested_time_counts_once():
    _, result = record("""
        import floodline, time
        def descend(depth):
            with floodline.scope("recursive"):
                descend(depth - 1) if depth else time.sleep(0.05)
        with floodline.scope("outer", stage="a"):
            with floodline.scope("again", stage="a"):
                descend(4)
            with floodline.scope("plain"), floodline.scope("inner", stage="b"):
                time.sleep(0.05)
    """)
    scopes, stages = by_name(result["scopes"]), by_name(result["stages"])
    whole, inner = scopes["outer"]["total_s"], scopes["inner"]["total_s"]
    assert sum(scope["self_s"] for scope in scopes.values()) == pytest.approx(whole, abs=1e-5)
    assert scopes["recursive"]["count"] == 5
    assert scopes["recursive"]["total_s"] == scopes["recursive"]["max_s"]
    assert (scopes["plain"]["stage"], set(stages)) == (None, {"a", "b"})
    assert stages["a"]["total_s"] == whole
    assert stages["a"]["self_s"] == pytest.approx(whole - inner, abs=1e-5)
    latency = result["latency_breakdown"]
    assert latency["total_time"] == pytest.approx(whole, abs=1e-5)
    assert latency["breakdown"]["b"]["percentage"] == pytest.approx(100 * inner / whole, abs=0.01)
    assert result["hot_paths"][0]["function"] == "outer"


def test_ranks_and_sites_are_kept_apart():
    _, result = record("""
        import os, subprocess, sys
        work = '''if 1:
            import floodline, os
            for _ in range(int(os.environ["RANK"]) + 1):
                floodline.Profiler.get_instance().record("work", "cpu", 0.25)
            floodline.Profiler.get_instance().record("work", "io", 0.125)'''
        for rank in range(6):
            subprocess.run([sys.executable, "-c", work], env=os.environ | {"RANK": str(rank)})
    """)
    work = by_name(result["scopes"])["work"]
    assert [(rank["rank"], rank["count"]) for rank in work["ranks"]] == [
        (rank, rank + 2) for rank in range(6)
    ]
    assert [(site["stage"], site["total_s"]) for site in work["sites"]] == [
        ("cpu", 5.25),
        ("io", 0.75),
    ]
    assert (work["stage"], work["total_s"]) == ("cpu", 6)
    text = floodline("analyze", RECORDING).stdout
    assert "rank 0, the least of 6" in text and "rank 5, the most of 6" in text


def test_memory_goes_to_the_scope_that_took_it():
    _, result = record(
        """
        import floodline, time
        with floodline.scope("keeps"):
            time.sleep(0.15)
            kept = b"x" * (80 << 20)
        with floodline.scope("sleeps"):
            time.sleep(0.15)
        with floodline.scope("borrows"):
            borrowed = b"x" * (60 << 20)
            time.sleep(0.5)
            del borrowed
        with floodline.scope("brief"):
            pass
        """
    )
    scopes = by_name(result["scopes"])
    for name, retained in (("keeps", 80), ("sleeps", 0), ("borrows", 0)):
        assert scopes[name]["retained_bytes"] == pytest.approx(retained * MIB, abs=2 * MIB)
    excess = scopes["borrows"]["peak_bytes"] - scopes["sleeps"]["peak_bytes"]
    assert excess == pytest.approx(60 * MIB, abs=3 * MIB)
    assert scopes["brief"]["retained_bytes"] is None


def test_a_long_scope_is_not_charged_for_the_brief_ones_before_it():
    _, result = record("""
        import floodline, time
        kept = []
        for turn in range(6):
            for _ in range(30):
                with floodline.scope("busy"):
                    time.sleep(0.001)
            with floodline.scope("leaky"):
                kept.append(b"x" * (4 << 20))
            with floodline.scope("innocent"):
                time.sleep(0.12 if turn != 3 else 0)
    """)
    innocent = by_name(result["scopes"])["innocent"]
    assert innocent["measured_count"] >= 4
    assert abs(innocent["retained_bytes"]) < MIB


def test_errors_metadata_counters_and_marks():
    _, result = record("""
        import floodline
        @floodline.profile(stage="io", shard=3, rate=0.1, warm=True, path="a b")
        def load(fail):
            if fail:
                raise ValueError("bad \\x1b[2J shard")
        for fail in (True, False, True):
            try:
                load(fail)
            except ValueError:
                pass
        for loss in (0.5, -1e-9, 2.25, float("nan")):
            floodline.counter("loss", loss)
        floodline.counter("step", 7)
        for number in range(120):
            floodline.mark(f"mark \\x1b {number}")
        with floodline.scope("red \\x1b[31m", stage="\\x07"):
            pass
    """)
    load = by_name(result["scopes"])["load"]
    assert (load["count"], load["error_count"]) == (3, 2)
    assert [error["count"] for error in load["errors"] if "shard" in error["text"]] == [2]
    assert load["metadata"] == {"shard": 3, "rate": 0.1, "warm": True, "path": "a b"}
    loss = by_name(result["counters"])["loss"]
    assert (loss["last"], loss["min"], loss["max"]) == (None, -1e-9, 2.25)
    assert result["steps"] == 7
    assert [mark["text"] for mark in result["marks"]] == [f"mark \x1b {n}" for n in range(20, 120)]
    text = floodline("analyze", RECORDING).stdout
    assert all(word in text for word in ("shard", "loss", "119", "red", "step     7"))
    assert "\x1b" not in text and "\x07" not in text


def test_the_verdict_names_open_scopes_only_after_a_bad_end():
    code = """
        import floodline, os
        with floodline.scope("epoch"), floodline.scope("load"):
            {}
    """
    verdict, result = record(code.format("os.kill(os.getpid(), 9)"), status=-9)
    assert "in scope epoch > load for " in verdict
    pid = result["processes"][0]["pid"]
    assert [(s["name"], s["pid"]) for s in result["open_scopes"]] == [("epoch", pid), ("load", pid)]
    assert result["scopes"] == []
    verdict, result = record(code.format("os._exit(0)"))
    assert "in scope" not in verdict and len(result["open_scopes"]) == 2


def test_an_open_scope_is_charged_only_its_own_growth():
    code = """
        import floodline, os, time
        earlier = b"x" * (50 << 20)
        with floodline.scope("eval"):
            time.sleep(0.5)
            kept = b"x" * (80 << 20)
            time.sleep(0.5)
            os.kill(os.getpid(), 9)
    """
    verdict, result = record(code, status=-9)
    assert result["open_scopes"][0]["retained_bytes"] == pytest.approx(80 * MIB, abs=2 * MIB)
    assert re.search(r"in scope eval for \S+, growing by (79|80)", verdict)


def test_memory_of_only_some_passes_is_marked():
    record("""
        import floodline, time
        for pause in (0.15, 0):
            with floodline.scope("varies"):
                time.sleep(pause)
    """)
    assert re.search(r"iB\* varies\n(.|\n)*\* Of those", floodline("analyze", RECORDING).stdout)


def test_an_empty_trace_is_explained(tmp_path):
    (tmp_path / "script.py").write_text("pass")
    assert "passed the filters" in floodline("trace", "--include", "nothing", "script.py").stderr
    assert "passed the filters" not in floodline("trace", "script.py").stderr


def test_an_oom_kill_says_where_the_victim_was(cgroup):
    code = """
        import floodline, threading, time
        kept = []
        with floodline.scope("train"), floodline.scope("cache"):
            threading.Thread(target=floodline.scope("idle")(lambda: time.sleep(60))).start()
            while True:
                kept.append(b"x" * (4 << 20))
                time.sleep(0.005)
    """
    job = run(cgroup(150 * MIB).wrap([FLOODLINE, "run", "-o", RECORDING, "--", *python(code)]))
    finding = analyze(RECORDING)["findings"][0]
    assert (finding["kind"], finding["scope"]) == ("oom_kill", "cache")
    assert "in scope train > cache" in job.stderr


@pytest.mark.parametrize(
    ("options", "command", "cause"),
    [
        ([], [sys.executable], None),
        (["--outside"], [sys.executable], None),
        ([], [sys.executable, "-uI"], "-I keeps the probe out"),
        ([], [sys.executable, "-I", "-X", "/torch/_inductor/worker"], None),
        ([], [sys.executable, "-S"], "-S keeps the probe out"),
        ([], ["env", "-i", sys.executable], "PYTHONPATH"),
        ([], ["sh", "-c", 'ulimit -f 100; exec "$0" "$@"', sys.executable], "ulimit -f is below"),
    ],
)
def test_a_python_that_was_not_probed_is_reported(options, command, cause):
    sleep = ["-c", "import time; time.sleep(0.4)"]
    job = floodline("run", "-o", RECORDING, *options, "--", *command, *sleep)
    assert job.returncode == 0
    assert ("could not be probed" in job.stderr) == bool(cause)
    assert (cause or "") in job.stderr
    assert analyze(RECORDING)["processes"][0]["probed"] == (len(command) == 1 and not options)


def test_cpu_used_before_recording_is_not_averaged_over_it():
    code = """
        import floodline, time
        while time.process_time() < 0.5:
            pass
        floodline.start("job.flood")
        time.sleep(0.2)
        floodline.stop()
    """
    succeed(python(code), env=os.environ | {"PYTHONPATH": str(PACKAGE_PATH)})
    cores = re.search(r"([\d.]+) cores on average", floodline("analyze", RECORDING).stdout)
    assert float(cores[1]) < 0.5
