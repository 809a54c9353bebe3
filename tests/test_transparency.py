"""A job under `floodline run` gets the same statuses, signals, descriptors and bytes as bare."""

import contextlib
import os
import random
import resource
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from support import (
    FLOODLINE,
    MIB,
    alive,
    analyze,
    descendants,
    floodline,
    needs_root,
    python,
    run,
    wait_until,
)

RECORDING = "job.flood"


def wrapped(argv, *options, output=RECORDING):
    return [str(FLOODLINE), "run", "--quiet", "-o", output, *options, "--", *argv]


def sh(script):
    return ["sh", "-c", script]


def same_as_bare(argv, **options):
    """Runs the job both ways, and returns the result that they agree on."""
    bare, ours = (run(command, text=False, **options) for command in (argv, wrapped(argv)))
    assert ours.returncode == bare.returncode
    assert ours.stdout == bare.stdout
    assert ours.stderr == bare.stderr
    return ours


def recorded_output(path=RECORDING):
    result = floodline("analyze", path)
    assert result.returncode == 0, result.stderr
    return result.stdout


def named(process, name):
    return [pid for pid, comm in descendants(process.pid).items() if comm == name]


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("T")


@pytest.fixture
def start():
    """start(argv) gives a process with pipes, leading a group that is killed after the test."""
    started = []

    def start_process(argv, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        options = pipes | {"text": True, "process_group": 0} | options
        started.append(subprocess.Popen(argv, **options))
        return started[-1]

    yield start_process
    for process in started:
        if process.poll() is None:
            for pid in [*descendants(process.pid), process.pid]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(BrokenPipeError), process:
            pass


def echoes(process, line):
    process.stdin.write(line + "\n")
    process.stdin.flush()
    return process.stdout.readline() == line + "\n"


# Statuses


@pytest.mark.parametrize("code", [0, 1, 126, 127, 137, 255])
def test_exit_status(code):
    assert same_as_bare(sh(f"exit {code}")).returncode == code
    assert analyze(RECORDING)["job"]["exit_code"] == code


@pytest.mark.parametrize("name", ["TERM", "KILL", "INT", "PIPE", "SEGV", "ABRT", "RTMIN"])
def test_fatal_signal_without_a_core_of_ours(name):
    def allow_cores():
        hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    number = signal.Signals["SIG" + name]
    job = sh(f"ulimit -c 0; kill -{number} $$")
    with subprocess.Popen(wrapped(job), preexec_fn=allow_cores) as process:
        end = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert (end.si_code, end.si_status) == (os.CLD_KILLED, number)


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("no-such-command", 127, "command not found"),
        ("./absent", 127, "No such file"),
        ("./orphan-script", 127, "interpreter"),
        ("./plain", 126, "Permission denied"),
        ("/", 126, "Permission denied"),
    ],
)
@pytest.mark.parametrize("disabled", [{}, {"FLOODLINE_DISABLE": "1"}])
def test_command_that_cannot_start(command, code, message, disabled):
    Path("plain").write_text("true\n")
    Path("orphan-script").write_text("#!/no/such/interpreter\n")
    Path("orphan-script").chmod(0o755)
    environment = os.environ | {"PATH": "/usr/bin:/bin"} | disabled
    result = floodline("run", "-o", RECORDING, "--", command, env=environment)
    assert result.returncode == code
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not Path(RECORDING).exists()


def test_unwritable_folder_is_refused_before_the_job(unprivileged):
    command = [unprivileged.floodline, "run", "-o", "/usr/job.flood", "--", "touch", "ran"]
    result = run(unprivileged.wrap(command))
    assert result.returncode == 1
    assert "/usr/job.flood" in result.stderr
    assert not Path("ran").exists()


# What the job inherits


def test_limits_and_umask():
    def change():
        os.umask(0o027)
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))

    same_as_bare(sh("umask; cat /proc/self/limits"), preexec_fn=change)


