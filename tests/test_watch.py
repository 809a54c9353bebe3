"""Watching for the commands that stand in for other tools, through a follower of the tests' own."""

import json
import os
import signal
import subprocess
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from device_support import build_with_core, environment
from support import (
    FLOODLINE,
    MIB,
    PACKAGE_PATH,
    ROOT,
    alive,
    analyze,
    descendants,
    floodline,
    python,
    succeed,
    wait_until,
)

COMMAND, PROCESS, GPU, HOST = range(4)
UNTIL_TOLD = ["sh", "-c", "read line; echo got $line"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("follow")
    (folder / "python").symlink_to(PACKAGE_PATH)
    return build_with_core(ROOT / "tests" / "jobs" / "follow.c", folder, "-D_GNU_SOURCE")


@pytest.fixture
def start(program, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("FLOODLINE", str(FLOODLINE))
    started = []

    def start(*words, wrap=list, **options):
        started.append(Watch(wrap([program, *words]), **options))
        return started[-1]

    yield start
    for watch in started:
        watch.process.kill()
        watch.process.communicate()


class Watch:
    def __init__(self, argv, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = subprocess.Popen(list(map(str, argv)), text=True, **(pipes | options))
        self.log = Path(f"follow.{self.process.pid}")

    def records(self, kind=None):
        """Each whole line's words, or those after `kind`."""
        lines = self.log.read_text().split("\n")[:-1] if self.log.exists() else []
        split = [line.split(" ", 3 if line.startswith("line") else -1) for line in lines]
        return [words[1:] for words in split if words[0] == kind] if kind else split

    def await_(self, kind, count=1):
        wait_until(lambda: len(self.records(kind)) >= count)
        return [int(word) if word.lstrip("-").isdigit() else word for word in self.records(kind)[0]]

    def end(self, text=""):
        self.out, self.err = self.process.communicate(text, timeout=60)
        return self.process.returncode

    def check_windows(self):
        """Returns what they held."""
        windows = [(int(after), int(until)) for after, until, _ in self.records("window")]
        assert windows[0][0] == -1
        assert all(a[0] < a[1] == b[0] for a, b in pairwise(windows))
        records = self.records()
        at = [words[0] for words in records].index("finish")
        given = Counter(tuple(words) for words in records[1:at] if words[0] != "window")
        assert given == Counter(map(tuple, records[at + 1 :]))
        return given


def leftovers():
    return sorted(path.name for path in Path("tmp").iterdir())


def test_windows_hold_everything_once_while_the_job_runs(start):
    job = """
        import os, sys, time, select
        count = 0
        while not select.select([0], [], [], 0.002)[0]:
            os.write(1, b"half ")
            time.sleep(0.002)
            os.write(1, b"%d\\n" % count)
            count += 1
        os.write(1, b"no end")
    """
    with open("out", "w") as out:
        watch = start("--interval", "10ms", "--", *python(job), stdout=out)
    watch.await_("line", 150)
    watch.await_("window", 8)
    assert watch.end() == 0
    lines = [words[3] for words in watch.check_windows().elements() if words[0] == "line"]
    assert "\n".join(lines) + "finished\n" == Path("out").read_text()
    assert watch.records("finish") == [["0"]] and not leftovers()


def test_windows_come_between_rare_samples(start):
    watch = start("--interval", "1h", "--", *UNTIL_TOLD)
    watch.await_("window", 4)
    assert watch.end("input\n") == 0
    assert watch.out == "got input\nfinished\n"
    watch.check_windows()


@pytest.mark.parametrize(
    "script, words, status, kept",
    [
        ("exit 7", [], 7, "the job failed"),
        ("kill -9 $$", [], -9, "the job failed"),
        ("exit 7", ["--decide", "--status", 2], 2, "the job failed"),
        ("true", ["--status", 1], 0, "an output is incomplete"),
    ],
)
def test_it_ends_as_the_job_did_and_keeps_the_evidence(start, script, words, status, kept):
    watch = start(*words, "--", "sh", "-c", script)
    assert watch.end() == status
    (name,) = leftovers()
    assert kept in watch.err and name in watch.err
    assert script in str(analyze(Path("tmp", name)))


def test_a_command_that_cannot_start_leaves_nothing(start):
    watch = start("--", "no-such-command")
    assert watch.end() == 127
    assert not watch.records() and not leftovers()


def test_when_disabled_the_command_only_runs(start, monkeypatch):
    monkeypatch.setenv("FLOODLINE_DISABLE", "1")
    watch = start("--", "sh", "-c", "echo $$")
    assert (watch.end(), watch.out) == (0, f"{watch.process.pid}\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_job_and_the_follower_finishes(start, number):
    watch = start("--", "sleep", "100", start_new_session=True)
    watch.await_("window")
    os.killpg(watch.process.pid, number)
    assert watch.end() == -number
    assert watch.records("finish") == [[str(int(number))]]
    assert len(leftovers()) == (number == signal.SIGTERM)


def test_the_follower_outlives_an_oom_kill(start, cgroup):
    job = python("kept = []\nwhile True: kept.append(b'x' * (1 << 20))")
    watch = start("--", *job, wrap=cgroup(96 * MIB).wrap)
    assert watch.end() == -9
    assert any(words[0] == "mark" and words[3] == "oom_counter" for words in watch.check_windows())
    assert "killed by the kernel" in watch.err


def test_the_job_outlasts_the_duration(start):
    watch = start("--duration", "0.25", "--", *UNTIL_TOLD)
    assert watch.await_("finish") == [-1]
    assert watch.records("window")[-1][1] == "250000000"
    assert watch.end("on\n") == 0
    assert watch.out == "got on\nfinished\n" and not leftovers()


def test_a_job_whose_reader_has_left_did_not_fail(start):
    watch = start("--", "sh", "-c", "kill -PIPE $$")
    assert watch.end() == -signal.SIGPIPE and not watch.err and not leftovers()


@pytest.mark.parametrize("loss", ["recorder", "folder"])
def test_outputs_that_end_early_say_so(start, loss):
    watch = start("--decide", "--", *UNTIL_TOLD)
    watch.await_("window")
    if loss == "folder":
        Path("tmp", *leftovers()).rename("gone")
    else:
        helpers = {name: pid for pid, name in descendants(watch.process.pid).items()}
        os.kill(helpers["fl-recorder"], signal.SIGKILL)
    assert watch.end("on\n") == 1 and "got on" in watch.out
    assert "the outputs end early" in watch.err
    assert ("is kept" in watch.err) == bool(leftovers()) == (loss == "recorder")


def test_a_stuck_follower_holds_up_nothing_and_catches_up(start):
    watch = start("--gate", "open", "--", "sh", "-c", "seq 20000; touch done", stdout=None)
    job = watch.await_("begin")[1]
    wait_until(lambda: Path("done").exists() and not alive(job))
    Path("open").touch()
    assert watch.end() == 0
    watch.check_windows()


@pytest.mark.parametrize("target", [["--", "true"], ["--duration", "0.01"]])
def test_a_further_signal_gives_up_on_a_stuck_follower(start, target):
    watch = start("--gate", "never", *target)
    follower = watch.await_("begin")[4]
    wait_until(lambda: list(Path("tmp").glob("*/*/*.seg")))
    while watch.process.poll() is None:
        watch.process.terminate()
        time.sleep(0.05)
    assert watch.end() == (0 if "true" in target else 1)
    assert "incomplete" in watch.err and not alive(follower)


def test_the_job_survives_the_followers_death(start):
    watch = start("--", *UNTIL_TOLD)
    os.kill(watch.await_("begin")[4], signal.SIGKILL)
    assert "SIGKILL" in watch.process.stderr.readline()
    assert (watch.end("on\n"), watch.out) == (0, "got on\n")


def test_a_running_process_is_watched_until_it_ends(start):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
        watch = start("--pid", job.pid)
        assert watch.await_("begin")[:2] == [PROCESS, job.pid]
        watch.await_("row")
    assert watch.end() == 0
    assert any(words[3] == "process" for words in watch.check_windows())
    assert not leftovers()


def test_bad_targets_are_refused(start):
    both, gone = start("--pid", 1, "--", "true"), start("--pid", 2**31 - 1)
    assert both.end() == 2 and "not both" in both.err
    assert gone.end() == 1 and "no process has pid" in gone.err
    assert not leftovers()


def test_without_a_target_the_host_is_watched_until_ctrl_c(start):
    watch = start("--device", -1, "--interval", "20ms", "--recording", "host.flood")
    assert watch.await_("begin")[:2] == [HOST, watch.process.pid]
    watch.await_("window", 2)
    watch.process.send_signal(signal.SIGINT)
    assert watch.end() == 0 and "the whole host" in watch.err
    rows = Counter(words[3] for words in watch.check_windows().elements() if words[0] == "row")
    assert set(rows) == {"job", "host"} and rows["job"] == rows["host"] > 2
    verdict = floodline("analyze", "host.flood").stdout
    assert "watched  the whole host" in verdict and "request" not in verdict


def test_without_a_target_the_gpu_is_chosen_as_a_job_would(start, gpus):
    for _ in range(3):
        gpus.add()
    env = environment(gpus) | {"CUDA_VISIBLE_DEVICES": "0,2"}
    gpus.foreign(2, 1, 3072 * MIB)
    watch = start("--device", 1, "--duration", "0.001", "--recording", "gpu.flood", env=env)
    assert watch.end() == 0 and "GPU 1 (NVIDIA H100" in watch.err
    assert watch.await_("begin")[:3] == [GPU, watch.process.pid, 2]
    assert len({words[2] for words in watch.check_windows() if words[3] == "device"}) == 1
    assert "peak 3.0 GiB" in floodline("show", "gpu.flood").stdout
    beyond = start("--device", 2, "--", "true", env=env)
    assert beyond.end() == 1 and "there is no GPU 2" in beyond.err


@pytest.mark.parametrize("keep", [[], ["--recording", "both.flood"]])
def test_each_rank_follows_only_itself(start, keep):
    identity = ["--job-id", "pair", "--world-size", 2, *keep]
    ranks = [start("--rank", rank, *identity, "--", *UNTIL_TOLD) for rank in range(2)]
    for rank, watch in enumerate(ranks):
        assert watch.await_("begin")[3] == rank
        watch.await_("window")
    for rank, watch in enumerate(ranks):
        assert watch.end(f"{rank}\n") == 0
        lines = [words[3] for words in watch.check_windows() if words[0] == "line"]
        assert lines == [f"got {rank}"]
    assert not leftovers()
    if keep:
        assert len(list(Path("both.flood").glob("2*"))) == 1
        assert len(list(Path("both.flood").glob("2*/*.seg"))) == 2


def test_ranks_that_a_launcher_starts_elsewhere_are_missed_aloud(start):
    Path("srun").symlink_to("/bin/true")
    watch = start("--", "./srun", "-n", 2, "app")
    assert watch.end() == 0
    assert "./srun -n 2 follow follow -- app" in watch.err


@pytest.mark.parametrize("target", ["--duration 0.01", "-- true"])
def test_closed_standard_streams_spoil_no_output(target):
    script = f'"$0" track --format json --output events.json {target} <&- >&- 2>&-'
    succeed(["sh", "-c", script, FLOODLINE])
    assert json.loads(Path("events.json").read_text())[-1]["event_type"] == "stop"


def test_old_recordings_are_removed_unless_in_use(start):
    running = start("--", *UNTIL_TOLD)
    running.await_("window")
    (used,) = leftovers()
    prefix = used.rpartition("-")[0]
    hours = {f"{prefix}-{age}.flood": age for age in [0, *range(2, 20), 200]}
    for name, age in (hours | {used: 999, "another.flood": 999}).items():
        Path("tmp", name, "run").mkdir(parents=True)
        for folder in [*Path("tmp", name).iterdir(), Path("tmp", name)]:
            os.utime(folder, (time.time() - age * 3600,) * 2)
    assert start("--", "true").end() == 0
    young = [name for name, age in hours.items() if age < 18]
    assert leftovers() == sorted([used, "another.flood", *young])
    assert running.end() == 0
