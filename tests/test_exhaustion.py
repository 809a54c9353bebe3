"""Findings for the other things that run out: descriptors, shared memory and room for files."""

import json
import os
import subprocess
import sys

import pytest
from made_runs import SECOND, Host, Time, write
from support import FLOODLINE, MIB, analyze, floodline, needs_root, python, run, wait_until

RECORDING = "job.flood"


def recorded(command):
    return [FLOODLINE, "run", "--interval", "20ms", "-o", RECORDING, "--", *command]


def findings(command):
    run(command)
    return analyze(RECORDING)["findings"]


def write_uncached(path):
    if "tmpfs" in run(["stat", "--file-system", "--format=%T", "."]).stdout:
        pytest.skip("the pages of a tmpfs can't be evicted")
    with open(path, "wb") as data:
        data.write(b"d" * 128 * MIB)
        os.fsync(data.fileno())
        os.posix_fadvise(data.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def with_descriptor_limit(code):
    return recorded(["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *python(code)])


@pytest.mark.parametrize("pause", [0.004, 0])
def test_running_out_of_descriptors_comes_before_the_crash_that_it_causes(pause):
    job = f"""
        import os, time
        time.sleep(0.1)
        while True:
            os.open("shard", os.O_CREAT)
            time.sleep({pause})
    """
    first = findings(with_descriptor_limit(job))[0]
    assert (first["kind"], first["evidence"]["exhausted"]) == ("descriptors", True)
    assert first["pid"] == analyze(RECORDING)["processes"][0]["pid"]
    assert (first["evidence"]["limit"], first["line"]) == (256, 5)


def test_running_out_of_descriptors_is_found_though_the_job_goes_on():
    job = """
        import contextlib, os, time
        with contextlib.suppress(OSError):
            while True:
                os.open("shard", os.O_CREAT)
                time.sleep(0.002)
    """
    (finding,) = findings(with_descriptor_limit(job))
    assert (finding["kind"], finding["evidence"]["exhausted"]) == ("descriptors", True)


def test_descriptors_that_keep_growing_are_named_with_the_time_left():
    job = """
        import socket, time
        kept = []
        for _ in range(180):
            kept.append(socket.socket(socket.AF_UNIX))
            end = time.monotonic() + 0.012
            while time.monotonic() < end:
                open("/proc/self/stat").read()
    """
    (finding,) = findings(with_descriptor_limit(job))
    assert (finding["kind"], finding["evidence"]["typical"]) == ("descriptors", "socket")
    assert 0 < finding["evidence"]["time_to_limit_s"] < 30


def test_a_pool_of_descriptors_is_healthy():
    job = """
        import os, time
        pool = [os.open("shard", os.O_CREAT) for _ in range(235)]
        time.sleep(1.2)
    """
    assert findings(with_descriptor_limit(job)) == []


def test_shared_mappings_that_are_kept_are_named_by_their_line():
    job = """\
        import mmap, time
        kept = []
        for _ in range(80):
            kept.append(mmap.mmap(-1, 1 << 20))
            kept[-1].write(b"x" * (1 << 20))
            time.sleep(0.025)
    """
    (finding,) = findings(recorded(python(job)))
    assert (finding["kind"], finding["line"]) == ("shared_memory", 4)
    assert 40 * MIB < finding["bytes"] < 90 * MIB


def test_shared_mappings_that_are_kept_are_the_cause_of_a_kill(cgroup):
    job = """\
        import mmap, time
        kept = [b"x" * (50 << 20)]
        while True:
            kept.append(mmap.mmap(-1, 1 << 19))
            kept[-1].write(b"x" * (1 << 19))
            time.sleep(0.02)
    """
    kill, shared = findings(cgroup(100 * MIB).wrap(recorded(python(job))))
    assert (kill["kind"], shared["kind"]) == ("oom_kill", "shared_memory")
    assert (kill["line"], kill["advice"]) == (4, shared["advice"])


@pytest.mark.parametrize("on_gpu", [False, True])
def test_shared_memory_may_be_pinned_if_the_job_has_a_gpu(writer, on_gpu):
    host = Host("n0", interval=SECOND // 10, limit=8000 * MIB)
    process = host.process(1, start=Time(0))
    host.track("device", host.host, uuid="GPU-0", index=0)
    if on_gpu:
        host.add("row", host.track("device_use", process, uuid="GPU-0"), 0, "device_use", used=MIB)
    for tick in range(100):
        time, size = tick * SECOND // 10, (1 + tick) * 10 * MIB
        host.add("row", host.job, time, "job", memory=size, high=size, peak=size, shmem=size)
        host.add("row", process, time, "process", rss=size, anon=MIB, shmem=size, own=size)
    found = analyze(write(writer, RECORDING, host))["findings"]
    (shared,) = [finding for finding in found if finding["kind"] == "shared_memory"]
    assert ("Pinned memory" in shared["advice"]) == on_gpu


def test_mappings_are_counted():
    job = "import mmap, sys; kept = [mmap.mmap(-1, 1) for _ in range(300)]; sys.stdin.read()"

    def most():
        text = floodline("export", RECORDING, "--format=json", "--table=series").stdout
        rows = json.loads(text)["series"] if text else []
        return max((row["value"] for row in rows if row["metric"] == "process.mappings"), default=0)

    with subprocess.Popen(recorded(python(job)), stdin=subprocess.PIPE):
        wait_until(lambda: most() > 300)


def test_mappings_that_reach_their_limit_are_named(writer):
    host = Host("n0", interval=SECOND, exit_code=1, mapping_limit=65530)
    process = host.process(1, start=Time(0), end=Time(10 * SECOND), exit_code=1)
    for second in range(10):
        host.add("row", process, second * SECOND, "process", rss=MIB, mappings=6553 * (second + 1))
    (found,) = analyze(write(writer, RECORDING, host))["findings"]
    assert (found["evidence"]["limit"], found["evidence"]["exhausted"]) == (65530, True)
    assert "vm.max_map_count" in found["advice"]


def test_one_segment_that_is_slowly_filled_is_healthy():
    job = """
        import mmap, time
        segment = mmap.mmap(-1, 80 << 20)
        for _ in range(80):
            segment.write(b"x" * (1 << 20))
            time.sleep(0.02)
    """
    assert findings(recorded(python(job))) == []


@needs_root
@pytest.mark.parametrize("pause", [0.005, 0.03])
def test_a_bus_error_in_a_full_dev_shm_is_explained(pause):
    job = f"""
        import time
        from multiprocessing import shared_memory
        segment = shared_memory.SharedMemory(create=True, size=100 << 20)
        for at in range(0, segment.size, 1 << 20):
            segment.buf[at : at + (1 << 20)] = bytes(1 << 20)
            time.sleep({pause})
    """
    script = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    if run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("mount namespaces are not allowed")
    first = findings(["unshare", "--mount", "sh", "-c", script, "sh", *recorded(python(job))])[0]
    assert (first["kind"], first["evidence"]["shm_size_bytes"]) == ("shared_memory", 64 * MIB)
    assert first["advice"].startswith("Give it a larger /dev/shm")


@pytest.mark.parametrize(
    ("read", "kinds"),
    [
        ("mapping[random.randrange(len(mapping))]", ["thrashing"]),
        ("file.read(1 << 20) or file.seek(0)", []),
    ],
    ids=["mapped", "streamed"],
)
def test_a_file_that_does_not_fit_thrashes_only_if_it_is_mapped(cgroup, read, kinds):
    write_uncached("data")
    job = f"""
        import mmap, random, time
        file = open("data", "rb")
        mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        end = time.monotonic() + 2.5
        while time.monotonic() < end:
            {read}
    """
    found = findings(cgroup(48 * MIB).wrap(recorded(python(job))))
    os.unlink("data")
    assert [finding["kind"] for finding in found] == kinds
    assert analyze(RECORDING)["job"]["exit_code"] == 0


@pytest.mark.parametrize(
    "last_straw", ["pass", "straw = b'y' * (40 << 20)"], ids=["ends", "killed"]
)
def test_a_leak_is_named_though_the_job_then_thrashes_for_longer(cgroup, last_straw):
    write_uncached("data")
    job = f"""if True:
        import mmap, random, time
        kept, began = [], time.monotonic()
        for step in range(70):
            kept.append(b"x" * (1 << 20))
            time.sleep(max(began + step * 0.025 - time.monotonic(), 0))
        file = open("data", "rb")
        mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        end = time.monotonic() + 1.5 * (time.monotonic() - began)
        while time.monotonic() < end:
            mapping[random.randrange(len(mapping))]
        {last_straw}
    """
    found = findings(cgroup(112 * MIB).wrap(recorded([sys.executable, "-c", job])))
    os.unlink("data")
    assert [finding["line"] for finding in found if finding["kind"] == "leak"] == [5]