def test_environment_gains_only_the_probes_variables():
    def seen(environment, *options):
        entries = run(wrapped(["env", "-0"], *options), env=environment).stdout.split("\0")
        return dict(entry.split("=", 1) for entry in entries[:-1])

    plain = {"PATH": "/usr/bin:/bin", "ODD": "a\nb=c"}
    assert seen(plain, "--outside") == plain
    ours = seen(plain | {"PYTHONPATH": ""})
    added = {"FLOODLINE_PROBE", "FLOODLINE_RECORDING", "PYTHONPATH", "NVTX_INJECTION64_PATH"}
    added |= {"FLOODLINE_HEAP", "LD_PRELOAD"}
    assert {name: value for name, value in ours.items() if name not in added} == plain
    assert os.path.samefile(ours["FLOODLINE_RECORDING"], RECORDING)
    assert "sitecustomize.py" in os.listdir(ours["PYTHONPATH"])
    theirs = seen(plain | {"PYTHONPATH": "/a:/b", "NVTX_INJECTION64_PATH": "/tool.so"})
    assert theirs["PYTHONPATH"] == ours["PYTHONPATH"] + ":/a:/b"
    assert theirs["NVTX_INJECTION64_PATH"] == "/tool.so"


def test_ignored_and_blocked_signals():
    def change():
        for number in (signal.SIGHUP, signal.SIGCHLD, signal.SIGPIPE):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})

    same_as_bare(["grep", "^Sig[BI]", "/proc/self/status"], preexec_fn=change)
    assert same_as_bare(["false"], preexec_fn=change).returncode == 1


@pytest.mark.parametrize("closed", [(), (0,), (1,), (2,), (0, 1, 2)])
def test_same_descriptors_are_open(closed):
    job = python("""
        import os
        found = [fd for fd in range(64) if os.path.exists(f"/proc/self/fd/{fd}")]
        print(found, file=open("found", "a"))
    """)
    with open(os.devnull) as extra:
        same_as_bare(
            job, pass_fds=[extra.fileno()], preexec_fn=lambda: [os.close(fd) for fd in closed]
        )
    bare, ours = Path("found").read_text().splitlines()
    assert ours == bare


def test_descriptors_that_the_job_closes_are_closed(start):
    reader, writer = os.pipe()
    job = python(f"import os, signal; [os.close(fd) for fd in (0, 1, {writer})]; signal.pause()")
    process = start(wrapped(job), pass_fds=[writer])
    os.close(writer)
    with open(reader) as extra:
        assert extra.read() == ""
    assert process.stdout.read() == ""
    with pytest.raises(BrokenPipeError):
        os.write(process.stdin.fileno(), bytes(MIB))
    assert process.poll() is None


def test_no_output_leaves_descriptors_alone(start):
    process = start(wrapped(["readlink", "/proc/self/fd/1"], "--no-output"))
    assert process.stdout.read() == f"pipe:[{os.fstat(process.stdout.fileno()).st_ino}]\n"


# Output


def test_binary_input_comes_back_on_separate_streams():
    data = random.Random(1).randbytes(8 * MIB)
    result = same_as_bare(sh("tee /dev/stderr; echo end >&2"), input=data)
    assert (result.stdout, result.stderr) == (data, data + b"end\n")


ALTERNATING = python("""
    import os
    for line in range(4000):
        os.write(1 + line % 2, b"line %d\\n" % line)
""")


def test_one_destination_keeps_its_order():
    same_as_bare(ALTERNATING, stderr=subprocess.STDOUT)
    assert "line 3999" in recorded_output()


def test_closed_reader_gives_the_job_sigpipe(start):
    process = start(wrapped(["yes"]))
    assert process.stdout.readline() == "y\n"
    process.stdout.close()
    assert process.wait(30) == -signal.SIGPIPE
    assert process.stderr.read() == ""


def test_reader_that_is_already_gone():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as out:
        assert same_as_bare(["echo"], stdout=out).returncode == -signal.SIGPIPE


def test_slow_nonblocking_socket_gets_every_byte(start):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.setblocking(False)
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        process = start(wrapped(sh("head -c 200000 /dev/zero; touch done")), stdout=theirs)
        theirs.close()
        wait_until(Path("done").exists)
        assert process.poll() is None
        assert ours.makefile("rb").read() == bytes(200000)
    assert process.wait(30) == 0


