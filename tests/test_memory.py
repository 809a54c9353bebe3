"""The job's peak: shared pages once, page cache left out, spikes between samples included."""

import json
import os
import shlex
import subprocess
import textwrap
from pathlib import Path

import pytest
from support import FLOODLINE, MIB, analyze, floodline, needs_root, python, run, wait_until
from table_support import from_json

RECORDING = "job.flood"
INTERPRETER = 25 * MIB  # at most, for the few that a test runs


def record(argv, *options, **keywords):
    job = floodline("run", "-o", RECORDING, *options, "--", *argv, **keywords)
    assert job.returncode == 0, job.stderr
    return analyze(RECORDING)


def assert_peak(result, mib):
    assert mib * MIB * 0.95 <= result["memory"]["peak_bytes"] <= mib * MIB + INTERPRETER


def forks(before, in_each):
    return python(
        textwrap.dedent(f"""
        import mmap, os, time
        {before}
        for _ in range(4):
            if os.fork() == 0:
                {in_each}
                time.sleep(1.5)
                os._exit(0)
        for _ in range(4):
            os.wait()
        """)
    )


@pytest.mark.parametrize(
    ("before", "in_each", "mib"),
    [
        ("data = b'x' * (400 << 20)", "pass", 400),
        ("data = b'x' * (100 << 20)", "more = b'y' * (50 << 20)", 300),
        ("data = bytearray(b'x') * (60 << 20)", "data[::4096] = bytes(60 << 8)", 300),
        ("data = mmap.mmap(-1, 300 << 20)", "data[::4096] = bytes(300 << 8)", 300),
    ],
    ids=["shared", "private", "copied", "shmem"],
)
def test_forks(before, in_each, mib):
    result = record(forks(before, in_each))
    assert_peak(result, mib)
    assert len(result["processes"]) == 5
    assert "shared pages once (by PSS)" in floodline("analyze", RECORDING).stdout
    kinds = [finding["kind"] for finding in result["findings"]]
    assert kinds == ["copy_on_write"] * ("bytearray" in before)


def values_of(name):
    rows = from_json(RECORDING, "--table=series")["series"]
    return [row["value"] for row in rows if row["metric"] == name]


def test_readings_of_pss_are_timed_dated_and_kept_to_a_budget():
    """Each new fork calls for a round of readings."""
    code = """
    import os, time
    data = b"x" * (250 << 20)
    for forks in range(1, 17):
        if os.fork() == 0:
            time.sleep(1.5)
            os._exit(0)
        time.sleep(0.1)
    for _ in range(forks):
        os.wait()
    """
    result = record(python(code), "--interval=10ms")
    costs, duration = values_of("pss.read_cost"), result["job"]["duration_s"]
    assert 0 < result["processes"][0]["pss_time_s"] <= duration
    assert 0 < sum(costs) / 1e9 < 0.25 + duration / 100 + 17 * max(costs) / 1e9  # and one round


def test_a_tree_that_is_killed_between_samples_keeps_its_last_figures():
    """A dying process shows no memory while its pages are freed, and nor does its zombie."""
    code = """
    import os, signal, time
    os.setpgid(0, 0)
    reader, writer = os.pipe()
    child = os.fork()
    data = b"x" * (150 << 20)
    if child:
        os.read(reader, 1)
        time.sleep(0.3)
        os.killpg(0, signal.SIGKILL)
    os.write(writer, b".")
    signal.pause()
    """
    floodline("run", "-o", RECORDING, "--interval=5ms", "--", *python(code))
    assert_peak(analyze(RECORDING), 300)
    assert min(values_of("process.hwm")) > 0


def test_page_tables_count():
    code = """
    import mmap, time
    data = mmap.mmap(-1, 40 << 30, mmap.MAP_PRIVATE, mmap.PROT_READ)
    data.madvise(mmap.MADV_NOHUGEPAGE)
    data[:: 2 << 20]
    time.sleep(0.3)
    print(open("/proc/self/status").read().split("VmPTE:")[1].split()[0])
    """
    result = record(python(code))
    assert result["memory"]["peak_bytes"] > int(result["last_output"][-1]["text"]) * 1024


