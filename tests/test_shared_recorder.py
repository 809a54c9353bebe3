"""Wrapped tasks on one host share a recorder, and elect another when it dies."""

import contextlib
import csv
import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from c_jobs import RECORDING, build
from device_support import Recording, build_dumper
from slurm import slurm
from support import FLOODLINE, MIB, ROOT, alive, analyze, floodline, needs_root, run, wait_until

PUPPET = """\
import os, signal, sys, time, floodline
kept, signals = [], []
def leak(mib):
    for _ in range(mib):
        kept.append(b"x" * (1 << 20))
def step():
    with floodline.scope("step"):
        pass
for line in sys.stdin:
    print(eval(line), flush=True)
"""
MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "3"),
    *("--bind-to", "hwthread:overload-allowed", "--map-by", "hwthread"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "osc", "sm"),
    *("--mca", "oob_tcp_if_include", "lo", "--mca", "odls_base_sigkill_timeout", "0"),
]


class Task(subprocess.Popen):
    def ask(self, line):
        print(line, file=self.stdin, flush=True)
        return self.stdout.readline().strip()

    def finish(self, line=""):
        """Its status and its standard error."""
        error = self.communicate(line, timeout=30)[1]
        return self.returncode, error

    def recorder(self):
        """The pid of whoever listens for its probes, or None."""
        if not hasattr(self, "port"):
            variables = Path(f"/proc/{self.job}/environ").read_text().split("\0")
            (setting,) = (v for v in variables if v.startswith("FLOODLINE_PROBE="))
            self.port = "\0" + setting.partition("=")[2].partition(":")[0]
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as port:
            if port.connect_ex(self.port):
                return None
            pid = struct.unpack("3i", port.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        return pid if pid in streams() else None


@pytest.fixture
def start(tmp_path):
    """start(rank, ...) starts one task: a shell, or a Python, that is told what to do."""
    tasks = []
    Path("puppet.py").write_text(PUPPET)

    def start_task(rank, *options, python=False, wrap=list, ready=True, **pipes):
        command = [sys.executable, "puppet.py"] if python else ["sh"]
        identity = ["--job-id", tmp_path.name, "--rank", str(rank)]
        argv = wrap([str(FLOODLINE), "run", "-o", RECORDING, *identity, *options, "--", *command])
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | pipes
        task = Task(argv, text=True, start_new_session=True, **pipes)
        tasks.append(task)
        if ready:
            task.job = int(task.ask("os.getpid()" if python else "echo $$"))
        return task

    yield start_task
    for task in tasks:
        with task, contextlib.suppress(ProcessLookupError):
            if task.poll() is None:
                os.killpg(task.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def dumper(tmp_path_factory):
    return build_dumper(tmp_path_factory.mktemp("dumper"))


def streams():
    """The pids of the recorders that have written."""
    files = [*Path(RECORDING).glob("*/*.seg"), *Path(RECORDING).glob("*/*.tail")]
    return {int(file.name.partition(".")[0].rpartition("-")[2]) for file in files}


def recorded_lines():
    table = floodline("export", RECORDING, "--format", "csv", "--table", "output").stdout
    return [(row["rank"], row["text"]) for row in csv.DictReader(table.splitlines())]


def kill_recorder(task):
    pid = wait_until(task.recorder)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not alive(pid) and len([*Path(f"/proc/{pid}/task").glob("*")]) <= 1)


def test_mpirun_gives_one_stream_with_shared_pages_once_and_the_first_failure(dumper):
    program = build("mpicc", ROOT / "tests/jobs/mpi_window.c", "./window", "-D_GNU_SOURCE")
    bare = run([*MPIRUN, program])
    result = run([*MPIRUN, FLOODLINE, "run", "-o", RECORDING, "--", program, "1"])
    assert (bare.returncode, result.returncode) == (0, 3), result.stderr
    printed = [line for line in result.stdout.splitlines() if line.startswith("rank")]
    assert sorted(printed) == sorted(bare.stdout.splitlines())
    (recorder,) = streams()
    wait_until(lambda: not alive(recorder))

    verdict = analyze(RECORDING)
    assert (verdict["job"]["status"], verdict["job"]["exit_code"]) == ("exited", 3)
    assert 48 * MIB < verdict["memory"]["peak_bytes"] < 90 * MIB
    assert sorted(process["rank"] for process in verdict["processes"]) == [0, 1, 2]
    recording = Recording(dumper, RECORDING).load()
    assert [job["tasks"] for job in recording.find(track="job")] == [3]
    roots = {(root["rank"], root["pid"]) for root in recording.find(track="process", root=1)}
    assert {(c["rank"], c["pid"]) for c in recording.find(track="console")} == roots


def test_tasks_that_race_and_end_at_once_leave_one_stream_and_one_verdict(start):
    tasks = [start(rank, "--world-size", "32", ready=False) for rank in range(32)]
    assert {task.ask("echo up") for task in tasks} == {"up"}
    for task in tasks:
        task.stdin.write("exit 0\n")
        task.stdin.flush()
    endings = [task.finish() for task in tasks]
    assert {status for status, _ in endings} == {0}
    assert sum(bool(error) for _, error in endings) == 1
    assert len(streams()) == 1
    assert sorted(process["rank"] for process in analyze(RECORDING)["processes"]) == [*range(32)]


def test_the_recorder_outlives_its_elector_and_holds_nothing_of_any_task(start, dumper):
    cpus = sorted(os.sched_getaffinity(0))
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            pinned = lambda argv: ["taskset", "-c", str(cpus[0]), *argv]  # noqa: E731
            first = start(0, wrap=pinned, pass_fds=[theirs.fileno()])
            held = first.ask(f"readlink /proc/$$/fd/{theirs.fileno()}")
            assert held == os.readlink(f"/proc/self/fd/{theirs.fileno()}")
        second = start(1, "--interval", "5s")
        recorder = wait_until(first.recorder)
        assert os.sched_getaffinity(first.job) == {cpus[0]}
        for thread in os.listdir(f"/proc/{recorder}/task"):
            assert sorted(os.sched_getaffinity(int(thread))) == cpus
        os.killpg(first.pid, signal.SIGKILL)
        assert first.finish() == (-signal.SIGKILL, "")
        assert ours.recv(1) == b""

    late = start(2)
    orphan = int(late.ask("(sleep 60 >/dev/null 2>&1 & echo $!)"))
    recording = Recording(dumper, RECORDING)
    try:
        recording.until(lambda: recording.find(track="process", pid=orphan, rank=2))
    finally:
        os.kill(orphan, signal.SIGTERM)
    assert late.finish() == (0, "")
    assert second.finish()[0] == 0
    assert streams() == {recorder}
    wait_until(lambda: not alive(recorder))
    (job,) = recording.load().find(track="job")
    assert (job["tasks"], job["interval"]) == (3, 100_000_000)
    assert not [p for p in recording.find(track="process") if "floodline" in p["command"]]


def test_a_new_recorder_goes_on_with_the_trees_the_output_the_scopes_and_the_heap(start):
    tasks = [start(rank, python=True) for rank in range(3)]
    tasks[1].ask("leak(60), step(), kept.append(floodline.scope('all')), kept[-1].__enter__()")
    assert tasks.pop(0).finish() == (0, "")
    wait_until(lambda: len(analyze(RECORDING)["scopes"]) == 2 or analyze(RECORDING)["open_scopes"])
    kill_recorder(tasks[0])
    tasks[0].ask("[step() for _ in range(9)], kept[-1].__exit__(None, None, None), 'meanwhile'")
    wait_until(tasks[0].recorder)
    tasks[0].ask("leak(30), time.sleep(0.3)")
    errors = "".join(task.finish()[1] for task in reversed(tasks))
    assert errors.count("the recorder died; a new one has taken over") == 1
    assert errors.count("exited with status 0") == 1
    assert len(streams()) == 2

    verdict = analyze(RECORDING)
    assert (verdict["job"]["status"], verdict["job"]["exit_code"]) == ("exited", 0)
    assert not [finding for finding in verdict["findings"] if finding["kind"] != "leak"]
    assert sorted((p["rank"], p["exit_code"]) for p in verdict["processes"]) == [
        (rank, 0) for rank in range(3)
    ]
    assert {scope["name"]: scope["count"] for scope in verdict["scopes"]} == {"step": 10, "all": 1}
    assert (verdict["open_scopes"], verdict["lost_events"]) == ([], 0)
    assert [rank for rank, text in recorded_lines() if "meanwhile" in text] == ["1"]
    heap = floodline("export", RECORDING, "--format", "folded", "--metric", "bytes").stdout
    held = sum(int(line.split()[-1]) for line in heap.splitlines() if "puppet.py:5" in line)
    assert held == pytest.approx(90 * MIB, rel=0.15)


def test_a_recorder_that_keeps_dying_is_given_up_and_the_tasks_go_on(start, dumper):
    tasks = [start(rank, "--quiet") for rank in range(2)]
    recording = Recording(dumper, RECORDING)
    for count in range(1, 7):
        wait_until(lambda count=count: len(recording.load().find(track="job", tasks=2)) == count)
        kill_recorder(tasks[0])
    assert [task.ask("echo well") for task in tasks] == ["well"] * 2
    endings = [task.finish() for task in tasks]
    assert [status for status, _ in endings] == [0, 0]
    assert sum(error.count("the job goes on unrecorded") for _, error in endings) == 1
    assert len(streams()) == 6


def test_a_task_starts_without_a_stopped_recorder_which_then_catches_up(start):
    first = start(0, "--quiet")
    recorder = wait_until(first.recorder)
    os.kill(recorder, signal.SIGSTOP)
    try:
        second = start(1, "--quiet", python=True)
        second.ask("step()")
    finally:
        os.kill(recorder, signal.SIGCONT)
    assert [second.finish(), first.finish()] == [(0, "")] * 2
    assert streams() == {recorder}
    assert [(s["name"], s["count"]) for s in analyze(RECORDING)["scopes"]] == [("step", 1)]


def test_one_alert_acts_on_all_tasks_and_a_kill_is_found_in_a_tasks_own_cgroup(start, cgroup):
    step = cgroup(160 * MIB)
    options = ("--critical-threshold", "70M", "--on-critical", "USR1")
    tasks = [start(r, *options, python=True, wrap=cgroup(None, step).wrap) for r in range(2)]
    for task in tasks:
        task.ask("signal.signal(signal.SIGUSR1, lambda *_: signals.append(1))")
    for task in tasks:
        task.ask("leak(36)")
    wait_until(lambda: [task.ask("signals") for task in tasks] == ["[1]"] * 2)
    killed, survivor = tasks[1].finish("leak(200)\n"), tasks[0].finish()
    assert (killed[0], survivor[0]) == (-signal.SIGKILL, 0)
    assert (killed[1] + survivor[1]).count("floodline: critical:") == 1

    verdict = analyze(RECORDING)
    assert verdict["memory"]["limit_bytes"] == 160 * MIB
    (kill,) = (finding for finding in verdict["findings"] if finding["kind"] == "oom_kill")
    assert kill["rank"] == 1


def test_a_hang_is_told_once_though_one_task_has_left_and_the_next_is_stopped(start):
    options = ("--hang-timeout", "1s", "--on-hang", "TERM")
    first, stopped, *waiting = (start(rank, *options) for rank in range(4))
    assert first.finish() == (0, "")
    os.killpg(stopped.pid, signal.SIGSTOP)
    os.mkfifo("never")
    for task in waiting:
        print("exec cat never", file=task.stdin, flush=True)
    assert [task.wait(30) for task in waiting] == [-signal.SIGTERM] * 2
    assert [task.stderr.read().count("floodline: --on-hang: sent") for task in waiting] == [1, 0]


def test_tasks_that_append_to_one_file_each_record_their_own_lines(start):
    with open("log", "a") as log:
        tasks = [start(rank, "--quiet", ready=False, stdout=log) for rank in range(2)]
    for rank, task in enumerate(tasks):
        print(f"touch started-{rank}", file=task.stdin, flush=True)
        wait_until(Path(f"started-{rank}").exists)
    for rank, task in enumerate(tasks):
        task.finish(f"echo from-{rank}\n")
    assert Path("log").read_text() == "from-0\nfrom-1\n"
    assert recorded_lines() == [("0", "from-0"), ("1", "from-1")]


def test_tasks_that_flood_one_pipe_tear_no_line(start):
    source, shared = os.pipe()
    tasks = [start(r, "--quiet", python=True, ready=False, stdout=shared) for r in range(3)]
    os.close(shared)
    for rank, task in enumerate(tasks):
        flood = f"any(os.write(1, b'{rank}' * 99 + b'\\n') < 0 for _ in range(20000)) or exit()"
        print(flood, file=task.stdin, flush=True)
    with open(source, "rb", buffering=0) as pipe:
        lines = b"".join(iter(lambda: pipe.read(1000), b"")).split()
    assert Counter(lines) == {b"%d" % rank * 99: 20000 for rank in range(3)}


def test_a_task_among_many_spares_the_users_pipes_and_inotify_instances(start):
    with open("log", "w") as log:
        task = start(0, "--world-size", "256", ready=False, stderr=log)
    task.ask("sleep 0.2; echo logged >&2; echo")
    wait_until(lambda: streams() and ("0", "logged") in recorded_lines())
    pipes = {}
    for pid in [task.pid, *Path(f"/proc/{task.pid}/task/{task.pid}/children").read_text().split()]:
        for link in Path(f"/proc/{pid}/fd").iterdir():
            assert "inotify" not in os.readlink(link)
            if link.is_fifo():
                with open(os.open(link, os.O_RDONLY | os.O_NONBLOCK)) as pipe:
                    pipes[link.stat().st_ino] = fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)
    for ours in task.stdin, task.stdout:
        del pipes[os.fstat(ours.fileno()).st_ino]
    assert 0 < sum(pipes.values()) <= 2 * max(16 << 10, os.sysconf("SC_PAGE_SIZE"))


