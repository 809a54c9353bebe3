"""Verdicts on real OOM kills and on their look-alikes, for a user who can't read the kernel log."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import (
    FLOODLINE,
    MIB,
    ROOT,
    alive,
    analyze,
    descendants,
    needs_root,
    run,
    succeed,
    wait_until,
)

RECORDING = "job.flood"
GROW = """
import time
kept = []
while True:
    kept.append(b"x" * ({step} << 20))
    time.sleep({pause})
"""
SLOW_HOG = GROW.format(step=2, pause=0.03)
FAST_HOG = GROW.format(step=8, pause=0)
WAIT = (
    "import os, sys; kept = b'x' * ({mib} << 20); print(os.getpid(), flush=True); sys.stdin.read()"
)


@pytest.fixture
def user(unprivileged):
    shutil.copy(ROOT / "tests" / "jobs" / "ranks.py", unprivileged.folder)
    return unprivileged


def recorded(user, *argv, options=()):
    return user.wrap([user.floodline, "run", "-o", RECORDING, *options, "--", *argv])


def start(argv):
    """Starts a job that prints its pid and then waits for its input to end."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
    return process, int(process.stdout.readline())


def of_rank(result, rank):
    (process,) = [process for process in result["processes"] if process["rank"] == rank]
    return process


def kinds(result):
    return [finding["kind"] for finding in result["findings"]]


@pytest.mark.parametrize("hog", [SLOW_HOG, FAST_HOG], ids=["slow", "fast"])
def test_root_killed_by_the_kernel(cgroup, user, hog):
    job = run(cgroup(200 * MIB).wrap(recorded(user, user.python, "-c", hog)))
    assert job.returncode == -signal.SIGKILL
    assert "killed by the kernel" in job.stderr and "200 MiB cgroup limit" in job.stderr
    result = analyze(RECORDING)
    finding = result["findings"][0]
    assert (result["job"]["status"], result["job"]["signal"]) == ("oom_killed", 9)
    assert (finding["kind"], finding["confidence"]) == ("oom_kill", "high")
    assert finding["pid"] == finding["evidence"]["grower_pid"] == result["processes"][0]["pid"]
    assert result["memory"]["limit_bytes"] == 200 * MIB
    assert 180 * MIB < result["memory"]["peak_bytes"] < 210 * MIB
    assert result["memory"]["suggested_request_bytes"] > 200 * MIB


@pytest.mark.parametrize(
    ("plans", "leaks"),
    [
        (["200:0", "5:0", "5:30"], True),
        (["200:0", "5:0", "5:2000"], False),
        (["180:0", "5:0:40", "5:25"], True),
    ],
    ids=["slow", "burst", "beside-a-sawtooth"],
)
def test_victim_is_named_apart_from_the_grower(cgroup, user, plans, leaks):
    job = run(cgroup(350 * MIB).wrap(recorded(user, user.python, "ranks.py", *plans)))
    result = analyze(RECORDING)
    finding = result["findings"][0]
    assert job.returncode == 0
    assert (result["job"]["status"], result["job"]["exit_code"]) == ("exited", 0)
    assert (finding["kind"], finding["rank"]) == ("oom_kill", 0)
    assert finding["pid"] == of_rank(result, 0)["pid"]
    assert finding["evidence"]["grower_pid"] == of_rank(result, 2)["pid"]
    assert "victim   rank 0" in job.stderr and "and steady" in job.stderr
    assert "cause    rank 2" in job.stderr
    assert re.search(r"then +ranks 1-2 got SIGTERM|then +2 other processes", job.stderr)
    if leaks:
        others = [(f["kind"], f["rank"]) for f in result["findings"][1:]]
        assert others in ([("leak", 2)], [("leak", 2), ("first_cause", 2)])


def test_the_clean_up_after_a_kill_is_told_apart_without_ranks(cgroup, user):
    script = 'sleep 60 & "$0" -c "$1"; kill $!; wait; exit 0'
    job = run(cgroup(60 * MIB).wrap(recorded(user, "sh", "-c", script, user.python, SLOW_HOG)))
    (helper,) = [p for p in analyze(RECORDING)["processes"] if p["command"] == "sleep 60"]
    if helper["signal"] is None:
        pytest.skip("this kernel shows a status only to the parent")
    assert "1 other process ended by a signal, as in a clean-up" in job.stderr


