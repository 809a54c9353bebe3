"""--pbs and --hosts, on hosts that are namespaces with a real sshd each."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hosts import DOMAIN, MPIRUN, cluster
from support import FLOODLINE, MIB, ROOT, analyze, descendants, floodline, run, wait_until
from test_memory_logger import logged

JOB = [sys.executable, ROOT / "tests/jobs/remote_rank.py"]
NOISE = r"""
echo 'Welcome to the cluster'; printf '\361\001DL\0\0\0\0\2\0\5\0 no newline'
if [[ $BASH_EXECUTION_STRING == *agent ]]; then
    while kill -0 $$ && echo 'You have mail'; do sleep 0.1; done 2>/dev/null &
fi
"""


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    names = ("head", "n1", "n2", "n3")
    with cluster(tmp_path_factory.mktemp("hosts"), names, shifted={"n2": 3600}) as made:
        yield made


def start(hosts, name, *words, **options):
    """`floodline run` on the first host, into a folder that only that host sees."""
    path = hosts.work / f"{name}.flood"
    argv = hosts["head"].wrap([FLOODLINE, "run", "-o", path, *words])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(argv, errors="replace", **pipes, **options), path


def nodes(verdict):
    return {node["host"]: node for node in verdict["nodes"]}


def states(path):
    result = floodline("analyze", "--json", path)
    return (
        [] if result.returncode else [node["state"] for node in json.loads(result.stdout)["nodes"]]
    )


def commands_on(host, verdict, running=False):
    there = [each for each in verdict["processes"] if each["host"] == host]
    return [each["command"] for each in there if not running or each["end_s"] is None]


def pids_named(name, below):
    return [pid for pid, found in descendants(below).items() if found == name]


@pytest.fixture(scope="module")
def pbs_job(hosts, tmp_path_factory):
    """Three ranks under mpirun, and a process over plain ssh on n3, which is then cut off. n1 is
    noisy, and has a neighbour's job with the same command."""
    folder = tmp_path_factory.mktemp("pbs")
    listed = ["head", "head", "# a comment", "n1 slots=2", f"n1.{DOMAIN}", hosts["n1"].address]
    listed += ["", "N2", hosts["head"].address, "n3:4", "ghost"]
    (folder / "nodes").write_text("\r\n".join(listed))
    (hosts["n1"].folder / "rc").write_text(NOISE)
    rank = shlex.join(map(str, [*JOB, folder / "stop"]))
    script = f"""
        until [ -e go ]; do sleep 0.1; done
        ssh -n n3 "setsid sleep 600 >/dev/null 2>&1 &"
        {shlex.join(MPIRUN)} -H head,n1,n2 {FLOODLINE} inject {rank} </dev/null; cat"""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        marked = ["env", "FLOODLINE_MARK=another", "PBS_JOBID=7.pbs", "RANK=99"]
        neighbour = subprocess.Popen(hosts["n1"].wrap([*marked, *JOB, folder / "stop"]))
        environment = os.environ | {"PBS_NODEFILE": str(folder / "nodes"), "PBS_JOBID": "7.pbs"}
        options = ["--pbs", "--remote-timeout", "3s", "--", "sh", "-c", script]
        process, path = start(hosts, "pbs", *options, env=environment)
    try:
        wait_until(
            lambda: states(path).count("recording") == 3 and "connecting" not in states(path)
        )
        (folder / "go").touch()
        wait_until(lambda: len(list(folder.glob("ready-*"))) == 4)
        wait_until(lambda: "sleep 600" in commands_on("n3", analyze(path)))
        for host in ("n1", "n2"):
            wait_until(lambda host=host: "/bin/cat" in commands_on(host, analyze(path)))
        hosts.cut_off("n3")
        os.kill(pids_named("sleep", hosts["n3"].pid)[0], signal.SIGKILL)
        wait_until(lambda: not hosts["n3"].processes())
        wait_until(lambda: nodes(analyze(path))["n3"]["state"] == "lost")
    finally:
        (folder / "go").touch()
        (folder / "stop").touch()
        output, errors = process.communicate("the job's input\n", timeout=60)
        print(errors)
        neighbour.wait()
        (hosts["n1"].folder / "rc").unlink()
    return SimpleNamespace(
        status=process.returncode, output=output, errors=errors, verdict=analyze(path)
    )


