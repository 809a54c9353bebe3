"""What probes write reaches the recording, whoever writes it and however they end."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import (
    FLOODLINE,
    MIB,
    PACKAGE_PATH,
    ROOT,
    analyze,
    descendants,
    floodline,
    needs_root,
    python,
    run,
    succeed,
    wait_until,
)

RECORDING = "job.flood"
LIBRARY = PACKAGE_PATH / "floodline" / "libfloodline.so.0"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """tests/jobs/intake.c, which finds the library beside itself."""
    folder = tmp_path_factory.mktemp("intake")
    shutil.copy(LIBRARY, folder)
    source = ROOT / "tests" / "jobs" / "intake.c"
    link = [folder / LIBRARY.name, "-pthread", "-Wl,-rpath,$ORIGIN"]
    succeed(["cc", "-O2", "-I", ROOT / "include", "-o", folder / "intake", source, *link])
    return folder / "intake"


@pytest.fixture(autouse=True)
def _package(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PACKAGE_PATH))


@pytest.fixture
def start():
    started = []

    def launch(argv, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([str(word) for word in argv], **pipes, **options))
        return started[-1]

    yield launch
    for process in started:
        process.communicate(timeout=60)


def recorded(*argv, options=(), program=FLOODLINE):
    return [program, "run", "--quiet", "-o", RECORDING, *options, "--", *argv]


def counts(result):
    return {scope["name"]: scope["count"] for scope in result["scopes"]}


def open_names(result):
    return [scope["name"] for scope in result["open_scopes"]]


def recorder_of(process):
    (pid,) = [pid for pid, name in descendants(process.pid).items() if name == "fl-recorder"]
    return pid


def mappings(pid):
    return Path(f"/proc/{pid}/maps").read_text().count("memfd:floodline")


def need_pid_namespaces():
    if run(["unshare", "-pfm", "--mount-proc", "true"]).returncode:
        pytest.skip("needs pid and mount namespaces")


def test_every_span_before_a_kill_is_recorded(job):
    run(recorded(job, "killed", 200_000))
    result = analyze(RECORDING)
    assert counts(result) == {"outer": 200_000, "inner": 200_000}
    assert (open_names(result), result["lost_events"]) == (["last"], 0)
    outer, inner = sorted(result["scopes"], key=lambda scope: scope["name"], reverse=True)
    assert outer["self_s"] + inner["total_s"] == pytest.approx(outer["total_s"], abs=2e-9)


@pytest.mark.parametrize("clock", ["", "monotonic"])
@pytest.mark.parametrize("microseconds", [3000, 400_000])
def test_durations_agree_with_the_monotonic_clock(job, monkeypatch, clock, microseconds):
    monkeypatch.setenv("FLOODLINE_CLOCK", clock)
    least, most = map(int, succeed(recorded(job, "timed", microseconds)).split())
    (scope,) = analyze(RECORDING)["scopes"]
    assert least * (1 - 3e-5) <= scope["total_s"] * 1e9 <= most * (1 + 3e-5)


def test_the_monotonic_clock_can_be_forced(monkeypatch):
    monkeypatch.setenv("FLOODLINE_CLOCK", "monotonic")
    setting = succeed(recorded("printenv", "FLOODLINE_PROBE", options=["--interval", "20ms"]))
    assert setting.strip().split(":")[2:5] == ["0", "1000000", "20"]


def test_processes_that_ended_before_the_recorder_looked(job, start):
    script = """echo ready; read go
        for rank in $(seq 0 39); do RANK=$rank "$0" spans $((rank + 1)) --password hunter2222; done
        echo done; read go"""
    process = start(recorded("sh", "-c", script.replace("hunter2222", '"$1"2222'), job, "hunter"))
    assert process.stdout.readline() == "ready\n"
    recorder = recorder_of(process)
    os.kill(recorder, signal.SIGSTOP)
    try:
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "done\n"
    finally:
        os.kill(recorder, signal.SIGCONT)
    process.communicate("\n")
    result = analyze(RECORDING)
    probed = [each for each in result["processes"] if each["probed"]]
    assert sorted(each["rank"] for each in probed) == list(range(40))
    for each in probed:
        assert each["command"] == f"{job} spans {each['rank'] + 1} --password ***"
        assert each["ppid"] == result["processes"][0]["pid"]
    by_rank = {rank["rank"]: rank["count"] for rank in result["scopes"][0]["ranks"]}
    assert by_rank == {rank: rank + 1 for rank in range(40)}
    assert (result["findings"], result["lost_events"]) == ([], 0)


@pytest.mark.parametrize("kernel", ["new", "without pidfd", "without proc"])
def test_each_short_process_has_one_track_and_is_let_go(job, start, kernel):
    prefix = []
    if kernel == "without pidfd":
        succeed(["cc", "-o", "old", ROOT / "tests" / "jobs" / "without_pidfd.c"])
        prefix = ["./old"]
    elif kernel == "without proc":
        need_pid_namespaces()
        prefix = ["unshare", "-pf"]
    script = '"$0" forks 300; echo done; "$0" waiting'
    process = start([*prefix, *recorded("sh", "-c", script, job)])
    assert [process.stdout.readline() for _ in range(2)] == ["done\n", "ready\n"]
    recorder = recorder_of(process)
    wait_until(lambda: open_names(analyze(RECORDING)) == ["waiting"])
    wait_until(lambda: mappings(recorder) == 2)
    process.communicate("\n")
    result = analyze(RECORDING)
    assert (counts(result)["child"], result["open_scopes"], result["lost_events"]) == (300, [], 0)
    pids = [each["pid"] for each in result["processes"]]
    assert len(pids) == len(set(pids)) > 300


def test_open_scopes_of_many_threads(job, start):
    process = start(recorded(job, "threads", 300))
    assert process.stdout.readline() == "ready\n"
    wait_until(lambda: len({scope["tid"] for scope in analyze(RECORDING)["open_scopes"]}) == 300)
    assert len(os.listdir(f"/proc/{recorder_of(process)}/fd")) < 60
    process.communicate("\n")
    result = analyze(RECORDING)
    assert (counts(result), result["open_scopes"]) == ({"thread": 300}, [])


def test_a_scope_left_open_by_exec_is_not_blamed(job):
    run(recorded(job, "replaced", 10))
    result = analyze(RECORDING)
    assert (counts(result)["outer"], open_names(result)) == (13, ["last"])
    assert [each["command"] for each in result["processes"]] == ["intake killed 3"]


def test_without_root(job, unprivileged):
    for file in job.parent.iterdir():
        shutil.copy(file, unprivileged.folder)
    run(unprivileged.wrap(recorded("./intake", "killed", 5, program=unprivileged.floodline)))
    result = analyze(RECORDING)
    assert (counts(result)["inner"], open_names(result)) == (5, ["last"])


@needs_root
def test_a_job_that_gives_up_root(job, unprivileged):
    for file in job.parent.iterdir():
        shutil.copy(file, unprivileged.folder)
    succeed(recorded(*unprivileged.wrap(["./intake", "spans", 5])))
    assert counts(analyze(RECORDING))["inner"] == 5


def test_a_job_in_a_pid_namespace_of_its_own(job, start):
    need_pid_namespaces()
    process = start(recorded("unshare", "-pfm", "--mount-proc", job, "waiting", 5))
    assert process.stdout.readline() == "ready\n"
    (pid,) = [pid for pid, name in descendants(process.pid).items() if name == "intake"]
    os.kill(pid, signal.SIGKILL)
    process.wait(30)
    result = analyze(RECORDING)
    assert counts(result)["inner"] == 5
    assert [(scope["name"], scope["pid"]) for scope in result["open_scopes"]] == [("waiting", pid)]


def test_recorder_and_job_killed_together(job, start):
    process = start(recorded(job, "waiting", 1000, options=["--interval", "10s"]))
    assert process.stdout.readline() == "ready\n"
    wait_until(lambda: analyze(RECORDING)["counters"] and analyze(RECORDING)["open_scopes"])
    for pid in [recorder_of(process), process.pid, *descendants(process.pid)]:
        if Path(f"/proc/{pid}").exists():
            run(["kill", "-KILL", pid])
    process.wait(30)
    result = analyze(RECORDING)
    assert (counts(result)["inner"], open_names(result)) == (1000, ["waiting"])
    assert result["counters"][0]["last"] == 1000


def test_a_tiny_recording_keeps_exact_totals_and_the_scope_of_the_kill(job):
    script = 'RANK=1 "$0" killed 7; for i in 1 2 3 4; do "$0" spans 100000; "$0" forks 100; done'
    succeed(recorded("sh", "-c", script, job, options=["--max-size", "128K"]))
    result = analyze(RECORDING)
    assert counts(result) == {"outer": 400_007, "inner": 400_007, "child": 400}
    assert [(scope["name"], scope["rank"]) for scope in result["open_scopes"]] == [("last", 1)]
    assert sum(f.stat().st_size for f in Path(RECORDING).rglob("*") if f.is_file()) <= 128 << 10


def test_a_flood_keeps_the_extremes_and_the_last(job):
    succeed(recorded(job, "flood", 150_000))
    result = analyze(RECORDING)
    (counter,) = result["counters"]
    assert (counter["min"], counter["max"], counter["last"]) == (-5, 1e9, 149_999)
    assert result["marks"][-1]["text"] == "the last"
    assert result["lost_events"] <= 50_000


def test_secrets_are_masked_wherever_the_job_puts_them(monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "a1b2c3d4e5f6a7b8")
    Path("job.py").write_text(
        """import os, time, floodline
