"""The disk fills or stalls, or the wall clock steps, at a random step of the job."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

import pytest
from soaking import (
    RECORDING,
    STATUS,
    assert_all_counted,
    counted,
    counts,
    dice,
    recorded,
    scaled,
    tells_of_loss,
)
from support import FLOODLINE, analyze, needs_root, run, succeed

STEPS = 100
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def run_with_events(argv, events, **options):
    """Calls each of {step: function} when the counting job has come so far. Returns its stderr."""
    out = ""
    with subprocess.Popen(argv, **PIPES, **options) as process:
        for step, line in enumerate(process.stdout, 1):
            out += line
            events.get(step, lambda: None)()
        err = process.stderr.read()
    assert (process.returncode, out) == (STATUS, counted(STEPS))
    return err


@contextlib.contextmanager
def own_disk(mount):
    """Mounts it at ./disk in a namespace. Yields the words that run a command there."""
    Path("disk").mkdir()
    argv = ["unshare", "--mount", "sh", "-c", f"{mount} disk && echo && exec cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, **PIPES) as holder:
        if not holder.stdout.readline():
            pytest.skip(f"no disk can be mounted: {holder.stderr.read()}")
        assert os.stat(f"/proc/{holder.pid}/cwd/disk").st_dev != os.stat(".").st_dev
        yield ["nsenter", f"--target={holder.pid}", "--mount", "--wd"]


def try_trouble(job, inside, begin, end, trials):
    """The trouble begins and ends at random steps, and in every third trial only after the job."""
    random, path = dice(), f"disk/{RECORDING}"
    for trial in range(trials):
        first, last = sorted(random.sample(range(1, STEPS), 2))
        events = {first: begin} if trial % 3 == 2 else {first: begin, last: end}
        try:
            err = run_with_events([*inside, *recorded(job, "counting", STEPS, path=path)], events)
        finally:
            end()
        warned = any("tmpfs" not in line for line in err.splitlines())
        result = run([*inside, FLOODLINE, "analyze", "--json", path])
        succeed([*inside, "rm", "-r", path])
        if result.returncode:
            assert result.returncode == 1 and warned
            continue
        report = json.loads(result.stdout)
        assert counts(report).get("step", 0) <= STEPS and report["findings"] == []
        if not (warned and tells_of_loss(report)):
            assert_all_counted(report, STEPS)


@needs_root
def test_a_disk_that_fills(job):
    with own_disk("mount -t tmpfs -o size=1m none") as inside:
        try_trouble(
            job,
            inside,
            lambda: run([*inside, "cp", "/dev/zero", "disk/filler"]),
            lambda: succeed([*inside, "rm", "-f", "disk/filler"]),
            scaled(1, 45),
        )


@needs_root
def test_a_disk_that_stalls(job):
    if run(["sh", "-c", "truncate -s 16M image && mkfs.ext4 -q image"]).returncode:
        pytest.skip("needs mkfs.ext4")
    with own_disk("mount -o loop image") as inside:
        try_trouble(
            job,
            inside,
            lambda: succeed([*inside, "fsfreeze", "--freeze", "disk"]),
            lambda: run([*inside, "fsfreeze", "--unfreeze", "disk"]),
            scaled(1, 15),
        )


def test_a_wall_clock_that_steps(job):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if not library:
        pytest.skip("libfaketime is not installed")
    random, setting = dice(), Path("offset").resolve()
    env = os.environ | {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(setting),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }

    def set_offset(offset):
        Path("next").write_text(f"{offset}\n")
        Path("next").replace(setting)

    def step():
        set_offset(random.choice("+-") + random.choice(["2", "1h", "1d", "20y"]))

    set_offset("+1d")
    assert float(succeed(["date", "+%s"], env=env)) > time.time() + 3600
    for trial in range(scaled(1, 30)):
        set_offset("+0")
        path, began = f"{trial}.flood", time.time()
        argv = recorded(job, "counting", STEPS, path=path)
        events = dict.fromkeys(random.sample(range(1, STEPS), 4), step)
        assert run_with_events(argv, events, env=env) == ""
        ended, report = time.time(), analyze(path)
        assert_all_counted(report, STEPS)
        assert (report["notes"], report["alerts"]) == ([], [])
        assert STEPS * 0.005 <= report["job"]["duration_s"] <= ended - began
        assert all(0 <= line["time_s"] <= ended - began for line in report["last_output"])