def test_the_job_is_unharmed_and_complete_though_nodes_were_lost(pbs_job):
    assert pbs_job.status == 0 and pbs_job.output.endswith("the job's input\n"), pbs_job.errors
    job = pbs_job.verdict["job"]
    assert (job["status"], job["exit_code"]) == ("exited", 0) and job["command"].startswith("sh -c")
    assert pbs_job.verdict["lost_events"] == 0
    assert [finding["kind"] for finding in pbs_job.verdict["findings"]] == []


def test_each_host_is_recorded_once_with_the_jobs_processes_and_no_others(pbs_job):
    assert sorted(pbs_job.verdict["hosts"]) == ["head", "n1", "n2", "n3"]
    for rank, host in enumerate(["n1", "n2"], 1):
        there = [each for each in pbs_job.verdict["processes"] if each["host"] == host]
        (main,) = (each for each in there if each["probed"])
        assert main["peak_rss_bytes"] > 30 * MIB
        assert main["rank"] == rank and {each["rank"] for each in there} <= {rank, None}
        assert [each["command"] for each in there if each["ppid"] == main["pid"]] == ["/bin/cat"]
        assert not any("floodline agent" in each["command"] for each in there)
    (scope,) = (scope for scope in pbs_job.verdict["scopes"] if scope["name"] == "load")
    assert scope["count"] == 3


def test_nodes_in_trouble_are_named_once_and_what_they_sent_is_kept(pbs_job):
    found = nodes(pbs_job.verdict)
    ends = {host: node["state"] for host, node in found.items() if host in ("N2", "n3", "ghost")}
    assert ends == {"N2": "finished", "n3": "lost", "ghost": "unreachable"} and len(found) == 4
    assert "resolve" in found["ghost"]["reason"] and "silent for 3" in found["n3"]["reason"]
    assert 0 < found["n3"]["time_s"] < pbs_job.verdict["job"]["duration_s"] - 2
    for words in ["node n3: lost", "node ghost: not", "node n3 was lost", "node ghost was not"]:
        assert pbs_job.errors.count(words) == 1, pbs_job.errors
    assert "sleep 600" in commands_on("n3", pbs_job.verdict)


def test_a_shifted_clock_is_measured(pbs_job):
    clocks = {clock["host"]: clock for clock in pbs_job.verdict["clocks"]}
    for host, shift in {"n1": 0, "n2": 3600}.items():
        doubt = clocks[host]["uncertainty_s"]
        assert abs(clocks[host]["offset_s"] - shift) <= doubt + 0.02 and doubt < 0.5
    assert all(each["start_s"] < 60 for each in pbs_job.verdict["processes"])


def test_an_oom_kill_in_a_remote_ranks_own_cgroup_is_the_verdict(hosts, cgroup):
    rank = cgroup(80 * MIB).wrap([FLOODLINE, "inject", *JOB, Path("stop").absolute()])
    job = ["sh", "-c", 'read go; exec "$@"', "-", *MPIRUN, "-H", "n1", *rank]
    process, path = start(hosts, "oom", "--hosts", "n1,n2", *job)
    wait_until(lambda: states(path) == ["recording"] * 2)
    print(file=process.stdin, flush=True)
    wait_until(lambda: "/bin/cat" in commands_on("n1", analyze(path)))
    Path("leak").touch()
    _, errors = process.communicate(timeout=60)
    verdict = analyze(path)
    kill = verdict["findings"][0]
    assert (kill["kind"], kill["host"], kill["rank"]) == ("oom_kill", "n1", 0), errors
    assert verdict["memory"]["limit_bytes"] == 80 * MIB
    held = verdict["heap"]["at_peak"]["lines"][0]
    assert held["host"] == "n1" and held["file"].endswith("remote_rank.py")
    assert verdict["job"]["exit_code"] == process.returncode == 128 + signal.SIGKILL
    assert any("no process of the job was seen on n2" in note for note in verdict["notes"])


@pytest.mark.parametrize(
    ("victim", "number", "state"),
    [
        ("floodline", signal.SIGINT, "finished"),
        ("floodline", signal.SIGKILL, "lost"),
        ("fl-receiver", signal.SIGKILL, "lost"),
    ],
)
def test_nothing_is_left_running(hosts, victim, number, state):
    options = ["--hosts", "n1", "--remote-timeout", "1h"]  # silence is not what ends the agent
    process, path = start(hosts, f"{victim}{number}", *options, "sh", "-c", "echo; exec cat")
    process.stdout.readline()
    wait_until(lambda: states(path) == ["recording"])
    ours = descendants(process.pid)
    assert list(hosts["n1"].processes().values()).count("fl-agent") == 1
    os.kill(pids_named(victim, process.pid)[0], number)
    wait_until(lambda: not hosts["n1"].processes())
    wait_until(lambda: nodes(analyze(path))["n1"]["state"] == state)
    process.communicate(timeout=60)
    wait_until(lambda: not ours.keys() & descendants(1).keys())
    assert [each["command"] for each in analyze(path)["processes"]] in (
        ["cat"],
        ["sh -c 'echo; exec cat'"],
    )