def test_a_stopped_recorder_neither_holds_the_tasks_nor_stays_behind(start):
    task = start(0, "--quiet")
    recorder = wait_until(task.recorder)
    wait_until(lambda: analyze(RECORDING)["processes"])
    os.kill(recorder, signal.SIGSTOP)
    assert task.finish("exit 7\n")[0] == 7
    wait_until(lambda: not alive(recorder))
    assert analyze(RECORDING)["job"]["exit_code"] == 7


def test_srun_gives_each_host_one_stream_and_each_task_its_binding_and_pmi(tmp_path):
    task = "echo $SLURM_PROCID $(grep Cpus_allowed: /proc/$$/status) $(stat -Lc %F /dev/fd/$PMI_FD)"
    task += "; echo >> $SLURM_JOB_ID; until [ $(wc -l < $SLURM_JOB_ID) = 4 ]; do sleep 0.05; done"
    with slurm(tmp_path, ("head", "n1"), cpus=2) as cluster:
        srun = ("srun", "-N2", "-n4", "--mpi=pmi2", "--cpu-bind=rank")
        bare = cluster.run(*srun, "sh", "-c", task)
        result = cluster.run(*srun, FLOODLINE, "run", "-o", RECORDING, "--", "sh", "-c", task)
    assert (result.returncode, bare.stdout.count("socket")) == (0, 4), bare.stderr + result.stderr
    assert sorted(result.stdout.splitlines()) == sorted(bare.stdout.splitlines())
    files = Path(RECORDING).glob("*/*.seg")
    assert sorted(file.name.partition("-")[0] for file in files) == ["head", "n1"]
    lines = sorted(recorded_lines())
    assert [(rank, text.split()[0]) for rank, text in lines] == [(r, r) for r in "0123"]