def test_term_ends_the_wait_for_a_stuck_reader(start):
    process = start(wrapped(sh("head -c 200000 /dev/zero; touch done; exit 3")))
    wait_until(lambda: Path("done").exists() and not named(process, "sh"))
    process.terminate()
    assert process.wait(30) == 3
    assert len(process.stdout.read()) == 200000


def test_full_device_fails_the_job_as_bare():
    with open("/dev/full", "w") as full:
        assert same_as_bare(["echo", "x"], stdout=full).returncode == 1


def test_discarded_output_is_recorded():
    run(wrapped(sh("echo $((6 * 7))nd line")), stdout=subprocess.DEVNULL)
    assert "42nd line" in recorded_output()


def test_file_stays_a_file_and_only_new_lines_are_recorded():
    Path("log").write_text("earlier text\n")
    job = python("import os; os.fsync(1); print('offset', os.lseek(1, 0, os.SEEK_END))")
    with open("log", "a") as log:
        assert run(wrapped(job), stdout=log).returncode == 0
    assert Path("log").read_text() == "earlier text\noffset 13\n"
    assert "offset 13" in recorded_output()
    assert "earlier text" not in recorded_output()


def test_truncated_file_is_followed():
    Path("log").write_text("earlier text\n" * 100)
    with open("log", "a") as log:
        run(wrapped(sh(": > log; echo $((6 * 7))nd line")), stdout=log)
    assert "42nd line" in recorded_output()


def test_flood_into_a_file_keeps_its_last_line():
    job = sh("yes flood | head -c 60000000; echo $((6 * 7))nd line")
    with open("log", "w") as log:
        run(wrapped(job), stdout=log)
    assert Path("log").stat().st_size == 60000010
    assert "42nd line" in recorded_output()
    Path("log").unlink()


def test_lingering_child_keeps_its_output_and_does_not_hold_us(start):
    process = start(wrapped(sh("exec 3<&0; cat <&3 & echo early; exit 4")))
    assert process.wait(30) == 4
    assert process.stdout.readline() == "early\n"
    assert echoes(process, "late")
    process.stdin.close()
    assert process.stdout.read() == ""


# Signals

# Prints each signal that it takes. Real-time signals are queued, so none can hide a double.
LISTENER = """
    import os, signal
    {}
    wanted = signal.valid_signals() - {{signal.SIGCONT}}
    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    print(os.getpid(), flush=True)
    while (number := signal.sigwaitinfo(wanted).si_signo) != signal.SIGRTMAX:
        print(number, flush=True)
"""
QUEUED = signal.SIGRTMIN + 1


@pytest.fixture
def listener(start):
    def start_listener(first=""):
        process = start(wrapped(python(LISTENER.format(first))))
        process.job = int(process.stdout.readline())
        return process

    return start_listener


def signals_taken(process):
    """Forwarding keeps order, so a last signal that goes through us comes after any double."""
    process.send_signal(signal.SIGRTMAX)
    taken = [int(line) for line in process.stdout]
    assert process.wait(30) == 0
    return taken


def to_process(process, number):
    os.kill(process.pid, number)


def to_group(process, number):
    os.killpg(process.pid, number)


def to_each_child_first(process, number):
    for pid in [*descendants(process.pid), process.pid]:
        os.kill(pid, number)


def to_each_parent_first(process, number):
    # The supervisor is held so that a busy machine can't stretch the sweep past its window.
    pids = [process.pid, *descendants(process.pid)]
    with held(process):
        for pid in pids:
            os.kill(pid, number)


def like_timeout(process, number):
    with held(process):
        to_process(process, number)
        to_group(process, number)


@contextlib.contextmanager
def held(process):
    os.kill(process.pid, signal.SIGSTOP)
    wait_until(lambda: is_stopped(process.pid))
    yield
    os.kill(process.pid, signal.SIGCONT)


@pytest.mark.parametrize(
    "send", [to_process, to_group, to_each_child_first, to_each_parent_first, like_timeout]
)
def test_each_signal_arrives_once(listener, send):
    process = listener()
    for name in ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "RTMIN"]:
        number = signal.Signals["SIG" + name]
        send(process, number)
        assert int(process.stdout.readline()) == number
    assert signals_taken(process) == []