def test_forks_that_copy_their_parents_pages_are_the_growers(cgroup, user):
    code = """
import os, time
data = bytearray(b"x") * (150 << 20)
if os.fork() == 0:
    for at in range(0, len(data), 4096):
        data[at] = 1
        if at % (1 << 20) == 0:
            time.sleep(0.02)
    os._exit(0)
os.wait()
"""
    run(cgroup(260 * MIB).wrap(recorded(user, user.python, "-c", code)))
    result = analyze(RECORDING)
    assert kinds(result) == ["oom_kill", "copy_on_write"]
    assert "copying pages" in result["findings"][0]["summary"]
    assert result["findings"][0]["evidence"]["grower_pid"] == result["processes"][1]["pid"]


def test_limit_on_a_grandparent(cgroup, user):
    leaf = cgroup(400 * MIB, parent=cgroup(None, parent=cgroup(120 * MIB)))
    run(leaf.wrap(recorded(user, user.python, "-c", SLOW_HOG)))
    result = analyze(RECORDING)
    assert result["job"]["status"] == "oom_killed"
    assert result["memory"]["limit_bytes"] == 120 * MIB
    assert result["findings"][0]["evidence"]["limit_bytes"] == 120 * MIB


@needs_root
def test_job_that_moves_into_a_cgroup_and_the_kernel_log(cgroup, user):
    job = cgroup(120 * MIB).wrap([user.python, "-c", SLOW_HOG])
    run([FLOODLINE, "run", "-o", RECORDING, "--", *job])
    result = analyze(RECORDING)
    assert (result["job"]["status"], result["memory"]["limit_bytes"]) == ("oom_killed", 120 * MIB)
    if os.readlink("/proc/self/ns/pid") == "pid:[4026531836]" and run(["dmesg"]).returncode == 0:
        assert result["findings"][0]["evidence"]["source"] == "kernel_log"


def test_child_that_dies_within_a_tick(cgroup, user):
    script = "sleep 0.52; dd if=/dev/zero of=/dev/null bs=100M count=1; exit 0"
    run(cgroup(24 * MIB).wrap(recorded(user, "sh", "-c", script)))
    result = analyze(RECORDING)
    assert (result["job"]["status"], kinds(result)) == ("exited", ["oom_kill"])


def test_files_in_memory_are_the_cause(cgroup, user):
    code = """
import os, time
kept, file = b"x" * (60 << 20), os.memfd_create("cache")
while True:
    os.write(file, b"x" * (1 << 20))
    time.sleep(0.01)
"""
    job = run(cgroup(200 * MIB).wrap(recorded(user, user.python, "-c", code)))
    result = analyze(RECORDING)
    assert "files in memory" in job.stderr
    assert result["findings"][0]["evidence"]["grower_pid"] is None
    assert result["memory"]["peak_bytes"] > 160 * MIB


def test_kill_9_near_the_limit_is_no_oom(cgroup, user):
    job, pid = start(
        cgroup(200 * MIB).wrap(recorded(user, user.python, "-c", WAIT.format(mib=180)))
    )
    os.kill(pid, signal.SIGKILL)
    _, verdict = job.communicate()
    result = analyze(RECORDING)
    assert (result["job"]["status"], result["job"]["signal"]) == ("signaled", 9)
    assert result["findings"] == []
    assert "ended by SIGKILL" in verdict and "out of memory" not in verdict


@pytest.mark.parametrize("script", ["exit 137", "timeout -s KILL 0.3 sleep 9; exit 137"])
def test_status_137_is_no_oom(cgroup, user, script):
    assert run(cgroup(200 * MIB).wrap(recorded(user, "sh", "-c", script))).returncode == 137
    result = analyze(RECORDING)
    assert (result["job"]["status"], result["findings"]) == ("exited", [])


@pytest.mark.parametrize("same_cgroup", [True, False], ids=["same-cgroup", "sibling"])
@pytest.mark.parametrize("then_killed", [True, False], ids=["then-kill-9", "then-exit"])
def test_a_neighbours_oom_is_not_ours(cgroup, user, same_cgroup, then_killed):
    parent = cgroup(200 * MIB)
    ours = cgroup(None, parent=parent)
    theirs = ours if same_cgroup else cgroup(None, parent=parent)
    job, pid = start(ours.wrap(recorded(user, user.python, "-c", WAIT.format(mib=10))))
    assert run(theirs.wrap([user.python, "-c", FAST_HOG])).returncode == -signal.SIGKILL
    if same_cgroup:
        wait_until(lambda: any("shares" in note for note in analyze(RECORDING)["notes"]))
        time.sleep(0.05)
    if then_killed:
        os.kill(pid, signal.SIGKILL)
    job.communicate()
    result = analyze(RECORDING)
    assert result["job"]["status"] == ("signaled" if then_killed else "exited")
    assert result["findings"] == []
    assert result["memory"]["peak_bytes"] < 40 * MIB


