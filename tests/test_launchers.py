"""Ranks' identity, one run and one verdict for a launch, and launchers whose ranks are unseen."""

import os
import shlex
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from hosts import MPIRUN
from hosts import cluster as hosts
from slurm import slurm
from support import (
    FLOODLINE,
    PACKAGE_PATH,
    ROOT,
    analyze,
    descendants,
    floodline,
    needs_root,
    run,
    succeed,
    wait_until,
)

WRAP = [FLOODLINE, "run"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with slurm(tmp_path_factory.mktemp("slurm"), ("head", "n1")) as made:
        yield made


def verdicts(text):
    return text.count("  floodline analyze ")


def runs_in(recording):
    return sorted(Path(recording).glob("2*"))


def ranks_of(verdict):
    return sorted({process["rank"] for process in verdict["processes"]} - {None})


def test_each_step_of_a_batch_job_is_one_run_with_one_verdict(cluster):
    Path("job.sh").write_text(
        f"""#!/bin/sh
        srun -N2 -n4 --mpi=pmi2 {FLOODLINE} run -- true
        srun -N2 -n3 sh -c '{FLOODLINE} run -o twice -- true; {FLOODLINE} run -o twice -- true 2'
        srun -N1 -n1 {FLOODLINE} run -o parts -- true : -N1 -n1 {FLOODLINE} run -o parts -- true 2
        {FLOODLINE} run -o script -- true
        {FLOODLINE} run -o script -- true
        touch done"""
    )
    job = succeed(cluster.wrap(["sbatch", "--parsable", "-N2", "-n4", "-o", "log", "job.sh"]))
    wait_until(Path("done").exists)
    assert verdicts(Path("log").read_text()) == 6

    step = analyze(f"floodline-slurm-{job.strip()}.0.flood")
    assert (step["job"]["job_id"], step["job"]["launcher"]) == (job.strip(), "srun")
    assert ranks_of(step) == [0, 1, 2, 3]
    assert {process["world_size"] for process in step["processes"]} == {4}
    assert {process["host"] for process in step["processes"]} == {"head", "n1"}
    first, second = map(analyze, runs_in("twice"))
    assert [process["command"] for process in first["processes"]] == ["true"] * 3
    assert [process["command"] for process in second["processes"]] == ["true 2"] * 3
    assert [ranks_of(analyze(path)) for path in runs_in("parts")] == [[0, 1]]
    assert [ranks_of(analyze(path)) for path in runs_in("script")] == [[], []]


def test_a_step_from_an_interactive_shell_is_one_run(cluster):
    shell = f"{FLOODLINE} run -o shell -- true; srun --overlap -n2 {FLOODLINE} run -o step -- true"
    interactive = f"srun -n2 --pty sh -c '[ $SLURM_PROCID = 1 ] || {{ {shell}; }}'"
    succeed(cluster.wrap(["script", "-qec", interactive, "/dev/null"]))
    assert [ranks_of(analyze(path)) for path in runs_in("shell")] == [[]]
    assert [ranks_of(analyze(path)) for path in runs_in("step")] == [[0, 1]]


def test_a_batch_job_that_was_submitted_from_a_step_is_no_task_of_it(cluster):
    wrap = f"{FLOODLINE} run -q --"
    script = f"#!/bin/sh\n{wrap} true; srun -n2 {wrap} true; touch done"
    Path("job.sh").write_text(script)
    submit = "[ $SLURM_PROCID = 1 ] || sbatch -n2 job.sh"
    succeed(cluster.wrap(["srun", "-n2", "sh", "-c", submit]))
    wait_until(Path("done").exists)
    (step,) = Path().glob("floodline-slurm-*.flood")
    assert [ranks_of(analyze(path)) for path in runs_in(step)] == [[0, 1]]


def slurm_task(rank, tasks):
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_NTASKS": str(tasks)}
    return os.environ | step | {"SLURM_PROCID": str(rank), "SLURM_LOCALID": str(rank)}


def test_a_failure_after_a_verdict_of_success_gets_its_own():
    errors = [
        floodline("run", "--", "sh", "-c", f"exit {status}", env=slurm_task(rank, 3)).stderr
        for rank, status in enumerate((0, 3, 5))
    ]
    assert [verdicts(error) for error in errors] == [1, 1, 0]
    assert "status 3" in errors[1]


def test_a_second_launch_of_unnumbered_tasks_gets_a_verdict():
    task = os.environ | {"PBS_JOBID": "1.server", "PBS_TASKNUM": "A"}
    assert [verdicts(floodline("run", "--", "false", env=task).stderr) for _ in "12"] == [1, 1]


def test_flags_join_the_jobs_of_an_array_and_part_the_tasks_of_a_farm():
    for rank in "01":
        succeed([*WRAP, "-q", "--job-id", "all", "--rank", rank, "true"], env=slurm_task(0, 1))
        succeed([*WRAP, "-q", "-o", "farm", "--world-size", "1", "true"], env=slurm_task(rank, 2))
    assert ranks_of(analyze("floodline-all.flood")) == [0, 1]
    assert [ranks_of(analyze(path)) for path in runs_in("farm")] == [[0], [0]]


@needs_root
def test_another_users_link_at_the_default_name_is_not_followed():
    os.mkdir("theirs")
    os.symlink("theirs", "floodline-slurm-7.0.flood")
    os.lchown("floodline-slurm-7.0.flood", 65534, 65534)
    for rank in (0, 1):
        succeed([*WRAP, "-q", "true"], env=slurm_task(rank, 2))
    assert not os.listdir("theirs")
    assert ranks_of(analyze("floodline-slurm-7.0-u0.flood")) == [0, 1]


def test_a_launcher_alone_is_named_with_a_command_that_works_and_no_loader_complains(cluster):
    hide = ["nsenter", "--target", cluster.hosts["n1"].pid, "--mount"]
    task = ["sh", "-c", "echo 'it'\\''s' $SLURM_PROCID"]
    succeed([*hide, "mount", "-t", "tmpfs", "none", PACKAGE_PATH])
    try:
        alone = cluster.run(*WRAP, "-o", "a b", "srun", "-lN", "2", "--ntasks", "2", *task)
    finally:
        succeed([*hide, "umount", PACKAGE_PATH])
    assert sorted(alone.stdout.splitlines()) == ["0: it's 0", "1: it's 1"]
    _, warning, _, command, *_ = alone.stderr.splitlines()
    assert "only the launcher srun was recorded" in warning
    assert "ld.so" not in alone.stderr and "request" not in alone.stderr
    assert analyze("a b")["job"]["working_command"] == command.strip()

    # Around a launcher that wraps its tasks, floodline steps aside.
    again = cluster.run(*WRAP, "--job-id", "outer", *shlex.split(command))
    assert sorted(again.stdout.splitlines()) == sorted(alone.stdout.splitlines())
    assert verdicts(again.stderr) == 1 and "warning" not in again.stderr
    assert len(runs_in("a b")) == 2
    assert (ranks_of(analyze("a b")), analyze("a b")["job"]["job_id"]) == ([0, 1], "outer")


def test_mpirun_with_ranks_on_another_host_says_how_many_were_seen(cluster):
    launch = [*MPIRUN, "-H", "head,n1", "-n", "2"]
    result = cluster.run(*WRAP, "--", *launch, "sleep", "0.5")
    assert "only 1 of 2 ranks was recorded" in result.stderr
    assert shlex.join([*launch, str(FLOODLINE), "run", "--", "sleep", "0.5"]) in result.stderr


def test_the_first_task_to_fail_gives_the_verdict_and_the_launchers_status():
    script = """touch up-$OMPI_COMM_WORLD_RANK
        case $OMPI_COMM_WORLD_RANK in
        0) exit 0;;
        1) until [ -e up-2 -a -e up-3 ]; do sleep 0.02; done; exit 3;;
        2) until [ -e out/2*/tasks/verdict-1 ]; do sleep 0.02; done; exit 5;;
        3) exec sleep 60;;
        esac"""
    hasty = ["--mca", "odls_base_sigkill_timeout", "0"]
    result = run([*MPIRUN, *hasty, "-n", "4", *WRAP, "-o", "out", "--", "sh", "-c", script])
    assert (result.returncode, verdicts(result.stderr)) == (3, 1)
    assert "floodline: exited with status 3" in result.stderr


def test_the_launchers_socket_stays_open_until_the_verdict_is_out():
    """MPICH's mpiexec sends SIGKILL to every task as soon as one closes it."""
    launcher, task = socket.socketpair()
    variables = {"PMI_FD": str(task.fileno()), "PMI_RANK": "1", "PMI_SIZE": "2"}
    with launcher, task, Path("log").open("w") as log:
        argv = [*WRAP, "--", "bash", "-c", "echo init >&$PMI_FD; exit 3"]
        wrapper = subprocess.Popen(
            argv, env=os.environ | variables, pass_fds=[task.fileno()], stderr=log
        )
        task.close()
        assert b"".join(iter(lambda: launcher.recv(64), b"")) == b"init\n"
        printed = Path("log").read_text()
    assert wrapper.wait() == 3
    assert "exited with status 3" in printed


def start_rank(rank, *command, host=None):
    argv = [*WRAP, "--job-id", "a/b", "--rank", rank, "--world-size", 2, "--", *command]
    argv = host.wrap(argv) if host else list(map(str, argv))
    return subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_flags_give_identity_and_the_last_task_speaks():
    early, late = start_rank(0, "true"), start_rank(1, "sh", "-c", "touch up; cat; true")
    wait_until(lambda: Path("up").exists() and "cat" in descendants(late.pid).values())
    assert early.communicate()[1] == ""
    assert verdicts(late.communicate()[1]) == 1
    verdict = analyze("floodline-a_b.flood")
    assert verdict["job"]["job_id"] == "a/b"
    identities = {(p["rank"], p["local_rank"], p["world_size"]) for p in verdict["processes"]}
    assert identities == {(0, 0, 2), (1, 1, 2)}


@pytest.mark.parametrize("option", ["-o", "--spool"])
def test_a_task_that_cannot_record_runs_and_the_others_are_recorded(option):
    Path("file").touch()
    good = [*WRAP, "-o", "job.flood", "--", "true"]
    bad = [*WRAP, "-o", "job.flood", option, "file/folder", "--", "touch", "ran"]
    result = run([*MPIRUN, "-n", "1", *good, ":", "-n", "1", *bad])
    assert (result.returncode, Path("ran").exists()) == (0, True)
    (warning,) = [line for line in result.stderr.splitlines() if "runs unrecorded" in line]
    assert "file/folder" in warning and socket.gethostname() in warning
    assert ranks_of(analyze("job.flood")) == [0]


def test_a_task_whose_port_is_taken_runs_without_a_server():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = ["--job-id=port", "--rank=0", "--listen", taken.getsockname()[1]]
        result = floodline("run", *options, "--", "sh", "-c", "exit 4")
    assert result.returncode == 4 and "without a server" in result.stderr


def test_a_dead_host_does_not_take_the_verdict_with_it(tmp_path):
    (tmp_path / "hosts").mkdir()
    with hosts(tmp_path / "hosts", ("head", "n1")) as made:
        tasks = [
            start_rank(rank, "sh", "-c", f"touch up-{rank}; exec cat", host=made[name])
            for rank, name in enumerate(made.hosts)
        ]
        wait_until(lambda: len(list(Path().glob("up-*"))) == 2)
        made["n1"].power_off()
        tasks[1].communicate()
        assert verdicts(tasks[0].communicate()[1]) == 1


@pytest.mark.parametrize(
    ("options", "status", "complaint"),
    [
        ("--rank 4 --world-size 4", 1, "rank 4 is not below the world size, 4"),
        ("--rank 1 --local-rank 2 --world-size 2", 1, "local rank 2 is not below"),
        ("--rank -1", 2, "--rank"),
        ("--world-size 0", 2, "--world-size"),
    ],
)
def test_an_impossible_identity_is_refused_before_the_job_starts(options, status, complaint):
    result = floodline("run", *options.split(), "--", "touch", "ran")
    assert result.returncode == status and complaint in result.stderr
    assert not os.listdir()


@pytest.mark.heavy
def test_torchrun_under_srun_has_no_rank_and_its_restarts_are_apart(cluster):
    worker = "sleep 0.4; exit $((TORCHELASTIC_RESTART_COUNT == 0))"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--max-restarts=1", "--monitor-interval=0.05", "--rdzv-id=mine", "--no-python"]
    torchrun += ["--master-addr=head", "--master-port=29400"]
    node = shlex.join([*torchrun, "sh", "-c", worker]) + "; true"
    succeed(cluster.wrap(["srun", "-n1", *WRAP, "-o", "out", "--", "sh", "-c", node]))
    verdict = analyze("out")
    assert verdict["job"]["job_id"] == "mine"
    seen = Counter((p["restart"], p["rank"]) for p in verdict["processes"])
    assert seen.pop((None, None)) >= 2  # the shell and the agent
    assert seen == {(restart, rank): 2 for restart in (0, 1) for rank in (0, 1)}


def test_a_restart_for_another_nodes_sake_is_counted_too():
    worker = "RANK=$r LOCAL_RANK=$r WORLD_SIZE=4 TORCHELASTIC_RESTART_COUNT=0 sleep 0.3"
    agent = f"for attempt in 0 1; do for r in 0 1; do {worker} & done; wait; done"
    succeed([*WRAP, "-o", "out", "--interval", "20ms", "--", "sh", "-c", agent])
    seen = [(p["restart"], p["rank"]) for p in analyze("out")["processes"][1:]]
    assert sorted(seen) == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_a_ranks_smaller_job_is_its_worker():
    variables = {"RANK": "3", "WORLD_SIZE": "4"}
    script = "sleep 0.1; RANK=0 WORLD_SIZE=1 sleep 0.2; true"
    command = [*WRAP, "-q", "-o", "out", "--interval", "20ms", "--", "sh", "-c", script]
    succeed(command, env=os.environ | variables)
    assert {process["rank"] for process in analyze("out")["processes"]} == {3}


@pytest.mark.heavy
def test_torch_distributed_names_ranks_and_their_workers():
    job = [sys.executable, ROOT / "tests/jobs/torch_spawned.py"]
    succeed([*WRAP, "-o", "out", "--", *job], env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    root, *rest = analyze("out")["processes"]
    ranks = {process["pid"]: process["rank"] for process in rest}
    workers = [process for process in rest if "worker-of" in process["command"]]
    assert root["rank"] is None
    assert sorted((w["command"][-1], w["rank"], ranks[w["ppid"]]) for w in workers) == [
        ("0", 0, 0),
        ("1", 1, 1),
    ]