def test_the_grace_period_is_recorded(start):
    job = python("""
        import signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        print(flush=True)
        signal.sigwait({signal.SIGTERM})
        checkpoint = b"x" * (50 << 20)
        print("saving", flush=True)
        sys.exit(len(sys.stdin.read()))
    """)
    process = start(wrapped(job))
    process.stdout.readline()
    for pid in [*descendants(process.pid), process.pid]:  # as a scheduler does
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: '"saving"' in floodline("analyze", RECORDING, "--json").stdout)
    process.communicate("end", timeout=30)
    verdict = analyze(RECORDING)
    assert (process.returncode, verdict["job"]["exit_code"]) == (3, 3)
    assert verdict["processes"][0]["peak_rss_bytes"] > 50 * MIB


def test_burst_of_signals_is_forwarded_whole(listener):
    process = listener()
    for _ in range(600):
        process.send_signal(QUEUED)
    assert signals_taken(process) == [QUEUED] * 600


@pytest.mark.parametrize("send", [to_process, to_group, like_timeout])
def test_job_in_a_group_of_its_own(listener, send):
    process = listener("os.setpgid(0, 0)")
    send(process, QUEUED)
    assert signals_taken(process) == [QUEUED]


def test_sigqueue_value_is_kept(start):
    job = python("""
        import ctypes, os, signal, struct
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGRTMIN})
        fd = ctypes.CDLL(None).signalfd(-1, struct.pack("Q120x", 1 << signal.SIGRTMIN - 1), 0)
        print(flush=True)
        print(struct.unpack_from("i", os.read(fd, 128), 44)[0])
    """)
    process = start(wrapped(job))
    process.stdout.readline()
    run(python(f"import ctypes; ctypes.CDLL(None).sigqueue({process.pid}, {signal.SIGRTMIN}, 77)"))
    assert process.stdout.read() == "77\n"


def test_titles_make_pkill_pick_the_witness_with_the_job(start):
    process = start(wrapped(["cat", "-"]))
    assert echoes(process, "up")

    def titles(name):
        return {
            Path(f"/proc/{pid}/cmdline").read_text().strip("\0") for pid in named(process, name)
        }

    wait_until(lambda: titles("fl-witness") == {"fl-witness cat -"})
    wait_until(lambda: titles("fl-relay") == {"fl-relay"})


@pytest.mark.parametrize("resume", ["supervisor", "group", "job", "kill job"])
@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGSTOP])
def test_we_stop_and_go_on_with_the_job(start, number, resume):
    process = start(wrapped(["cat"]))
    assert echoes(process, "up")
    (job,) = named(process, "cat")
    os.kill(process.pid if number == signal.SIGTSTP else job, number)
    assert os.waitid(os.P_PID, process.pid, os.WSTOPPED).si_status == number
    assert is_stopped(job)
    if resume == "kill job":
        os.kill(job, signal.SIGKILL)
        assert process.wait(30) == -signal.SIGKILL
        return
    os.kill({"supervisor": process.pid, "group": -process.pid, "job": job}[resume], signal.SIGCONT)
    assert echoes(process, "again")
    process.stdin.close()
    assert process.wait(30) == 0


# Failures of our own


def test_job_outlives_a_killed_supervisor(start):
    process = start(wrapped(["cat"]))
    assert echoes(process, "up")
    family = descendants(process.pid)
    process.kill()
    process.wait(30)
    assert echoes(process, "x" * 1000)
    process.stdin.close()
    assert process.stdout.read() == ""
    wait_until(lambda: not any(map(alive, family)))


def test_job_runs_while_the_supervisor_is_stopped(start):
    process = start(wrapped(["cat"]))
    assert echoes(process, "up")
    with held(process):
        assert echoes(process, "still")


def test_killed_recorder_costs_one_warning(start):
    process = start(wrapped(sh("cat; head -c 9000000 /dev/zero; exit 5")))
    assert echoes(process, "up")
    os.kill(*named(process, "fl-recorder"), signal.SIGKILL)
    assert "recorder died of SIGKILL" in process.stderr.readline()
    out, err = process.communicate(timeout=30)
    assert (process.returncode, len(out), err) == (5, 9000000, "")


