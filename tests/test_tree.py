"""Following the job's processes, under `run` and `attach`."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import FLOODLINE, MIB, analyze, floodline, needs_root, python, run, wait_until

RECORDING = "job.flood"
KERNEL = tuple(int(part) for part in os.uname().release.split("-")[0].split(".")[:2])


def record(*argv, **options):
    floodline("run", "-o", RECORDING, "--", *argv, **options)
    return analyze(RECORDING)


def named(result, command):
    (process,) = [process for process in result["processes"] if process["command"] == command]
    return process


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_each_start_method(method):
    """From outside, since a probe would announce a worker that was not found."""
    Path("job.py").write_text(f"""
import multiprocessing, os, time
def work():
    data = b"x" * (60 << 20)
    print(os.getpid(), flush=True)
    time.sleep(0.6)
if __name__ == "__main__":
    worker = multiprocessing.get_context({method!r}).Process(target=work)
    worker.start()
    worker.join()
""")
    floodline("run", "-o", RECORDING, "--outside", "--", python("")[0], "job.py")
    result = analyze(RECORDING)
    pid = int(result["last_output"][0]["text"])
    (worker,) = [process for process in result["processes"] if process["pid"] == pid]
    assert worker["peak_rss_bytes"] > 60 * MIB


def test_children_of_threads_are_found_and_threads_are_not_processes():
    result = record(
        *python("""
        import subprocess, threading
        threads = [threading.Thread(target=subprocess.run, args=[["sleep", f"0.6{n}"]])
                   for n in range(3)]
        for thread in threads:
            thread.start()
        """)
    )
    commands = sorted(process["command"] for process in result["processes"][1:])
    assert commands == ["sleep 0.60", "sleep 0.61", "sleep 0.62"]


def test_orphans_and_their_statuses():
    result = record("sh", "-c", "(setsid sh -c 'sleep 0.5; exit 7' &); sleep 1")
    assert named(result, "sh -c 'sleep 0.5; exit 7'")["exit_code"] == 7
    assert named(result, "sleep 0.5")["end_s"] < result["job"]["duration_s"]


def test_exec_keeps_the_process_and_changes_its_name():
    result = record(*python("import os, time; time.sleep(0.3); os.execlp('sleep', 'sleep', '0.5')"))
    assert [process["command"] for process in result["processes"]] == ["sleep 0.5"]
    assert "execlp" in result["job"]["command"]


@pytest.mark.skipif(KERNEL < (6, 15), reason="only a parent reliably sees a status before 6.15")
def test_statuses_of_grandchildren():
    result = record("sh", "-c", "sh -c 'sleep 0.4; exit 3'; sh -c 'sleep 0.4; kill -SEGV $$'; true")
    assert named(result, "sh -c 'sleep 0.4; exit 3'")["exit_code"] == 3
    assert named(result, "sh -c 'sleep 0.4; kill -SEGV $$'")["signal"] == signal.SIGSEGV


def test_a_namesake_is_not_part_of_the_job():
    with subprocess.Popen(["sh", "-c", "sleep 0.1; sleep 0.5"]):
        assert len(record("sleep", "0.5")["processes"]) == 1


def test_processes_are_found_among_many_short_ones():
    script = (
        "for n in $(seq 600); do (:); done; sleep 0.51 & for n in $(seq 600); do (:); done; wait"
    )
    assert named(record("sh", "-c", script), "sleep 0.51")["peak_rss_bytes"] > 0


def test_a_tight_descriptor_limit_costs_processes_but_not_the_recording():
    script = "for n in $(seq 100); do sleep 0.8 & done; wait; exit 4"
    run(["prlimit", "--nofile=256", FLOODLINE, "run", "-o", RECORDING, "sh", "-c", script])
    result = analyze(RECORDING)
    assert result["job"]["exit_code"] == 4
    assert len(result["processes"]) > 40
    assert len(result["processes"]) + result["lost_events"] > 100


@needs_root
@pytest.mark.parametrize("between", ["sleep 0.3", "true"], ids=["later", "at-once"])
def test_reused_pids_are_different_processes(between):
    script = (
        f"for n in 1 2; do echo 500 > /proc/sys/kernel/ns_last_pid; sleep 0.6$n; {between}; done"
    )
    run(["unshare", "-pf", "--mount-proc", FLOODLINE, "run", "-o", RECORDING, "sh", "-c", script])
    result = analyze(RECORDING)
    first, second = named(result, "sleep 0.61"), named(result, "sleep 0.62")
    assert first["pid"] == second["pid"]
    assert first["start_s"] + 0.5 < second["start_s"]


@needs_root
def test_another_namespaces_proc_is_not_mistaken_for_ours():
    job = python("data = b'x' * (100 << 20)")
    assert run(["unshare", "-pf", FLOODLINE, "run", "-o", RECORDING, *job]).returncode == 0
    result = analyze(RECORDING)
    assert (result["job"]["exit_code"], len(result["processes"])) == (0, 1)
    assert 100 * MIB < result["memory"]["peak_bytes"] < 130 * MIB
    assert any("pid namespace" in note for note in result["notes"])


@pytest.mark.parametrize("name", ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"])
def test_rank_comes_from_the_launcher_and_passes_to_workers(name):
    result = record("sh", "-c", f"{name}=3 sh -c 'sleep 0.5; true'; true")
    assert [process["rank"] for process in result["processes"]] == [None, 3, 3]


def test_cpu_time():
    result = record(*python("import time\nwhile time.process_time() < 0.5: pass"))
    assert result["processes"][0]["cpu_s"] == pytest.approx(0.5, abs=0.06)
    assert result["job"]["cpu_s"] == pytest.approx(0.5, abs=0.06)


def test_attach_records_a_running_tree_and_leaves_it_running():
    code = """
    import os, sys
    data = b"x" * (100 << 20)
    if os.fork():
        print(flush=True)
    sys.stdin.read()
    """
    with subprocess.Popen(python(code), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        assert floodline("attach", "-o", RECORDING, "--duration=0.6", job.pid).returncode == 0
        assert job.poll() is None
    result = analyze(RECORDING)
    assert (result["job"]["status"], len(result["processes"])) == ("running", 2)
    assert "os.fork" in result["job"]["command"]
    assert 100 * MIB < result["memory"]["peak_bytes"] < 125 * MIB


def test_attach_ends_with_the_process():
    job = subprocess.Popen(["sh", "-c", "read line; exit 5"], stdin=subprocess.PIPE)
    with subprocess.Popen([FLOODLINE, "attach", "--quiet", "-o", RECORDING, str(job.pid)]) as watch:
        wait_until(lambda: list(Path(RECORDING).glob("*/*")) and analyze(RECORDING)["processes"])
        job.stdin.close()
        assert watch.wait(30) == 0
    assert job.wait() == analyze(RECORDING)["job"]["exit_code"] == 5


def stopped_by_scheduler(variables, number=signal.SIGTERM, says=""):
    argv = [FLOODLINE, "run", "-o", RECORDING, "sh", "-c", f"echo '{says}'; exec sleep 60"]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "KUBE", "PBS"))}
    with subprocess.Popen(argv, env=inherited | variables, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.send_signal(number)
    findings = analyze(RECORDING)["findings"]
    assert all("likely" in f["summary"] and f["confidence"] != "high" for f in findings)
    return [finding["kind"] for finding in findings]


def test_time_limits_and_preemption_are_inferred():
    def slurm(seconds_left):
        return {"SLURM_JOB_ID": "7", "SLURM_JOB_END_TIME": str(int(time.time()) + seconds_left)}

    announcement = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 12:00 DUE TO TIME LIMIT ***"
    assert stopped_by_scheduler(slurm(1)) == ["time_limit"]
    assert stopped_by_scheduler({"PBS_JOBID": "7", "PBS_WALLTIME": "5"}) == ["time_limit"]
    assert stopped_by_scheduler({"SLURM_JOB_ID": "7"}, says=announcement) == ["time_limit"]
    assert stopped_by_scheduler(slurm(3600)) == ["preempted"]
    assert stopped_by_scheduler({"KUBERNETES_SERVICE_HOST": "x"}) == ["preempted"]
    assert stopped_by_scheduler(slurm(1), signal.SIGINT) == []
    assert stopped_by_scheduler({}) == []


def test_lost_python_output_is_pointed_out():
    job = python("import os; print('unflushed'); os.kill(os.getpid(), 9)")
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    assert any("PYTHONUNBUFFERED" in note for note in record(*job, env=buffered)["notes"])
    result = record(*job, env=buffered | {"PYTHONUNBUFFERED": "1"})
    assert not any("PYTHONUNBUFFERED" in note for note in result["notes"])
    assert result["last_output"][-1]["text"] == "unflushed"


@pytest.mark.skipif(KERNEL < (6, 15), reason="only a parent reliably sees a status before 6.15")
def test_a_workers_crash_is_pointed_out():
    result = record("sh", "-c", "sh -c 'sleep 0.4; kill -SEGV $$'; exit 1")
    [crash] = result["findings"]
    assert crash["kind"] == "crash" and "SIGSEGV" in crash["summary"]
    assert not any("SIGSEGV" in note for note in result["notes"])


def test_a_refused_allocation_is_pointed_out():
    assert any("refused" in note for note in record(*python("bytearray(1 << 60)"))["notes"])


def test_an_orphans_signal_to_its_parent_misses_the_job():
    code = """
    import os, signal, time
    if os.fork() == 0:
        if os.fork() == 0:
            time.sleep(0.3)
            os.kill(os.getppid(), signal.SIGUSR1)
            time.sleep(0.3)
        os._exit(0)
    time.sleep(1)
    """
    assert record(*python(code))["job"]["exit_code"] == 0


def test_secrets_set_for_a_child_or_passed_as_arguments_are_masked():
    Path("job.sh").write_text(
        "sleep 0.25; export MY_API_TOKEN=zq81hidden7value\n"
        "sh -c 'printenv MY_API_TOKEN; sleep 0.5'\n"
    )
    hidden = ["-u", "bob:hidden33", "--pwd", "hidden44", "--hf_auth", "hidden55"]
    result = record("sh", "job.sh", *hidden, "--key", "hidden66hidden66", "--key", "loss")
    assert [line["text"] for line in result["last_output"]] == ["***"]
    assert "hidden" not in result["job"]["command"] and "--key loss" in result["job"]["command"]