def test_high_water_marks_are_left_as_they_are(cgroup):
    code = """
    import time
    len(b"x" * (100 << 20))
    time.sleep(0.3)
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    group = cgroup(None)
    job = run(group.wrap([FLOODLINE, "run", "-o", RECORDING, "--", *python(code)]))
    assert int(job.stdout) * 1024 > 100 * MIB
    if group.version == 1:  # in version 2 a reset is seen only by whoever made it
        assert int(Path(group.path, "memory.max_usage_in_bytes").read_text()) > 100 * MIB


@pytest.mark.parametrize("earlier", [False, True], ids=["cache", "earlier-work"])
def test_a_cgroups_peak_is_not_taken_for_the_jobs(cgroup, earlier):
    """The job takes page faults enough for it."""
    if run(["stat", "-f", "-c", "%T", "."]).stdout.strip() == "tmpfs":
        pytest.skip("the temporary folder is in memory")
    code = f"""
    import mmap
    with open("data", "wb", buffering=0) as file:
        for _ in range(80):
            with mmap.mmap(-1, 1 << 20, flags=mmap.MAP_PRIVATE) as churn:
                churn[::4096] = bytes(256)
                {earlier} or file.write(churn)
    """
    group = cgroup(None)
    if earlier:
        run(group.wrap(python("b'x' * (80 << 20)")))
    run(group.wrap([FLOODLINE, "run", "-o", RECORDING, "--interval=1h", "--", *python(code)]))
    assert analyze(RECORDING)["memory"]["peak_bytes"] < INTERPRETER


def test_spawning_from_a_large_parent_does_not_double_it():
    code = """
    import os, subprocess, time
    data, end = b"x" * (300 << 20), time.monotonic() + 1.5
    while time.monotonic() < end:
        subprocess.run(["true"])
        if os.fork() == 0:
            time.sleep(0.03)
            os._exit(0)
        os.wait()
    """
    assert_peak(record(python(code)), 300)


SPIKE = "import time; time.sleep(0.3); data = b'x' * (500 << 20); del data; "
HUGE_SPIKE = (
    "import mmap, time; time.sleep(0.3); data = mmap.mmap(-1, 500 << 20, flags=mmap.MAP_PRIVATE); "
    "data.madvise(mmap.MADV_HUGEPAGE); data[::4096] = bytes(500 << 8); data.close(); "
)


@pytest.mark.parametrize("spike", [SPIKE, HUGE_SPIKE], ids=["small-pages", "huge-pages"])
@pytest.mark.parametrize("in_child", [False, True], ids=["root", "child"])
def test_spike_just_before_the_end(spike, in_child):
    argv = python(spike)
    result = record(
        ["sh", "-c", shlex.join(argv) + "; true"] if in_child else argv, "--interval=1h"
    )
    assert_peak(result, 500)


def test_spike_adds_to_what_the_others_hold():
    child = python(SPIKE.replace("0.3", "2.1") + "time.sleep(2)")
    code = f"import subprocess; data = b'x' * (200 << 20); subprocess.run({child!r})"
    assert_peak(record(python(code), "--interval=2"), 700)


@pytest.mark.parametrize("interval", ["20ms", "1h"])
def test_a_mapped_file_is_not_memory(interval):
    with open("data", "wb") as file:
        file.truncate(400 * MIB)
    if run(["stat", "-f", "-c", "%T", "."]).stdout.strip() == "tmpfs":
        pytest.skip("the temporary folder is in memory")
    code = """
    import mmap, time
    with open("data", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        data[::4096]
    time.sleep(0.2)
    with open("status", "w") as status:
        status.write(open("/proc/self/status").read())
    """
    result = record(python(code), "--interval", interval)
    # The kernel may take clean pages back at any time, so the job says how many it held.
    with open("status") as status:
        held = int(status.read().split("VmHWM:")[1].split()[0]) * 1024
    assert result["processes"][0]["peak_rss_bytes"] > 0.95 * held
    assert result["memory"]["peak_bytes"] < INTERPRETER
    assert result["memory"]["suggested_request_bytes"] < 100 * MIB


def test_memory_is_followed_after_the_first_thread_ends():
    code = """
    import ctypes, os, threading, time
    def work():
        time.sleep(0.3)
        data = b"x" * (100 << 20)
        time.sleep(0.6)
        os._exit(0)
    threading.Thread(target=work).start()
    ctypes.CDLL(None).pthread_exit(None)
    """
    result = record(python(code))
    assert result["processes"][0]["peak_own_bytes"] > 100 * MIB
    assert result["job"]["duration_s"] > 0.9


def test_request_covers_the_peak_and_is_ready_to_paste():
    memory = record(python("data = b'x' * (300 << 20)"))["memory"]
    request = memory["suggested_request_bytes"]
    assert 1.1 * memory["peak_bytes"] < request < 1.5 * memory["peak_bytes"]
    text = floodline("analyze", RECORDING).stdout
    for line in ("#SBATCH --mem={}M", "#PBS -l mem={}mb", "memory: {}Mi"):
        assert line.format(request // MIB) in text


def test_scheduler_variables_stand_in_for_a_hidden_limit():
    if record(["true"])["memory"]["limit_bytes"] is not None:
        pytest.skip("a cgroup limit is visible here")
    variables = {"SLURM_MEM_PER_CPU": "512", "SLURM_CPUS_ON_NODE": "4"}
    memory = record(["true"], env=os.environ | variables)["memory"]
    assert (memory["limit_bytes"], memory["limit_source"]) == (2048 * MIB, "SLURM_MEM_PER_CPU")


@needs_root
def test_reads_that_never_return_hold_up_nothing():
    """Opening a FIFO that has no writer blocks, as reading a stuck process's memory map does."""
    code = """
    import os, subprocess, sys, time
    os.mkfifo("stuck")
    for name in ("smaps_rollup", "cmdline", "maps"):
        subprocess.run(["mount", "--bind", "stuck", f"/proc/{os.getpid()}/{name}"], check=True)
    open("/proc/self/comm", "w").write("renamed")
    data = bytearray(b"x") * (50 << 20)
    if os.fork() == 0:
        time.sleep(0.5)
        data[::4096] = bytes(50 << 8)
        subprocess.run(["env", "RANK=7", "head", "-c1"])
        os._exit(0)
    os.wait()
    """
    argv = ["unshare", "--mount", FLOODLINE, "run", "-o", RECORDING, "--", *python(code)]

    def seen():
        answer = floodline("analyze", "--json", RECORDING)
        processes = json.loads(answer.stdout)["processes"] if answer.returncode == 0 else []
        return any(p["rank"] == 7 for p in processes) and any(
            (p["peak_own_bytes"] or 0) > 45 * MIB for p in processes[1:]
        )

    with subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        wait_until(seen)
        job.communicate(timeout=30)
    assert (job.returncode, analyze(RECORDING)["job"]["status"]) == (0, "exited")


def test_a_brief_childs_mapped_file_is_not_backed_by_the_jobs_other_faults():
    with open("data", "wb") as file:
        file.truncate(200 * MIB)
    if run(["stat", "-f", "-c", "%T", "."]).stdout.strip() == "tmpfs":
        pytest.skip("the temporary folder is in memory")
    code = """
    import mmap, os
    for _ in range(100):
        with mmap.mmap(-1, 4 << 20, flags=mmap.MAP_PRIVATE) as churn:
            churn[::4096] = bytes(1024)
    for _ in range(3):
        if os.fork() == 0:
            file = open("data", "rb")
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)[::4096]
            os._exit(0)
        os.wait()
    """
    assert record(python(code))["memory"]["peak_bytes"] < 2 * INTERPRETER