def test_a_shell_like_pbs_tmrsh_and_an_agent_that_is_killed_and_replaced(hosts, tmp_path):
    """It runs its words without a shell, and gives them only PBS_JOBID."""
    (tmp_path / "my tools").mkdir()
    program = shutil.copy(FLOODLINE, tmp_path / "my tools")
    on_n1 = hosts["n1"].wrap(["env", "-i", "PBS_JOBID=8.pbs"])
    Path("tmrsh").write_text(f'shift\n{shlex.join(on_n1)} "$@"\n')
    path = tmp_path / "job.flood"
    options = ["--hosts=n1", "--remote-shell=sh tmrsh", "--remote-timeout=2s", "-o", path]
    task = subprocess.Popen([*on_n1, "/bin/cat"], stdin=subprocess.PIPE)
    job = subprocess.Popen(
        [FLOODLINE, "run", *options, "--remote-floodline", program, "cat"],
        stdin=subprocess.PIPE,
        env=os.environ | {"PBS_JOBID": "8.pbs"},
    )
    with task, job:
        wait_until(lambda: states(path) and commands_on("n1", analyze(path)) == ["/bin/cat"])
        (agent,) = pids_named("fl-agent", job.pid)
        assert b"8.pbs" not in Path(f"/proc/{agent}/environ").read_bytes()  # for other agents
        os.kill(agent, signal.SIGKILL)
        wait_until(lambda: nodes(analyze(path))["n1"]["resumed_s"])
        wait_until(lambda: commands_on("n1", analyze(path), running=True) == ["/bin/cat"])
    verdict = analyze(path)
    (node,) = verdict["nodes"]
    assert node["state"] == "finished" and "its agent or its link died" in node["reason"]
    assert verdict["job"]["status"] == "exited" and not verdict["findings"]
    assert commands_on("n1", verdict) == ["/bin/cat"]