@pytest.mark.parametrize("own_limit", [None, 280 * MIB], ids=["same-cgroup", "below-its-own-limit"])
def test_killed_for_a_neighbours_growth(cgroup, user, own_limit):
    theirs = ours = cgroup(300 * MIB)
    if own_limit:
        theirs, ours = cgroup(None, parent=ours), cgroup(own_limit, parent=ours)
    job, _ = start(ours.wrap(recorded(user, user.python, "-c", WAIT.format(mib=200))))
    with subprocess.Popen(theirs.wrap([user.python, "-c", SLOW_HOG])) as neighbour:
        job.wait()
        neighbour.kill()
    _, verdict = job.communicate()
    assert "processes outside this job" in verdict and "(300 MiB cgroup limit)" in verdict
    assert analyze(RECORDING)["findings"][0]["evidence"]["grower_pid"] is None


@pytest.mark.parametrize(("mib", "likely"), [(185, True), (40, False)])
def test_recorder_killed_with_the_job(cgroup, user, mib, likely):
    group = cgroup(205 * MIB)
    job, _ = start(group.wrap(recorded(user, user.python, "-c", WAIT.format(mib=mib))))
    wait_until(lambda: (analyze(RECORDING)["memory"]["peak_bytes"] or 0) > mib * MIB)
    assert analyze(RECORDING)["job"]["status"] == "running"
    members = group.members()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in members:
            os.kill(pid, number)
    job.communicate()
    wait_until(lambda: not any(map(alive, members)))
    result = analyze(RECORDING)
    assert result["job"]["status"] == "incomplete"
    assert kinds(result) == (["oom_kill"] if likely else [])
    for finding in result["findings"]:
        assert finding["confidence"] != "high" and "likely" in finding["summary"]


def test_attach_sees_the_kill(cgroup, user):
    code = "import sys; print(0, flush=True); sys.stdin.readline()\n" + SLOW_HOG
    job, _ = start(cgroup(120 * MIB).wrap(user.wrap([user.python, "-c", code])))
    attach = user.wrap([user.floodline, "attach", "-o", RECORDING, job.pid])
    with subprocess.Popen(attach, stderr=subprocess.PIPE, text=True) as watcher:
        wait_until(lambda: list(Path(RECORDING).glob("*/*")) and analyze(RECORDING)["processes"])
        job.communicate("\n")
        assert "out of memory" in watcher.communicate()[1]
    assert analyze(RECORDING)["findings"][0]["pid"] == job.pid


def test_page_cache_at_the_limit_raises_no_alarm(cgroup, user):
    script = "dd if=/dev/zero of=data bs=1M count=200 conv=fsync && cat data data >/dev/null"
    if run(["stat", "-f", "-c", "%T", "."]).stdout.strip() == "tmpfs":
        pytest.skip("the temporary folder is in memory")
    assert run(cgroup(100 * MIB).wrap(recorded(user, "sh", "-c", script))).returncode == 0
    result = analyze(RECORDING)
    assert result["findings"] == []
    assert result["memory"]["peak_bytes"] < 20 * MIB


def test_the_kill_that_ended_the_job_is_the_one_explained(cgroup, user):
    script = '"$0" -c "$1"; sleep 1; exec "$0" -c "$2"'
    run(cgroup(150 * MIB).wrap(recorded(user, "sh", "-c", script, user.python, FAST_HOG, SLOW_HOG)))
    result = analyze(RECORDING)
    assert result["job"]["status"] == "oom_killed"
    assert result["findings"][0]["pid"] == result["processes"][0]["pid"]
    assert result["findings"][0]["evidence"]["grower_pid"] == result["processes"][0]["pid"]


