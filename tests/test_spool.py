"""`run --spool`: the recording is written on the node and shipped to its folder."""

import contextlib
import fcntl
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from hosts import cluster
from support import FLOODLINE, MIB, analyze, descendants, floodline, python, run, wait_until

RECORDING = "job.flood"


class Job(subprocess.Popen):
    def tell(self, line):
        print(line, file=self.stdin, flush=True)

    def finish(self, line=""):
        error = self.communicate(line, timeout=30)[1]
        return self.returncode, error


@pytest.fixture
def start():
    """Starts a shell that is told what to do."""
    jobs = []

    def start_job(*options, every="100ms", wrap=list, into=RECORDING):
        spool = ["--spool", "node/spool", "--ship-every", every]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        argv = [FLOODLINE, "run", "-o", into, *spool, *map(str, options), "--", "sh"]
        jobs.append(Job(wrap(argv), text=True, **pipes))
        jobs[-1].tell("echo ready")
        assert jobs[-1].stdout.readline() == "ready\n"
        return jobs[-1]

    yield start_job
    for job in jobs:
        if job.poll() is None:
            job.finish()


def spooled():
    return list(Path("node/spool").iterdir())


def shipped(pattern):
    return sorted(Path(RECORDING).glob(f"*/{pattern}"))


def output(path=RECORDING):
    return [line["text"] for line in analyze(path)["last_output"]]


def await_spooled(text):
    wait_until(
        lambda: (
            spooled()
            and any(
                text in tail.read_text(errors="replace") for tail in spooled()[0].glob("*/*.tail")
            )
        )
    )


def await_warning(job, text):
    assert any(text in line for line in job.stderr), f"never warned of '{text}'"


def recorder_pid():
    (lock,) = spooled()[0].glob("*/*.lock")
    holders = Path("/proc/locks").read_text().splitlines()
    return next(int(line.split()[4]) for line in holders if f":{lock.stat().st_ino} " in line)


def test_a_running_job_is_shipped_and_thinned_there_too(start):
    job = start("--max-size", "64K")
    marker = python("""
        import floodline, os, time
        while not os.path.exists("stop"):
            floodline.mark(os.urandom(50).hex())
            time.sleep(0.002)
    """)
    job.tell(shlex.join(marker) + " &")

    def is_thinned():
        thinned, analysis = shipped("*.thin"), analyze(RECORDING)
        assert analysis["job"]["status"] == "running"
        assert not [note for note in analysis["notes"] if ".seg" in note or ".thin" in note]
        return thinned

    try:
        wait_until(lambda: shipped("*.seg"))
        wait_until(is_thinned)
    finally:
        Path("stop").touch()
    status, error = job.finish("wait; exit 3\n")
    assert status == 3 and "status 3" in error and "ship" not in error
    assert not spooled()
    assert {path.suffix for path in shipped("*")} == {".seg", ".thin"}
    assert sum(path.stat().st_size for path in shipped("*")) <= 64 << 10
    assert analyze(RECORDING)["job"]["exit_code"] == 3


def test_the_supervisor_ships_what_a_dead_recorder_left(start):
    job = start(every="1h")
    job.tell("echo precious")
    await_spooled("precious")
    (recorder,) = (pid for pid, name in descendants(job.pid).items() if name == "fl-recorder")
    os.kill(recorder, signal.SIGKILL)
    assert job.finish()[0] == 0
    assert "precious" in output() and not analyze(RECORDING)["lost_events"]
    assert not spooled()


def test_a_folder_that_stalls_and_then_fails_loses_nothing(start):
    job = start()
    (tail,) = shipped("*.tail")
    draft = tail.with_suffix(".00000000.tmp")

    def block(make):
        with contextlib.suppress(FileExistsError):
            return make(draft) or True

    wait_until(lambda: block(os.mkfifo))  # whoever opens it waits
    job.tell("echo meanwhile")
    await_spooled("meanwhile")
    stalled = draft.rename("stalled")
    wait_until(lambda: block(os.mkdir))
    with open(os.open(stalled, os.O_RDONLY | os.O_NONBLOCK)):
        assert "cannot ship the recording to job.flood" in job.stderr.readline()
    status, error = job.finish("exit 4\n")
    (left,) = spooled()
    assert status == 4 and f"is left in {left}" in error and "status 4" in error
    analysis = analyze(left)
    assert (analysis["job"]["exit_code"], analysis["lost_events"]) == (4, 0)
    assert "meanwhile" in output(left)


def test_tasks_share_a_spool_across_an_election_and_an_ended_one_is_shipped_at_once(
    start, tmp_path
):
    identity = ["--job-id", tmp_path.name, "--world-size", 2, "--rank"]
    first, second = (start(*identity, rank, every="1h") for rank in range(2))
    first.tell("echo before")
    await_spooled("before")
    os.kill(recorder_pid(), signal.SIGKILL)
    wait_until(lambda: len(shipped("*.tail")) == 2 and shipped("*.outlived"))
    assert first.finish("echo after\n")[0] == 0
    wait_until(lambda: {"before", "after"} <= set(output()))
    assert second.finish()[0] == 0
    assert not spooled() and len(shipped("*.tail")) == 1