@needs_root
@pytest.mark.parametrize("apart", [["--net"], ["--pid", "--fork", "--mount-proc"]])
def test_tasks_in_separate_namespaces_have_a_stream_each(start, apart):
    if run(["unshare", *apart, "true"]).returncode:
        pytest.skip("no namespace can be made")
    tasks = [start(0, "--quiet"), start(1, "--quiet", wrap=lambda argv: ["unshare", *apart, *argv])]
    assert [task.finish() for task in tasks] == [(0, "")] * 2
    assert len(streams()) == 2
    assert sorted(process["rank"] for process in analyze(RECORDING)["processes"]) == [0, 1]


@needs_root
def test_a_task_gives_nothing_to_another_user_who_holds_the_name(start):
    first = start(0, "--quiet")
    os.kill(first.pid, signal.SIGSTOP)  # so that it elects nobody
    kill_recorder(first)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as door:
        os.seteuid(65534)
        try:
            door.bind(first.port + "-tasks")
            door.listen()
        finally:
            os.seteuid(0)
        assert start(1, "--quiet").finish() == (0, "")
        with door.accept()[0] as visitor:
            assert visitor.recv(4096) == b""
    assert 1 in [process["rank"] for process in analyze(RECORDING)["processes"]]


def test_a_command_that_no_task_can_start_leaves_no_stream():
    result = floodline("run", "-o", RECORDING, "--job-id", "none", "--rank", "0", "--", "./absent")
    assert (result.returncode, streams()) == (127, set())