@contextlib.contextmanager
def stalled(process):
    """Its remote shell gets no turn, as on a host that thrashes."""
    (shell,) = pids_named("ssh", pids_named("fl-receiver", process.pid)[0])
    os.kill(shell, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(shell, signal.SIGCONT)


def test_an_oom_kill_during_a_stall_keeps_its_line(hosts, cgroup):
    rank = cgroup(80 * MIB).wrap([FLOODLINE, "inject", *JOB, Path("stop").absolute()])
    remote = shlex.join(map(str, rank)) + "; exec cat"
    job = ["sh", "-c", 'read go; exec "$@"', "-", *MPIRUN, "-H", "n1", "sh", "-c", remote]
    process, path = start(hosts, "stall", "--hosts", "n1", "--remote-timeout", "2s", *job)
    wait_until(lambda: states(path) == ["recording"])
    print(file=process.stdin, flush=True)
    wait_until(lambda: "/bin/cat" in commands_on("n1", analyze(path)))
    with stalled(process):
        wait_until(lambda: states(path) == ["lost"])
        Path("leak").touch()
        wait_until(lambda: not any("python" in name for name in hosts["n1"].processes().values()))
    wait_until(lambda: states(path) == ["recording"])
    _, errors = process.communicate(timeout=60)
    verdict = analyze(path)
    kill = verdict["findings"][0]
    assert (kill["kind"], kill["host"]) == ("oom_kill", "n1"), errors
    assert verdict["heap"]["at_peak"]["lines"][0]["file"].endswith("remote_rank.py")
    assert "its agent went on recording" in errors and verdict["lost_events"] == 0


def test_a_node_that_comes_back_too_late_continues_in_a_new_stream(hosts):
    options = ["--hosts", "n2", "--remote-timeout", "200ms"]
    process, path = start(hosts, "back", *options, "ssh", "-T", "n2", "exec cat")
    wait_until(lambda: states(path) and "cat" in commands_on("n2", analyze(path)))
    hosts.cut_off("n2")
    try:
        wait_until(lambda: "fl-agent" not in hosts["n2"].processes().values())
        wait_until(lambda: states(path) == ["lost"])
        lost = nodes(analyze(path))["n2"]
    finally:
        hosts.reconnect("n2")
    wait_until(lambda: len(list(path.glob("*/n2-*.tail"))) > 1 and states(path) == ["recording"])
    wait_until(lambda: commands_on("n2", analyze(path), running=True) == ["cat"])
    assert process.communicate("still there", timeout=60)[0] == "still there"
    verdict = analyze(path)
    node = nodes(verdict)["n2"]
    assert node["state"] == "finished" and node["resumed_s"] > lost["time_s"] + 2
    assert commands_on("n2", verdict).count("cat") == 1 and verdict["lost_events"] == 0


def test_a_secret_of_the_launching_host_is_masked_in_a_nodes_command(hosts):
    secrets = {f"KEY{number}_SECRET": f"{number}{'x' * 200}" for number in range(240)}
    secrets["DB_PASSWORD"] = "swordfish"
    script = """exec ssh n1 "exec sh -c 'read line' me+$DB_PASSWORD+ $KEY7_SECRET swordfist" """
    process, path = start(hosts, "key", "--hosts=n1", "sh", "-c", script, env=os.environ | secrets)
    with process:
        wait_until(lambda: states(path) and "swordfist" in str(commands_on("n1", analyze(path))))
        process.communicate("\n", timeout=60)
    (command,) = (each for each in commands_on("n1", analyze(path)) if "swordfist" in each)
    assert "me+***+ *** swordfist" in command


def test_a_secret_that_the_script_sets_is_masked_in_a_nodes_command(hosts):
    Path("job.sh").write_text(
        """export DB_PASSWORD=$(echo sword)fish
        sh -c 'read line' seen
        exec ssh n1 "exec sh -c 'cat; true' me+$DB_PASSWORD+ swordfist" """
    )
    process, path = start(hosts, "script", "--hosts=n1", "sh", "job.sh")
    with process:
        wait_until(lambda: states(path) and "seen" in str(commands_on("head", analyze(path))))
        print(file=process.stdin, flush=True)
        wait_until(lambda: "swordfist" in str(commands_on("n1", analyze(path))))
        process.communicate(timeout=60)
    assert "me+***+ swordfist" in str(commands_on("n1", analyze(path)))
    assert "swordfish" not in str(analyze(path))


def test_no_shell_can_ask_a_question_on_the_jobs_terminal(hosts):
    """Behind `env`, floodline does not know it for ssh, so it gets no BatchMode."""
    shell = "env ssh -oUserKnownHostsFile=/dev/null"
    argv = [FLOODLINE, "run", "-o", "job.flood", "--hosts=n1", f"--remote-shell={shell}"]
    job = "until [ -e stop ]; do sleep 0.1; done"
    line = shlex.join([*map(str, argv), "sh", "-c", job])
    with subprocess.Popen(
        hosts["head"].wrap(["script", "-qec", line, "screen"]), stdin=subprocess.PIPE
    ) as terminal:
        try:
            wait_until(lambda: states("job.flood") == ["unreachable"])
        finally:
            Path("stop").touch()
        assert terminal.wait(timeout=60) == 0
    screen = Path("screen").read_text()
    assert "Host key verification failed" in screen and "yes/no" not in screen


def test_many_nodes_under_a_low_soft_limit_on_descriptors(hosts):
    Path("shell").write_text('exec unshare --uts sh -c \'hostname "$0" && exec "$@"\' "$@"\n')
    names = [f"node{number}" for number in range(36)]
    options = ["--hosts", ",".join(names), "--remote-shell", "sh shell", "--no-gpus"]
    argv = ["prlimit", "--nofile=64:", FLOODLINE, "run", "-o", "job.flood", *options, "cat"]
    with subprocess.Popen(hosts["head"].wrap(argv), stdin=subprocess.PIPE) as job:
        wait_until(lambda: len(list(Path().glob("job.flood/*/node*.tail"))) == len(names))
    assert job.returncode == 0 and set(analyze("job.flood")["hosts"]) == {"head", *names}
    wait_until(lambda: not hosts["head"].processes())


def test_inject_outside_a_recorded_job_changes_nothing():
    plain = {"PATH": os.environ["PATH"]}
    assert run([FLOODLINE, "inject", "env"], env=plain).stdout == run(["env"], env=plain).stdout
    assert floodline("inject", "no-such-command").returncode == 127


def test_a_node_without_floodline_and_a_job_that_cannot_start(hosts):
    options = ["--hosts", "n1", "--remote-floodline", "/no where/floodline"]
    process, path = start(hosts, "missing", *options, "cat")
    wait_until(lambda: states(path) == ["unreachable"])
    assert "--remote-floodline gives its path" in process.communicate(timeout=60)[1]
    assert process.returncode == 0
    process, path = start(hosts, "unstarted", "--hosts", "n1", "no-such-command")
    process.communicate(timeout=60)
    assert process.returncode == 127 and not path.exists()


@pytest.mark.parametrize(
    ("options", "status", "complaint"),
    [
        (["--hosts=-oProxyCommand=x"], 2, "is not a host name"),
        (["--hosts", "a,b;c"], 2, "'b;c' is not a host name"),
        (["--hosts", "me@-x"], 2, "is not a host name"),
        (["--hosts", "n[1-4]"], 2, "scontrol show hostnames"),
        (["--hosts", ","], 2, "is empty"),
        (["--hosts", "bad"], 2, "bad, line 2: '$(x)' is not"),
        (["--hosts", "/dev/null"], 2, "names no host"),
        (["--hosts", "./absent"], 1, "No such file"),
        (["--pbs"], 2, "needs PBS_NODEFILE"),
        (["--hosts", "a", "--remote-shell", "'"], 2, "not closed"),
        ([], 2, "needs --pbs or --hosts"),
    ],
)
def test_bad_options_are_refused_before_the_job_starts(options, status, complaint, monkeypatch):
    monkeypatch.delenv("PBS_NODEFILE", raising=False)
    Path("bad").write_bytes(b"good\r\n$(x)\r\n")
    shell = [] if "--remote-shell" in options else ["--remote-shell", "false"]
    result = floodline("run", *shell, *options, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (status, "") and complaint in result.stderr


@pytest.mark.parametrize(
    ("text", "names"),
    [("a b a\r\n", "ab"), ("a,b", "ab"), ("a slots=2", "a"), ("a 4 all.q@a UNDEFINED\n", "a")],
)
def test_a_host_file_of_one_line(text, names):
    Path("nodes").write_text(text)
    floodline("run", "-o", "job.flood", "--hosts=nodes", "--remote-shell=false", "true")
    assert list(nodes(analyze("job.flood"))) == list(names)


def test_the_receiver_trusts_nothing_and_waits_for_nobody():
    reasons = {
        "old": "another version",
        "gap": "garbled",
        "nonsense": "makes no sense",
        "head-block": "makes no sense",
        "bloat": "died",
        "pings": "died",
        "mute": "had not answered",
        "deaf": "does not pass on standard input",
    }
    script = shlex.join([sys.executable, "-S", str(ROOT / "tests/jobs/false_agent.py")])
    options = ["--hosts", ",".join(reasons), "--remote-shell", script, "--max-size", "64K"]
    job = ["sh", "-c", f"until [ $(ls | grep -c '^done-') = {len(reasons)} ]; do sleep 0.05; done"]
    result = run([FLOODLINE, "run", "-o", "job.flood", *options, *job])
    assert result.returncode == 0 and "also not recorded in full" in result.stderr
    found = nodes(analyze("job.flood"))
    assert all(words in found[host]["reason"] for host, words in reasons.items()), found
    (tail,) = Path().glob("job.flood/*/bloat*")
    assert 0 < tail.stat().st_size <= 8 << 10


def test_memory_logger_gives_each_pbs_node_its_rows(hosts, tmp_path):
    """n2's clock is an hour ahead."""
    Path("nodes").write_text("head\nn1\nn2\n")
    script = "for host in n1 n2; do ssh $host cat <&3 & done 3<&0; wait"
    words = ["--pbs", "--pbs-delay=0", "--outfile=job.log", "--run=sh -c", "--", script]
    argv = hosts["head"].wrap([FLOODLINE, "memory-logger", *words])
    env = os.environ | {"PBS_NODEFILE": "nodes", "TMPDIR": str(tmp_path)}
    with subprocess.Popen(argv, stdin=subprocess.PIPE, env=env) as process:
        wait_until(lambda: {row[4] for row in logged()} == {"head", "n1", "n2"})
    rows = logged()
    assert process.returncode == rows[-1][1] == 0 and rows[-1][0] - rows[0][0] < 600