key, own = os.environ["WANDB_API_KEY"], os.environ["DB_PASSWORD"]
floodline.mark(f"one {key}\\ntwo {own}")
floodline.counter("counter " + key, 1)
metadata = {"api_key": "plain" + "words", "note": own, "tokens": 12}
try:
    with floodline.scope("name " + key, own), floodline.profile_context("s", **metadata):
        raise ValueError("refused " + own)
except ValueError:
    time.sleep(0.3)
"""
    )
    script = 'DB_PASSWORD=$(printf %s%s correct horse) "$0" job.py; true'
    succeed(recorded("sh", "-c", script, sys.executable))
    result = analyze(RECORDING)
    scope, outer = sorted(result["scopes"], key=lambda scope: scope["name"])
    assert (outer["name"], outer["stage"]) == ("name ***", "***")
    assert scope["metadata"] == {"api_key": "***", "note": "***", "tokens": 12}
    assert scope["errors"][0]["text"].endswith("refused ***")
    assert result["marks"][0]["text"] == "one ***\ntwo ***"
    assert result["counters"][0]["name"] == "counter ***"


def test_a_peak_below_the_high_water_mark_comes_from_samples():
    code = """
        import time, floodline
        block = b"x" * (200 << 20)
        del block
        with floodline.Profiler().profile_context("load"):
            block = b"x" * (80 << 20)
            time.sleep(0.5)
            del block
    """
    succeed(recorded(*python(code), options=["--interval", "20ms"]))
    (scope,) = analyze(RECORDING)["scopes"]
    assert 80 * MIB < scope["peak_bytes"] < 120 * MIB


@pytest.mark.parametrize("own_cgroup_too", [False, True])
def test_rings_are_not_the_jobs_memory(job, start, request, own_cgroup_too):
    script = 'echo ready; read go; exec "$0" waiting 200000'
    wrap = request.getfixturevalue("cgroup")(None).wrap if own_cgroup_too else list
    process = start(wrap(recorded("sh", "-c", script, job)))
    assert process.stdout.readline() == "ready\n"
    recorder = recorder_of(process)
    os.kill(recorder, signal.SIGSTOP)  # so that the ring fills with 12 MiB
    try:
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "ready\n"
    finally:
        os.kill(recorder, signal.SIGCONT)
    wait_until(lambda: counts(analyze(RECORDING)).get("inner") == 200_000)

    def our_shared_memory():
        status = Path(f"/proc/{recorder}/status").read_text()
        return int(status.split("RssShmem:")[1].split()[0]) << 10

    wait_until(lambda: our_shared_memory() < MIB)
    process.communicate("\n")
    result = analyze(RECORDING)
    assert result["processes"][0]["peak_rss_bytes"] > 12 * MIB
    assert result["memory"]["peak_bytes"] < 3 * MIB


def test_rings_start_no_rounds_of_pss(job, start):
    # The rings fill between two samples: until it is handed over, a ring is like any shared memory.
    script = 'exec 3<&0; sleep 0.3; "$0" waiting 100000 <&3 & "$0" waiting 100000; wait'
    process = start(recorded("sh", "-c", script, job, options=["--interval", "1s"]))
    assert [process.stdout.readline() for _ in range(2)] == ["ready\n"] * 2

    def both_were_read_late():
        probed = [each for each in analyze(RECORDING)["processes"] if each["probed"]]
        ages = [each["pss_time_s"] - each["start_s"] for each in probed if each["pss_time_s"]]
        return len(ages) == 2 and min(ages) > 1

    # Processes that share nothing are read once, after a second. Sharers are read at once, and
    # then not for a minute.
    wait_until(both_were_read_late, timeout=20)


def attach_for(pid, start):
    ours, theirs = socket.socketpair()
    with theirs:
        options = ["--quiet", "-o", RECORDING, "--setting-fd", theirs.fileno()]
        recorder = start([FLOODLINE, "attach", *options, pid], pass_fds=[theirs.fileno()])
    with ours.makefile() as lines:
        setting, path = lines.readline(), lines.readline()
    assert path == f"{Path(RECORDING).resolve()}\n"
    return recorder, ours, setting


SETTING_THEN_JOB = 'read setting; FLOODLINE_PROBE=$setting exec "$0" waiting 9'


def test_attach_stops_when_its_caller_shuts_the_socket_down(job, start):
    process = start(["sh", "-c", SETTING_THEN_JOB, job])
    recorder, connection, setting = attach_for(process.pid, start)
    print(setting, end="", file=process.stdin, flush=True)
    assert process.stdout.readline() == "ready\n"
    with connection:
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b""
    assert counts(analyze(RECORDING))["inner"] == 9
    assert (recorder.wait(30), process.poll()) == (0, None)


def test_attach_outlasts_a_caller_that_closes_the_socket(job, start):
    process = start(["sh", "-c", SETTING_THEN_JOB, job])
    recorder, connection, setting = attach_for(process.pid, start)
    connection.close()
    print(setting, end="", file=process.stdin, flush=True)
    wait_until(lambda: open_names(analyze(RECORDING)) == ["waiting"])
    process.kill()
    assert recorder.wait(30) == 0
    assert analyze(RECORDING)["job"]["signal"] == signal.SIGKILL


def test_the_setting_descriptor_is_unlisted_and_must_be_open():
    assert "setting-fd" not in floodline("help", "attach").stdout
    result = floodline("attach", "--setting-fd", "77", os.getpid())
    assert (result.returncode, os.listdir()) == (1, [])
    assert "descriptor 77 is not open" in result.stderr