def test_stopped_recorder_is_given_up(start):
    job = sh("cat; for i in $(seq 300); do (true &); done; head -c 9000000 /dev/zero; exit 5")
    process = start([str(FLOODLINE), "run", "--", *job])
    assert echoes(process, "up")
    (recorder,) = named(process, "fl-recorder")
    os.kill(recorder, signal.SIGSTOP)
    out, err = process.communicate(timeout=30)
    assert (process.returncode, len(out)) == (5, 9000000)
    assert "does not answer" in err
    assert "exited with status 5" in err
    wait_until(lambda: not alive(recorder))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_relays_and_witness_recover(listener, number):
    process = listener()
    victims = named(process, "fl-relay") + named(process, "fl-witness")
    assert len(victims) == 3
    for pid in victims:
        os.kill(pid, number)
    if number == signal.SIGKILL:
        wait_until(lambda: set(named(process, "fl-witness")) - set(victims))
    to_group(process, QUEUED)
    assert signals_taken(process) == [QUEUED]


def test_job_runs_when_descriptors_are_too_few_for_a_recorder():
    def restrict():
        resource.setrlimit(resource.RLIMIT_NOFILE, (8, 8))

    result = run(wrapped(["echo", "ran"]), preexec_fn=restrict)
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert "unrecorded" in result.stderr


# Containers and disks


def need_namespaces():
    if run(["unshare", "-pfm", "--mount-proc", "true"]).returncode:
        pytest.skip("needs pid and mount namespaces")


@needs_root
def test_as_pid_1(start):
    need_namespaces()
    job = sh("(true &); echo $PPID; exec cat")
    process = start(["unshare", "-pf", "--mount-proc", *wrapped(job)])
    assert process.stdout.readline() == "1\n"
    os.kill(next(iter(descendants(process.pid))), signal.SIGTERM)
    assert process.wait(30) == 128 + signal.SIGTERM
    assert analyze(RECORDING)["job"]["signal"] == signal.SIGTERM


def start_on_own_disk(start, mount, job, *options):
    """Records into a file system that exists only in the process's mount namespace."""
    need_namespaces()
    Path("disk").mkdir()
    command = shlex.join(wrapped(job, *options, output="disk/job.flood"))
    return start(["unshare", "-m", *sh(f"{mount} disk && exec {command}")])


NOISY_CAT = sh("cat; head -c 300000 /dev/urandom | base64; exit 6")


@needs_root
def test_disk_that_fills_costs_one_warning(start):
    job = sh("cat /dev/zero > disk/filler 2> /dev/null; " + NOISY_CAT[2])
    process = start_on_own_disk(start, "mount -t tmpfs -o size=1m none", job)
    out, err = process.communicate(timeout=30)
    assert (process.returncode, len(out.replace("\n", ""))) == (6, 400000)
    in_memory, full = sorted(err.splitlines(), key=lambda line: "tmpfs" not in line)
    assert "tmpfs" in in_memory
    assert "space" in full


@needs_root
@pytest.mark.parametrize("task", [[], ["--job-id", "stall", "--rank", "0"]], ids=["plain", "task"])
def test_stalled_disk_does_not_hold_the_job(start, task):
    if run(sh("truncate -s 16M image && mkfs.ext4 -q image && losetup -f")).returncode:
        pytest.skip("needs mkfs.ext4 and a loop device")
    process = start_on_own_disk(start, "mount -o loop image", NOISY_CAT, *task)
    assert echoes(process, "up")
    disk = os.open(f"/proc/{process.pid}/cwd/disk", os.O_RDONLY)
    path = f"/proc/{os.getpid()}/fd/{disk}"
    try:
        assert os.fstat(disk).st_dev != os.stat(".").st_dev, "only our own mount may be frozen"
        assert run(["fsfreeze", "--freeze", path]).returncode == 0
        try:
            out, err = process.communicate(timeout=30)
        finally:
            run(["fsfreeze", "--unfreeze", path])
    finally:
        os.close(disk)
    assert (process.returncode, len(out.replace("\n", ""))) == (6, 400000)
    assert len(err.splitlines()) == 1