def test_a_finished_allocation_yields_to_continuing_growth(cgroup, user):
    code = """
import subprocess, sys, time
time.sleep(2)
kept = b"x" * (280 << 20)
subprocess.run([sys.executable, "-c", sys.argv[1]])
"""
    # Its parent is the victim. Left alone, it would take twenty seconds to fill the cgroup again.
    hog = "import os; parent = os.getppid()" + GROW.format(step=1, pause=0.06)
    hog = hog.replace("while True", "while os.getppid() == parent")
    run(cgroup(310 * MIB).wrap(recorded(user, user.python, "-c", code, hog)))
    result = analyze(RECORDING)
    assert result["findings"][0]["evidence"]["grower_pid"] == result["processes"][1]["pid"]


def test_an_earlier_peak_does_not_make_a_neighbours_oom_ours(cgroup, user):
    group = cgroup(100 * MIB)
    script = (
        "dd if=/dev/zero of=/dev/null bs=80M count=20; sleep 0.5; echo $$; "
        "until [ -e stop ]; do sleep 0.02; done"
    )
    job, _ = start(group.wrap(recorded(user, "sh", "-c", script)))
    assert run(group.wrap([user.python, "-c", FAST_HOG])).returncode == -signal.SIGKILL
    Path("stop").touch()
    job.communicate()
    # The earlier peak is a spike if dd is quick enough.
    assert {finding["kind"] for finding in analyze(RECORDING)["findings"]} <= {"spike"}


def test_a_job_that_outlives_its_recorder_was_not_killed_with_it(cgroup, user):
    job, _ = start(cgroup(205 * MIB).wrap(recorded(user, user.python, "-c", WAIT.format(mib=185))))
    wait_until(lambda: (analyze(RECORDING)["memory"]["peak_bytes"] or 0) > 185 * MIB)
    (recorder,) = [pid for pid, name in descendants(job.pid).items() if name == "fl-recorder"]
    os.kill(recorder, signal.SIGKILL)
    assert any("recorder died" in line for line in iter(job.stderr.readline, ""))
    assert "out of memory" not in job.communicate()[1]
    assert job.returncode == 0
    # On a busy machine its one allocation takes long enough to be a leak.
    assert {finding["kind"] for finding in analyze(RECORDING)["findings"]} <= {"leak"}


def test_one_of_many_equal_workers_on_a_kernel_without_pidfd(cgroup, user):
    code = """
import os, time
for _ in range(30):
    if os.fork() == 0:
        kept = []
        for _ in range(200):
            kept.append(b"x" * (100 << 10))
            time.sleep(0.02)
        os._exit(0)
print(os.wait()[0], flush=True)
"""
    old_kernel = Path("without_pidfd").resolve()
    succeed(["cc", "-o", old_kernel, ROOT / "tests" / "jobs" / "without_pidfd.c"])
    job = run(cgroup(300 * MIB).wrap([old_kernel, *recorded(user, user.python, "-c", code)]))
    findings = analyze(RECORDING)["findings"]
    assert int(job.stdout) in [f["pid"] for f in findings if f["kind"] == "oom_kill"]


@needs_root
def test_a_cgroup_that_is_removed_and_made_again(cgroup, user):
    parent = cgroup(120 * MIB)
    cgroup(None, parent=parent)  # on v2, this hands the controller down
    script = """
    for code in 'import time; time.sleep(0.4)' "$2"; do
        mkdir "$0"
        sh -c 'echo $$ > "$0/cgroup.procs"; exec "$1" -c "$2"' "$0" "$1" "$code"
        rmdir "$0"
    done"""
    job = ["sh", "-c", script, parent.path / "step", user.python, SLOW_HOG]
    run([FLOODLINE, "run", "-o", RECORDING, *job])
    assert analyze(RECORDING)["findings"][0]["evidence"]["limit_bytes"] == 120 * MIB


@needs_root
def test_a_job_that_needs_more_is_not_blamed_on_its_imports(cgroup, user):
    Path("site-packages").mkdir()
    Path("site-packages/library.py").write_text("tables = bytearray(b'x') * (200 << 20)\n")
    Path("job.py").write_text(
        "import sys, time; sys.path.append(sys.path[0] + '/site-packages'); import library\n"
        "data = bytearray(b'x') * (70 << 20)\n"
        "time.sleep(1.5)\n"
        "straw = bytearray(b'x') * (30 << 20)\n"
    )
    run(cgroup(300 * MIB).wrap(recorded(user, user.python, "job.py")))
    kill = analyze(RECORDING)["findings"][0]
    assert (kill["kind"], Path(kill["file"]).name) == ("oom_kill", "job.py")
    assert kill["line"] in (2, 4)