def kill_all(job):
    """As a scheduler does, so that no process outlives another to ship for it."""
    pids = [job.pid, *descendants(job.pid)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    job.finish()
    with next(spooled()[0].glob("*/*.lock")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    wait_until(lambda: analyze(RECORDING)["job"]["status"] != "running")


def unshipped(path=RECORDING):
    return [note for note in analyze(path)["notes"] if "not shipped" in note]


def test_what_a_kill_leaves_is_told_of_and_shipped_by_the_next_run(start):
    def next_run_says(text):
        later = start(into="next.flood")
        await_warning(later, text)
        later.finish()

    job = start(every="1h")
    job.tell("echo precious")
    await_spooled("precious")
    wait_until(lambda: any(mark.stat().st_size for mark in shipped("*.spooled")))
    assert "earlier run" not in start(into="beside.flood").finish()[1] and not unshipped()
    kill_all(job)
    (left,) = spooled()
    assert str(left.absolute()) in unshipped()[0] and not unshipped(left)
    assert floodline("pack", RECORDING, "-o", "job.zip").returncode == 0 and unshipped("job.zip")

    os.rename(RECORDING, "moved")
    next_run_says(f"an earlier run left {left}, which cannot be shipped")
    os.rename("moved", RECORDING)
    next_run_says("shipped what an earlier run left")
    assert "precious" in output() and not unshipped() and not spooled()


def test_an_oom_kill_is_explained_from_the_shipped_copy(cgroup):
    leak = python("held = []\nwhile True: held.append(b'x' * (1 << 20))")
    spool = ["--spool", "node/spool", "--ship-every", "1h"]
    run(cgroup(96 * MIB).wrap([FLOODLINE, "run", "-o", RECORDING, *spool, "--", *leak]))
    assert analyze(RECORDING)["findings"][0]["kind"] == "oom_kill"
    assert not spooled()


@pytest.fixture
def small_disk():
    """small_disk(folder) wraps a command so that it finds a disk of 2 MiB there."""
    if run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("mounting needs root")
    script = 'mkdir -p "$0" && mount -t tmpfs -o size=2m none "$0" && exec "$@"'
    return lambda folder: lambda argv: ["unshare", "--mount", "sh", "-c", script, folder, *argv]


def test_a_spool_that_fills_is_named_and_the_end_is_still_shipped(start, small_disk):
    job = start(wrap=small_disk("node"))
    job.tell("cat /dev/zero >node/filler")
    job.tell(
        "for i in $(seq 40); do head -c 9000 /dev/urandom | od -tx8 >&2; sleep 0.2; done & p=$!"
    )
    await_warning(job, "cannot write the recording to its spool: No space left")
    assert job.finish("kill $p; exit 5\n")[0] == 5
    assert analyze(RECORDING)["job"]["exit_code"] == 5


def test_a_folder_that_fills_for_a_while_loses_nothing(start, small_disk):
    Path(RECORDING).mkdir()
    job = start(wrap=small_disk(RECORDING))
    job.tell(f"until [ -e stop ]; do cat /dev/zero >>{RECORDING}/filler 2>&-; sleep 0.05; done &")
    await_warning(job, f"cannot ship the recording to {RECORDING}: No space left")
    job.tell("echo meanwhile")
    await_spooled("meanwhile")
    inside = f"/proc/{job.pid}/cwd/{RECORDING}"
    kept = os.open(inside, os.O_RDONLY)  # the disk outlasts its namespace
    try:
        job.finish(f"touch stop; wait; rm {RECORDING}/filler\n")
        copy = f"/proc/{os.getpid()}/fd/{kept}/"
        assert "meanwhile" in output(copy) and not analyze(copy)["lost_events"]
        assert not spooled()
    finally:
        os.close(kept)


def test_other_hosts_streams_go_through_the_launching_hosts_spool(start, tmp_path):
    Path("hosts").mkdir()
    with cluster(tmp_path / "hosts", ("head", "n1"), shifted={"n1": 600}) as hosts:
        job = start("--hosts", "n1", wrap=hosts["head"].wrap)
        wait_until(lambda: shipped("n1-*.tail"))
        assert list(spooled()[0].glob("*/n1-*.tail"))
        assert job.finish()[0] == 0
    analysis = analyze(RECORDING)
    assert [node["state"] for node in analysis["nodes"]] == ["finished"]
    (clock,) = (clock for clock in analysis["clocks"] if clock["host"] == "n1")
    assert clock["source"] == "round_trip"
    assert clock["offset_s"] == pytest.approx(600, abs=0.1 + clock["uncertainty_s"])
    assert {path.suffix for path in shipped("*")} == {".seg"} and not spooled()


@pytest.mark.parametrize(
    ("spool", "complaint"),
    [("file", "Not a directory"), ("/proc/spool", "'/proc/spool'")],
)
def test_a_bad_spool_is_refused_before_the_job_starts(spool, complaint):
    Path("file").touch()
    result = floodline("run", "--spool", spool, "--", "touch", "ran")
    assert result.returncode == 1 and complaint in result.stderr
    assert os.listdir() == ["file"]


def test_a_period_without_a_spool_is_bad_usage():
    result = floodline("run", "--ship-every", "1s", "--", "true")
    assert result.returncode == 2 and "--ship-every needs --spool" in result.stderr


def test_a_spool_in_memory_is_warned_of_and_an_unstarted_job_leaves_nothing(tmp_path):
    spool = Path("/dev/shm") / f"floodline-test-{os.getpid()}"
    try:
        result = floodline("run", "--spool", spool, "--", "./missing")
        assert result.returncode == 127 and f"{spool} is in memory" in result.stderr
        assert not os.listdir()
    finally:
        spool.rmdir()
